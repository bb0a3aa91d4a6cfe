"""`dpreport init`: a first config for a table.

A config gets committed, so it holds the columns' names, types and formats, and never a value.
With a code book it is ready to export, so the rows then declare nothing: they fill in comments,
and can mark a column as an identifier.
"""

import datetime
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.attributes.profile import ColumnProfile, Profile
from dpreport.attributes.roles import LEFT_OUT, is_left_out
from dpreport.config import DEFAULT_CONFIG, Config, column_key, load_config
from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.packages import is_package
from dpreport.config.loading import as_path
from dpreport.config.statistics import FIGURES, statistic_table
from dpreport.config.writing import attribute_table, toml_key, toml_value
from dpreport.errors import InputError
from dpreport.model import RARE
from dpreport.notes import Note
from dpreport.reading import read_table
from dpreport.reading.cells import Format
from dpreport.reading.declared import read_header

_HEAD = """\
title = "Privacy report"
# notes = "notes.md"  # your own Markdown, shown on the summary page

[data]
{}
# person = "COLUMN"  # where one person can have several rows
# max_rows_per_person = 1

"""

_GUESSED = """\
[policy]
max_epsilon = 3  # the most that one attribute may cost
# total_epsilon = 10  # the most for one person, over all attributes and releases
counts = {{ misplaced = 0.01 }}  # a published histogram may be off by 1%
records = {{ misplaced = 0.05 }}  # the same for shared rows; false if you will share none

# Tables to publish, each within a margin. Take out the "# " before any that you want.
{statistics}

# Types and roles below are guesses: check them. A role is identifier, secret, ignore (all three
# are left out), quasi-identifier (the default) or sensitive. Ignore names and free text: a public
# site shows any label that enough rows share.
# For a formal guarantee, fill in bounds and categories from what is publicly known, such as a
# questionnaire, and not from the data.

{attributes}
"""

_DECLARED = """\
[policy]
plan = ["statistics", "synthetic"]  # what will really be shared
protects = "presence"  # hides whether a person is in the table at all
total_epsilon = 3  # the most for one person, over all releases
delta = 1e-6
synthetic = {{ pairs = 0.05 }}  # a table of two columns may be off by 5% on average
# Rare impossible combinations can appear: `never`, in a synthetic experiment, rules them out.

# Tables to publish, each within a margin. These are a start: change them, and add your own.

{statistics}

# The code book declares what follows. A release shows every label and bound, so change any that
# came from the rows. To leave a column out, give it role = "ignore".

{attributes}
"""

_PLACEHOLDERS = {
    "integer": "# bounds = [LOWEST, HIGHEST]",
    "real": "# bounds = [LOWEST, HIGHEST]",
    "date": "# bounds = [YYYY-MM-DD, YYYY-MM-DD]",
    "category": '# categories = ["FIRST", "SECOND"]',
}
# Groups are best made by categories with no more values than this.
_FEW = 8


