"""The ways to share a table. Nothing outside a way's own folder needs its name."""

from collections.abc import Iterable

from dpreport.config import Config
from dpreport.errors import InputError, suggest
from dpreport.model import Share
from dpreport.products.base import Product
from dpreport.products.counts.product import Counts
from dpreport.products.records.product import Records
from dpreport.products.statistics.product import Statistics
from dpreport.products.synthetic.product import Synthetic

# In the order shown.
PRODUCTS: dict[Share, Product] = {
    x.name: x
    for x in (
        Statistics(),
        Synthetic(),
        Counts(),
        Records(),
    )
}


def product(share: Share, key: str = "--share") -> Product:
    if share not in PRODUCTS:
        raise InputError(f'{key}: "{share}" is no way to share. {suggest(str(share), PRODUCTS)}')
    return PRODUCTS[share]


def show_presence(shares: Iterable[Share]) -> bool:
    """Whether any of these ways hides only people's values."""
    return any(PRODUCTS[x].hides == "values" for x in shares if x in PRODUCTS)


def sharing(config: Config, shares: Iterable[Share]) -> Config:
    """The config as it holds with these ways: an unwritten `protects` is what they can hide."""
    return config.with_defaults(protects="values") if show_presence(shares) else config


def planned(config: Config) -> list[Share]:
    """The ways that the config asks for. The others are still compared, and are not charged."""

    def possible(x: Product) -> bool:
        return x.can_protect(sharing(config, [x.name]).policy.protects)

    if config.policy.plan is None:
        return [x.name for x in PRODUCTS.values() if x.by_default(config) and possible(x)]
    for name in (x for x in config.policy.plan if not possible(product(x, "policy.plan"))):
        raise InputError(
            f'policy.plan: {name} cannot hide who took part, and policy.protects is "presence". '
            'Take it out of the plan, or set protects = "values".'
        )
    return list(config.policy.plan)
