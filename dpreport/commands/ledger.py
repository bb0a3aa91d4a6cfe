"""What has been spent, and what is left."""

from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_config
from dpreport.config.fields import Period
from dpreport.config.periods import overall
from dpreport.model import Model, Neighbours
from dpreport.privacy.accountant import Total
from dpreport.privacy.spend import Spend, counted, named, spendable, total_of
from dpreport.release.store import Store, settled


class Balance(Model):
    """One population's total, under today's policy. An `epsilon` of None is unbounded.

    `left` is the most that one more spend may add to it. `broken` names the terms that it breaks.
    Under a limit for each year or the like, it is for the rows of one `span`.
    """

    population: str | None
    span: str | None = None
    epsilon: float | None
    delta: float
    left: float
    broken: list[str]


class Statement(Balance):
    """The balance of the config's own population, every spend, and each population's balance.

    With a limit `per` year or the like, each of those is for the span that fares worst. `spans`
    has the own population's balance in each, and `overall` a person's total over them all.
    `unconfirmed` says which populations are counted as one, for want of `data.apart_from`.
    """

    protects: Neighbours
    limit: float | None
    spends: list[Spend]
    populations: list[Balance]
    per: Period | None = None
    spans: list[Balance] = []
    overall: Total | None = None
    unconfirmed: str | None = None


def ledger(config: ConfigLike = DEFAULT_CONFIG) -> Statement:
    """List the spends and what is left. It needs no data.

    Args:
        config: The config beside which the ledger is kept.

    >>> ledger({}).left
    3.0
    """
    settings = settled(load_config(config))
    store, accountant = Store(settings), settings.policy.accountant
    spends, accounts, own = store.ledger(), store.accounts(), settings.data.population

    def balances(population: str | None) -> list[Balance]:
        totals = {
            k: total_of(counted(x, population, accountant), accountant) for k, x in accounts.items()
        }
        return [
            Balance(
                population=population,
                span=span,
                epsilon=total.bound,
                delta=total.delta,
                left=spendable(accounts[span], population, accountant),
                broken=list(accountant.broken(total)),
            )
            for span, total in totals.items()
        ]

    def worst(found: list[Balance]) -> Balance:
        return max(reversed(found), key=lambda x: (len(x.broken), Total(bound=x.epsilon).epsilon))

    spans, per = balances(own), settings.policy.per
    return Statement(
        **dict(worst(spans)),
        protects=accountant.protects,
        limit=accountant.limit,
        spends=spends,
        populations=[worst(balances(x)) for x in named(spends)],
        per=per,
        spans=[x for x in spans if x.span],
        overall=overall(spends, own, accountant) if per else None,
        unconfirmed=store.unconfirmed(),
    )