def init(
    data: str | os.PathLike[str], out: str | os.PathLike[str] = DEFAULT_CONFIG, **reading: Any
) -> Profile:
    """Write a config for a data file, and return the file's profile.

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
    reading = {key: x for key, x in reading.items() if x not in (None, 0, [])}
    config = _with_codebook(load_config({"data": {"path": data, **reading}}))
    with read_table(config) as table:
        profile, formats, mark = table.marginals.profile, table.formats, table.decimal_mark
        doubts = list(_doubts(config, table.marginals.attributes))
    declared = {
        x.name: config.attribute(x.name)
        for x in profile.columns
        if x.role not in LEFT_OUT and _is_declared(config, x.name)
    }

    reading.pop("codebook", None)
    settings = [f"path = {toml_value(_path_from(out.parent, data))}"]
    settings += [f"{key} = {toml_value(value)}" for key, value in reading.items()]
    if mark == "," and "decimal" not in reading:
        # A public build or an export infers nothing, so what was inferred is written down.
        settings.append("# " * bool(declared) + 'decimal = ","')
    if "missing" not in reading:
        settings.append('# missing = ["?"]  # what stands for no value, besides an empty cell')
    body = _declared(config, profile, formats, declared) if declared else _guessed(profile, formats)
    _write(out, _HEAD.format("\n".join(settings)) + body)
    left = [x for x in formats if declared and x not in declared]
    notes = [Note("reading.undeclared", names=left)] if left else []
    return profile.replace(notes=[*profile.notes, *notes], warnings=[*profile.warnings, *doubts])


def _is_declared(config: Config, name: str) -> bool:
    return config.attribute(name).lists_values and not is_left_out(config, name)


def _with_codebook(config: Config) -> Config:
    """Names what a JSON book declares. Value labels stay unnamed, to be tried as identifiers."""
    data = config.data
    labelled = next(filter(is_package, (data.codebook, data.path)), None)
    own = config.replace(data=data.replace(codebook=labelled))
    if not data.codebook:
        return own
    header = read_header(config)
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


def _doubts(config: Config, attributes: Sequence[Attribute]) -> Iterator[Note]:
    """Signs that a code book was made from the table. They are for the terminal alone."""
    labels, bounds = [], []
    for x in (x for x in attributes if x.domain.declared):
        held = x.counts[: x.domain.regular]
        if x.values:
            ends = x.values.counts[np.isin(x.values.points, x.domain.bounds)]
            bounds += [x.name] * bool((ends < RARE).any())
        elif config.written(x.name) is None and 0 < held.min() < RARE:
            labels.append(x.name)
    if labels:
        yield Note("reading.labels-from-rows", names=labels)
    if bounds:
        yield Note("reading.bounds-from-rows", names=bounds)


def _declared(
    config: Config,
    profile: Profile,
    formats: Mapping[str, Format],
    declared: Mapping[str, AttributeSettings],
) -> str:
    sections = []
    for column in profile.columns:
        lines = list(_keys(config.attribute(column.name), values=column.name in declared))
        if column.name not in formats:
            lines.append(f'role = "{column.role}"  # {column.role_reason}')
        elif column.name not in declared:
            lines.append('role = "ignore"  # to share it, delete this line and declare it:')
            lines += [f"# {x.removeprefix('# ')}" for x in _guesses(formats[column.name])]
        sections.append(attribute_table(column.name, *lines))

    sizes = {x: len(y.categories) for x, y in declared.items() if y.categories and x not in FIGURES}
    by = sorted(sizes, key=lambda x: max(sizes[x], _FEW))
    numbers = [x for x, y in declared.items() if y.declared_type in ("integer", "real")]
    tables = _statistics(by, numbers[0] if numbers else None)
    statistics = "\n\n".join(statistic_table(*x) for x in tables.items())
    return _DECLARED.format(statistics=statistics, attributes="\n\n".join(sections))


def _keys(settings: AttributeSettings, *, values: bool) -> Iterator[str]:
    keys = ["description"]
    if values and settings.categories:
        keys += ["missing", "match_case"] + ["categories"] * (not settings.labels)
    elif values:
        keys += ["missing", "type", "bounds", "bins", "date_format"]
    for key in (*keys, "decimal", "thousands", "bare_number"):
        value = getattr(settings, key)
        if value not in (None, "", []) and value != AttributeSettings.model_fields[key].default:
            yield f"{key} = {toml_value([*map(_plain, value)] if key == 'bounds' else value)}"
    if values and (words := settings.labels):
        for code in settings.categories or ():
            yield f"categories.{toml_key(code)} = {toml_value(str(words.get(code, code)))}"


def _plain(point: float | datetime.date) -> float | datetime.date:
    return int(point) if isinstance(point, float) and point.is_integer() else point


def _guessed(profile: Profile, formats: Mapping[str, Format]) -> str:
    columns = [x for x in profile.columns if x.name in formats]
    filled = [x for x in columns if x.spread.distinct > 1] or columns
    groups = sorted(filled, key=lambda x: (x.type != "category", max(x.spread.distinct, _FEW)))
    numbers = [x for x in filled if x.type in ("integer", "real") and x not in groups[:1]]
    # The most varied is the likeliest to be a measurement, and not a code.
    of = max(numbers, key=lambda x: x.spread.entropy or 0).name if numbers else None
    tables = _statistics([x.name for x in groups], of)
    lines = "\n\n".join(statistic_table(*x) for x in tables.items()).split("\n")
    lines = [f"# {x}".strip() + "  # needs its bounds, below" * x.startswith("of =") for x in lines]
    attributes = "\n\n".join(_section(x, formats.get(x.name)) for x in profile.columns)
    return _GUESSED.format(statistics="\n".join(lines), attributes=attributes)


def _statistics(by: Sequence[str], of: str | None) -> dict[str, dict[str, Any]]:
    """Three to start from."""
    tables: dict[str, dict[str, Any]] = {"breakdown": {"by": by[:2], "margin": 15}}
    if of is None:
        return tables | {"groups": {"by": by[2:3] or by[:1], "margin": 15}, "total": {"margin": 15}}
    for name, kind, margin in (("average", "mean", "5%"), ("typical", "median", "10%")):
        tables[name] = {"statistic": kind, "of": of, "by": by[:1], "margin": margin}
    return tables


def _section(column: ColumnProfile, form: Format | None) -> str:
    lines = _guesses(form) if form else [f'role = "{column.role}"  # {column.role_reason}']
    return attribute_table(column.name, *lines)


def _guesses(form: Format) -> list[str]:
    lines = [f'type = "{form.type}"', _PLACEHOLDERS[form.type]]
    if form.type == "date" and form.date_format:
        lines.append(f"date_format = {toml_value(form.date_format)}")
    return lines


def _write(out: Path, text: str) -> None:
    """Whole or not at all: half a config would block the next try."""
    try:
        content = text.encode()
        out.parent.mkdir(parents=True, exist_ok=True)
        file = out.open("xb")
        try:
            with file:
                file.write(content)
        except BaseException:
            out.unlink()
            raise
    except UnicodeError:
        raise InputError("The table's path is not valid Unicode. Rename the file.") from None
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None


def _path_from(folder: Path, data: Path) -> str:
    data, folder = data.parent.resolve() / data.name, folder.resolve()
    # On Windows no relative path leads from one drive to another.
    return (Path(os.path.relpath(data, folder)) if data.drive == folder.drive else data).as_posix()
