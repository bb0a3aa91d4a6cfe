"""Finding privately the labels and bounds that a config leaves open.

Each stage reads one row of each person, so it counts people and needs no cap on their rows.
"""

import datetime
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dpreport.config import Config, column_key
from dpreport.config.attribute import EPOCH, AttributeSettings
from dpreport.errors import InputError
from dpreport.model import Floats
from dpreport.privacy.additive import GEOMETRIC
from dpreport.privacy.budget import EpsilonBudget, PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.privacy.magnitudes import Magnitudes, whole_edges
from dpreport.privacy.partition_selection import Threshold
from dpreport.products.base import Request
from dpreport.products.plan import (
    CapPilot,
    ExportedColumn,
    Findings,
    Plan,
    Run,
    StagedPlan,
    Tables,
    budget_for,
    shown_bounds,
    with_cap,
)
from dpreport.schema.declared import Declared, declared_attributes
from dpreport.schema.domain import (
    MISSING,
    MISSING_OR_OTHER,
    OTHER,
    Domain,
    declared_domain,
    period_starts,
    round_outwards,
)
from dpreport.schema.table import Cells, HistogramQuery
from dpreport.wording import listed

FOUND = (
    "Labels and bounds that the config leaves open were found with noise, within this ε: see "
    f'details.found. A label that too few people hold counts as "{OTHER}".'
)
_ONE = Sensitivity.in_one_cell(1)
# Any label that one person holds gets out with a chance under 1 in 100 for the whole table: this
# much if there are no more people than a noisy count allows for, and this much that there are.
_LEAK, _UNDERCOUNT = 0.009, 0.0009
# The shares of ε for that count, and for a second look at a narrow range of numbers.
_COUNTING, _ZOOMING = 0.02, 0.3
# A range of up to this many bins is narrow, and is looked at again in this many.
_NARROW, _ZOOMED = 4, 24
# A second look stands if it holds this share of the people whom the first saw.
_HELD = 0.9
# A check asks that the true counts stand clear of this many times the noise.
_SPARE = 1.5
# Automatic bins widen where half of the people are in this first part of the range.
_SKEWED = 0.05
# The limits of what is looked for.
_LARGEST = 1e15
_DAYS = datetime.date(1850, 1, 1), datetime.date(2149, 12, 31)


def threshold_delta(config: Config, epsilon: float) -> float:
    """The δ for selecting labels in a spend of this ε: a tenth of the policy's, once totalled."""
    growth = 1 + math.exp(min(epsilon, 600)) if config.policy.protects == "values" else 1
    return (config.policy.delta or 1e-6) / 10 / growth


def select_labels(
    run: Run, attributes: Sequence[Declared], epsilons: Sequence[float], delta: float
) -> list[tuple[Declared, Threshold]]:
    """Each attribute with the spellings that pass its threshold, at these ε and this δ in all.

    A threshold's δ bounds the chance that a given person's own label passes. So the chance for
    the whole table is at most that times the number of people, which sets a second limit on δ.
    """
    if not attributes:
        return []
    held = run.cells.capped(1).spellings([x.name for x in attributes])
    people = np.array([sum(held[attributes[0].name].values())])
    counting = [EpsilonBudget(x * _COUNTING) for x in epsilons]
    counts = [run.filter.measure("people", people, GEOMETRIC, _ONE, x) for x in counting]
    best = min(counts, key=lambda x: x.scale)
    most = max(best.counts[0] - best.scale * math.log(_UNDERCOUNT), 1)
    each, found = min(delta, _LEAK / most) / len(attributes), []
    for attribute, epsilon in zip(attributes, epsilons, strict=True):
        threshold = Threshold.within(EpsilonBudget(epsilon * (1 - _COUNTING), each), 1)
        key = attribute.domain.key
        fixed = set(map(key, ("", OTHER, MISSING, MISSING_OR_OTHER, *attribute.domain.labels)))
        spelt = {x: rows for x, rows in held[attribute.name].items() if key(x) not in fixed}
        passed = run.filter.select_partitions(spelt, threshold)
        # Of several spellings that pass, one in mixed case is kept.
        passed.sort(key=lambda x: (key(x), not (x.isupper() or x.islower()), x))
        found.append((attribute.with_released(passed), threshold))
    return found


