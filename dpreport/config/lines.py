"""Where a key stands in a TOML text, which tomllib does not say."""

import tomllib
from collections.abc import Iterator, Sequence
from typing import Any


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
