"""A config as text: lines of TOML to write, and the line on which a key stands."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.container import Container
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AbstractTable, AoT, Item

from dpreport.config.fields import Numeral


def toml_value(value: Any) -> str:
    """A value on one line, spaced as the docs write it, with whole numbers bare."""
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{toml_key(key)} = {toml_value(x)}" for key, x in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) <= 1e15:
        value = int(value)
    return str(value) if isinstance(value, Numeral) else tomlkit.item(value).as_string()


def toml_key(name: str) -> str:
    return tomlkit.key(name).as_string()


def attribute_table(name: str, *lines: str) -> str:
    return "\n".join([f"[attributes.{toml_key(name)}]", *lines])


def line_of(text: str, keys: Sequence[str]) -> int | None:
    r"""The first line that sets these nested keys, or as many of them as any line sets.

    >>> line_of('[a]\nb = [\n1]\nc = { d = 2 }', ["a", "c", "d"])
    4
    """
    try:
        document = tomlkit.parse(text)
    except TOMLKitError:
        return None
    found = list(_along(document, keys, 0))
    most = max((depth for depth, _ in found), default=0)
    # tomlkit keeps no line numbers, so the items get a mark that no TOML can hold.
    for item in (x for depth, x in found if depth == most > 0):
        item.trivia.indent += "\0"
    before, mark, _ = document.as_string().partition("\0")
    return before.count("\n") + 1 if mark else None


def _along(container: Container, keys: Sequence[str], depth: int) -> Iterator[tuple[int, Item]]:
    """Every item, with how many of the keys lead to it."""
    for key, item in ((x.key, y) for x, y in container.body if x is not None):
        met = key in keys[:1]
        yield depth + met, item.body[0] if isinstance(item, AoT) else item
        if isinstance(item, AbstractTable):
            yield from _along(item.value, keys[1:] if met else (), depth + met)
