"""What has been spent, and what is left."""

from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_config
from dpreport.model import Model, Neighbours
from dpreport.privacy.spend import Spend, counted, named, spendable, total_of
from dpreport.release.store import Store, settled


class Balance(Model):
    """One population's total, under today's policy. An `epsilon` of None is unbounded.

    `left` is the most that one more spend may add to it. `broken` names the terms that it breaks.
    """

    population: str | None
    epsilon: float | None
    delta: float
    left: float
    broken: list[str]


class Statement(Balance):
    """The balance of the config's own population, every spend, and each population's balance."""

    protects: Neighbours
    limit: float | None
    spends: list[Spend]
    populations: list[Balance]


def ledger(config: ConfigLike = DEFAULT_CONFIG) -> Statement:
    """List the spends and what is left. It needs no data.

    Args:
        config: The config beside which the ledger is kept.

    >>> ledger({}).left
    3.0
    """
    settings = settled(load_config(config))
    spends, accountant = Store(settings).ledger(), settings.policy.accountant

    def balance(population: str | None) -> Balance:
        total = total_of(counted(spends, population, accountant), accountant)
        return Balance(
            population=population,
            epsilon=total.bound,
            delta=total.delta,
            left=spendable(spends, population, accountant),
            broken=list(accountant.broken(total)),
        )

    return Statement(
        **dict(balance(settings.data.population)),
        protects=accountant.protects,
        limit=accountant.limit,
        spends=spends,
        populations=[balance(x) for x in named(spends)],
    )
