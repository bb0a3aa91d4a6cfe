"""Other groups for an attribute, or more rows, that would end its conflict."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import tomlkit

from dpreport.advice.cautions import coarse
from dpreport.advice.solver import LADDER, ROUGH_TRIALS, Candidate, cheapest, informative
from dpreport.attributes.attribute import Attribute, Values
from dpreport.attributes.domain import OTHER, declared_domain
from dpreport.attributes.labels import format_value
from dpreport.config.attribute import AttributeSettings
from dpreport.experiments.context import Context
from dpreport.model import Ints
from dpreport.notes import Note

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
