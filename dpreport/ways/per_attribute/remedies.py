"""Remedies for one attribute's conflict, as counts or records, each tried on the whole plan."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dpreport.advice.edits import Edit, shown
from dpreport.advice.model import Recommendation, Remedy
from dpreport.advice.recommend import Trial, candidates, counts_instead
from dpreport.advice.remedies import HEADROOM, Regrouping, mildest, regroupings
from dpreport.advice.room import Room
from dpreport.advice.solver import LADDER, Candidate, cheapest
from dpreport.attributes.attribute import Attribute
from dpreport.config import column_key
from dpreport.config.attribute import AttributeSettings
from dpreport.errors import InputError
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.ways.base import Way
from dpreport.ways.per_attribute import PerAttribute
from dpreport.ways.proposal import Study
from dpreport.ways.statistics.forecast import Forecast


@dataclass(frozen=True)
class AttributeRemedies:
    """`room` is the plan as it stands."""

    study: Study
    trials: Sequence[Trial]
    room: Room
    ways: Mapping[Share, Way]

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
