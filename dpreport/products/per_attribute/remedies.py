"""Other groups for an attribute, or more rows, that would end its conflict."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import tomlkit

from dpreport.config import column_key
from dpreport.config.attribute import AttributeSettings
from dpreport.errors import InputError
from dpreport.model import Ints, Share
from dpreport.notes import Note
from dpreport.products.base import Product
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.per_attribute.recommend import Trial, candidates, coarse, counts_instead
from dpreport.products.per_attribute.solver import (
    LADDER,
    ROUGH_TRIALS,
    Candidate,
    cheapest,
    informative,
)
from dpreport.products.proposal import Recommendation, Remedy, Room, Study
from dpreport.products.remedies import Edit, shown
from dpreport.products.statistics.forecast import Forecast
from dpreport.schema.attribute import Attribute, Values
from dpreport.schema.domain import OTHER, declared_domain
from dpreport.schema.labels import format_value
from dpreport.studies.base import Context

# A remedy aims this far under its limit, so that it still holds in a fresh simulation.
HEADROOM = 0.95
# The categories that a merge keeps hold at least this share of the rows.
_LEAST_KEPT = 0.5
# Nobody collects more than so many times the rows.
_MOST_GROWTH = 100


@dataclass(frozen=True)
class Regrouping:
    """The attribute as it would be with these `settings`."""

    kind: Literal["bins", "level", "merge", "rows"]
    attribute: Attribute
    description: Note
    settings: dict[str, Any]


def regroupings(candidates: Sequence[Candidate], most: float) -> list[Iterator[Regrouping]]:
    """For each kind of change, those to try for an ε of at `most` this, from the mildest up."""
    attribute, context = candidates[0].simulator.attribute, candidates[0].context
    settings = context.config.attribute(attribute.name)
    if attribute.domain.numeric:
        kinds = [_fewer_bins(attribute, settings)]
    else:
        kinds = [_levels(attribute, settings), _merges(attribute, context)]
    # More rows also bring new extremes and categories, and so more cells.
    return [*kinds, _more_rows(candidates, 0.9 * HEADROOM * most)]


def mildest(
    options: Iterable[Regrouping], candidates: Sequence[Candidate], most: float
) -> tuple[Regrouping, Candidate, float] | None:
    """The first that meets the targets within this ε, with its mechanism and the ε it needs."""
    aim = most * HEADROOM
    for option in options:
        if np.count_nonzero(option.attribute.counts) < 2 or (
            option.kind == "bins" and coarse(option.attribute)
        ):
            continue
        changed = (candidate.on(option.attribute) for candidate in candidates)
        within = (x for x in changed if x.meets(aim, ROUGH_TRIALS) and x.meets(aim))
        if (best := cheapest(informative(within))) and best[1] <= most:
            return option, *best
    return None


def _falling(below: int) -> list[int]:
    """Sizes to try, from just under the present one down to 1: all small ones, then sparser."""
    steps = {*range(1, 20), *np.geomspace(20, max(below, 20), 12).astype(int).tolist()}
    return sorted((x for x in steps if x < below), reverse=True)


def _fewer_bins(attribute: Attribute, settings: AttributeSettings) -> Iterator[Regrouping]:
    domain = attribute.domain
    for number in _falling(domain.regular)[:-1]:
        if attribute.values is None or isinstance(settings.bins, list):
            # Only whole bins can be joined here. Their edges come from the config, not the data.
            joined = np.linspace(0, domain.regular, number + 1).round().astype(int)
            edges = [domain.edges[i] for i in joined]
            edges = list(dict.fromkeys([*np.ceil(edges)] if domain.whole else edges))
            changed = attribute.rebinned([float(edge) for edge in edges])
            bins: Any = [tomlkit.value(format_value(x, domain.type)).unwrap() for x in edges]
        else:
            changed, bins = attribute.rebinned(number), number
        words = Note("risk.fewer-bins", bins=changed.domain.regular, before=domain.regular)
        yield Regrouping("bins", changed, words, {"bins": bins})


def _redeclared(attribute: Attribute, settings: AttributeSettings) -> Attribute:
    """The same rows in the categories that other settings declare."""
    old = attribute.domain
    domain = declared_domain(attribute.name, settings, "category", attribute.hierarchy)
    assert domain is not None
    leaves = {label: leaf for leaf, label in old.generalised.items()}
    values = [*(leaves.get(label, label) for label in old.categories), None][: old.size]
    counts = domain.tally(np.array(values, dtype=object), attribute.counts)
    return replace(attribute, domain=domain, counts=counts, hidden=None)


def _levels(attribute: Attribute, settings: AttributeSettings) -> Iterator[Regrouping]:
    if attribute.hierarchy is None or settings.fill is not None or settings.keep_commonest:
        return
    for level in range(settings.level + 1, attribute.hierarchy.height + 1):
        changed = _redeclared(attribute, settings.replace(level=level))
        words = Note("risk.level", level=level, groups=changed.domain.regular)
        yield Regrouping("level", changed, words, {"level": level})


def _merges(attribute: Attribute, context: Context) -> Iterator[Regrouping]:
    domain, settings = attribute.domain, context.config.attribute(attribute.name)
    if settings.level:
        return
    snapshot = context.rows is None
    listed = domain.declared or snapshot
    fill = None if domain.fill is None else domain.categories[domain.cells([np.nan])[0]]
    # What is folded away must not pass for the fill. Without one, the last cell says "or other".
    other = settings.other or (None if fill is None else OTHER)
    counts = attribute.counts[: domain.regular].copy()
    if fill and not listed:
        # keep_commonest ranks the labels without the blanks that swell the fill.
        blanks = (x.missing for x in context.marginals.profile.columns if x.name == attribute.name)
        counts[domain.categories.index(fill)] -= sum(blanks)
    order = np.argsort(-counts, kind="stable")
    order = order[[domain.categories[cell] != domain.other for cell in order]]
    for number in _falling(len(order)):
        if counts[order[:number]].sum() < _LEAST_KEPT * counts.sum():
            return
        # In the config's own order, since their true ranking is private.
        labels = [domain.categories[cell] for cell in np.sort(order[:number])]
        labels += [fill] if fill and fill not in labels else []
        changed = _redeclared(
            attribute, settings.replace(categories=labels, other=other, keep_commonest=None)
        )
        if listed:
            keys: dict[str, Any] = {"categories": _with_codes(labels, settings)}
            keys |= {"other": other} if other != settings.other else {}
        else:
            keys = {"keep_commonest": number}
            changed = replace(changed, domain=replace(changed.domain, declared=False))
        peeked = listed and not (snapshot or context.config.data.open)
        words = Note("risk.merge", kept=number, listed=listed, peeked=peeked)
        yield Regrouping("merge", changed, words, keys)


def _with_codes(labels: list[str], settings: AttributeSettings) -> list[str] | dict[str, str]:
    """The setting that this replaces may be what leads from the table's codes to their words."""
    if not (words := settings.labels):
        return labels
    return {code: x for x in labels for code in [k for k in words if words[k] == x] or [x]}


