"""A table of awkward cells, queries of every kind on it, and a slow way to answer them."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd

from dpreport.config import load_config
from dpreport.schema.conditions import conditions
from dpreport.schema.domain import MISSING, MISSING_OR_OTHER, Domain
from dpreport.schema.queries import Axis, ClampedValue, Query

ATTRIBUTES = {
    "ward": {"categories": ["North", "South"]},
    "age": {"type": "integer", "bounds": [0, 99], "missing": ["999"]},
    "pay": {"type": "real", "bounds": [-50, 2000]},
    "weight": {"type": "real", "bounds": [0, 9], "fill": 1},
    "seen": {"type": "date", "bounds": ["2024-01-01", "2024-12-31"]},
}
_CELLS = {
    "who": [*map(str, range(40)), "Ann", "ann ", ""],
    "ward": ["North", " north", "SOUTH", "South", "it's \\", "", "p1", "t"],
    "age": [
        "17",
        "17.5",
        "18",
        "18.0",
        "64",
        "64.5",
        "65",
        "120",
        "-3",
        "999",
        " 40",
        "N",
        "",
        "40\n",
    ],
    "pay": [
        "0.1",
        "0.3",
        "-0",
        "1,234.50",
        "$7",
        "(20)",
        "1e3",
        "9999.125",
        "-51",
        "x",
        "",
        "\uff11\uff12",
    ],
    "weight": ["1", "2.5", "0.0004", "70", "3 ", "", "?"],
    "seen": [
        "2024-03-31",
        "2024-03-31 23:59:59",
        "2024-04-01T00:00Z",
        "2024-02-30 10:00",
        "2024-05-01 10:3x",
        "",
    ],
}


def awkward(rows=600):
    rng = np.random.default_rng(5)
    return pd.DataFrame({name: rng.choice(cells, rows) for name, cells in _CELLS.items()})


def queries(config):
    def axis(column, domain):
        return Axis(column, domain, tuple(range(domain.size)))

    def where(**terms):
        return tuple(conditions(config, terms, "where"))

    ward = axis("ward", Domain("category", True, MISSING_OR_OTHER, categories=("North", "South")))
    age = axis("age", Domain("integer", True, MISSING, (0, 18, 65, 99)))
    pay = axis("pay", Domain("real", True, MISSING, (-50, 0, 0.1, 0.3, 1000, 2000)))
    seen = axis("seen", Domain("date", True, MISSING, (19723, 19814, 20088)))
    paid, weight = (
        ClampedValue("pay", "real", -50, 2000, 0.01),
        ClampedValue("weight", "real", 0, 9, 0.001, 1),
    )
    return [
        Query(),
        Query((ward, age)),
        Query((age, seen, pay)),
        Query((Axis("age", age.domain, (1, 3)),), where(ward=["South"])),
        Query((ward,), where(age=[18, 64], pay=[0.1, 1000]), (paid,)),
        Query((seen,), factors=(weight, paid)),
        Query((pay,), factors=(weight, paid.presence)),
        Query(factors=(ClampedValue("age", "integer", 0, 99, 1),)),
        Query((ward, age), per_person=(0, 1)),
        Query(where=where(age=[18, 64]), per_person=(0, 1)),
    ]


def slowly(table, asked, person=None):
    """A row at a time, from the rows as every other release reads them."""
    rows = pd.concat(table.rows([*ATTRIBUTES, *[person] * bool(person)]))
    found = []
    for query in asked:
        totals, counted = np.zeros(query.shape, np.int64), defaultdict(set)
        cells = [x.domain.cells(np.asarray(rows[x.column])) for x in query.axes]
        passes = [x.holds(np.asarray(rows[x.column])) for x in query.where]
        for i, row in enumerate(rows.to_dict("records")):
            inside = all(x[i] in y.shown for x, y in zip(cells, query.axes, strict=True))
            if not (inside and all(x[i] for x in passes)):
                continue
            at = tuple(y.shown.index(x[i]) for x, y in zip(cells, query.axes, strict=True))
            if query.per_person and person:
                counted[at].add(row[person])
                totals[at] = len(counted[at])
            else:
                totals[at] += math.prod(_steps(x, row[x.column]) for x in query.factors)
        found.append(totals.tolist())
    return found


def _steps(factor, value):
    value = factor.fill if math.isnan(value) else value
    if value is None:
        return 0
    return math.floor(min(max(value, factor.low), factor.high) / factor.step + 0.5)


def wide():
    return pd.DataFrame({f"q{i}": ["a", "b", "a" if i % 2 else "b"] for i in range(70)})


def check_wide(table):
    """A table for each of 70 columns, and one filter on them all."""
    domain = Domain("category", True, MISSING_OR_OTHER, categories=("a", "b"))
    every = conditions(load_config({}), {x: ["a"] for x in wide()}, "where")
    asked = [Query((Axis(x, domain, (0, 1)),)) for x in wide()]
    assert [x.tolist() for x in table.totals(asked)] == [[1, 2], [2, 1]] * 35
    assert table.totals([Query(where=tuple(every))])[0] == 1


def huge():
    """The engine adds up the plain numbers, and leaves the others to be multiplied afterwards."""
    cells = ["1000000001"] * 20 + ["1,000,000,001"] * 20 + ["-9.000"]
    return pd.DataFrame({"x": cells, "w": "999999999"})


def check_huge(table, rest=-9):
    """With steps this fine, ten rows pass 64 bits."""
    factors = tuple(ClampedValue(x, "integer", -9, 2e9, 1) for x in "xw")
    assert table.totals([Query(factors=factors)])[0] == (40 * 1000000001 + rest) * 999999999
