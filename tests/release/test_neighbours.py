"""Every guarantee assumes that one row moves one cell by one, however odd that row is."""

import csv
from collections import Counter

import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.schema.declared import declared_attributes

ATTRIBUTES = {
    "whole": {"type": "integer", "bounds": [0, 2000]},
    "real": {"type": "real", "bounds": [0, 2000]},
    "day": {"type": "date", "bounds": ["2024-01-01", "2024-12-31"]},
    "listed": {"categories": ["North", "7"]},
    "unlisted": {"type": "category"},
}
ORDINARY = ["North", "7", "1,234", "1.234", "2024-04-03", "03/04/2024", ""] * 3
# pandas 3.0 takes strings that agree up to a NUL to be equal.
ODD = [
    *("North\0x", "7\0x", "2024-04-03\0x", "\0", "1,5", "1e999", "9" * 400, "-0", "nan", "(7)"),
    *("13/04/2024", "0001-01-01", "2024-04-03T25:61", "NORTH", "ΐ", 'a"b', "a\nb", "a\rb", "a;b"),
    *("whole", "Total", "#", "x" * 20_000),
]


def cells(path, texts):
    """Each attribute's rows per cell as a snapshot counts them, and as an export streams them."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["id", *ATTRIBUTES], *([1] + [x] * 5 for x in texts)])
    config = load_config({"data": {"path": path}, "attributes": ATTRIBUTES})
    found = Counter()
    domains = {x.name: x.domain for x in declared_attributes(config, "a test")}
    with read_declared(config) as table:
        counts = table.histograms({x: y for x, y in domains.items() if y.declared})
        counts = {x: dict(enumerate(y)) for x, y in counts.items()} | table.labels(["unlisted"])
        (rows,) = table.rows(list(ATTRIBUTES))
    for name, domain in domains.items():
        found.update({("counts", name, key): n for key, n in counts[name].items()})
        found.update(("rows", name, key) for key in domain.cells(rows[name]))
    return found


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    return cells(tmp_path_factory.mktemp("ordinary") / "table.csv", ORDINARY)


@pytest.mark.slow
@pytest.mark.parametrize("odd", ODD, ids=lambda x: ascii(x[:16]))
def test_one_more_row_changes_how_no_other_is_read(tmp_path, ordinary, odd):
    found = cells(tmp_path / "table.csv", [odd, *ORDINARY])
    assert not ordinary - found
    assert found.total() == ordinary.total() + 2 * len(ATTRIBUTES)


@pytest.mark.parametrize(
    ("values", "odd", "dtype"),
    [
        ([1, 2], None, "category"),
        ([1, 2], 2.5, "category"),
        ([1, 2], None, None),
        ([True, False], None, None),
        (["1 day", "2 days"], "1 hour", "timedelta64[s]"),
        (["2024-01-01", "2024-01-02"], "2024-01-01 10:00", "datetime64[s]"),
    ],
)
def test_nor_does_one_more_row_of_a_dataframe(values, odd, dtype):
    def labels(cells):
        config = load_config({"attributes": {"x": {"type": "category"}}})
        with read_declared(config, pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})) as table:
            return table.labels(["x"])["x"]

    assert not labels(values * 3) - labels([odd, *values * 3])