@dataclass(frozen=True)
class Discovery(StagedPlan[list[Declared]]):
    """The stage that declares open attributes. `epsilons` has each one's ε, by name."""

    config: Config
    attributes: Sequence[Declared]
    epsilons: Mapping[str, float]
    delta: float

    @property
    def cost(self) -> PrivacyLoss:
        spent = together([PrivacyLoss.pure(x) for x in (0, *self.epsilons.values())])
        return PrivacyLoss(epsilon=spent.epsilon, delta=self.delta) if self._labelled else spent

    @property
    def _labelled(self) -> list[Declared]:
        return [x for x in self.attributes if not (x.domain.declared or x.domain.numeric)]

    @property
    def _grids(self) -> dict[str, Domain]:
        open_ = (x for x in self.attributes if x.domain.numeric and not x.domain.declared)
        return {x.name: _magnitudes(x.domain) for x in open_}

    def check_rows(self, cells: Cells) -> None:
        grids = self._grids
        counts = cells.capped(1).histograms(grids) if grids else {}
        scales = {x: _SPARE / (self.epsilons[x] * (1 - _ZOOMING)) for x in grids}
        if few := [x for x in grids if not _seen(grids[x], counts[x], scales[x]).any()]:
            raise InputError(
                f"{self.config.at('attributes', few[0])}: too few people have a value of "
                f"{listed(few)} to find bounds privately at this ε. Nothing was spent. Raise ε, "
                'or set `bounds` from what you know without the data, or role = "ignore".'
            )

    def run(self, run: Run) -> list[Declared]:
        labelled = self._labelled
        selected = select_labels(
            run, labelled, [self.epsilons[x.name] for x in labelled], self.delta
        )
        domains = {x.name: x.domain.with_other(OTHER) for x, _ in selected}
        people = self._people(run.capped(1))
        for attribute in (x for x in self.attributes if x.name in people):
            domains[attribute.name] = self._bounded(attribute, *people[attribute.name])
        return [replace(x, domain=domains.get(x.name, x.domain)) for x in self.attributes]

    def found(self, attributes: Sequence[Declared]) -> dict[str, dict[str, Any]]:
        """For the manifest: the cells and bounds of those that it declared, and what each cost."""
        return {
            x.name: {"cells": x.domain.labels, "bounds": shown_bounds(x.domain)}
            | {"epsilon": self.epsilons[x.name]}
            for x in attributes
            if x.name in self.epsilons
        }

    def _people(self, run: Run) -> dict[str, tuple[Domain, Floats]]:
        """For each open number, some bins and the people whom a noisy histogram shows in them."""

        def look(grids: dict[str, Domain], share: float) -> dict[str, tuple[Domain, Floats]]:
            seen = {}
            for name, counts in run.histograms(grids).items():
                grid, budget = grids[name], EpsilonBudget(self.epsilons[name] * share)
                query = HistogramQuery(name, grid)
                noisy = run.filter.measure(query, counts, GEOMETRIC, _ONE, budget)
                people = _seen(grid, noisy.counts, noisy.scale)
                # A run cannot refuse on its noise. The check has made this all but impossible.
                people[noisy.counts[: grid.regular].argmax()] += not people.any()
                seen[name] = grid, people
            return seen

        coarse, narrow = look(self._grids, 1 - _ZOOMING), {}
        for name, (grid, people) in coarse.items():
            low, high = np.flatnonzero(people)[[0, -1]]
            start, end = grid.spans[low][0], grid.spans[high][1]
            edges = np.linspace(start, end, _ZOOMED + 1)
            if high - low < _NARROW:
                starts = np.unique(edges.round())[:_ZOOMED] if grid.whole else edges[:-1]
                narrow[name] = replace(grid, edges=(*starts.tolist(), end))
        fine = look(narrow, _ZOOMING).items()
        return coarse | {x: y for x, y in fine if y[1].sum() >= _HELD * coarse[x][1].sum()}

    def _bounded(self, attribute: Declared, grid: Domain, people: Floats) -> Domain:
        """The attribute's domain, as if the range that these people cover were its `bounds`."""
        domain, settings = attribute.domain, self.config.attribute(attribute.name)
        first, last = np.flatnonzero(people)[[0, -1]]
        ends = np.clip([grid.spans[first][0], grid.spans[last][1]], *domain.within).tolist()
        ends += [] if domain.fill is None else [domain.fill]
        low, high, bins = min(ends), max(ends), settings.bins
        bounds: tuple[Any, ...] = round_outwards(low, high, whole=domain.whole)
        if domain.type == "date":
            days = low, max(high, low + 1)
            bounds = tuple(EPOCH + datetime.timedelta(x) for x in days)
        elif bins == "auto" and not (domain.whole and high - low < _ZOOMED):
            near = people[np.abs(grid.midpoints) <= _SKEWED * max(high, -low)].sum()
            bins = "log" if near > people.sum() / 2 else bins
        settings = settings.replace(bounds=bounds, bins=bins)
        return (
            declared_domain(attribute.name, settings, domain.type, None, 0, domain.within) or domain
        )


