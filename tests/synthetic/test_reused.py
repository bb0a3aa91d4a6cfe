"""Synthetic rows agree with statistics that an export paid for before the publication."""

import numpy as np
import pandas as pd
import pytest

from dpreport import export, publish
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.statistics.reused import count_tables
from dpreport.products.synthetic.model.agreement import _Target
from dpreport.schema.domain import Domain

rng = np.random.default_rng(0)
ROWS = 6_000
REAL = pd.DataFrame(
    {
        "ward": rng.choice(["North", "South", "East", None], ROWS, p=[0.4, 0.3, 0.2, 0.1]),
        "sex": rng.choice(["F", "M"], ROWS),
        "age": rng.integers(-15, 80, ROWS),
        "pay": rng.normal(3, 2, ROWS).round(2),
        "day": np.datetime64("2024-01-10") + rng.integers(0, 300, ROWS),
    }
)
ATTRIBUTES = {
    "ward": {"type": "category"},
    "sex": {"categories": ["F", "M"]},
    "age": {"type": "integer"},
    "pay": {"type": "real"},
    "day": {"type": "date"},
}


@pytest.mark.parametrize(
    "statistic",
    [
        {},
        {"by": ["sex"], "where": {"sex": ["M"]}},
        {"by": ["ward", "sex"]},
        {"by": ["ward"], "top": 2},
        {"by": ["age"]},
        {"by": ["age"], "top": 3},
        {"by": ["age"], "bins": {"age": [0, 18, 65]}},
        {"by": ["pay"], "bins": {"pay": 3}},
        {"by": ["pay"]},
        {"by": ["day"]},
        {"by": ["day"], "bins": {"day": "week"}},
        {"by": ["day"], "bins": {"day": "quarter"}},
    ],
    ids=str,
)
def test_a_table_that_is_read_back_counts_the_rows_that_it_was_made_from(statistic):
    config = load_config({"attributes": ATTRIBUTES, "statistics": {"n": statistic}})
    request = Request(config, total_epsilon=1000, header=lambda: REAL.columns)
    with read_declared(config, REAL) as cells:
        made = PRODUCTS["statistics"].plan(request).execute(cells, SimulatedNoise(rng))
    (shown,) = PRODUCTS["statistics"].to_publish(request, made)
    (table,) = count_tables(config, [shown])

    own = {x: Domain(y.get("type", "category"), True, None) for x, y in ATTRIBUTES.items()}
    own["sex"] = Domain("category", True, "(missing)", categories=("F", "M"))
    own["ward"] = Domain("category", True, "(missing)", categories=("North", "South", "East"))
    values = {x: REAL[x].to_numpy() for x in ("age", "pay")}
    values |= {x: own[x].cells(REAL[x]) for x in ("sex", "ward")}
    values["day"] = REAL["day"].to_numpy("datetime64[D]").astype(float)
    target = _Target.of(table, own)
    true = np.bincount(target.cells(values, own), minlength=len(target.counts))
    held = target.weights > 0
    assert held.sum() == statistic.get("top", len(shown.estimate))
    assert target.counts[held] == pytest.approx(true[held], abs=1)


def test_a_publication_fits_its_rows_to_the_exports_table(tmp_path, monkeypatch):
    """The model's noise is so large that rows which were not fitted would be hundreds off."""
    monkeypatch.chdir(tmp_path)
    config = {
        "policy": {
            "plan": ["statistics", "synthetic"],
            "release_epsilon": 0.02,
            "total_epsilon": 9,
        },
        "attributes": {"sex": ATTRIBUTES["sex"], "age": {"type": "integer", "bounds": [-15, 79]}},
        "statistics": {"n": {"by": ["sex"]}, "mean": {"statistic": "mean", "of": "age"}},
    }
    export(REAL, config=config, release="v1", share="statistics", epsilon=5, out="tables")
    done = publish(REAL, config=config, release="v1", out=None)
    (rows,) = (pd.read_csv(x.synthetic) for x in done.report.published if x.synthetic)
    assert done.reused
    counts = done.tables["n"].set_index("sex")["estimate"][["F", "M"]]
    assert rows["sex"].value_counts()[counts.index].tolist() == pytest.approx(
        counts.tolist(), abs=20
    )
