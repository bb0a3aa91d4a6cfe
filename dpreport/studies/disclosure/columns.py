"""One column in codes: as it is, generalised, or as another tool protected it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpreport.errors import InputError
from dpreport.metrics.disclosure import NO_ITEM, classify
from dpreport.model import RARE, Bools, Floats, Ints
from dpreport.schema.attribute import Attribute
from dpreport.schema.labels import format_value, label_key
from dpreport.schema.table import Joint

# What reading a cell can drop.
Detail = Literal["time", "fraction", "unreadable", "spelling"]


@dataclass(frozen=True)
class Coded:
    """A column of some version of the table. `codes` has an entry per combination.

    The others have an entry per code: the attribute's cell that holds it, and whether it is the
    mark of a suppressed value.
    """

    codes: Ints
    cells: Ints
    starred: Bools


@dataclass(frozen=True)
class CodedColumn:
    """A column of the true table.

    `values` are distinct and rising, with missing last if it occurs. `codes` index them.
    `details` has an entry per combination too: what reading dropped, as in `Joint`.
    """

    attribute: Attribute
    values: NDArray[Any]
    codes: Ints
    details: Floats | None = None

    @classmethod
    def of(cls, attribute: Attribute, joint: Joint) -> "CodedColumn":
        name = attribute.name
        codes, distinct = pd.factorize(joint.values[name], sort=True, use_na_sentinel=False)
        details = None if joint.details is None else joint.details.get(name)
        kept = details.to_numpy() if details is not None and details.any() else None
        return cls(attribute, np.asarray(distinct), codes, kept)

    @cached_property
    def dropped(self) -> list[Detail]:
        """What the file holds, and the parsed values do not."""
        if self.details is None:
            return []
        domain, blank = self.attribute.domain, self.blank[self.codes[self.details != 0]]
        if not domain.numeric:
            return ["spelling"]
        finer: Detail = "time" if domain.type == "date" else "fraction"
        found: dict[Detail, bool] = {finer: not blank.all(), "unreadable": bool(blank.any())}
        return [detail for detail, present in found.items() if present]

    @cached_property
    def held(self) -> tuple[Ints, Ints]:
        """Codes that tell apart all that the file does, and the index in `values` of each.

        Nobody is known by how their label is spelt, so spellings stay one.
        """
        if self.details is None or not self.attribute.domain.numeric:
            return self.codes, np.arange(len(self.values))
        codes = classify([self.codes, pd.factorize(self.details)[0]], len(self.codes))
        return codes, self.codes[np.unique(codes, return_index=True)[1]]

    def cut(self, unit: Literal["D", "M"]) -> Ints:
        """Codes for a date's day or month."""
        dates = np.where(self.blank, 0, self.values).astype(np.int64).astype("datetime64[D]")
        periods = np.where(self.blank, np.nan, dates.astype(f"datetime64[{unit}]").astype(np.int64))
        return pd.factorize(periods, use_na_sentinel=False)[0][self.codes]

    @cached_property
    def cells(self) -> Ints:
        return self.attribute.domain.cells(self.values)

    @cached_property
    def blank(self) -> Bools:
        return np.asarray(pd.isna(self.values))

    def starred(self, mark: str) -> Bools:
        if self.attribute.domain.numeric:
            return np.zeros(len(self.values), dtype=np.bool_)
        return np.asarray(self.values == mark)

    def keys(self, texts: list[str]) -> list[str | float]:
        """What makes two spellings one value: 39 and 39.0, or Male and male."""
        domain = self.attribute.domain
        labels = [label_key(text, match_case=domain.match_case) for text in texts]
        numbers = self._numbers(texts).tolist()
        return [x if np.isfinite(x) else label for x, label in zip(numbers, labels, strict=True)]

    def _numbers(self, texts: list[str]) -> Floats:
        kind, series = self.attribute.domain.type, pd.Series(texts, dtype=object)
        if kind == "category":
            return np.full(len(texts), np.nan)
        if kind == "date":
            dates = pd.to_datetime(series, format="%Y-%m-%d", errors="coerce")
            return np.asarray((dates - pd.Timestamp("1970-01-01")).dt.days, dtype=np.float64)
        return pd.to_numeric(series, errors="coerce").to_numpy(np.float64)

    @cached_property
    def own_keys(self) -> list[str | float]:
        """The key of each value but missing."""
        held = self.values[~self.blank].tolist()
        return held if self.attribute.domain.numeric else self.keys(held)

    @cached_property
    def _paths(self) -> dict[str | float, tuple[str, ...]]:
        paths = list(self.attribute.hierarchy.paths.values()) if self.attribute.hierarchy else []
        return dict(zip(self.keys([path[0] for path in paths]), paths, strict=True))

    @cached_property
    def cell_under(self) -> dict[str, int]:
        """The labels of the hierarchy whose values all lie in one cell, and that cell."""
        cells = defaultdict(set)
        for key, cell in zip(self.own_keys, self.cells.tolist(), strict=False):
            for label in self._paths.get(key, ())[1:]:
                cells[label].add(cell)
        return {label: min(found) for label, found in cells.items() if len(found) == 1}

    def generalised(self, level: int, mark: str, people: Floats) -> Coded:
        """The column at a level. Missing stays a value of its own, until all values are one.

        `people` is the fewest that each combination's rows could belong to.
        """
        hierarchy = self.attribute.hierarchy
        assert hierarchy
        nodes = set(hierarchy.at_level(level).values())
        if absent := [i for i, key in enumerate(self.own_keys) if key not in self._paths]:
            raise InputError(
                f"{hierarchy.path} has no line for {self._describe(absent, people)} of "
                f'"{self.attribute.name}". Add a line for every value.'
            )
        labels = [self._paths[key][level] for key in self.own_keys]
        labels += [min(nodes) if len(nodes) == 1 else ""] * int(self.blank.sum())
        codes, distinct = pd.factorize(np.array(labels, dtype=object))
        lowest, highest = np.full(len(distinct), self.cells.max()), np.full(len(distinct), 0)
        np.minimum.at(lowest, codes, self.cells)
        np.maximum.at(highest, codes, self.cells)
        starred = np.asarray(distinct == mark)
        single = (lowest == highest) & ~starred
        return Coded(codes[self.codes], np.where(single, lowest, NO_ITEM), starred)

    def _describe(self, absent: list[int], people: Floats) -> str:
        """These values, for a message. That ends up in logs, so a rare one is not quoted."""
        holders = np.bincount(self.codes, people)[absent]
        many = f"{len(absent):,} {'value' if len(absent) == 1 else 'values'}"
        if holders.max() < RARE:
            return f"{many} that few people hold"
        value, domain = self.values[absent[holders.argmax()]], self.attribute.domain
        text = format_value(value, domain.type) if domain.numeric else value
        return f'the value "{text}"' if len(absent) == 1 else f'{many}, such as "{text}",'


