"""The products that a table can be shared as. Nothing outside its folder needs one's name."""

from collections.abc import Iterable

from dpreport.config import Config
from dpreport.errors import InputError, suggest
from dpreport.model import Share
from dpreport.products.base import Product
from dpreport.products.counts.product import Counts
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.records.product import Records
from dpreport.products.statistics.product import Statistics
from dpreport.products.synthetic.product import Synthetic

# In the order shown.
PRODUCTS: dict[Share, Product] = {
    x.name: x for x in (Statistics(), Synthetic(), Counts(), Records())
}
PER_ATTRIBUTE = {name: x for name, x in PRODUCTS.items() if isinstance(x, PerAttribute)}


def product(share: Share, key: str = "--share") -> Product:
    if share not in PRODUCTS:
        raise InputError(f'{key}: "{share}" is no way to share. {suggest(str(share), PRODUCTS)}')
    return PRODUCTS[share]


def show_presence(shares: Iterable[Share]) -> bool:
    """Whether any of these products hides only people's values."""
    return any(PRODUCTS[x].hides == "values" for x in shares if x in PRODUCTS)


def sharing(config: Config, shares: Iterable[Share]) -> Config:
    """The config as it holds with these products: an unwritten `protects` is what they can hide."""
    return config.with_defaults(protects="values") if show_presence(shares) else config


def possible(config: Config, share: Share) -> bool:
    """Whether this product can protect what the policy asks."""
    return product(share, "policy.plan").can_protect(sharing(config, [share]).policy.protects)


def planned(config: Config) -> list[Share]:
    """The products that the config asks for. The others are still compared, and are not charged."""
    if config.policy.plan is None:
        return [
            name for name, x in PRODUCTS.items() if x.by_default(config) and possible(config, name)
        ]
    for name in (x for x in config.policy.plan if not possible(config, x)):
        raise InputError(
            f'policy.plan: {name} cannot hide who took part, and policy.protects is "presence". '
            'Take it out of the plan, or set protects = "values".'
        )
    return list(config.policy.plan)
