"""A config as text: lines of TOML to write, and the line on which a key stands."""

import datetime
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dpreport.config.fields import Numeral


def toml_value(value: object) -> str:
    """JSON's strings and numbers are TOML's too, but for one control character."""
    if isinstance(value, Mapping):
        pairs = (f"{toml_key(key)} = {toml_value(x)}" for key, x in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, datetime.date | Numeral):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(str(name))


def attribute_table(name: str, *lines: str) -> str:
    return "\n".join([f"[attributes.{toml_key(name)}]", *lines])


def line_of(text: str, keys: Sequence[str]) -> int | None:
    r"""The first line that sets these nested keys, or as many of them as any line sets.

    >>> line_of('[a]\nb = [\n1]\nc = { d = 2 }', ["a", "c", "d"])
    4
    """
    line, most = None, 0
    for number, settings in _statements(text):
        depth = 0
        while depth < len(keys) and isinstance(settings, dict) and keys[depth] in settings:
            settings, depth = settings[keys[depth]], depth + 1
        if depth > most:
            line, most = number, depth
    return line


def _statements(text: str) -> Iterator[tuple[int, Any]]:
    """Each statement's first line, and what it sets under the header before it."""
    header, pending, start = "", "", 1
    for number, line in enumerate(text.split("\n"), 1):
        if not pending:
            start = number
            if line.lstrip().startswith("["):
                header, line = f"{line}\n", ""
        pending += f"{line}\n"
        if number > start and not any(x in line for x in ("]", "}", '"""', "'''")):
            continue
        try:
            yield start, tomllib.loads(header + pending)
        except tomllib.TOMLDecodeError:
            continue
        pending = ""
