"""A number's bounds, from a noisy histogram of its values on either side of zero."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.model import Floats, Ints, significant
from dpreport.privacy.contribution_bounding import WHOLE, Norm
from dpreport.privacy.magnitudes import SPARE, Magnitudes
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.figures import Clamped
from dpreport.products.statistics.quantiles import Quantile
from dpreport.products.statistics.statistic import Number, Statistic
from dpreport.products.statistics.variance import Variance
from dpreport.schema.conditions import Condition
from dpreport.schema.queries import Axis, PersonQuery, Query
from dpreport.schema.table import Answers

# The bins' edges are these powers of √2, times a declared bound or else times 1.
_DECLARED, _OPEN = range(-24, 61), range(-50, 101)
# Where people's totals are scaled, wide bounds add no noise, so values may lie far within them.
_SCALED = range(-80, 61)
# Clamping is never made up for, so its loss counts this much more than that of scaling.
_LASTING = 1.5
# For the same reason an unseen tail of values is taken to be on the heavy side.
_HEAVY = 0.85
# Where each person's totals are scaled anyway, values are held at the next power of ten that
# is this far past the largest seen.
_GENEROUS = 8
# Values of the other sign are sought from this many times less than the least that was seen.
_NEAR = 2
# Values are barely seen where a little more noise makes the largest so many times less.
_STRETCH = 4
# Declared bounds are narrowed only where that leaves at most this part of the noise.
_WORTHWHILE = 0.5

Range = tuple[float, float]


@dataclass(frozen=True)
class SignedMagnitudes:
    """The sizes of a column's values on each side of zero, and how many people hold `zeros`."""

    negative: Magnitudes
    zeros: float
    positive: Magnitudes
    barely_seen: bool = False

    def __bool__(self) -> bool:
        return bool(self.negative or self.positive)

    def clamped(self, low: float, high: float) -> Clamped:
        if not self:
            return Clamped()
        values = np.concatenate([-self.negative.sizes, [0], self.positive.sizes])
        people = np.concatenate([self.negative.people, [self.zeros], self.positive.people])
        shares, held = people / people.sum(), np.clip(values, low, high)
        variance = float(shares @ (held - shares @ held) ** 2)
        lost = values - held, (values - shares @ held) ** 2 - (held - shares @ held) ** 2
        return Clamped(
            below=float(shares @ np.maximum(low - values, 0)),
            above=float(shares @ np.maximum(values - high, 0)),
            variance=max(float(shares @ (values - shares @ values) ** 2) - variance, 0),
            lumps=(math.sqrt(shares @ lost[0] ** 2), math.sqrt(shares @ lost[1] ** 2)),
            ends=(-self.negative.largest, self.positive.largest),
            typical=float(shares @ np.abs(held)) or math.inf,
            deviation=math.sqrt(variance),
            kurtosis=float(shares @ (held - shares @ held) ** 4) / variance**2 if variance else 3,
            rows=float(people.sum()),
            signed=bool(self.negative and self.positive),
            barely_seen=self.barely_seen,
        )


