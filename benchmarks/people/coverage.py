"""How often intervals hold the whole table's figure, and a population's."""

import numpy as np
import pandas as pd

from benchmarks.harness import show
from benchmarks.people.accuracy import CASES, RUNS
from benchmarks.people.tables import Case
from tests.statistics.tables import planned, population, runs, sampled

# A table, its groups, a column of numbers and a condition.
TABLES = [
    ("stays", ["age"], "time_in_hospital", {"readmitted": ["<30"]}),
    ("submissions", ["code_module"], "score", {"assessment_type": ["TMA"]}),
    ("flights", ["carrier"], "distance", {"origin": ["JFK"]}),
    ("flights", ["origin"], "dep_delay", {"carrier": ["UA"]}),
]


def _kinds(of: str, condition: dict) -> dict[str, dict]:
    return {
        "count": {},
        "count of people": {"unit": "people"},
        "share": {"statistic": "share", "of": condition},
        **{x: {"statistic": x, "of": of} for x in ("sum", "mean", "median", "variance", "stdev")},
        "quantile": {"statistic": "quantile", "of": of, "q": 0.9},
        "mean per person": {"statistic": "mean", "of": of, "unit": "people"},
    }


def _scored(case: Case) -> pd.DataFrame:
    """Whether each figure that is not blank is `held`, is `reliable`, and `missed` its target."""
    true = case.truth()
    found = pd.concat(x.assign(true=true) for x in case.releases(RUNS)).dropna()
    counted = "statistic" not in case.settings
    target = 0.01 * true.mean() if counted else 0.05 * found.true.abs()
    held = (found.low <= found.true) & (found.true <= found.high)
    return found.assign(held=held, missed=(found.estimate - found.true).abs() > 1.5 * target)


def whole_tables() -> None:
    scores: dict[str, list[pd.DataFrame]] = {name: [_scored(x)] for name, x in CASES.items()}
    for table, by, of, condition in TABLES:
        for kind, settings in _kinds(of, condition).items():
            scores.setdefault(kind, []).append(_scored(Case(table, by, settings)))
    print(f"% of intervals that hold the figure of pandas, over {RUNS} runs at ε = 1")
    for name, each in scores.items():
        own = ", ".join(f"{100 * x.held.mean():.1f}" for x in each if len(x))
        show(f"  {name}: {own}", 100 * pd.concat(each).held.mean(), at_least=92)
    every = pd.concat(x for each in scores.values() for x in each)
    label = f"% of {every.reliable.sum():,} reliable figures that miss by 1.5 times their target"
    show(label, 100 * every.missed[every.reliable].mean(), under=2)


def surveys() -> None:
    regions = list("abcdefghijkl")
    everyone, pay = population(regions, 1_000_000), {"of": "pay"}
    kinds = {
        "count": ({}, len),
        "share": ({"of": {"pay": [60, 1e9]}}, lambda x: (x >= 60).mean()),
        **{x: (pay, x) for x in ("sum", "mean", "median")},
        "stdev": (pay, "std"),
    }
    attributes = {x: {"type": "real"} for x in ("pay", "w")}
    attributes["region"] = {"categories": regions, "fill": "a"}
    samples = [sampled(everyone, seed) for seed in range(RUNS // 2)]
    print(f"% of intervals that hold a population's figure, in {len(samples)} samples at ε = 1")
    for kind, (settings, figure) in kinds.items():
        statistic = {"statistic": kind, "by": ["region"], "weighted_by": "w", **settings}
        made = planned({"x": statistic}, attributes=attributes)
        true = everyone.groupby("region").pay.agg(figure).to_numpy()
        found = (runs(*made, x, seed=i)[0]["x"].assign(true=true) for i, x in enumerate(samples))
        table = pd.concat(found).dropna()
        held = 100 * np.mean((table.low <= table.true) & (table.true <= table.high))
        show(f"  {kind}, {len(table):,} figures", held, at_least=92)
        if held > 98:
            print("    MISSED: at most 98")
