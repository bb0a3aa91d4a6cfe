"""What has been spent on a population, and whether more can be."""

import json
import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from dpreport.errors import PolicyError
from dpreport.model import Model, Share, Unit
from dpreport.privacy.accountant import Accountant, Total
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.loss import Amount, Chance, PrivacyLoss, rho_of


class Spend(Model):
    """One line of the ledger. `epsilon` is one `unit`'s guarantee over all its attributes.

    `share` is what left. Noise on totals (`central`) hides presence, and noise on each row
    (`local`) hides only values. `person` is the column that told people apart, where known.

    A publication lists all of its `shares`. Where `period_of` names a column of dates, the spend
    was made of just those rows that it puts in the period for which the release is named.
    """

    release: str
    what: Literal["snapshot", "export", "publication"]
    share: Share
    model: Literal["central", "local"]
    epsilon: Amount | None
    delta: Chance = 0
    rho: Amount | None = None
    unit: Unit = "row"
    person: str | None = None
    population: str | None = None
    mechanisms: list[str] = []
    attributes: list[str] = []
    date: str = ""
    shares: list[Share] = []
    period_of: str | None = None

    @property
    def exports(self) -> list["Spend"]:
        """What it shared, as an export of each product. Each has the whole spend's cost."""
        shares = [] if self.what == "snapshot" else self.shares or [self.share]
        return [self.replace(what="export", share=x, shares=[]) for x in shares]

    @property
    def cost(self) -> PrivacyLoss:
        return PrivacyLoss(
            epsilon=self.epsilon,
            delta=self.delta,
            rho=self.rho,
            neighbours="presence" if self.model == "central" else "values",
        )

    def cost_at(self, epsilon: float) -> PrivacyLoss:
        """What the same kind of noise would cost at another ε, or a little more."""
        rho = None
        if self.cost.kind == "concentrated":
            # The analytic Gaussian bound allows more ρ for an ε than zCDP's conversion does.
            analytic = self.cost.as_rho > rho_of(self.epsilon or 0, self.delta)
            gaussian = ADDITIVE["gaussian"].cost if analytic else PrivacyLoss.within
            rho = gaussian(epsilon=epsilon, delta=self.delta).rho
        return self.cost.replace(epsilon=epsilon, rho=rho)

    def for_person_with(self, units: int, person: str | None) -> "Spend":
        """What it promises someone who had that many of its units."""
        cost = self.cost.times(units).model_dump(exclude={"neighbours"})
        return self.replace(**cost, unit="person" if person else "row", person=person)


def total_of(spends: Iterable[Spend], accountant: Accountant | None = None) -> Total:
    return (accountant or Accountant()).total(x.cost for x in spends)


def name_key(population: str | None) -> str | None:
    """A population's name as it is compared, so that a slip of case opens no fresh budget."""
    return population and " ".join(population.casefold().split())


def named(spends: Iterable[Spend]) -> list[str]:
    """The populations that the spends name, each as it was first spelt."""
    names: dict[str | None, str] = {}
    for name in filter(None, (x.population for x in spends)):
        names.setdefault(name_key(name), name)
    return list(names.values())


def check_apart(spends: Sequence[Spend], population: str | None, apart_from: Iterable[str]) -> None:
    """Refuse a new population, whose budget is fresh, until it is declared apart from the rest."""
    earlier = named(spends)
    known = set(map(name_key, earlier))
    if population and name_key(population) not in known and known - set(map(name_key, apart_from)):
        names = json.dumps(earlier, ensure_ascii=False)
        raise PolicyError(
            f'data.population "{population}" is new to the ledger, and would open a fresh budget. '
            f"Nothing was spent. If any of these people is in one of {names}, use that name. If "
            f"none is, say so under [data]:\n\napart_from = {names}"
        )


def populations(spends: Sequence[Spend], population: str | None) -> list[list[Spend]]:
    """The spends that bear on each population that this one may be. Unnamed ones bear on all."""
    keys = [name_key(x) for x in ([population] if population else named(spends))] or [None]
    return [[x for x in spends if name_key(x.population) in (None, key)] for key in keys]


