"""The cap on each person's rows: choosing it with noise, and allowing for what it removes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from dpreport.config import Config
from dpreport.config.data import MOST_ROWS_PER_PERSON
from dpreport.errors import InputError
from dpreport.model import Floats, Ints
from dpreport.privacy.additive import DISCRETE_GAUSSIAN, GEOMETRIC
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.magnitudes import Magnitudes, whole_edges
from dpreport.products.plan import Run
from dpreport.products.statistics.bias import too_far
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.figures import Figures, Removed
from dpreport.products.statistics.statistic import OF_ITSELF
from dpreport.schema.domain import Domain
from dpreport.schema.queries import Axis, Query
from dpreport.schema.snapshot import RemovedRows
from dpreport.schema.table import Answers, Cells, Totals
from dpreport.wording import number

_EDGES = whole_edges(MOST_ROWS_PER_PERSON)
# The part of the removed rows that one count is taken to lose, in weighing them against noise.
_LOSS = 0.25
# The quantile of the unseen tail, and the deviations of noise, that an interval allows for.
_HEAVY, _DEVIATIONS = 0.9, 2
# The share of all rows that may lie with people whom the pilot cannot see.
_UNSEEN = 0.02


@dataclass(frozen=True)
class ChosenCap:
    """A cap on each person's `rows`, and what it `removed`: None where the pilot saw no one.

    Of those rows, `likely` is a noisy estimate and `most` an upper one.
    """

    rows: int
    removed: RemovedRows | None = field(default_factory=RemovedRows)
    likely: int = 0
    most: int = 0

    @property
    def found(self) -> dict[str, Any]:
        """What the manifest says of it."""
        return {"rows_per_person": self.rows, "rows_removed": self.removed and self.likely}


def restored(noisy: Floats, margin: float, removed: RemovedRows | None) -> dict[str, Floats]:
    """Each `count` with its share of the removed rows given back, and its `low` and `high`.

    As for a statistic, the interval allows for a cell that lost more than its share, or none.
    """
    if removed is None or not (removed.share or removed.error):
        high = noisy + (margin if removed else math.nan)
        return {"count": noisy, "low": noisy - margin, "high": high}
    lost, estimator = Removed(removed.share, removed.error, removed.lump), Sum(())
    count, margin = noisy * estimator.gain(lost), margin * estimator.gain(lost)
    allowance = estimator.allowance(np.maximum(count, 0)[:, None], lost)
    found = Figures(count, count - margin, count + margin).widened(allowance)
    return {"count": np.rint(count) + 0.0, "low": np.floor(found.low), "high": np.ceil(found.high)}


@dataclass(frozen=True)
class CapPilot:
    """A noisy histogram of rows per person, from which a cap is chosen unless one is written.

    A person is in one bin, however many rows they have. `noise` is the standard deviation that
    each row of the cap adds to one of the counts that will be measured under it.
    """

    config: Config
    budget: PrivacyBudget
    noise: float

    def run(self, run: Run) -> ChosenCap:
        """Measure the histogram, and choose from it."""
        sampler = GEOMETRIC if self.budget.power == 1 else DISCRETE_GAUSSIAN
        people, one = _binned(*run.cells.contributions()), Sensitivity.in_one_cell(1)
        noisy = run.filter.measure(CapPilot, people, sampler, one, self.budget)
        return self._choose(noisy.counts, noisy.scale)

    def usual(self, table: Totals) -> ChosenCap:
        """What it chooses from the true histogram, and so in a usual run. Never for release."""
        scale = self.budget.scale(Sensitivity.in_one_cell(1))
        return self._choose(_binned(*table.contributions()).astype(np.float64), scale)

    def check(self, table: Totals, *, allow_outliers: bool) -> None:
        """Refuse where the people, or those who lose rows to the cap, are too few to be seen."""
        (rows, people), usual = table.contributions(), self.usual(table)
        removed, total = int(np.maximum(rows - usual.rows, 0) @ people), int(rows @ people)
        unseen, written = removed - usual.most - self.noise * usual.rows, self.config.data.cap
        at = self.config.at("data", "max_rows_per_person" if written else "person")
        if usual.removed is None and not written:
            raise InputError(
                f"{at}: {people.sum():,} people are too few to choose a cap on their rows "
                "privately at this ε. Nothing was spent. Raise ε, or set data.max_rows_per_person "
                "from what you know without the data."
            )
        if unseen > _UNSEEN * total and not allow_outliers:
            raise InputError(
                f"{at}: {removed:,} of the {total:,} rows would be left out, and those who have "
                f"over {usual.rows:,} are too few for an interval to allow for them at this ε. "
                "Nothing was spent. Raise ε, take those rows out, write a data.max_rows_per_person "
                "that holds them, or add --allow-undeclared to go on without them."
            )

    def check_counts(
        self, answers: Answers, domains: Mapping[str, Domain], margins: Mapping[str, float]
    ) -> None:
        """Refuse where those whom the pilot cannot see hold much of some count.

        `margins` are those of the noise under a cap of one row.
        """
        table = cast(Cells, answers.table)
        usual = self.usual(table)
        if table.contributions()[0].max(initial=1) <= usual.rows:
            return
        kept = table.capped(usual.rows).histograms(domains)
        queries = {x: Query((Axis(x, y, tuple(range(y.size))),)) for x, y in domains.items()}
        answers.fetch(queries.values())
        for name, query in queries.items():
            whole, margin = answers(query), margins[name] * usual.rows
            found = Figures(
                *restored(kept[name].astype(np.float64), margin, usual.removed).values()
            )
            room = np.maximum(found.margin, OF_ITSELF * found.estimate).clip(1)
            if too_far(off := np.nan_to_num(np.abs(found.estimate - whole) / room)):
                label = domains[name].labels[at := off.argmax()]
                raise InputError(
                    f"{self.config.at('attributes', name)}: a few people have so many rows "
                    f"that no interval can allow for them. The count for {label} would "
                    f"be about {number(found.estimate[at], 3)}, where the whole table has "
                    f"{number(whole[at], 3)}. Nothing was spent. Take those rows out, write a "
                    "data.max_rows_per_person that holds them, or add --allow-undeclared to "
                    "publish the counts without them."
                )

    def _choose(self, counts: Floats, scale: float) -> ChosenCap:
        power, written = self.budget.power, self.config.data.cap
        likely = Magnitudes.estimated(_EDGES, counts, scale, power, whole=True)
        if not likely:
            return ChosenCap(written or 1, None)
        cap = written or min(int(likely.best_bound(self.noise, _LOSS)), MOST_ROWS_PER_PERSON)
        heavy = Magnitudes.estimated(_EDGES, counts, scale, power, whole=True, heavy=_HEAVY)
        # The noise in a bin that was seen moves the estimate by that bin's excess.
        seen = heavy.bounds[heavy.people.reshape(len(heavy.bounds), -1).sum(axis=1) > scale]
        deviation = scale * math.sqrt(self.budget.variance) * np.hypot.reduce(seen.clip(cap) - cap)
        lost, most = likely.excess(cap), heavy.excess(cap) + _DEVIATIONS * deviation
        kept, over = likely.total - lost, heavy.over(cap)
        removed = RemovedRows(
            share=lost / kept,
            error=max(most - lost, 0) / _DEVIATIONS / kept,
            lump=over.sizes**2 @ over.people / over.total if over else 0,
        )
        return ChosenCap(cap, removed, round(lost), math.ceil(most))


def _binned(rows: Ints, people: Ints) -> Ints:
    """The people in each of the pilot's bins. The last takes any beyond it."""
    bins = np.searchsorted(_EDGES[1:-1], rows)
    return np.bincount(bins, people, len(_EDGES) - 1).astype(np.int64)


def with_cap(config: Config, cap: int) -> Config:
    """The config as if this cap were written in it."""
    data = config.data.model_copy(update={"max_rows_per_person": cap})
    return config.model_copy(update={"data": data})
