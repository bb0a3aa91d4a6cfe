"""From chunks of texts to the counts of their cells together, for millions of combinations."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from dpreport.attributes.cells import JointCounts
from dpreport.attributes.domain import Domain
from dpreport.model import Ints
from dpreport.reading.cells import Format

# A column stops remembering new texts once it has this many.
REMEMBERED = 100_000


class Coder:
    """The cell of each text of one column. Most texts recur, and are parsed only once."""

    def __init__(self, form: Format, domain: Domain) -> None:
        self._form, self._domain = form, domain
        self._texts, self._cells = pd.Index([], dtype=object), np.empty(0, np.int64)

    def cells(self, column: "pd.Series[str]") -> Ints:
        codes, texts = pd.factorize(np.asarray(column, dtype=object))
        distinct = pd.Index(texts, dtype=object)
        at = self._texts.get_indexer(distinct)
        new, cells = at < 0, np.empty(len(texts), np.int64)
        cells[~new] = self._cells[at[~new]]
        if new.any():
            cells[new] = self._domain.cells(self._form.parse(pd.Series(texts[new], dtype=object)))
            if len(self._texts) < REMEMBERED:
                self._texts = pd.Index(np.append(self._texts, texts[new]), dtype=object)
                self._cells = np.append(self._cells, cells[new])
        return np.asarray(cells[codes])


def combined(
    sizes: Mapping[str, int], chunks: Iterable[tuple[Sequence[Ints], Ints]]
) -> JointCounts:
    """Adds up chunks, which each give every column's cells and the rows that hold them.

    A combination is held as the digits of as few 64-bit words as it takes, and sorts as they do.
    """
    bases, words = list(sizes.values()), _words(list(sizes.values()))
    parts = [(np.empty((len(words), 0), np.int64), np.empty(0, np.int64))]
    for cells, rows in chunks:
        packed = np.zeros((len(words), len(rows)), np.int64)
        for word, columns in zip(packed, words, strict=True):
            for at in columns:
                word *= bases[at]
                word += cells[at]
        parts.append((packed, rows))
        # Merging whenever the rest outgrow the first keeps both time and memory in bounds.
        if sum(len(rows) for _, rows in parts[1:]) > len(parts[0][1]):
            parts = [_merged(parts)]
    packed, rows = _merged(parts)
    found = np.empty((len(bases), len(rows)), np.int64)
    for word, columns in zip(packed, words, strict=True):
        for at in reversed(columns):
            np.divmod(word, bases[at], out=(word, found[at]))
    return JointCounts(sizes, found.T, rows)


def _words(bases: Sequence[int]) -> list[list[int]]:
    """The columns that share each word."""
    words: list[list[int]] = [[]]
    for at, base in enumerate(bases):
        if base * math.prod(bases[x] for x in words[-1]) >= 2**63:
            words.append([])
        words[-1].append(at)
    return words


def _merged(parts: Sequence[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    packed, rows = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
    order = np.lexsort(packed[::-1])
    starts = np.flatnonzero(np.diff(packed[:, order], prepend=-1).any(axis=0))
    return packed[:, order[starts]], np.add.reduceat(rows[order], starts)
