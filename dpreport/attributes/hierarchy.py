"""Generalisation hierarchies, in the format that ARX writes: a line per value, leaf first."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from dpreport.attributes.labels import Spellings, label_key
from dpreport.config import read_text
from dpreport.config.attribute import AttributeSettings
from dpreport.errors import InputError


@dataclass(frozen=True)
class Hierarchy:
    """`paths` holds each leaf's line of the file, under the leaf's `label_key`."""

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
    """An attribute's own, whose leaves may be written as codes or as their words."""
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