def counted(spends: Sequence[Spend], population: str | None, accountant: Accountant) -> list[Spend]:
    """The spends that bear on this population, or with none named, on the one that fares worst."""
    return max(
        populations(spends, population), key=lambda own: accountant.gravity(x.cost for x in own)
    )


def spendable(spends: Sequence[Spend], population: str | None, accountant: Accountant) -> float:
    """What is left of the limit: the most that one more spend with no δ may add to the total.

    The privacy filter can make that less than the limit less the total.
    """
    groups = populations(spends, population)
    room = min(accountant.left(total_of(x, accountant)) for x in groups)
    return _most(lambda x: PrivacyLoss.pure(x, accountant.protects), room, 6, groups, accountant)


def _most(
    cost: Callable[[float], PrivacyLoss],
    top: float,
    digits: int,
    groups: Sequence[Sequence[Spend]],
    accountant: Accountant,
) -> float:
    """The highest ε up to `top`, to its first `digits`, whose cost every group affords, or 0."""
    if not top:
        return 0.0
    places = digits - 1 - math.floor(math.log10(top))
    steps = range(math.floor(round(top * 10.0**places, 6)) + 1)
    spent = [[x.cost for x in group] for group in groups]

    def refused(step: int) -> bool:
        more = [cost(float(f"{step}e{-places}"))]
        return any(accountant.broken(accountant.after(x, more)) for x in spent)

    return float(f"{bisect_left(steps, True, 1, key=refused) - 1}e{-places}")


def check_affordable(spends: Sequence[Spend], spend: Spend, accountant: Accountant) -> None:
    """Refuse a spend that would break the terms. With no limit at all, δ alone refuses nothing."""
    groups = populations(spends, spend.population)
    for earlier in groups:
        before = total_of(earlier, accountant)
        after = accountant.after([x.cost for x in earlier], [spend.cost])
        for broken in accountant.broken(after):
            if broken == "protects":
                cause = "This export" if spend.model == "local" else "An export in the ledger"
                raise PolicyError(
                    f"{cause} holds each real row, so it cannot hide who took part, and "
                    'policy.protects is "presence". Nothing was spent. Share in another way, or '
                    'set protects = "values".'
                )
            if broken == "delta" and (accountant.delta or accountant.limit):
                raise PolicyError(
                    f"This {spend.what} would take the total δ from {before.delta:.3g} to "
                    f"{after.delta:.3g}, over the limit of {accountant.most_delta:g} "
                    "(policy.delta). Nothing was spent. Use a smaller δ, or noise that needs none."
                )
            if broken == "total":
                top = min(spend.epsilon or 0, accountant.limit or 0)
                fits = _most(spend.cost_at, top, 3, groups, accountant)
                less = f"Spend less (ε = {fits:g} in all would fit), or agree" if fits else "Agree"
                raise PolicyError(
                    f"This {spend.what} {_rise(spend, before, after)}, and policy.total_epsilon "
                    f"is {accountant.limit:g}. Nothing was spent. {less} a higher limit."
                    if accountant.limit
                    else f"This {spend.what} {_rise(spend, before, after)}, and policy.delta or "
                    "policy.protects asks for a promise. Nothing was spent."
                )


def _rise(spend: Spend, before: Total, after: Total) -> str:
    if spend.epsilon is None:
        return "has no guarantee, so it would make the total unbounded"
    if before.unbounded:
        return "cannot be bounded, since an earlier export had no guarantee"
    if after.filtered:
        rise = f"at ε = {spend.epsilon:g} would take the total to {after.epsilon:.9g}"
        return f"{rise} (with a margin, so that the limit holds however each spend was chosen)"
    doubled = spend.model == "central" and after.protects == "values"
    return (
        f"at ε = {spend.epsilon:g} would take the total from {before.epsilon:.9g} to "
        f"{after.epsilon:.9g}{' (counts weigh double)' if doubled else ''}"
    )
