"""`dpreport init`: a first config for a table.

A config gets committed, so it holds the columns' names, types and formats, and never a value.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dpreport.attributes.profile import ColumnProfile, Profile
from dpreport.config import DEFAULT_CONFIG, load_config
from dpreport.config.loading import as_path
from dpreport.config.statistics import statistic_table
from dpreport.config.writing import attribute_table, toml_value
from dpreport.errors import InputError
from dpreport.reading import read_table
from dpreport.reading.cells import Format

_TEMPLATE = """\
title = "Privacy report"
# notes = "notes.md"  # your own Markdown, shown on the summary page

[data]
{data}
# person = "COLUMN"  # where one person can have several rows
# max_rows_per_person = 1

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

_PLACEHOLDERS = {
    "integer": "# bounds = [LOWEST, HIGHEST]",
    "real": "# bounds = [LOWEST, HIGHEST]",
    "date": "# bounds = [YYYY-MM-DD, YYYY-MM-DD]",
    "category": '# categories = ["FIRST", "SECOND"]',
}


def init(
    data: str | os.PathLike[str], out: str | os.PathLike[str] = DEFAULT_CONFIG, **reading: Any
) -> Profile:
    """Profile a data file and write a config for it. `reading` takes the keys of `[data]`."""
    data, out = as_path(data, "The table for `init`"), as_path(out, "`out`")
    if out.suffix.lower() != ".toml":
        raise InputError(f"{out}: a config's name ends in .toml. Choose another with --out.")
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Edit it, or choose another name with --out.")
    reading = {key: value for key, value in reading.items() if value not in (None, 0, [])}
    with read_table(load_config({"data": {"path": data, **reading}})) as table:
        profile, formats = table.marginals.profile, table.formats
        # A public build or an export infers nothing, so what was inferred is written down.
        if table.decimal_mark == ",":
            reading["decimal"] = ","

    settings = [f"path = {toml_value(_path_from(out.parent, data))}"]
    settings += [f"{key} = {toml_value(value)}" for key, value in reading.items()]
    if "missing" not in reading:
        settings.append('# missing = ["?"]  # what stands for no value, besides an empty cell')
    attributes = "\n\n".join(_section(x, formats.get(x.name)) for x in profile.columns)
    statistics = "\n#\n".join(_statistics([x for x in profile.columns if x.name in formats]))
    _write(
        out,
        _TEMPLATE.format(data="\n".join(settings), statistics=statistics, attributes=attributes),
    )
    return profile


def _statistics(columns: Sequence[ColumnProfile]) -> Iterator[str]:
    """Three to start from. Groups are best made by categories with a few values."""
    filled = [x for x in columns if x.spread.distinct > 1] or list(columns)
    groups = sorted(filled, key=lambda x: (x.type != "category", max(x.spread.distinct, 8)))
    numbers = [x for x in filled if x.type in ("integer", "real") and x not in groups[:1]]
    by = [x.name for x in groups]
    tables: dict[str, dict[str, Any]] = {"breakdown": {"by": by[:2], "margin": 15}}
    if numbers:
        # The most varied is the likeliest to be a measurement, and not a code.
        of = max(numbers, key=lambda x: x.spread.entropy or 0).name
        for name, kind, margin in (("average", "mean", "5%"), ("typical", "median", "10%")):
            tables[name] = {"statistic": kind, "of": of, "by": by[:1], "margin": margin}
    else:
        tables |= {"groups": {"by": by[2:3] or by[:1], "margin": 15}, "total": {"margin": 15}}
    for name, settings in tables.items():
        lines = statistic_table(name, settings).split("\n")
        lines = [x + "  # needs its bounds, below" * x.startswith("of =") for x in lines]
        yield "\n".join(f"# {x}" for x in lines)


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


def _section(column: ColumnProfile, form: Format | None) -> str:
    if form is None:
        return attribute_table(column.name, f'role = "{column.role}"  # {column.role_reason}')
    lines = [f'type = "{form.type}"', _PLACEHOLDERS[form.type]]
    if form.type == "date" and form.date_format:
        lines.append(f"date_format = {toml_value(form.date_format)}")
    return attribute_table(column.name, *lines)
