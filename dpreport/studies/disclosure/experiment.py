"""Choose the columns, then measure the original table and each protected version of it."""

import math
from collections.abc import Iterator
from itertools import accumulate, islice, product
from typing import Literal

import numpy as np
import pandas as pd

from dpreport.config.studies import DEFAULT_COLUMNS, DisclosureSettings
from dpreport.errors import InputError
from dpreport.metrics.disclosure import LARGE_CLASS, class_sizes, classify, exposure
from dpreport.model import RARE, Ints, Model, Role
from dpreport.notes import Note
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.schema.attribute import Attribute
from dpreport.studies.base import KEY_COLUMNS, Context, ExperimentResult, band_columns, band_names
from dpreport.studies.disclosure import versions
from dpreport.studies.disclosure.columns import CodedColumn, Detail
from dpreport.studies.disclosure.versions import METRICS, DisclosureStudy, Version

BAND_STARTS = (1, 2, 3, 5, 10, 20, 50, LARGE_CLASS)
STEPS = 6
DEFAULT_SENSITIVE = 5
RULES_SHOWN = 8
# Mining makes a pass over the table for each set of columns that a rule could use.
MOST_COLUMN_SETS = 3_000


class SizeBand(Model):
    """The classes of size `least` to `most`. The last band has no top, so it shows no extreme.

    Where classes count people, `people` is those whose smallest class is here.
    """

    least: int
    most: int | None
    classes: int
    rows: int
    people: int | None = None


class Harm(Model):
    """One quasi-identifier: those left alone by it only, and by all the others."""

    attribute: str
    distinct: int
    unique_alone: int
    unique_without: int


class SweepStep(Model):
    """What an attacker gets by learning this attribute on top of those of the earlier steps."""

    attribute: str
    classes: int
    unique: int


class ShownRule(Model):
    """A sensitive rule that many people hold. Each pair is an attribute and a label."""

    conditions: list[tuple[str, str]]
    conclusion: tuple[str, str]
    rows: int
    confidence: float


class DisclosureResult(ExperimentResult):
    """What the `disclosure` experiment finds.

    `versions` starts with the original, and is empty where there is a `reason`.
    `left_out` counts the attributes that have a suitable role but were too many to take unasked.
    `inferred` names those whose cells were read from the data. `details` is what each
    quasi-identifier holds beyond its parsed values; None is from before that was looked for.
    `rows_per_person` is the most that one person may have. It is None where a cap came first.
    """

    kind: Literal["disclosure"] = "disclosure"
    reason: Note | None = None
    quasi_identifiers: list[str] = []
    sensitive: list[str] = []
    left_out: int = 0
    inferred: list[str] = []
    trials: int = 0
    min_support: float = 0
    min_confidence: float = 0
    versions: list[Version] = []
    sizes: list[SizeBand] = []
    harms: list[Harm] = []
    steps: list[SweepStep] = []
    rules: list[ShownRule] = []
    details: dict[str, list[Detail]] | None = None
    rows_per_person: int | None = None

    @property
    def studied(self) -> list[str]:
        return [*self.quasi_identifiers, *self.sensitive]

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv: one for each version and sensitive attribute."""
        rows = []
        for version in self.versions:
            for name in self.sensitive or [""]:
                keys = version.model_dump(include={"table", *KEY_COLUMNS})
                bands = band_columns(version.metrics | version.sensitive.get(name, {}))
                rows.append(keys | bands | {"sensitive": name or None})
        columns = ["table", "sensitive", *KEY_COLUMNS[1:], *band_names(METRICS)]
        return pd.DataFrame(rows, columns=columns)


def size_bands(columns: list[Ints], counts: Ints, people: Ints | None) -> list[SizeBand]:
    classes = classify(columns, len(counts))
    bands = np.searchsorted(BAND_STARTS, class_sizes(classes, counts, people), side="right") - 1
    exposed = np.add.reduceat(exposure(classes, counts, people), BAND_STARTS)
    tops = [start - 1 for start in BAND_STARTS[1:]]
    return [
        SizeBand(
            least=least,
            most=most,
            classes=(bands == i).sum(),
            rows=counts[bands[classes] == i].sum(),
            people=None if people is None else exposed[i],
        )
        for i, (least, most) in enumerate(zip(BAND_STARTS, [*tops, None], strict=True))
    ]


def _join(a: Ints, b: Ints) -> Ints:
    return classify([a, b], len(a))


def _unique(classes: Ints, counts: Ints, people: Ints | None) -> int:
    return int(exposure(classes, counts, people)[1])


def harms(columns: dict[str, Ints], counts: Ints, people: Ints | None) -> list[Harm]:
    """Each quasi-identifier's harm. First is the one without which the fewest stand alone."""
    codes, nothing = list(columns.values()), np.zeros_like(counts)
    before = accumulate(codes, _join, initial=nothing)
    after = list(accumulate(codes[:0:-1], _join, initial=nothing))[::-1]
    found = [
        Harm(
            attribute=name,
            distinct=np.count_nonzero(np.bincount(own)),
            unique_alone=_unique(own, counts, people),
            unique_without=_unique(_join(earlier, later), counts, people),
        )
        for (name, own), earlier, later in zip(columns.items(), before, after, strict=False)
    ]
    return sorted(found, key=lambda x: (x.unique_without, -x.distinct))


