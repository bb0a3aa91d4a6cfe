"""`dpreport init`: a first config for a table, or for several that are linked.

A config gets committed, so it holds the columns' names, types and formats, and never a person's
value. Labels and bounds come from a code book alone, and not where they look made from the rows.
A release finds the rest privately, so the config can be published from as it is.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dpreport.config import DEFAULT_CONFIG, Config, column_key, load_config
from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.labelled import is_package
from dpreport.config.gitignore import ignore_private_data
from dpreport.config.loading import as_path
from dpreport.config.statistics import FIGURES, statistic_table
from dpreport.config.tables import OWN_KEYS, TableSettings
from dpreport.config.text import attribute_table, toml_key, toml_value
from dpreport.data.checks.columns import is_garbled
from dpreport.data.checks.people import PersonColumn, blank_marks, repeating_person
from dpreport.data.checks.provenance import from_rows
from dpreport.data.declared.table import read_header
from dpreport.data.inference.codes import Coding, codings
from dpreport.data.inference.joins import Joins, propose_joins
from dpreport.data.profiling.table import ProfiledTable
from dpreport.data.selection import open_table
from dpreport.data.sql.table import Table
from dpreport.durable import write_whole
from dpreport.errors import InputError
from dpreport.model import AttributeType, Location
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute
from dpreport.schema.profile import ColumnProfile, Profile
from dpreport.schema.roles import (
    Sign,
    is_key,
    is_left_out,
    is_outcome,
    is_timely,
    is_trait,
    is_weight,
    person_sign,
)

_TEMPLATE = """\
title = "Privacy report"
# notes = "notes.md"  # your own Markdown, shown on the summary page

[data]
{data}
{tables}
[policy]
total_epsilon = 3  # the most for one person, over all releases
delta = 1e-6
# The plan is the statistics below, and each other way whose target is written here.
# synthetic = {{ pairs = 0.05 }}  # a table of two columns may be off by 5% on average
# counts = {{ misplaced = 0.01 }}  # a published histogram may be off by 1%
# records = {{ misplaced = 0.05 }}  # the same for shared rows

# Tables to publish, each within a margin. These are a start: change them, and add your own.

{statistics}

# Check the types and roles. A role is identifier, secret, ignore (all three are left out),
# quasi-identifier (the default) or sensitive. Ignore names and free text: a public site shows any
# label that enough rows share. A release finds the bounds and categories that are not written, for
# part of its epsilon. It shows every one that is written, so take those from what is publicly
# known, such as a questionnaire, and not from the data.

