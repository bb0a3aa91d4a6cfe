"""Remedies for counts and records: other groups, more rows, looser targets, fewer columns."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import tomlkit

from dpreport.config import column_key
from dpreport.config.attribute import AttributeSettings
from dpreport.config.studies import CountsSettings
from dpreport.errors import InputError
from dpreport.model import Ints, Share, significant
from dpreport.notes import Note
from dpreport.products.catalogue import PER_ATTRIBUTE
from dpreport.products.per_attribute.recommend import (
    LADDER,
    ROUGH_TRIALS,
    Advice,
    Candidate,
    Trial,
    candidates,
    cheapest,
    coarse,
    informative,
    recommend,
)
from dpreport.products.proposal import Proposal, Recommendation, Remedy, RemedyKind, Study
from dpreport.products.remedies import LOOSEST, Edit, Offer, Remedies, WholePlan
from dpreport.products.statistics.forecast import Forecast
from dpreport.schema.attribute import Attribute, Values
from dpreport.schema.domain import OTHER, declared_domain
from dpreport.schema.labels import format_value
from dpreport.studies.counts import run, simulators

# A remedy aims this far under its limit, so that it still holds in a fresh simulation.
HEADROOM = 0.95
# The categories that a merge keeps hold at least this share of the rows.
_LEAST_KEPT = 0.5
# Nobody collects more than so many times the rows.
_MOST_GROWTH = 100
# A target is loosened by the least of these factors that will do.
_LOOSER = (1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 20, 30)


@dataclass(frozen=True)
class Regrouping:
    """The attribute as it would be with these `settings`."""

    kind: RemedyKind
    attribute: Attribute
    description: Note
    settings: dict[str, Any]


def _falling(below: int) -> list[int]:
    """Sizes to try, from just under the present one down to 1: all small ones, then sparser."""
    steps = {*range(1, 20), *np.geomspace(20, max(below, 20), 12).astype(int).tolist()}
    return sorted((x for x in steps if x < below), reverse=True)


def _fewer_bins(attribute: Attribute, study: Study) -> Iterator[Regrouping]:
    domain, settings = attribute.domain, study.config.attribute(attribute.name)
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


def _levels(attribute: Attribute, study: Study) -> Iterator[Regrouping]:
    settings = study.config.attribute(attribute.name)
    if attribute.hierarchy is None or settings.fill is not None or settings.keep_commonest:
        return
    for level in range(settings.level + 1, attribute.hierarchy.height + 1):
        changed = _redeclared(attribute, settings.replace(level=level))
        words = Note("risk.level", level=level, groups=changed.domain.regular)
        yield Regrouping("level", changed, words, {"level": level})


def _merges(attribute: Attribute, study: Study) -> Iterator[Regrouping]:
    domain, settings = attribute.domain, study.config.attribute(attribute.name)
    if settings.level:
        return
    snapshot = study.rows is None
    listed = domain.declared or snapshot
    fill = None if domain.fill is None else domain.categories[domain.cells([np.nan])[0]]
    # What is folded away must not pass for the fill. Without one, the last cell says "or other".
    other = settings.other or (None if fill is None else OTHER)
    counts = attribute.counts[: domain.regular].copy()
    if fill and not listed:
        # keep_commonest ranks the labels without the blanks that swell the fill.
        blanks = (x.missing for x in study.marginals.profile.columns if x.name == attribute.name)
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
        peeked = listed and not (snapshot or study.config.data.open)
        words = Note("risk.merge", kept=number, listed=listed, peeked=peeked)
        yield Regrouping("merge", changed, words, keys)


def _with_codes(labels: list[str], settings: AttributeSettings) -> list[str] | dict[str, str]:
    """These labels as a `categories` setting that still leads from any codes to their words."""
    if not (words := settings.labels):
        return labels
    return {code: x for x in labels for code in [k for k in words if words[k] == x] or [x]}


def _more_rows(candidates: Sequence[Candidate], most: float) -> Iterator[Regrouping]:
    # More rows also bring new extremes and categories, and so more cells.
    attribute, aim = candidates[0].simulator.attribute, 0.9 * HEADROOM * most
    rungs = (round(x * 1e6) for x in LADDER)
    sizes = [x for x in rungs if attribute.rows < x <= _MOST_GROWTH * attribute.rows]

    def enough(rows: int) -> bool:
        return any(x.on(_grown(attribute, rows)).meets(aim, 300) for x in candidates)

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
class AttributeRemedies(Remedies):
    """The offers of one of the products that protect each attribute by itself."""

    share: Share
    study: Study
    trials: Sequence[Trial]
    advice: Sequence[Advice]

    def ladders(self, plan: WholePlan) -> list[Iterator[Offer]]:
        return [self._looser(plan), self._fewer_columns()] if self._rows(self.share) else []

    def _looser(self, plan: WholePlan) -> Iterator[Offer]:
        """Ever looser targets for each attribute. The curves rule out those that cannot fit."""
        share, config = self.share, self.study.config

        def proposal(targets: dict[str, float], factor: float | None = None) -> Proposal:
            rows = []
            for row, curve in (x for x in self.advice if x[0].share == share):
                written = getattr(config.attribute(row.attribute), share)
                if curve and row.rule == "target" and not written:
                    candidate = replace(curve.candidate, targets=targets)
                    row = row.at(curve.epsilon_for(factor) if factor else candidate.solve())
                rows.append(row)
            return self._proposal(share, rows)

        for factor in _LOOSER:
            asked = getattr(config.policy, share) or {}
            targets = {metric: float(significant(x * factor, 2)) for metric, x in asked.items()}
            if targets.get("misplaced", 0) <= LOOSEST and plan.fits(proposal(targets, factor)):
                words = Note("budget.target", way=PER_ATTRIBUTE[self.share].noun, targets=targets)
                yield Offer("target", words, {("policy",): {share: targets}}, [proposal(targets)])

    def _fewer_columns(self) -> Iterator[Offer]:
        """Ever fewer attributes: those in conflict go first, and then the dearest."""
        rows, noun = self._rows(self.share), PER_ATTRIBUTE[self.share].noun
        rows.sort(key=lambda x: (x.verdict != "ok", x.guaranteed_epsilon or 0))
        for count in range(len(rows) - 1, 0, -1):
            kept = [x.attribute for x in rows[:count]]
            words = Note("budget.columns", way=noun, kept=kept, dropped=len(rows) - count)
            edit, rest = self._leaving_out(rows[count:])
            yield Offer("columns", words, edit, [rest])

    def _leaving_out(self, rows: Sequence[Recommendation]) -> tuple[Edit, Proposal]:
        """The edit that leaves these attributes out of the product, and its proposal then."""
        share, names = self.share, [x.attribute for x in rows]
        rest = self._proposal(share, [x for x in self._rows(share) if x.attribute not in names])
        return {("attributes", x): {share: False} for x in names}, rest

    def for_row(self, row: Recommendation, plan: WholePlan) -> list[Remedy]:
        """What would end one attribute's conflict: the mildest change of each kind."""
        if row.verdict != "conflict" or row.rule != "target":
            return []
        attribute, tried, offers = self._attribute(row), self._candidates(row), list[Offer]()
        # The plan may leave it less than its ceiling. Failing that, ending the conflict is a start.
        aims = list(dict.fromkeys(filter(None, [self._most(row, plan), row.ceiling])))
        kinds = (_fewer_bins,) if attribute.domain.numeric else (_levels, _merges)
        ladders = [{x: kind(attribute, self.study) for x in aims} for kind in kinds]
        for ladder in (*ladders, {x: _more_rows(tried, x) for x in aims}):
            found = (self._mildest(row, plan, options, aim) for aim, options in ladder.items())
            offers += islice(filter(None, found), 1)
        if row.share == "records" and (counts := self._counts_instead(row)):
            offers.append(self._as_counts(row, plan, counts))
        return sorted(map(plan.tried, offers), key=lambda x: not x.fits)

    def _mildest(
        self, row: Recommendation, plan: WholePlan, options: Iterable[Regrouping], most: float
    ) -> Offer | None:
        """The first of these changes under which the targets need no more than this ε."""
        tried, aim = self._candidates(row), most * HEADROOM
        for option in filter(self._allowed, options):
            changed = (candidate.on(option.attribute) for candidate in tried)
            within = (x for x in changed if x.meets(aim, ROUGH_TRIALS) and x.meets(aim))
            if (best := cheapest(informative(within))) and best[1] <= most:
                return Offer(
                    option.kind,
                    option.description,
                    {("attributes", row.attribute): option.settings} if option.settings else {},
                    self._under(option, _answered(row, best), plan),
                    _figures(row.share, best[1], option.attribute),
                    partial=any(x not in (*PER_ATTRIBUTE, "statistics") for x in plan.pending),
                )
        return None

    def _under(
        self, option: Regrouping, after: Recommendation, plan: WholePlan
    ) -> list[Proposal] | None:
        """The new proposal of each planned product that shares the regrouped attribute.

        There is no answer for a product outside the plan, or for what only another build could try.
        """
        if after.share not in plan.pending or not option.settings:
            return None
        proposals = []
        for own in self._own(after):
            if own.share not in plan.pending or own.verdict == "not-computable":
                continue
            if own.rule != "target":
                return None
            new = after
            if own.share != after.share:
                tried = (x.on(option.attribute) for x in self._candidates(own))
                new = _answered(own, cheapest(tried))
            if new.verdict == "ok" and new.guaranteed_epsilon:
                # A fresh build's simulation may need a little more.
                new = new.at(min(new.guaranteed_epsilon / HEADROOM, new.ceiling))
            proposals.append(self._with(new))
        if "statistics" in plan.pending and (forecast := self._statistics(option)):
            proposals.append(forecast.outline)
        return proposals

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
        """Whether it leaves a histogram worth sharing, and statistics that still stand.

        A statistic may name a category that a merge takes away.
        """
        changed = option.attribute
        if np.count_nonzero(changed.counts) < 2 or (option.kind == "bins" and coarse(changed)):
            return False
        try:
            return not (forecast := self._statistics(option)) or bool(forecast.statistics)
        except InputError:
            return False

    def _counts_instead(self, row: Recommendation) -> Recommendation | None:
        """The advice on the attribute's counts, if they are within policy. It may try them now."""
        found = next((x for x in self._own(row) if x.share == "counts"), None)
        if found is None:
            context = replace(self.trials[0].context, name="counts-instead")
            settings = CountsSettings(attributes=[row.attribute], epsilon=[1])
            trial = Trial("counts", context, run(settings, context), simulators(settings, context))
            found = next((x for x, _ in recommend(self._attribute(row), [trial])), None)
        return found if found and found.verdict == "ok" else None

    def _as_counts(self, row: Recommendation, plan: WholePlan, counts: Recommendation) -> Offer:
        config, proposals = self.study.config, None
        edit, rest = self._leaving_out([row])
        if counts not in self._own(row):
            name = counts.experiment
            while name in map(column_key, config.experiments):
                name += "-2"
            edit = {**edit, ("experiments", name): {"kind": "counts"}}
        elif row.share in plan.pending:
            proposals = [rest, self._with(counts)]
            if "counts" not in plan.pending:
                shares = dict.fromkeys([*(config.policy.plan or plan.pending), "counts"])
                edit = {**edit, ("policy",): {"plan": list(shares)}}
        figures = _figures("counts", counts.guaranteed_epsilon, self._attribute(row))
        return Offer("counts", Note("risk.counts-instead"), edit, proposals, figures)

    def _most(self, row: Recommendation, plan: WholePlan) -> float | None:
        """The highest ε for this attribute at which the plan fits, if the rest of it lets any."""

        def too_dear(epsilon: float) -> bool:
            return not plan.fits(self._with(row.at(epsilon)))

        if row.share not in plan.pending or too_dear(LADDER[0]):
            return None
        if not too_dear(row.ceiling):
            return row.ceiling
        return LADDER[bisect_left(LADDER, True, key=too_dear) - 1]

    def _with(self, new: Recommendation) -> Proposal:
        """A product's proposal with one of its recommendations changed."""
        rows = [new if x.attribute == new.attribute else x for x in self._rows(new.share)]
        return self._proposal(new.share, rows)

    def _proposal(self, share: Share, rows: Sequence[Recommendation]) -> Proposal:
        return PER_ATTRIBUTE[share].gather(rows, self.study.config) or Proposal.outline(share, None)

    def _rows(self, share: Share) -> list[Recommendation]:
        return [x for x in self.study.recommendations if x.share == share]

    def _own(self, row: Recommendation) -> list[Recommendation]:
        """The recommendations on the same attribute, for every product."""
        return [x for x in self.study.recommendations if x.attribute == row.attribute]

    def _attribute(self, row: Recommendation) -> Attribute:
        return next(x for x in self.study.marginals.attributes if x.name == row.attribute)

    def _candidates(self, row: Recommendation) -> list[Candidate]:
        trials = [x for x in self.trials if x.share == row.share]
        return candidates(self._attribute(row), trials, row.targets)


def _answered(row: Recommendation, best: tuple[Candidate, float] | None) -> Recommendation:
    return row.at(best[1], delta=float(best[0].simulator.delta)) if best else row.at(None)


def _figures(share: Share, epsilon: float | None, attribute: Attribute) -> dict[str, Any]:
    cells, rows = attribute.domain.size, attribute.rows
    return {"share": share, "epsilon": epsilon, "cells": cells, "rows": rows}
