"""How values are written, when two spellings are one label, and hierarchies of labels."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Self

from dpreport.config import read_text
from dpreport.config.attribute import AttributeSettings, as_date
from dpreport.config.fields import Numeral
from dpreport.errors import InputError
from dpreport.model import AttributeType

_NUMBER = {x: re.compile(rf"[-+]?(\d+([{x}]\d*)?|[{x}]\d+)([eE][-+]?\d{{1,3}})?") for x in ".,"}
_WHOLE = re.compile(r"(-?)0*(\d+)(?:[.,]0+)?")
# Full-width letters, digits and signs, as East Asian keyboards type them.
_NARROW = {x: x - 0xFEE0 for x in range(0xFF01, 0xFF5F)}


def narrow(text: str) -> str:
    return text if text.isascii() else text.translate(_NARROW)


def label_key(text: str, *, match_case: bool = False) -> str:
    """What is left of a label once spacing, Unicode form and (unless it matters) case are gone."""
    text = unicodedata.normalize("NFC", " ".join(narrow(text).split()))
    return text if match_case else text.casefold()


def whole_key(key: str) -> str:
    """The whole number that a label spells, or else nothing. Other tools respell such labels.

    >>> whole_key("00501"), whole_key("1.0"), whole_key("1.5")
    ('501', '1', '')
    """
    found = _WHOLE.fullmatch(key)
    return found[1] + found[2] if found else ""


def format_value(value: float, kind: AttributeType) -> str:
    if kind == "date":
        return as_date(round(value)).isoformat()
    return f"{value + 0.0:.0f}" if value % 1 == 0 else f"{value:.10g}"


def fill_label(settings: AttributeSettings) -> str | None:
    """A category's `fill`, which TOML may have given as a number or a date."""
    fill = settings.fill
    if fill is None:
        return None
    text = format_value(fill, "real") if isinstance(fill, float) else str(fill)
    return Spellings.of(settings).label(text)


@dataclass(frozen=True)
class Spellings:
    """The label that a cell stands for: a code's words, or a number as the config writes it.

    >>> Spellings.of(AttributeSettings(labels={"1": "Male"})).label("1.0")
    'Male'
    """

    by_key: Mapping[str, str] = field(default_factory=dict)
    by_value: Mapping[Decimal, str] = field(default_factory=dict)
    match_case: bool = False

    @classmethod
    def of(cls, settings: AttributeSettings) -> Self:
        words, case = settings.labels or {}, settings.match_case
        codes = [(x, words.get(x, x)) for x in (*words, *(settings.categories or ()))]
        by_value = {Decimal(x): y for x, y in codes if isinstance(x, Numeral)}
        if not (words or by_value):
            return cls()
        return cls({label_key(x, match_case=case): y for x, y in codes}, by_value, case)

    def label(self, text: str, mark: str = ".") -> str:
        """The label for a text. One that the config does not name stays as it is."""
        key = label_key(text, match_case=self.match_case)
        if key in self.by_key:
            return self.by_key[key]
        if self.by_value and _NUMBER[mark].fullmatch(key):
            return self.by_value.get(Decimal(key.replace(mark, ".")), text)
        return text


@dataclass(frozen=True)
class Hierarchy:
    """Ever coarser labels for values. `paths` has each leaf's line, under its `label_key`."""

    path: Path
    paths: dict[str, tuple[str, ...]]

    @property
    def height(self) -> int:
        """The highest level. Level 0 is the leaves."""
        return len(next(iter(self.paths.values()))) - 1

    def at_level(self, level: int) -> dict[str, str]:
        """What each leaf becomes, by its key."""
        if level > self.height:
            raise InputError(f"{self.path} has levels 0 to {self.height}, and no level {level}.")
        return {leaf: path[level] for leaf, path in self.paths.items()}


def hierarchy_of(settings: AttributeSettings) -> Hierarchy | None:
    """An attribute's hierarchy, whose leaves may be written as codes or as their words."""
    if not settings.hierarchy:
        return None
    case, spellings = settings.match_case, Spellings.of(settings)
    paths = load_hierarchy(settings.hierarchy, match_case=case).paths.values()
    lines = ((spellings.label(leaf), *rest) for leaf, *rest in paths)
    return Hierarchy(settings.hierarchy, {label_key(x[0], match_case=case): x for x in lines})


def load_hierarchy(path: Path, *, match_case: bool = False) -> Hierarchy:
    text = read_text(path)
    # ARX separates with semicolons, which leaves commas free for labels such as "[20, 30[".
    reader = csv.reader(io.StringIO(text), delimiter=";" if ";" in text else ",")
    paths: dict[str, tuple[str, ...]] = {}
    parents: dict[tuple[int, str], str] = {}
    width = 0
    try:
        lines = [(reader.line_num, cells) for cells in reader]
    except csv.Error:
        raise InputError(f"{path} has a quotation mark that never closes.") from None
    for number, cells in lines:
        line = tuple(cell.strip() for cell in cells)
        if not any(line):
            continue
        where = f"{path}, line {number}"
        width = width or max(len(line), 2)
        if len(line) != width or not all(line):
            raise InputError(f"{where} has a gap: every line needs {width} filled levels.")
        keys = [label_key(cell, match_case=match_case) for cell in line]
        for level in range(width - 1):
            if parents.setdefault((level, keys[level]), line[level + 1]) != line[level + 1]:
                raise InputError(
                    f'{where}: "{line[level]}" is under two parents, '
                    f'"{parents[level, keys[level]]}" and "{line[level + 1]}". Keep one.'
                )
        paths[keys[0]] = line
    if not paths:
        raise InputError(f"{path} is empty. Write a line per value, such as 17;10-19;*")
    return Hierarchy(path, paths)
