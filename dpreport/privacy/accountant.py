"""The accountant, which composes privacy losses and holds them to a policy's limits."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from dpreport.model import Model, Neighbours, round_up
from dpreport.privacy.loss import PrivacyLoss, best_order, epsilon_at, epsilon_of

# A δ above this is no guarantee, where the policy names no figure of its own.
MOST_DELTA = 1e-4
# The filter's Rényi orders, as multiples of the best for all that is left, each with its part of
# the δ that is left. The last quarter of that is for later noisy thresholds.
_ORDERS = {1: 1 / 2, 2: 1 / 16, 4: 1 / 16, 8: 1 / 16, 16: 1 / 16}

Broken = Literal["protects", "delta", "total"]


class Total(Model):
    """What one person is promised in all, about their values or their presence (`protects`).

    `central` and `local` are the plain sums of the ε that hide presence and the ε that hide only
    values. A `bound` of None is no promise at all. It is `filtered` where the figures are those of
    the privacy filter, which refuses costs that would fit had they all been fixed in advance.
    """

    bound: float | None = 0
    delta: float = 0
    central: float = 0
    local: float = 0
    protects: Neighbours = "values"
    shows_presence: bool = False
    filtered: bool = False

    @property
    def epsilon(self) -> float:
        return math.inf if self.bound is None else self.bound

    @property
    def unbounded(self) -> bool:
        return self.bound is None

    @property
    def weak(self) -> bool:
        """Past this ε, someone 50% sure can become over 95% sure."""
        return self.epsilon > 3

    @property
    def faint(self) -> bool:
        """Past this ε, someone 50% sure can become over 99.9% sure."""
        return self.epsilon > 7


class Accountant(Model):
    """Composition under a policy's `protects`, `delta` and `total_epsilon`.

    With no `delta`, privacy losses simply add up.

    >>> Accountant().total([PrivacyLoss.pure(0.5), PrivacyLoss.pure(1, "values")]).epsilon
    2.0
    >>> pooling = Accountant(protects="presence", delta=1e-6)
    >>> round(pooling.total([PrivacyLoss.within(1, 1e-6)] * 4).epsilon, 2)
    2.11
    """

    protects: Neighbours = "values"
    delta: float | None = None
    limit: float | None = None

    @property
    def most_delta(self) -> float:
        return self.delta or MOST_DELTA

    def total(self, costs: Iterable[PrivacyLoss]) -> Total:
        """The least ε among the bounds whose δ is allowed, or else the plain sums."""
        costs = list(costs)
        central, local = (
            _sum(x.epsilon or 0 for x in costs if x.neighbours == y) for y in ("presence", "values")
        )
        shows = any(x.neighbours == "values" for x in costs)
        if self.protects == "values":
            costs = [x.for_values() for x in costs]
        bound, delta = None, 0.0
        if all(x.epsilon is not None and x.neighbours == self.protects for x in costs):
            added = _added(costs)
            allowed = [x for x in (added, *self._pooled(costs)) if self._allows(x[1])]
            bound, delta = min(allowed, default=added)
        return Total(
            bound=bound,
            delta=delta,
            central=central,
            local=local,
            protects=self.protects,
            shows_presence=shows,
        )

    def after(self, spent: Sequence[PrivacyLoss], more: Iterable[PrivacyLoss]) -> Total:
        """The total to hold against the limits before `more` is spent, in `spending_order`."""
        more = sorted(more, key=spending_order)
        total = self.total(costs := [*spent, *more])
        if not (more and self.limit and self.delta) or self.broken(total):
            return total
        if self.protects == "values":
            costs = [x.for_values() for x in costs]
        bound, delta = self._filter(costs, self.limit)
        charged = total.replace(bound=max(bound, total.epsilon), delta=delta, filtered=True)
        return charged if self.broken(charged) else total

    def broken(self, total: Total) -> list[Broken]:
        """Which terms this total breaks, the gravest first."""
        asks_a_promise = bool(self.limit or self.delta or self.protects == "presence")
        tests: dict[Broken, bool] = {
            "protects": self.protects == "presence" and total.shows_presence,
            "delta": not self._allows(total.delta),
            "total": asks_a_promise if total.unbounded else self.over(total),
        }
        return [name for name, failed in tests.items() if failed]

    def over(self, total: Total) -> bool:
        """Whether this total is past the limit on ε, where there is one."""
        return total.epsilon > (self.limit or math.inf)

    def promises(self, total: Total) -> bool:
        """Whether this total may be called a guarantee."""
        return not total.unbounded and self._allows(total.delta)

    def gravity(self, costs: Iterable[PrivacyLoss]) -> tuple[int, float]:
        """A sort key for how badly these costs fare: by the terms broken, and then by ε."""
        total = self.total(costs)
        return len(self.broken(total)), total.epsilon

    def left(self, total: Total) -> float:
        """The limit less this total."""
        return max(round((self.limit or 0) - total.epsilon, 12), 0.0)

    def most(
        self, loss: Callable[[float], PrivacyLoss], total: float, spent: Sequence[PrivacyLoss] = ()
    ) -> float:
        """The highest setting, to nine digits, whose privacy `loss` totals no more than this.

        That holds for it alone, and for what it adds to the `spent`, whose δ it cannot have.
        """
        steps, ceiling = 10**9, round(self.total(spent).epsilon + total, 12)

        def too_dear(step: int) -> bool:
            cost = loss(total * step / steps)
            alone, after = self.total([cost]), self.after(spent, [cost])
            return alone.epsilon > total or after.epsilon > ceiling

        return total * (bisect_left(range(steps + 1), True, 1, key=too_dear) - 1) / steps

    def _allows(self, delta: float) -> bool:
        return delta <= self.most_delta * (1 + 1e-9)

    def _filter(self, costs: Sequence[PrivacyLoss], limit: float) -> tuple[float, float]:
        """The (ε, δ) of a privacy filter, which holds however each cost was chosen.

        `total` takes the least of several bounds, which is sound only for costs that were fixed
        in advance. Here ε and δ are added up, which is a filter, until Gaussian noise comes or
        the sums would not fit. All that is left then goes to one last spend: a pool that adds up
        Rényi divergences. That is a filter at any order that is fixed as the pool opens, and at
        the best of several such orders if each has a δ of its own.
        """
        for at, cost in enumerate(costs):
            (epsilon, delta), with_it = _added(costs[:at]), _added(costs[: at + 1])
            room, left = limit - epsilon, self.most_delta - delta
            fits = with_it[0] <= limit and self._allows(with_it[1])
            if room <= 0 or left <= 0 or (fits and cost.kind != "concentrated"):
                continue
            lowest = best_order(room, _ORDERS[1] * left)
            orders = {lowest * times: part * left for times, part in _ORDERS.items()}
            if _renyi([cost], orders) > room:
                if fits:
                    continue
                orders = {best_order(room, left): left}
            later = (x.delta for x in costs[at:] if x.kind == "approximate")
            bound = float(round_up(epsilon + _renyi(costs[at:], orders), 9))
            return bound, min(math.fsum([delta, *orders.values(), *later]), 1)
        return _added(costs)

    def _pooled(self, costs: Sequence[PrivacyLoss]) -> Iterator[tuple[float, float]]:
        """The bounds from zCDP, where ρ adds up and is converted once with the δ that is left.

        A pure cost may join as ε² / 2, which pays up to some size of ε. Trying each size finds the
        best of all subsets, so one more pure cost never adds more than its own ε.
        """
        pure = sorted((x for x in costs if x.kind == "pure"), key=lambda x: x.as_rho)
        gaussian = [x for x in costs if x.kind == "concentrated"]
        others = [x for x in costs if x.kind == "approximate"]
        for joined in range(len(pure) + 1) if self.delta else ():
            epsilon, delta = _added([*others, *pure[joined:]])
            rho = math.fsum(x.as_rho for x in (*gaussian, *pure[:joined]))
            if rho and (left := self.most_delta - delta) > 0:
                yield float(round_up(epsilon + epsilon_of(rho, left), 9)), self.most_delta


def spending_order(cost: PrivacyLoss) -> bool:
    """A sort key that puts Gaussian noise last, where the filter leaves it the most room."""
    return cost.kind == "concentrated"


def _renyi(costs: Sequence[PrivacyLoss], orders: Mapping[float, float]) -> float:
    """The least ε among these orders, each at its own δ. A threshold's δ is counted apart."""

    def divergence(cost: PrivacyLoss, order: float) -> float:
        pure = math.inf if cost.kind == "concentrated" else cost.epsilon or 0
        return min(order * cost.as_rho, pure)

    return min(
        max(epsilon_at(order, math.fsum(divergence(x, order) for x in costs), delta), 0)
        for order, delta in orders.items()
    )


def _added(costs: Sequence[PrivacyLoss]) -> tuple[float, float]:
    return _sum(x.epsilon or 0 for x in costs), min(math.fsum(x.delta for x in costs), 1)


def _sum(epsilons: Iterable[float]) -> float:
    """Less floating-point residue, so that 0.1 + 0.2 is within a limit of 0.3."""
    return round(math.fsum(epsilons), 12)
