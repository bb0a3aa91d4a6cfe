"""`dpreport init`: a first config for a table, or for several that are linked.

A config gets committed, so it holds the columns' names, types and formats, and never a person's
value. Labels and bounds come from a code book alone, and not where they look made from the rows.
A release finds the rest privately, so the config can be published from as it is.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dpreport.commands.starter import Section, first_statistics, path_from, table_sections
from dpreport.config import DEFAULT_CONFIG, Config, column_key, load_config
from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.labelled import is_package
from dpreport.config.gitignore import ignore_private_data
from dpreport.config.loading import as_path
from dpreport.config.tables import OWN_KEYS, TableSettings
from dpreport.config.text import toml_value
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
from dpreport.model import Location
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute
from dpreport.schema.profile import ColumnProfile, Profile
from dpreport.schema.roles import Sign, is_left_out, person_sign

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
# Several files share these keys of a table's own. The others are for the first file named.
_FOR_EACH = ("encoding", "separator")
# What these give is copied, so the config needs neither.
_BOOK_KEYS = ("codebook", "confirmed")
# The warnings that are not true of the config that it writes.
_HEEDED = ("reading.person-unnamed", "reading.book-from-rows")


def init(
    data: Location | Sequence[Location], out: Location = DEFAULT_CONFIG, **reading: Any
) -> Profile:
    """Write a config for some data files, have git ignore the private ones, and return a profile.

    Args:
        data: The table, or a list of tables to join.
        out: A new .toml file.
        **reading: Keys of `[data]` that the file needs, such as `sheet` or `codebook`.

    >>> from pathlib import Path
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
        Section(
            x,
            config.attribute(x.name),
            coded.get(x.name),
            marks.get(x.name, []),
            x.name in garbled,
        )
        for x in (_as_person(x) if x.name == person else x for x in profile.columns)
    ]

    settings = {"path": path_from(out.parent, joins.main), **reading}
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
        tables="".join(table_sections(joins, out.parent, own)),
        statistics="\n\n".join(first_statistics(columns, declared, people=guess is not None)),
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
