"""`dpreport init`: a first config for a table.

A config gets committed, so it holds the columns' names, types and formats, and never a person's
value. Labels and bounds come from a code book alone, and not where they look made from the rows.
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
from dpreport.config.text import attribute_table, toml_key, toml_value
from dpreport.data.cells import Format
from dpreport.data.checks.people import blank_marks, constant_columns, repeating_person
from dpreport.data.checks.provenance import from_rows
from dpreport.data.declared.table import read_header
from dpreport.data.profiling.table import ProfiledTable
from dpreport.data.selection import open_table
from dpreport.data.sql.table import GROUPED_AT_ONCE, Table
from dpreport.durable import write_whole
from dpreport.errors import InputError
from dpreport.model import Location
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute
from dpreport.schema.profile import ColumnProfile, Profile
from dpreport.schema.roles import is_key, is_left_out

_TEMPLATE = """\
title = "Privacy report"
# notes = "notes.md"  # your own Markdown, shown on the summary page

[data]
{data}

[policy]
total_epsilon = 3  # the most for one person, over all releases
delta = 1e-6
# The plan is the statistics below, and each other way whose target is written here.
# synthetic = {{ pairs = 0.05 }}  # a table of two columns may be off by 5% on average
# counts = {{ misplaced = 0.01 }}  # a published histogram may be off by 1%
# records = {{ misplaced = 0.05 }}  # the same for shared rows

# Tables to publish, each within a margin. These are a start: change them, and add your own.
# One that is commented out needs its columns' categories or bounds, below.

{statistics}

# Check the types and roles. A role is identifier, secret, ignore (all three are left out),
# quasi-identifier (the default) or sensitive. Ignore names and free text: a public site shows any
# label that enough rows share. A release shows every bound and category written here, so take
# them from what is publicly known, such as a questionnaire, and not from the data.

{attributes}
"""

_NO_PERSON = ('# person = "COLUMN"  # where one person can have several rows; false if none can',)
_PERSON = ("person = {}  # a guess: it repeats. Write false if each row is a person of its own",)
# What these give is copied, so the config needs neither.
_BOOK_KEYS = ("codebook", "confirmed")
# The keys of a code book's entry that say which values a column holds.
_VALUES = ("categories", "labels", "match_case", "bounds", "bins")
_PLACEHOLDERS = {
    "integer": "# bounds = [LOWEST, HIGHEST]",
    "real": "# bounds = [LOWEST, HIGHEST]",
    "date": "# bounds = [YYYY-MM-DD, YYYY-MM-DD]",
    "category": '# categories = ["FIRST", "SECOND"]',
}
# The notes that ask for a setting which `init` then writes.
_LOG_BINS = ("reading.widened", "reading.skewed")
_SETTLED = (*_LOG_BINS, "reading.decimal-comma", "reading.date-format")
# The warnings that are not true of the config that it writes.
_HEEDED = ("reading.person-unnamed", "reading.book-from-rows")
# Groups are best made by categories with no more values than this.
_FEW = 8


def init(data: Location, out: Location = DEFAULT_CONFIG, **reading: Any) -> Profile:
    """Write a config for a data file, have git ignore that file, and return its profile.

    Args:
        data: The table.
        out: A new .toml file.
        **reading: Keys of `[data]` that the file needs, such as `sheet` or `codebook`.

    >>> _ = Path("wards.csv").write_text("ward\\n" + "North\\nSouth\\n" * 50)
    >>> [(x.name, x.type) for x in init("wards.csv").columns]
    [('ward', 'category')]
    """
    data, out = as_path(data, "The table for `init`"), as_path(out, "`out`")
    if out.suffix.lower() != ".toml":
        raise InputError(f"{out}: a config's name ends in .toml. Choose another with --out.")
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Edit it, or choose another name with --out.")
    reading = {key: x for key, x in reading.items() if x is False or x not in (None, 0, [])}
    given = load_config({"data": {"path": data, **reading}})
    config = _with_codebook(given)
    with open_table(config) as table:
        read = ProfiledTable(table)
        profile = read.marginals.profile
        _check_header(table, profile, read.marginals.attributes)
        guess = repeating_person(table, read.profiler.inspection.counted)
        person = guess.name if guess else config.data.person
        formats = {x.profile.name: x.format for x in read.profiler.columns.values() if x.attribute}
        formats.pop(person or "", None)
        numbers = [x.name for x in profile.columns if x.missing and x.type != "category"]
        marks = blank_marks(table, [x for x in table.source.header if x in numbers or x == person])
        doubted = _doubted(table, given, person, list(formats))
        named = _naming(table, config, person, marks)
        labelled = [x for x, form in formats.items() if form.type == "category"]
        personal = constant_columns(named, labelled[:GROUPED_AT_ONCE]) if person else None
    columns = [
        _Section(x, config.attribute(x.name), formats.get(x.name), marks.get(x.name, []))
        for x in (_as_person(x) if x.name == person else x for x in profile.columns)
    ]
    declared = [x for x in formats if _is_declared(config, x) and x not in doubted]

    settings = {"path": _path_from(out.parent, data), **reading}
    if read.profiler.inspection.decimal_mark == ",":
        settings["decimal"] = ","
    lines = [f"{x} = {toml_value(y)}" for x, y in settings.items() if x not in _BOOK_KEYS]
    if "missing" not in reading:
        lines.append('# missing = ["?"]  # what stands for no value, besides an empty cell')
    if not config.data.person_stated:
        lines += [x.format(toml_value(person)) for x in _PERSON] if guess else _NO_PERSON
    text = _TEMPLATE.format(
        data="\n".join(lines),
        statistics="\n\n".join(_statistics(columns, declared, personal)),
        attributes="\n\n".join(x.section(declared) for x in columns),
    )
    ignore_private_data(given, out.parent)
    try:
        write_whole(out, text, overwrite=False)
    except UnicodeError:
        raise InputError("The table's path is not valid Unicode. Rename the file.") from None

    notes = [Note("reading.person-guessed", name=guess.name, times=guess.most)] if guess else []
    if left := [x for x in formats if declared and x not in (*declared, *doubted)]:
        notes.append(Note("reading.undeclared", names=left))
    warnings = [x for x in profile.warnings if x.code not in _HEEDED]
    warnings += [Note("reading.not-copied", names=doubted)] if doubted else []
    shown = [
        x.profile.replace(notes=[y for y in x.profile.notes if y.code not in _SETTLED])
        for x in columns
    ]
    return profile.replace(columns=shown, notes=[*profile.notes, *notes], warnings=warnings)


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
    """A column's section, from the code book's `settings`. One left out has no `format`."""

    profile: ColumnProfile
    settings: AttributeSettings
    format: Format | None
    blank_marks: list[str]

    @property
    def name(self) -> str:
        return self.profile.name

    @property
    def is_amount(self) -> bool:
        return self.profile.type in ("integer", "real") and not is_key(self.name)

    def section(self, declared: Sequence[str]) -> str:
        """Its TOML. Beside declared columns an open one is ignored, so that an export can run."""
        book, form, fields = self.settings, self.format, AttributeSettings.model_fields
        keys = {key: x for key, x in book if x != fields[key].default}
        if self.name not in declared:
            # Among labels, those that mean no value may have come from the rows too.
            withheld = (*_VALUES, "missing") if book.categories else _VALUES
            keys = {key: x for key, x in keys.items() if key not in withheld}
        keys["missing"] = [*keys.get("missing", ()), *self.blank_marks]
        if form is None:
            role = f'role = "{self.profile.role}"  # {self.profile.role_reason}'
            kept = {x: keys.get(x) for x in ("description", "missing")}
            return attribute_table(self.name, *_lines(kept), role)
        keys.setdefault("type", form.type)
        keys.setdefault("date_format", form.date_format if form.type == "date" else None)
        if any(x.code in _LOG_BINS for x in self.profile.notes):
            keys.setdefault("bins", "log")
        if self.name in declared:
            return attribute_table(self.name, *_lines(keys))
        ignored = ['role = "ignore"  # to share it, declare it and delete this line']
        return attribute_table(
            self.name, *_lines(keys), _PLACEHOLDERS[form.type], *ignored * bool(declared)
        )


def _lines(keys: Mapping[str, Any]) -> Iterator[str]:
    """An attribute's keys, with a line for each code that has words."""
    words = keys.get("labels")
    for key, value in keys.items():
        if key == "categories" and words:
            yield from (f"{key}.{toml_key(x)} = {toml_value(str(words.get(x, x)))}" for x in value)
        elif key != "labels" and value not in (None, "", []):
            yield f"{key} = {toml_value(value)}"