{attributes}
"""

_NO_PERSON = '# person = "COLUMN"  # where one person can have several rows; false if none can'
_PERSON = "person = {}  # a guess. Write false if each row is a person of its own"
_UNNAMED = "drop_unnamed = true  # some rows name no one, so no release can count them"
# No count of keys can show that a table is about no one, so the steward must say so.
_PUBLIC = "# public = true  # only if it is about no one: a release may show all that it holds"
_WEIGHTED = "# weighted_by = {}  # if it is a survey's weight. Then delete the margin"
# Several files share these keys of a table's own. The others are for the first file named.
_FOR_EACH = ("encoding", "separator")
# What these give is copied, so the config needs neither.
_BOOK_KEYS = ("codebook", "confirmed")
# The keys of a code book's entry that say which values a column holds.
_VALUES = ("categories", "labels", "match_case", "bounds", "bins")
# The notes that ask for a setting which `init` then writes.
_LOG_BINS = ("reading.widened", "reading.skewed")
_SETTLED = (*_LOG_BINS, "reading.decimal-comma", "reading.date-format", "reading.clamped")
# The warnings that are not true of the config that it writes.
_HEEDED = ("reading.person-unnamed", "reading.book-from-rows")
# Groups are best made by categories with no more values than this.
_FEW = 8
# The notes of a column whose numbers may not all be amounts.
_SUSPECT = ("reading.spike", "reading.day-numbers")
# The notes of cells that are no numbers.
_UNREAD = ("reading.unreadable", "reading.codes")
# A column with more of its rows than this under one label, or missing, makes poor groups.
_LOPSIDED = 0.9


def init(
    data: Location | Sequence[Location], out: Location = DEFAULT_CONFIG, **reading: Any
) -> Profile:
    """Write a config for some data files, have git ignore the private ones, and return a profile.

    Args:
        data: The table, or a list of tables to join.
        out: A new .toml file.
        **reading: Keys of `[data]` that the file needs, such as `sheet` or `codebook`.

    >>> _ = Path("wards.csv").write_text("ward\\n" + "North\\nSouth\\n" * 50)
    >>> [(x.name, x.type) for x in init("wards.csv").columns]
    [('ward', 'category')]
    """
    files = data if isinstance(data, list | tuple) and data else [data]
    paths, out = [as_path(x, "The table for `init`") for x in files], as_path(out, "`out`")
    if out.suffix.lower() != ".toml":
        raise InputError(f"{out}: a config's name ends in .toml. Choose another with --out.")
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Edit it, or choose another name with --out.")
    reading = {key: x for key, x in reading.items() if x is False or x not in (None, 0, [])}
    common = {key: x for key, x in reading.items() if key not in OWN_KEYS}
    own = {x: {key: reading[key] for key in _FOR_EACH if key in reading} for x in paths}
    own[paths[0]] = {key: x for key, x in reading.items() if key in OWN_KEYS}
    configs = {x: load_config({"data": {"path": x, **common, **y}}) for x, y in own.items()}
    joins = propose_joins(configs)
    given, reading = configs[joins.main], own[joins.main] | common
    config = _with_codebook(given)
    tables = {x: TableSettings(**y, **own[y["path"]]) for x, y in joins.tables.items()}
    whose = config.data.replace(person=joins.person) if joins.person else config.data
    with open_table(config.replace(data=whose, tables=tables)) as table:
        # Types and roles are read off the rows, whatever a public table would declare.
        private = {x: y.replace(public=False) for x, y in tables.items()}
        table = replace(table, config=config.replace(tables=private))
        read = ProfiledTable(table)
        profile = read.marginals.profile
        _check_header(table, profile, read.marginals.attributes)
        guess = repeating_person(table, read.profiler.inspection.counted)
        if guess and table.source.parts and table.source.parts[0].find(guess.name) is None:
            _check_joined_person(guess, joins)
            guess = None
        person = joins.person or (guess.name if guess else config.data.person)
        formats = {x.profile.name: x.format for x in read.profiler.columns.values() if x.attribute}
        formats.pop(person or "", None)
        marks = blank_marks(table, [x for x in table.source.header if x == person])
        named = _naming(table, config, person, marks)
        doubted = _doubted(table, given, person, list(formats))
        declared = [x for x in formats if _is_declared(config, x) and x not in doubted]
        # Beside a code book, only the book says which numbers are codes.
        coded = dict(codings(named, formats, retype=not declared))
        numbers = [x.name for x in profile.columns if x.missing and x.type != "category"]
        numbers += [x for x, y in formats.items() if y.type == "category" != coded[x].format.type]
        marks |= blank_marks(table, numbers)
        garbled = {x for x in numbers if x in coded and is_garbled(table, x, coded[x].format)}
        unnamed = named.size(named.complete) - named.size(named.named) if person else 0
    # The keys of a look-up stand for its rows, and are no amounts.
    for name in (x for y in tables.values() if y.public for x in y.on):
        if name in coded and coded[name].format.type == "integer":
            coded[name] = Coding(replace(formats[name], type="category"))
    columns = [
        _Section(
            x,
            config.attribute(x.name),
            coded.get(x.name),
            marks.get(x.name, []),
            x.name in garbled,
        )
        for x in (_as_person(x) if x.name == person else x for x in profile.columns)
    ]

    settings = {"path": _path_from(out.parent, joins.main), **reading}
    if read.profiler.inspection.decimal_mark == ",":
        settings["decimal"] = ","
    lines = [f"{x} = {toml_value(y)}" for x, y in settings.items() if x not in _BOOK_KEYS]
    if "missing" not in reading:
        lines.append('# missing = ["?"]  # what stands for no value, besides an empty cell')
    if not config.data.person_stated:
        lines.append(_PERSON.format(toml_value(person)) if person else _NO_PERSON)
    lines += [_UNNAMED] * bool(unnamed and "drop_unnamed" not in reading)
    text = _TEMPLATE.format(
        data="\n".join(lines),
        tables="".join(_tables(joins, out.parent, own)),
        statistics="\n\n".join(_statistics(columns, declared, people=guess is not None)),
        attributes="\n\n".join(x.section(declared) for x in columns),
    )
    every = joins.tables | joins.doubted
    unconfirmed = {x: TableSettings(**y | {"public": False}) for x, y in every.items()}
    ignore_private_data(given.replace(tables=unconfirmed), out.parent)
    try:
        write_whole(out, text, overwrite=False)
    except UnicodeError:
        raise InputError("The table's path is not valid Unicode. Rename the file.") from None

    notes = [Note("reading.person-guessed", name=guess.name, times=guess.most)] if guess else []
    if left := [x for x in formats if declared and x not in (*declared, *doubted)]:
        notes.append(Note("reading.undeclared", names=left))
    warnings = [x for x in profile.warnings if x.code not in _HEEDED]
    warnings += [Note("reading.unnamed-dropped", person=person, rows=unnamed)] * bool(unnamed)
    warnings += [Note("reading.table-doubted", table=x) for x in joins.doubted]
    warnings += [Note("reading.table-public", table=x) for x, y in tables.items() if y.public]
    warnings += [Note("reading.not-copied", names=doubted)] if doubted else []
    shown = [x.settled() for x in columns]
    return profile.replace(columns=shown, notes=[*profile.notes, *notes], warnings=warnings)


def _check_joined_person(guess: PersonColumn, joins: Joins) -> None:
    """Refuse to protect a visit, say, where a joined table shows whose visits they are."""
    own = person_sign(joins.person or "", ()) or Sign.KEY
    if guess.sign >= Sign.PERSON and guess.sign > own:
        raise InputError(
            f'"{guess.name}" seems to name the person, and {joins.main} does not have it. Each '
            "row must say whose it is before any join, so add that column to the file."
        )


def _is_declared(config: Config, name: str) -> bool:
    return config.attribute(name).lists_values and not is_left_out(config, name)


def _with_codebook(config: Config) -> Config:
    """Names what a JSON book declares. Value labels stay unnamed, to be tried as identifiers."""
    data = config.data
    labelled = next(filter(is_package, (data.codebook, data.path)), None)
    own = config.replace(data=data.replace(codebook=labelled))
    if not data.codebook:
        return own
    header = read_header(Config(data=data.replace(codebook=None)))
    if not any(column_key(x) in config.codebook for x in header):
        raise InputError(
            f"{data.codebook} describes no column of {data.path}. "
            "Check that it is this table's code book."
        )
    attributes = {}
    for name in () if labelled == data.codebook else header:
        given = config.attribute(name)
        if is_left_out(config, name):
            attributes[name] = AttributeSettings(description=given.description, role=given.role)
        # A table's own labels are of its own codes, which another file's may not be.
        elif given.declared_bounds or not _is_declared(own, name):
            attributes[name] = given
    return own.replace(attributes=attributes)


def _check_header(table: Table, profile: Profile, attributes: Sequence[Attribute]) -> None:
    """A first row of nothing but words passes for a header, and would go into the config."""
    own = sum(x.name in x.domain.categories for x in attributes)
    worded = all(x.type == "category" for x in profile.columns)
    if worded and len(profile.columns) > 1 and 2 * own >= len(profile.columns):
        raise InputError(
            f"{table.source.name} seems to start with a person's row: the names of its columns "
            "are among their values. Add a header line, or rename those columns."
        )


def _naming(
    table: Table, config: Config, person: str | None, marks: Mapping[str, list[str]]
) -> Table:
    """The table under this config, once that names the person."""
    missing = [*config.data.missing, *marks.get(person or "", ())]
    data = config.data.replace(person=person, missing=missing)
    return replace(table, config=config.replace(data=data))


def _doubted(table: Table, given: Config, person: str | None, names: Sequence[str]) -> list[str]:
    """The columns whose labels or bounds look made from the rows, in whichever book gave them."""
    copied = [x for x in names if table.config.written(x)]
    own = from_rows(_naming(table, table.config, person, {}), set(names) - set(copied))
    return [*own, *from_rows(_naming(table, given, person, {}), copied)]


def _as_person(column: ColumnProfile) -> ColumnProfile:
    return column.replace(role="identifier", role_reason=Note("reading.role-person"), notes=[])


@dataclass(frozen=True)
class _Section:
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


def _statistics(
    columns: Sequence[_Section], declared: Sequence[str], *, people: bool
) -> Iterator[str]:
    """A few statistics to start from. Beside a code book they keep to the columns that it declares.

    With `people`, a person has several rows, which add noise, so a count's margin is relative.
    """
    shared = [x for x in columns if x.coding and x.name not in (*FIGURES, "se")]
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


def _tables(joins: Joins, folder: Path, own: Mapping[Path, Mapping[str, Any]]) -> Iterator[str]:
    """A section for each joined file. One that may be about people is commented out."""
    for name, keys in (joins.tables | joins.doubted).items():
        path = keys["path"]
        shown = {
            "path": _path_from(folder, path),
            **own[path],
            "on": keys["on"],
            "rename": keys["rename"] or None,
        }
        lines = [f"[tables.{toml_key(name)}]", *_lines(shown), *[_PUBLIC] * keys["public"]]
        yield "".join(f"\n{'# ' * (name in joins.doubted)}{x}" for x in lines) + "\n"


def _path_from(folder: Path, data: Path) -> str:
    data, folder = data.parent.resolve() / data.name, folder.resolve()
    # On Windows no relative path leads from one drive to another.
    return (Path(os.path.relpath(data, folder)) if data.drive == folder.drive else data).as_posix()
