"""The sections of the config that `init` writes: its attributes, tables and first statistics."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dpreport.config.attribute import AttributeSettings
from dpreport.config.statistics import FIGURES, statistic_table
from dpreport.config.text import attribute_table, toml_key, toml_value
from dpreport.data.inference.codes import Coding
from dpreport.data.inference.joins import Joins
from dpreport.model import AttributeType
from dpreport.notes import Note
from dpreport.schema.profile import ColumnProfile
from dpreport.schema.roles import is_key, is_outcome, is_timely, is_trait, is_weight

# No count of keys can show that a table is about no one, so the steward must say so.
_PUBLIC = "# public = true  # only if it is about no one: a release may show all that it holds"
_WEIGHTED = "# weighted_by = {}  # if it is a survey's weight. Then delete the margin"
# The keys of a code book's entry that say which values a column holds.
_VALUES = ("categories", "labels", "match_case", "bounds", "bins")
# The notes that ask for a setting which `init` then writes.
_LOG_BINS = ("reading.widened", "reading.skewed")
_SETTLED = (*_LOG_BINS, "reading.decimal-comma", "reading.date-format", "reading.clamped")
# Groups are best made by categories with no more values than this.
_FEW = 8
# The notes of a column whose numbers may not all be amounts.
_SUSPECT = ("reading.spike", "reading.day-numbers")
# The notes of cells that are no numbers.
_UNREAD = ("reading.unreadable", "reading.codes")
# A column with more of its rows than this under one label, or missing, makes poor groups.
_LOPSIDED = 0.9


@dataclass(frozen=True)
class Section:
    """A column's section, from the code book's `settings`. One left out has no `coding`.

    It is `garbled` if a release would refuse to read its cells as numbers.
    """

    profile: ColumnProfile
    settings: AttributeSettings
    coding: Coding | None
    blank_marks: list[str]
    garbled: bool

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def type(self) -> AttributeType:
        return self.coding.format.type if self.coding else self.profile.type

    @property
    def missing(self) -> list[str]:
        return [*self.blank_marks, *(self.coding.missing if self.coding else ())]

    @property
    def is_coded(self) -> bool:
        """Whether it holds numbers that are taken for the codes of categories."""
        return self.type == "category" != self.profile.type

    @property
    def is_amount(self) -> bool:
        return self.type in ("integer", "real") and not (is_key(self.name) or is_weight(self.name))

    @property
    def is_survey_weight(self) -> bool:
        positive = bool(self.coding and self.coding.positive)
        return positive and self.type != "date" and is_weight(self.name)

    @property
    def is_lopsided(self) -> bool:
        profile = self.profile
        return max(profile.spread.commonest or 0, profile.missing) > _LOPSIDED * profile.rows

    @property
    def is_misread(self) -> bool:
        return self.garbled or any(x.code in _SUSPECT for x in self.profile.notes)

    @property
    def is_grouping(self) -> bool:
        """Whether it has labels that enough rows share to be found and counted."""
        profile = self.profile
        return self.type == "category" and profile.spread.distinct**2 <= profile.rows

    def settled(self) -> ColumnProfile:
        """Its profile, with the notes that are still true under the section."""
        read = self.missing and not self.garbled
        gone = (*_SETTLED, *(_UNREAD if read else ()))
        notes = [x for x in self.profile.notes if x.code not in gone]
        if self.is_coded:
            notes = [Note("reading.coded")]
        if self.missing and self.coding:
            notes.append(Note("reading.missing-written", setting=toml_value(self.missing)))
        return self.profile.replace(type=self.type, notes=notes)

    def section(self, declared: Sequence[str]) -> str:
        """Its TOML. Beside the columns that a code book declares, an open one is ignored."""
        book, fields = self.settings, AttributeSettings.model_fields
        keys = {key: x for key, x in book if x != fields[key].default}
        if self.name not in declared:
            # Among labels, those that mean no value may have come from the rows too.
            withheld = (*_VALUES, "missing") if book.categories else _VALUES
            keys = {key: x for key, x in keys.items() if key not in withheld}
        keys["missing"] = [*keys.get("missing", ()), *self.missing]
        if self.coding is None:
            role = f'role = "{self.profile.role}"  # {self.profile.role_reason}'
            kept = {x: keys.get(x) for x in ("description", "missing")}
            return attribute_table(self.name, *_lines(kept), role)
        form = self.coding.format
        keys.setdefault("type", form.type)
        keys.setdefault("date_format", form.date_format if form.type == "date" else None)
        if not self.is_coded and any(x.code in _LOG_BINS for x in self.profile.notes):
            keys.setdefault("bins", "log")
        if declared and self.name not in declared:
            role = 'role = "ignore"  # the code book does not declare it; change this to share it'
            return attribute_table(self.name, *_lines(keys), role)
        return attribute_table(self.name, *_lines({**keys, "role": self.profile.role}))


def _lines(keys: Mapping[str, Any]) -> Iterator[str]:
    """An attribute's keys, with a line for each code that has words."""
    words = keys.get("labels")
    for key, value in keys.items():
        if key == "categories" and words:
            yield from (f"{key}.{toml_key(x)} = {toml_value(str(words.get(x, x)))}" for x in value)
        elif key != "labels" and value not in (None, "", []):
            yield f"{key} = {toml_value(value)}"