@dataclass(frozen=True)
class ValueBins:
    """Bins for a number's values in the rows that meet `where`. Each person adds 1 in all."""

    number: Number
    where: tuple[Condition, ...]
    many: bool

    @cached_property
    def _declared(self) -> Range:
        return (0, 0) if self.number.source == "open" else self.number.domain.bounds

    @cached_property
    def _edges(self) -> list[Floats]:
        """The edges of the sizes below zero and above it. Each declared bound is an edge."""
        (low, high), whole = self._declared, self.number.domain.whole
        found = []
        for inner, outer in ((-high, -low), (low, high)):
            unit = outer if outer > 0 else max(-low, high)
            powers = np.array((_SCALED if self.many else _DECLARED) if unit else _OPEN)
            edges = np.where(powers, significant((unit or 1) * 2 ** (powers / 2), 3), unit or 1)
            if inner > 0:
                edges = np.append(edges, inner - 1 if whole else math.nextafter(inner, 0))
            found.append(np.union1d([0], np.floor(edges) if whole else edges))
        return found

    @cached_property
    def query(self) -> Query:
        below, above = self._edges
        # A bin holds its lower edge, and zero has one to itself.
        edges = [*(0 - below[::-1]), 1e-300, *np.nextafter(above[1:], math.inf)]
        domain = replace(self.number.domain, edges=tuple(map(float, edges)))
        return Query((Axis(self.number.column, domain, tuple(range(domain.regular))),), self.where)

    @property
    def asked(self) -> Query | PersonQuery:
        return PersonQuery(self.query, self.query, 1) if self.many else self.query

    def counts(self, answers: Answers) -> tuple[Ints, int]:
        """The exact histogram, and what one person adds to it."""
        if isinstance(self.asked, Query):
            return answers(self.asked), 1
        return answers.by_person(self.asked).scaled(Norm(1, 1)), WHOLE

    def extremes(self, answers: Answers) -> Range:
        """Bounds that hold every value. They are exact, so are for the steward's eyes alone."""
        asked, edges = self.asked, self.query.axes[0].domain.edges
        own = answers(asked) if isinstance(asked, Query) else answers.by_person(asked).scaled(None)
        held = np.flatnonzero(own)
        if not len(held):
            return self.number.domain.bounds
        return edges[held[0]], math.nextafter(edges[held[-1] + 1], -math.inf)

    def estimated(self, counts: Floats, scale: float, power: int) -> SignedMagnitudes:
        found, rough = (self._seen(counts, scale * x, power) for x in (1, SPARE))
        sides = (found.negative, rough.negative), (found.positive, rough.positive)
        return replace(found, barely_seen=any(x.largest > _STRETCH * y.largest for x, y in sides))

    def _seen(self, counts: Floats, scale: float, power: int) -> SignedMagnitudes:
        zero, (low, high) = len(self._edges[0]) - 1, self._declared
        least, most = self.number.reach or (low, high)
        ends = (
            (math.inf,) * 2 if self.number.source == "open" else (-min(low, least), max(high, most))
        )
        whole, sides = self.number.domain.whole, (counts[:zero][::-1], counts[zero + 1 :])

        def side(i: int, near: float = 0) -> Magnitudes:
            given = self._edges[i], sides[i], scale, power
            return Magnitudes.estimated(
                *given, whole=whole, expected=ends[i], heavy=_HEAVY, near=near
            )

        negative, positive = side(0), side(1)
        # Values of one sign may be spread thinly, as long delays are beside early departures.
        if positive and not negative:
            negative = side(0, positive.sizes[0] / _NEAR)
        elif negative and not positive:
            positive = side(1, negative.sizes[0] / _NEAR)
        return SignedMagnitudes(
            negative, float(counts[zero] * (counts[zero] > 5 * scale)), positive
        )


def chosen_range(
    statistic: Statistic, number: Number, values: SignedMagnitudes, noise: float, loss: float
) -> Range | None:
    """The bounds to hold a number within, or None where there are none and no values were seen.

    `noise` and `loss` are the errors in all groups from a bound of 1 and from a loss of 1.
    """
    low, high = declared = number.domain.bounds
    estimator, is_value = statistic.estimator, number is statistic.value
    summed = isinstance(estimator, Sum)
    # Scaling each person's totals already holds back the largest values, and a rank needs no bound.
    scaled = statistic.scales(number)
    ranked = is_value and isinstance(estimator, Quantile)
    loose = scaled or ranked
    # Even so, far too wide a range would round the values to coarse steps.
    stands = ranked or not values or (scaled and statistic.settings.max_total_per_person)
    if number.source == "written" or (number.source == "declared" and stands):
        return declared
    if not values:
        return (0, 1) if values.zeros else None

    def best(side: Magnitudes) -> float:
        if not side:
            return 0
        if loose:
            outer = side.best_bound(0.1, 1)
            return 10.0 ** math.ceil(math.log10(outer * _GENEROUS)) if scaled else outer
        if is_value and isinstance(estimator, Variance):
            squares = Magnitudes(side.sizes**2, side.people, side.bounds**2)
            return math.sqrt(squares.best_bound(noise, 2 * _LASTING * loss))
        return side.best_bound(noise, _LASTING * loss)

    below, above = best(values.negative), best(values.positive)
    if is_value and (summed or statistic.by_people):
        # The noise of a sum goes by the larger end alone.
        below = above = max(below, above)
    if number.source == "open":
        return (0 - below if is_value else 0, above or float(not is_value))
    # A side on which no one was seen keeps some room.
    room = max(below, above) // 4 if number.domain.whole else max(below, above) / 4
    ends = max(low, -max(below, room)), min(high, max(above, room))
    new, old = (max(-x[0], x[1]) if summed else x[1] - x[0] for x in (ends, declared))
    return ends if ends[0] < ends[1] and new <= _WORTHWHILE * old else declared