def steps(columns: dict[str, Ints], counts: Ints, people: Ints | None) -> list[SweepStep]:
    """Greedily, the attributes that split the table into the most classes."""
    left, known, found = dict(columns), np.zeros_like(counts), list[SweepStep]()
    while left and len(found) < STEPS:
        joined = ((name, _join(known, codes)) for name, codes in left.items())
        name, classes = max(joined, key=lambda x: x[1].max())
        if found and classes.max() == known.max():
            break
        known = classes
        unique = _unique(known, counts, people)
        found.append(SweepStep(attribute=name, classes=known.max() + 1, unique=unique))
        del left[name]
    return found


def run(settings: DisclosureSettings, context: Context) -> DisclosureResult:
    assert context.rows, "a whole-table study cannot run on a snapshot"
    known, sensitive, left_out = _choose(settings, context)
    if not known:
        return DisclosureResult(name=context.name, reason=Note("risk.no-quasi-identifier"))
    attributes = known + sensitive
    names = [x.name for x in attributes]
    joint = context.rows.held(names, at_most=settings.sample, detailed=names[: len(known)])
    columns = [CodedColumn.of(x, joint) for x in attributes]
    study = DisclosureStudy(settings, columns, joint.counts, len(known), joint.people)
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
        sizes=size_bands(list(named.values()), original.counts, original.people),
        harms=harms(named, original.counts, original.people),
        steps=steps(named, original.counts, original.people),
        rules=list(islice(_shown_rules(study, context), RULES_SHOWN)),
        details={x.attribute.name: x.dropped for x in columns if x.dropped},
        rows_per_person=context.rows_per_person,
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


def _check_mining(study: DisclosureStudy, context: Context) -> None:
    width, conditions = len(study.columns), study.settings.max_conditions
    sets = sum(math.comb(width, size + 1) for size in range(1, conditions + 1))
    if study.compares and sets > MOST_COLUMN_SETS:
        raise InputError(
            f"experiments.{context.name}: rules over {width} columns would search {sets:,} sets of "
            f"them, and the limit is {MOST_COLUMN_SETS:,}. Lower max_conditions, or name fewer "
            "quasi_identifiers."
        )


def _own_versions(study: DisclosureStudy, context: Context) -> Iterator[Version]:
    names, epsilons = study.settings.noise
    mechanisms = context.mechanisms(names, ON_ROWS)
    yield versions.version(study, "original", "original", [study.measure(study.original)])
    yield from versions.cuts(study)
    for levels in study.settings.levels:
        yield versions.generalised(study, levels, context)
    if not all(x.exact for x in mechanisms):
        yield from versions.binned(study)
    yield from context.each(
        lambda x: versions.perturbed(study, *x, context),
        list(product(mechanisms, epsilons)),
        lambda x: f"{x[0].name} at ε = {x[1]:g}",
    )


def _files(study: DisclosureStudy, context: Context) -> Iterator[Version]:
    """The protected files, by name alone: a folder may say where the data is kept."""
    names = [path.name for path in study.settings.protected]
    for i, path in enumerate(study.settings.protected):
        context.progress(f"{context.name}: {path.name}")
        label = path.name if names.count(path.name) == 1 else f"{path.name} ({i + 1})"
        yield versions.from_file(study, path, label, context)


def _shown_rules(study: DisclosureStudy, context: Context) -> Iterator[ShownRule]:
    """The sensitive rules, surest first, less any that few people hold or that has a rare label."""
    least = 1 if context.config.data.open else RARE * context.rows_per_person
    attributes = [x.attribute for x in study.columns]
    for rule, strength in sorted(study.rules.items(), key=lambda x: (-x[1].confidence, x[0])):
        items = [(attributes[i], cell) for i, cell in (*rule.conditions, rule.conclusion)]
        if rule.conclusion[0] < study.known or strength.rows < least:
            continue
        if any(x.hidden is not None and x.hidden[cell : cell + 1].any() for x, cell in items):
            continue
        *conditions, conclusion = [(x.name, x.domain.labels[cell]) for x, cell in items]
        rows, confidence = strength.rows, round(strength.confidence, 4)
        yield ShownRule(
            conditions=conditions, conclusion=conclusion, rows=rows, confidence=confidence
        )