def _more_rows(candidates: Sequence[Candidate], ceiling: float) -> Iterator[Regrouping]:
    attribute = candidates[0].simulator.attribute
    sizes = [
        rows
        for x in LADDER
        if attribute.rows < (rows := round(x * 1e6)) <= _MOST_GROWTH * attribute.rows
    ]

    def enough(rows: int) -> bool:
        return any(x.on(_grown(attribute, rows)).meets(ceiling, 300) for x in candidates)

    for rows in sizes[bisect_left(sizes, True, key=enough) :][:30:2]:
        words = Note("risk.more-rows", rows=rows, before=attribute.rows)
        yield Regrouping("rows", _grown(attribute, rows), words, {})


def _grown(attribute: Attribute, rows: int) -> Attribute:
    def scaled(counts: Ints) -> Ints:
        running = (counts.cumsum() * (rows / attribute.rows)).round()
        return np.asarray(np.diff(running, prepend=0), dtype=np.int64)

    values = attribute.values and Values(attribute.values.points, scaled(attribute.values.counts))
    return replace(attribute, counts=scaled(attribute.counts), values=values)


@dataclass(frozen=True)
class AttributeRemedies:
    """`room` is the plan as it stands."""

    study: Study
    trials: Sequence[Trial]
    room: Room
    ways: Mapping[Share, Product]

    def for_row(self, row: Recommendation) -> list[Remedy]:
        """What would end one attribute's conflict: the mildest change of each kind."""
        if row.verdict != "conflict" or row.rule != "target":
            return []
        attribute = self._attribute(row)
        tried, found = self._candidates(row), []
        # The plan may leave it less than its ceiling. Failing that, ending the conflict is a start.
        aims = list(dict.fromkeys(filter(None, [self._most(row), row.ceiling])))
        for options in zip(*(regroupings(tried, aim) for aim in aims), strict=True):
            works = (
                mildest(filter(self._allowed, x), tried, aim)
                for x, aim in zip(options, aims, strict=True)
            )
            if best := next(filter(None, works), None):
                found.append(self._regrouped(row, *best))
        if row.share == "records" and (
            counts := counts_instead(attribute, self.trials, self._own(row))
        ):
            found.append(self._as_counts(row, counts))
        return sorted(found, key=lambda x: not x.fits)

    def _regrouped(
        self, row: Recommendation, option: Regrouping, best: Candidate, epsilon: float
    ) -> Remedy:
        changed = option.attribute
        return self._remedy(
            {("attributes", row.attribute): option.settings} if option.settings else {},
            kind=option.kind,
            description=option.description,
            share=row.share,
            epsilon=epsilon,
            cells=changed.domain.size,
            rows=changed.rows,
            fits=self._fits(row, option, _at(row, epsilon, best.simulator.delta)),
        )

    def _fits(self, row: Recommendation, option: Regrouping, after: Recommendation) -> bool | None:
        """Other groups change the cost of every way that shares the attribute.

        There is no answer for a way outside the plan, or for what only another build could try.
        """
        room, changed = self.room, option.attribute
        if row.share not in room.costs or not option.settings:
            return None
        for own in (x for x in self._own(row) if x.share in room.costs):
            if own.verdict == "not-computable":
                continue
            if own.rule != "target":
                return None
            new = (
                after
                if own is row
                else _solved(own, [x.on(changed) for x in self._candidates(own)])
            )
            # A fresh build's simulation may need a little more.
            epsilon = new.guaranteed_epsilon
            if new.verdict == "ok" and epsilon:
                new = new.replace(guaranteed_epsilon=min(epsilon / HEADROOM, new.ceiling))
            room = self._with(
                room, own.share, [new if x is own else x for x in self._rows(own.share)]
            )
        if "statistics" in room.costs and (forecast := self._statistics(option)):
            room = forecast.placed(room)
        untried = (x for x in room.costs if x != "statistics")
        if room.fits and not all(isinstance(self.ways[x], PerAttribute) for x in untried):
            return None
        return room.fits

    def _statistics(self, option: Regrouping) -> Forecast | None:
        """The statistics with the attribute regrouped, if any uses it."""
        config, marginals, changed = self.study.config, self.study.marginals, option.attribute
        key = column_key(changed.name)
        if not any(column_key(x) == key for y in config.statistics.values() for _, x in y.columns):
            return None
        name = next((x for x in config.attributes if column_key(x) == key), changed.name)
        written = config.attributes.get(name, AttributeSettings()).replace(**option.settings)
        config = config.replace(attributes={**config.attributes, name: written})
        attributes = [changed if x.name == changed.name else x for x in marginals.attributes]
        marginals = replace(marginals, attributes=attributes)
        return Forecast.of(replace(self.study, config=config, marginals=marginals))

    def _allowed(self, option: Regrouping) -> bool:
        """A statistic may name a category that a merge would take away."""
        try:
            return not (forecast := self._statistics(option)) or bool(forecast.statistics)
        except InputError:
            return False

    def _as_counts(self, row: Recommendation, counts: Recommendation) -> Remedy:
        config, room, attribute = self.study.config, self.room, self._attribute(row)
        edit: dict[tuple[str, ...], dict[str, Any]] = {
            ("attributes", row.attribute): {"records": False}
        }
        fits = None
        if counts not in self._own(row):
            name = counts.experiment
            while name in map(column_key, config.experiments):
                name += "-2"
            edit["experiments", name] = {"kind": "counts"}
        elif row.share in room.costs:
            if "counts" not in room.costs:
                edit["policy",] = {
                    "plan": list(dict.fromkeys([*(config.policy.plan or room.costs), "counts"]))
                }
            room = self._with(room, row.share, [x for x in self._rows(row.share) if x is not row])
            fits = self._with(room, "counts", self._rows("counts")).fits
        return self._remedy(
            edit,
            kind="counts",
            description=Note("risk.counts-instead"),
            share="counts",
            epsilon=counts.guaranteed_epsilon,
            cells=attribute.domain.size,
            rows=attribute.rows,
            fits=fits,
        )

    def _remedy(self, edit: Edit, **fields: Any) -> Remedy:
        return Remedy(**fields, **shown(edit, self.study.config, public=self.study.rows is None))

    def _most(self, row: Recommendation) -> float | None:
        """The highest ε for this attribute at which the plan fits, if the rest of it lets any."""

        def too_dear(epsilon: float) -> bool:
            rows = [_at(x, epsilon, x.delta) if x is row else x for x in self._rows(row.share)]
            return not self._with(self.room, row.share, rows).fits

        if row.share not in self.room.costs or too_dear(LADDER[0]):
            return None
        if not too_dear(row.ceiling):
            return row.ceiling
        return LADDER[bisect_left(LADDER, True, key=too_dear) - 1]

    def _with(self, room: Room, share: Share, rows: Sequence[Recommendation]) -> Room:
        way = self.ways[share]
        proposal = way.gather(rows) if isinstance(way, PerAttribute) else None
        if proposal is None:
            return room.after(share, None)
        return room.after(share, proposal.cost, conflict=proposal.verdict == "conflict")

    def _rows(self, share: Share) -> list[Recommendation]:
        return [x for x in self.study.recommendations if x.share == share]

    def _own(self, row: Recommendation) -> list[Recommendation]:
        """The recommendations on the same attribute, for every way."""
        return [x for x in self.study.recommendations if x.attribute == row.attribute]

    def _attribute(self, row: Recommendation) -> Attribute:
        return next(x for x in self.study.marginals.attributes if x.name == row.attribute)

    def _candidates(self, row: Recommendation) -> list[Candidate]:
        trials = [x for x in self.trials if x.share == row.share]
        return candidates(self._attribute(row), trials, row.targets)


def _solved(row: Recommendation, tried: Sequence[Candidate]) -> Recommendation:
    best = cheapest(tried)
    return _at(row, best[1], best[0].simulator.delta) if best else _at(row, None, 0)


def _at(row: Recommendation, epsilon: float | None, delta: float) -> Recommendation:
    verdict = "ok" if epsilon and epsilon <= row.ceiling else "conflict"
    return row.replace(guaranteed_epsilon=epsilon, delta=float(delta), likely=None, verdict=verdict)
