"""Any small table and any config give either a valid site or a clear error."""

import csv
import datetime
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import dpreport
from dpreport.privacy.loss import PrivacyLoss
from tests.browser import embedded_json

NAMES = ["a", "b c", "</script>", "__proto__"]
CELLS = [
    st.integers(-3, 3),
    st.integers(-(10**12), 10**12),
    st.floats(-1e6, 1e6).map(lambda x: round(x, 4)),
    st.floats(allow_nan=True),
    st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
    st.sampled_from(["x", "X", "y", "=1+1", "constructor", "{{7*7}}"]),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=4),
    st.just(7),
]
EPSILON = st.sampled_from([1e-6, 0.1, 1, 30, 1e4])
GRID = st.lists(EPSILON, min_size=1, max_size=3)


def some(**keys):
    return st.fixed_dictionaries({}, optional=keys)


def one_of(*values):
    return st.sampled_from(values)


def listing(*names):
    return st.lists(one_of(*names), min_size=1, max_size=3)


def experiment(kind, **keys):
    fixed = {"kind": st.just(kind), "trials": one_of(1, 9), "epsilon": GRID}
    return st.fixed_dictionaries(fixed, optional=keys)


SENSITIVITY = one_of(1e-6, 1, [0.5, 2], 1e9)
BINS = one_of("sturges", 1, 3, 40)
EXPERIMENT = st.one_of(
    experiment(
        "counts", mechanisms=listing("geometric", "laplace", "gaussian"), sensitivity=SENSITIVITY
    ),
    experiment(
        "values",
        mechanisms=listing("geometric", "laplace"),
        sensitivity=SENSITIVITY,
        out_of_range=one_of("clamp"),
        bins=BINS,
        search=one_of("grid", "grid", "quadratic"),
    ),
    experiment("response", mechanisms=listing("k-ary", "two-coin", "unary", "rappor")),
    experiment(
        "clustering",
        mechanisms=listing("dckpdp", "k-prototypes", "icmd", "standard", "private-lloyd"),
        clusters=one_of([1], [2, 50]),
    ),
    experiment("disclosure", sensitive=listing("a"), mechanisms=listing("k-ary")),
)
DECLARED = st.one_of(
    some(bins=BINS, weight=one_of(0.1, 5), epsilon=EPSILON, max_epsilon=EPSILON),
    some(role=one_of("sensitive", "ignore", "secret"), type=one_of("category", "real")),
    some(fill=one_of(0), bins=BINS).map(lambda x: x | {"type": "integer", "bounds": [-2, 2]}),
    some(fill=one_of("x")).map(lambda x: x | {"categories": ["x", "y", "never"]}),
    some(keep_commonest=one_of(1, 2)),
)
CONFIG = st.fixed_dictionaries(
    {
        "experiments": st.dictionaries(one_of("one", "two", "three"), EXPERIMENT, min_size=1),
        "attributes": some(a=DECLARED),
        "data": some(open=st.booleans(), show_rows=st.booleans(), drop_incomplete=st.booleans()),
        "policy": some(
            total_epsilon=EPSILON,
            confidence=one_of(0.5, 0.96),
            counts=one_of(False, {"mape": 15}, {"js_distance": 0.1, "misplaced": 0.5}),
            records=one_of(False, {"misplaced": 0.3}, {"rss": 0.1}, {"mean_difference": 1}),
            rule=one_of("hybrid-pg", "hybrid-nmi"),
        ),
    }
)


@st.composite
def tables(draw):
    """A few distinct rows, each repeated, so that some labels are rare and some are not."""
    columns = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=len(NAMES)))
    row = st.tuples(*(st.one_of(cells, cells, st.just("")) for cells in columns))
    rows = draw(st.lists(st.tuples(row, one_of(1, 2, 20)), min_size=1, max_size=8))
    return [NAMES[: len(columns)], *(row for row, times in rows for _ in range(times))]


@pytest.mark.slow
def test_a_valid_site_or_an_error_that_the_input_deserves():
    built = []

    @settings(max_examples=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(tables(), CONFIG)
    def attempt(table, config):
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "table.csv"), Path(folder, "site")
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(table)
            data = config["data"] | {"path": path}
            try:
                report = dpreport.build(config | {"data": data}, out=out)
            except dpreport.InputError as error:
                if out.exists() or not deserved(str(error), table[1:], config):
                    raise
            else:
                check_site(report, out)
                built.append(table)

    attempt()
    assert len(built) >= 15


def deserved(message, rows, config):
    """Whether the table or the config has what the message complains of."""
    blank = [[not str(cell).strip() for cell in row] for row in rows]
    words = any(isinstance(cell, str) and cell.strip() for row in rows for cell in row)
    experiments = config["experiments"].values()
    causes = {
        "has no rows": all(map(all, blank)),
        "has a missing cell": config["data"].get("drop_incomplete") and all(map(any, blank)),
        r"line \d+ looks like .*, not a person's row": words,
        'sensitive: "a" has the role': any("sensitive" in x for x in experiments),
        "quadratic search needs at least three": any(
            x.get("search") == "quadratic" and len(set(x["epsilon"])) < 3 for x in experiments
        ),
        "mixes decimal points and commas": any("," in str(cell) for row in rows for cell in row),
    }
    return any(holds and re.search(pattern, message) for pattern, holds in causes.items())


def check_site(report, out):
    assert dpreport.Report.model_validate_json(report.model_dump_json()) == report
    for page in out.rglob("*.html"):
        embedded_json(page.read_text(encoding="utf-8"))
    for row in pd.read_csv(out / "draft" / "recommendations.csv").itertuples():
        assert row.verdict != "ok" or (row.guaranteed_epsilon > 0 and row.guarantee != "none")
    budget, accountant = report.budget, report.policy.accountant
    for split in ("equal", "best"):
        costs = defaultdict(list)
        for x in (x for x in budget.allocations if x.split == split):
            cost = PrivacyLoss.pure(x.epsilon, "presence" if x.share == "counts" else "values")
            costs[x.share if x.share in budget.alone else "plan"].append(cost)
        for whose, own in costs.items():
            total = (
                accountant.replace(protects="values") if whose == "records" else accountant
            ).total(own)
            assert total.epsilon <= budget.alone.get(whose, budget.available) * (1 + 1e-9)
