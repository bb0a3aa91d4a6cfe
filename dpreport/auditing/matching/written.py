"""Tables as they are written: every row, with each column's texts held once."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpreport.config import column_key
from dpreport.data.engines.source import names
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import Floats, Ints

SUPPRESSED = re.compile(r"\*+")


@dataclass(frozen=True)
class Written:
    """One column. `codes` leads from each row to its text."""

    texts: list[str]
    codes: NDArray[np.int32]

    @property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.texts))

    def at(self, row: int) -> str:
        return self.texts[int(self.codes[row])]


@dataclass(frozen=True)
class Matched:
    """One column of the real rows (original, then holdout) and of the shared ones, as numbers.

    `real` and `shared` are coded for the attacks, with real values grouped as the shared file
    groups them. `true` is the real values ungrouped, and `taken` the shared ones as an analyst
    would take them: a group's at random from within it. For a category all four are places in
    `labels`. The rest count shared rows: those with a value that the real column could hold, with
    a group, with `*`, and with anything else.
    """

    real: Floats
    shared: Floats
    true: Floats
    taken: Floats
    labels: list[str]
    understood: int
    grouped: int
    suppressed: int
    strange: int


def read_written(table: Table, positions: Mapping[str, int]) -> dict[str, Written]:
    """These columns before contribution bounding, since any row could have been copied."""
    parts: dict[str, list[Written]] = {}
    for chunk in table.source.run(f"SELECT {names([*positions.values()])} FROM {table.complete}"):
        for name, position in positions.items() if len(chunk) else ():
            codes, texts = pd.factorize(np.asarray(chunk[f"c{position}"], dtype=object))
            parts.setdefault(name, []).append(Written(texts.tolist(), codes.astype(np.int32)))
    if not parts:
        raise InputError(f"{table.source.name} has no rows.")
    return {name: joined(parts.pop(name)) for name in positions}


def joined(parts: Sequence[Written]) -> Written:
    """One part's rows after another's."""
    merged, texts = pd.factorize(np.array([x for part in parts for x in part.texts], object))
    starts = np.cumsum([0, *(len(x.texts) for x in parts)])
    rows = [merged[start + x.codes] for start, x in zip(starts, parts, strict=False)]
    return Written(texts.tolist(), np.concatenate(rows).astype(np.int32))


def pair_columns(wanted: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """Where `header` has each name, in any case. Failing that, `a.b`, `a_b` and `A B` are one."""
    found: dict[str, int] = {}
    for key in (column_key, lambda x: re.sub(r"[\s._-]", "", column_key(x))):
        ours = pd.Series({x: key(x) for x in wanted if x not in found}, dtype=object)
        taken = set(found.values())
        theirs = pd.Series(
            {i: key(x) for i, x in enumerate(header) if i not in taken}, dtype=object
        )
        places = {x: int(str(i)) for i, x in theirs.drop_duplicates(keep=False).items()}
        found |= {
            str(x): places[y] for x, y in ours.drop_duplicates(keep=False).items() if y in places
        }
    return {x: found[x] for x in wanted if x in found}