def read_protected(column: CodedColumn, cells: "pd.Series[Any]", mark: str) -> tuple[Coded, Ints]:
    """A protected column, and the true value behind each code: for a number, the nearest."""
    spelt, spellings = pd.factorize(cells.fillna(""))
    keys = column.keys(list(spellings))
    # Numbers rise and missing comes last, as in the true column: t-closeness needs the order.
    distinct = sorted(set(keys), key=lambda x: (isinstance(x, str), x == "", x))
    position = {key: i for i, key in enumerate(distinct)}
    codes = np.array([position[key] for key in keys])[spelt]

    own = {key: i for i, key in enumerate(column.own_keys)}
    own |= {"": len(own)} if column.blank.any() else {}
    sources = np.array([own.get(key, NO_ITEM) for key in distinct])
    under = dict(zip(column.keys(list(column.cell_under)), column.cell_under.values(), strict=True))
    coarse = [under.get(key, NO_ITEM) for key in distinct]
    items = np.where(sources == NO_ITEM, coarse, column.cells[sources])
    numbers = np.array([key for key in distinct if not isinstance(key, str)])
    if len(numbers) and column.own_keys:
        true = np.array(column.own_keys, dtype=np.float64)
        sources[: len(numbers)] = np.searchsorted((true[1:] + true[:-1]) / 2, numbers)
        items[: len(numbers)] = column.attribute.domain.cells(numbers)
    star = column.keys([mark])[0]
    starred = np.array([key == star for key in distinct])
    return Coded(codes, np.where(starred, NO_ITEM, items), starred), sources
