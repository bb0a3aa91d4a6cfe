"""Packed combinations and remembered texts give what plain counting does."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dpreport.data.cells import Format
from dpreport.data.declared import table as combining
from dpreport.schema.domain import Domain


@pytest.mark.parametrize("bases", [[3], [1, 4, 2], [2**31, 2**31, 2], [5_000] * 12])
def test_chunks_add_up_in_order_however_many_words_they_take(bases):
    rng = np.random.default_rng(0)
    cells = np.column_stack([rng.choice([0, x // 2, x - 1], 40) for x in bases])
    cells, rows = cells[rng.integers(40, size=500)], rng.integers(1, 9, 500)
    plain = Counter()
    for combination, number in zip(cells.tolist(), rows.tolist(), strict=True):
        plain[tuple(combination)] += number
    chunks = [(list(cells[i : i + 30].T), rows[i : i + 30]) for i in range(0, 500, 30)]
    found = combining.combined({str(i): x for i, x in enumerate(bases)}, chunks)
    assert [*zip(map(tuple, found.cells), found.counts, strict=True)] == sorted(plain.items())


@pytest.mark.parametrize("remembered", [0, 3, 100])
def test_a_text_has_the_same_cell_whatever_came_before(monkeypatch, remembered):
    monkeypatch.setattr(combining, "REMEMBERED", remembered)
    domain = Domain("real", True, "(missing)", (0, 5, 10))
    coder = combining.Coder(Format("real", frozenset({"?"})), domain)
    expected = {"1": 0, " 7 ": 1, "?": 2, "": 2, "99": 1, "-3": 0, "x": 2, "4.9": 0}
    for texts in np.random.default_rng(0).choice(list(expected), (12, 3)).tolist():
        assert coder.cells(pd.Series(texts)).tolist() == [expected[x] for x in texts]