def _magnitudes(domain: Domain) -> Domain:
    """Bins that cover every scale: years, or else bins that widen by √2 either way from zero."""
    if domain.type == "date":
        low, high = (float((x - EPOCH).days) for x in _DAYS)
        edges = np.array([low, *period_starts("year", low, high), high])
    elif domain.whole:
        edges = np.union1d(-whole_edges(_LARGEST / 2), whole_edges(_LARGEST / 2))
    else:
        sizes = 2 ** np.arange(-30, math.log2(_LARGEST / 2), 0.5)
        # Zero has a bin of its own.
        edges = np.concatenate([-sizes[::-1], [0], sizes])
    return Domain(domain.type, True, MISSING, tuple(edges.tolist()))


def _seen(grid: Domain, counts: Any, scale: float) -> Floats:
    """The people in each bin that stands clear of the noise, or in the likely tail above those."""
    places = np.arange(grid.regular + 1, dtype=np.float64)
    found = Magnitudes.estimated(places, counts[: grid.regular].astype(np.float64), scale, 1)
    people = np.bincount(found.sizes.astype(np.int64), found.people, grid.regular).astype(float)
    return np.where(people > max(2 * scale, 0.5), people, 0)


@dataclass(frozen=True)
class OpenRequest(Request):
    """A request whose attributes may lack labels or bounds, which a `Discovery` will find.

    Once that has run they are `settled`. `left` is then the privacy loss for the rest of the plan.
    """

    settled: Mapping[str, Declared] = field(default_factory=dict)
    left: PrivacyLoss | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(**{x.name: getattr(request, x.name) for x in fields(Request)})

    def attributes(self, wanted: Callable[[str], object] = bool) -> list[Declared]:
        config = self.config
        unbounded = {x: y for x in config.attributes if (y := _stand_in(config.attribute(x)))}
        filled = config.replace(attributes=config.attributes | unbounded)
        declared = declared_attributes(filled, "an export", wanted, self.header)
        found = (
            replace(x, domain=replace(x.domain, declared=False))
            if x.name in unbounded
            else self._with_released_categories(x)
            for x in declared
        )
        return [self.settled.get(column_key(x.name), x) for x in found]

    def budget(self, loss: Callable[[float], PrivacyLoss]) -> PrivacyLoss | None:
        return self.left or super().budget(loss)


def _stand_in(settings: AttributeSettings) -> AttributeSettings | None:
    """The settings of a number or a date that has no bounds, with some that hold until found."""
    if settings.declared_type in (None, "category") or settings.declared_bounds:
        return None
    bounds = _DAYS if settings.declared_type == "date" else (-_LARGEST, _LARGEST)
    return settings.replace(bounds=bounds, bins="sturges" if settings.bins == "sturges" else "auto")


# The shares that a `Prepared` plan spends first: of ε for each open attribute and for all of them,
# and of what ρ is left for the pilot.
_FINDING, _ALL_FINDING, _PILOT = 0.08, 0.35, 0.05