def first_statistics(
    columns: Sequence[Section], declared: Sequence[str], *, people: bool
) -> Iterator[str]:
    """A few statistics to start from. Beside a code book they keep to the columns that it declares.

    With `people`, a person has several rows, which add noise, so a count's margin is relative.
    """
    shared = [x for x in columns if x.coding and x.name not in FIGURES]
    if declared:
        shared = [x for x in shared if x.name in declared]
        groups = [x for x in shared if x.settings.categories]
        groups.sort(key=lambda x: max(len(x.settings.categories or ()), _FEW))
        numbers = [x for x in shared if x.is_amount]
    else:
        shared = [x for x in shared if x.profile.spread.distinct > 1]
        groups = [x for x in shared if x.is_grouping]
        groups.sort(key=lambda x: max(x.profile.spread.distinct, _FEW))
        groups.sort(key=lambda x: (x.is_lopsided, not is_trait(x.name)))
        # The most varied is the likeliest to be a measurement, and not a code.
        numbers = [x for x in shared if x.is_amount and not x.is_misread]
        numbers.sort(key=lambda x: -(x.profile.spread.entropy or 0))
        numbers.sort(key=lambda x: (x.is_lopsided, is_timely(x.name), not is_outcome(x.name)))
    by, count = [x.name for x in groups], {"margin": "5%" if people else 15}
    tables: dict[str, dict[str, Any]] = {"breakdown": {"by": by[:2], **count}} if by else {}
    if numbers:
        of = {"of": numbers[0].name, "by": by[:1]}
        tables["average"] = {"statistic": "mean", **of, "margin": "5%"}
        tables |= {"typical": {"statistic": "median", **of, "margin": "10%"}} if declared else {}
    elif by[1:]:
        tables["groups"] = {"by": by[2:3] or by[:1], **count}
    if not (numbers and by):
        tables["total"] = count
    offer = [_WEIGHTED.format(toml_value(x.name)) for x in shared if x.is_survey_weight][:1]
    return ("\n".join([statistic_table(name, x), *offer]) for name, x in tables.items())


def table_sections(
    joins: Joins, folder: Path, own: Mapping[Path, Mapping[str, Any]]
) -> Iterator[str]:
    """A section for each joined file. One that may be about people is commented out."""
    for name, keys in (joins.tables | joins.doubted).items():
        path = keys["path"]
        shown = {
            "path": path_from(folder, path),
            **own[path],
            "on": keys["on"],
            "rename": keys["rename"] or None,
        }
        lines = [f"[tables.{toml_key(name)}]", *_lines(shown), *[_PUBLIC] * keys["public"]]
        yield "".join(f"\n{'# ' * (name in joins.doubted)}{x}" for x in lines) + "\n"


def path_from(folder: Path, data: Path) -> str:
    data, folder = data.parent.resolve() / data.name, folder.resolve()
    # On Windows no relative path leads from one drive to another.
    return (Path(os.path.relpath(data, folder)) if data.drive == folder.drive else data).as_posix()