def _statistics(
    columns: Sequence[_Section], declared: Sequence[str], personal: Sequence[str] | None
) -> Iterator[str]:
    """A few statistics to start from, which are live where a code book declares their columns.

    Where a person has several rows, one is kept. That is enough to count people by the `personal`
    columns, which are the same in all their rows, and for nothing else.
    """
    shared = [x for x in columns if x.format and x.name not in FIGURES]
    shared = [x for x in shared if personal is None or x.name in personal]
    if declared:
        shared = [x for x in shared if x.name in declared]
        groups = [x for x in shared if x.settings.categories]
        groups.sort(key=lambda x: max(len(x.settings.categories or ()), _FEW))
        numbers = [x for x in shared if x.is_amount]
    else:
        shared = [x for x in shared if x.profile.spread.distinct > 1] or shared
        groups = sorted(
            shared,
            key=lambda x: (x.profile.type != "category", max(x.profile.spread.distinct, _FEW)),
        )
        # The most varied is the likeliest to be a measurement, and not a code.
        numbers = [x for x in shared if x.is_amount and x is not groups[0]]
        numbers.sort(key=lambda x: -(x.profile.spread.entropy or 0))
    by = [x.name for x in groups]
    count: dict[str, Any] = {"margin": 15} if personal is None else {"unit": "people", "margin": 15}
    tables = {"breakdown": {"by": by[:2], **count}} if by else {}
    if numbers:
        of = numbers[0].name
        for name, kind, margin in (("average", "mean", "5%"), ("typical", "median", "10%")):
            tables[name] = {"statistic": kind, "of": of, "by": by[:1], "margin": margin}
    else:
        tables |= {"groups": {"by": by[2:3] or by[:1], **count}} if by[1:] else {}
        tables["total"] = count
    for name, settings in tables.items():
        lines = statistic_table(name, settings).split("\n")
        yield "\n".join("# " * (not declared) + x for x in lines)


def _path_from(folder: Path, data: Path) -> str:
    data, folder = data.parent.resolve() / data.name, folder.resolve()
    # On Windows no relative path leads from one drive to another.
    return (Path(os.path.relpath(data, folder)) if data.drive == folder.drive else data).as_posix()