@dataclass(frozen=True)
class Prepared(Plan):
    """A plan of Gaussian noise, after stages that find its labels, its bounds and its cap.

    `make` plans it again once they have. Until then the `outline` describes it, at a cap of one
    row. `fitting` is the loss of the pilot and that plan together.
    """

    request: OpenRequest
    make: Callable[[Request], Plan]
    outline: Plan
    attributes: Sequence[Declared]
    discovery: Discovery
    fitting: PrivacyLoss

    @classmethod
    def of(cls, given: Request, make: Callable[[Request], Plan]) -> Plan:
        """The plan that `make` gives, which is left as it is if the config settles everything."""
        config = given.config
        request = replace(OpenRequest.of(given), config=with_cap(config, config.data.cap or 1))
        whole = make(request)
        open_ = [x for x in whole.attributes if not x.domain.declared]
        if config.data.cap and not open_:
            return whole

        def at(epsilon: float) -> Prepared:
            finding = epsilon * min(_FINDING * len(open_), _ALL_FINDING)
            each = {x.name: finding / len(open_) for x in open_}
            discovery = Discovery(config, whole.attributes, each, threshold_delta(config, epsilon))
            # Beside a threshold's δ, this one no longer pools with other Gaussian noise's.
            delta = discovery.cost.delta or whole.cost.delta
            fitting = PrivacyLoss.within(epsilon - finding, delta) if open_ else whole.cost
            return cls(request, make, whole, whole.attributes, discovery, fitting)

        loss = given.budget(lambda x: at(x).cost) if open_ else None
        plan = at((loss or whole.cost).epsilon or 0)
        return replace(plan, outline=plan._made(whole.attributes, 1))

    @property
    def cost(self) -> PrivacyLoss:
        both = [self.discovery.cost, self.fitting]
        return together(both) if self.discovery.epsilons else self.fitting

    @property
    def budget(self) -> PrivacyBudget:
        return budget_for(self.cost, [self.discovery.budget, PrivacyBudget.of(self.fitting)])

    @property
    def _pilot(self) -> CapPilot | None:
        config, rho = self.discovery.config, self.fitting.as_rho
        # About two measurements for each column share ρ.
        noise = math.sqrt(len(self.attributes) / rho)
        return None if config.data.cap else CapPilot(config, RhoBudget(_PILOT * rho), noise)

    def _made(self, attributes: Iterable[Declared], cap: int) -> Plan:
        config = self.discovery.config
        left = self.fitting.replace(rho=self.fitting.as_rho * (1 - _PILOT * bool(self._pilot)))
        request = replace(
            self.request,
            config=with_cap(config, config.data.cap or cap),
            settled={column_key(x.name): x for x in attributes},
            left=left,
        )
        return self.make(request)

    def check_rows(self, cells: Cells) -> None:
        if pilot := self._pilot:
            pilot.check_rows(cells)
        self.discovery.check_rows(cells)

    def run(self, run: Run) -> Tables:
        attributes, cap, found = self.attributes, 1, dict[str, Any]()
        if self.discovery.epsilons:
            run.progress("Finding labels and bounds")
            attributes = self.discovery.run(run.stage(self.discovery.budget))
            found["attributes"] = self.discovery.found(attributes)
        if pilot := self._pilot:
            chosen = pilot.run(run)
            run, cap, found = run.capped(chosen.rows), chosen.rows, found | chosen.found
        plan = self._made(attributes, cap)
        tables = plan.run(run.stage(plan.budget))
        return Findings(tables, plan.found(tables) | found)

    @property
    def columns(self) -> list[ExportedColumn]:
        cost = self.cost
        return [x.replace(epsilon=cost.epsilon, delta=cost.delta) for x in self.outline.columns]

    def expected(self) -> list[str]:
        return [*self.outline.expected(), *self._per_row]

    def achieved(self, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        return self.outline.achieved(tables)

    @property
    def notes(self) -> list[str]:
        found = [FOUND] if self.discovery.epsilons else []
        unlinked = ["Rows stand alone: nothing links the rows of one person."] * bool(self._pilot)
        return [*self.outline.notes, *self._per_row, *unlinked, *found]

    @property
    def _per_row(self) -> list[str]:
        line = "These limits on rows are for a cap of one row a person, and grow with the cap."
        return [line] if self._pilot else []

    @property
    def details(self) -> dict[str, Any]:
        return self.outline.details
