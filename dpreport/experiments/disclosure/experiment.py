"""Choose the columns, then measure the original table and each protected version of it."""

import math
from collections.abc import Iterator

from dpreport.attributes.attribute import Attribute
from dpreport.config.studies import DEFAULT_COLUMNS, DisclosureSettings
from dpreport.errors import InputError
from dpreport.experiments.context import Context
from dpreport.experiments.disclosure import harm, versions
from dpreport.experiments.disclosure.column import CodedColumn
from dpreport.experiments.disclosure.result import DisclosureResult, ShownRule, Version
from dpreport.experiments.disclosure.table import Study
from dpreport.mechanisms.response import ON_ROWS
from dpreport.model import RARE, Role
from dpreport.notes import Note

DEFAULT_SENSITIVE = 5
RULES_SHOWN = 8
# Mining makes a pass over the table for each set of columns that a rule could use.
MOST_COLUMN_SETS = 3_000


def run(settings: DisclosureSettings, context: Context) -> DisclosureResult:
    assert context.rows, "a whole-table study cannot run on a snapshot"
    known, sensitive, left_out = _choose(settings, context)
    if not known:
        return DisclosureResult(name=context.name, reason=Note("risk.no-quasi-identifier"))
    attributes = known + sensitive
    names = [x.name for x in attributes]
    joint = context.rows.held(names, at_most=settings.sample, detailed=names[: len(known)])
    columns = [CodedColumn.of(x, joint) for x in attributes]
    study = Study(settings, columns, joint.counts, len(known), joint.people)
    _check_mining(study, context)
    original = study.original
    if not len(original.counts):
        return DisclosureResult(name=context.name, reason=Note("risk.all-suppressed"))

    sampled = {"sampled_from": joint.sampled_from} if joint.sampled_from else {}
    own = [x.replace(**sampled) for x in _own_versions(study, context)]
    named = {x.name: codes for x, codes in zip(known, original.codes, strict=False)}
    return DisclosureResult(
        name=context.name,
        quasi_identifiers=list(named),
        sensitive=[x.name for x in sensitive],
        left_out=left_out,
        inferred=[x.name for x in attributes if not x.domain.declared],
        trials=settings.trials,
        min_support=settings.min_support,
        min_confidence=settings.min_confidence,
        versions=[*own, *_files(study, context)],
        sizes=harm.size_bands(list(named.values()), original.counts, original.people),
        harms=harm.harms(named, original.counts, original.people),
        steps=harm.steps(named, original.counts, original.people),
        rules=_shown_rules(study, context),
        details={x.attribute.name: x.dropped for x in columns if x.dropped},
    )


def _choose(
    settings: DisclosureSettings, context: Context
) -> tuple[list[Attribute], list[Attribute], int]:
    """The quasi-identifiers, the sensitive attributes, and how many more there would have been."""
    known = context.attributes(settings.quasi_identifiers or [], "quasi_identifiers")
    sensitive = context.attributes(settings.sensitive or [], "sensitive")
    named, pool = {x.name for x in known + sensitive}, context.attributes(settings.attributes)
    if both := [x.name for x in known if any(x is y for y in sensitive)]:
        raise InputError(
            f'experiments.{context.name}: "{both[0]}" is in both quasi_identifiers and sensitive. '
            "Keep it in one."
        )

    def by_role(role: Role, most: int) -> tuple[list[Attribute], int]:
        found = [x for x in pool if x.role == role and x.name not in named]
        if len(found) > most:
            # A role that the config states comes before one that was guessed.
            found.sort(key=lambda x: context.config.attribute(x.name).role is None)
        return found[:most], len(found[most:])

    more_known = more_sensitive = 0
    if settings.quasi_identifiers is None:
        known, more_known = by_role("quasi-identifier", DEFAULT_COLUMNS)
    if settings.sensitive is None:
        sensitive, more_sensitive = by_role("sensitive", DEFAULT_SENSITIVE)
    return known, sensitive, more_known + more_sensitive


def _check_mining(study: Study, context: Context) -> None:
    width, conditions = len(study.columns), study.settings.max_conditions
    sets = sum(math.comb(width, size + 1) for size in range(1, conditions + 1))
    if study.compares and sets > MOST_COLUMN_SETS:
        raise InputError(
            f"experiments.{context.name}: rules over {width} columns would search {sets:,} sets of "
            f"them, and the limit is {MOST_COLUMN_SETS:,}. Lower max_conditions, or name fewer "
            "quasi_identifiers."
        )


def _own_versions(study: Study, context: Context) -> Iterator[Version]:
    names, epsilons = study.settings.noise
    mechanisms = context.mechanisms(names, ON_ROWS)
    yield versions.version(study, "original", "original", [study.measure(study.original)])
    yield from versions.cuts(study)
    for levels in study.settings.levels:
        yield versions.generalised(study, levels, context)
    if not all(x.exact for x in mechanisms):
        yield from versions.binned(study)
    for mechanism in mechanisms:
        for epsilon in epsilons:
            context.progress(f"{context.name}: {mechanism.name} at ε = {epsilon:g}")
            yield versions.perturbed(study, mechanism, epsilon, context)


def _files(study: Study, context: Context) -> Iterator[Version]:
    """A file goes by its name alone: its folder may say where the data is kept."""
    names = [path.name for path in study.settings.protected]
    for i, path in enumerate(study.settings.protected):
        context.progress(f"{context.name}: {path.name}")
        label = path.name if names.count(path.name) == 1 else f"{path.name} ({i + 1})"
        yield versions.from_file(study, path, label, context)


def _shown_rules(study: Study, context: Context) -> list[ShownRule]:
    """The surest sensitive rules, leaving out any that few people hold or that has a rare label."""
    least = 1 if context.config.data.open else RARE * context.rows_per_person
    attributes = [x.attribute for x in study.columns]
    shown: list[ShownRule] = []
    for rule, strength in sorted(study.rules.items(), key=lambda x: (-x[1].confidence, x[0])):
        items = [(attributes[i], cell) for i, cell in (*rule.conditions, rule.conclusion)]
        if rule.conclusion[0] < study.known or strength.rows < least:
            continue
        if any(x.hidden is not None and x.hidden[cell : cell + 1].any() for x, cell in items):
            continue
        *conditions, conclusion = [(x.name, x.domain.labels[cell]) for x, cell in items]
        rows, confidence = strength.rows, round(strength.confidence, 4)
        shown.append(
            ShownRule(
                conditions=conditions, conclusion=conclusion, rows=rows, confidence=confidence
            )
        )
        if len(shown) == RULES_SHOWN:
            break
    return shown
