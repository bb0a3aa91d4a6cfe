"""What an analyst sees in made-up rows: dates in order, towns in their regions, a regression."""

import numpy as np
import pandas as pd

from benchmarks.harness import show
from benchmarks.synthetic import tables
from dpreport.config import Config, load_config
from dpreport.config.attribute import AttributeSettings
from dpreport.config.studies import SyntheticSettings
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products import catalogue
from dpreport.products.base import Request
from dpreport.products.synthetic.model.tables import Held

SURVEY = "acs-national2019"
TERMS = ("a graduate degree", "sex", "age")


def made(config: Config, real: pd.DataFrame, epsilon: float, runs: int, **settings):
    """The tables of several seeded exports."""
    config = config.replace(experiments={"synthetic": SyntheticSettings(**settings)})
    plan = catalogue.product("synthetic").plan(Request(config, epsilon=epsilon))
    held = Held.of(real, np.ones(len(real), np.int64))
    noises = (SimulatedNoise(np.random.default_rng(x)) for x in range(runs))
    return [plan.execute(held, x)["synthetic"] for x in noises]


def dates() -> None:
    rng, days = np.random.default_rng(0), {"type": "date", "bounds": ["2022-01-01", "2024-12-31"]}
    start = rng.integers(18_993, 20_080, 8_000).astype(float)
    real = pd.DataFrame({"start": start, "end": start + rng.integers(0, 8, len(start))})
    real["ward"] = rng.choice(list("abcd"), len(real))
    attributes = {"start": days, "end": days, "ward": {"categories": list("abcd")}}
    config = load_config({"attributes": attributes})
    for settings, most in (({}, 2), ({"always": ["end >= start"]}, 1e-9)):
        wrong = [(x["end"] < x["start"]).mean() for x in made(config, real, 1, 20, **settings)]
        label = f"Rows that end before they start, {'with' if settings else 'without'} a rule"
        show(f"{label}, worst of 20 runs (%)", 100 * max(wrong), under=most)


def towns() -> None:
    rng, names = np.random.default_rng(0), np.array([f"town {x}" for x in range(600)])
    for regions, power in ((10, 0), (10, 1), (40, 0)):
        parents = np.array([f"region {x % regions}" for x in range(len(names))])
        sizes = np.arange(1.0, len(names) + 1) ** -power
        at = rng.choice(len(names), 30_000, p=sizes / sizes.sum())
        real = pd.DataFrame({"town": names[at], "region": parents[at]})
        real["sex"], real["band"] = (rng.choice(list(x), len(at)) for x in ("fm", "abcde"))
        labels = {x: sorted(set(real[x])) for x in real} | {"town": names.tolist()}
        config = load_config({"attributes": {x: {"categories": y} for x, y in labels.items()}})
        parent = dict(zip(names, parents, strict=True))
        wrong = [
            (x["town"].astype(str).map(parent) != x["region"].astype(str)).mean()
            for x in made(config, real, 10, 3)
        ]
        label = f"600 {'unequal' if power else 'equal'} towns in {regions} regions"
        show(f"{label}: rows in the wrong one (%)", 100 * np.mean(wrong), under=5)


def children() -> None:
    counts = [
        ((x["AGEP"] < 15) & (x["MSP"].notna() | x["PINCP"].notna())).sum()
        for x in made(tables.config(SURVEY), tables.values(SURVEY), 1, 10)
    ]
    show("Children with a marital status or an income, mean of 10 runs", np.mean(counts), under=10)
    show("  in the worst run", max(counts))


def coefficients(rows: pd.DataFrame) -> np.ndarray:
    """Of income on a graduate degree, sex and age, beside two lower levels of education."""
    rows = rows[["PINCP", "EDU", "SEX", "AGEP"]].astype(float).dropna().query("25 <= AGEP <= 64")
    school = rows["EDU"]
    terms = [school >= 10, rows["SEX"] == 2, rows["AGEP"], school == 9, school.between(7, 8)]
    design = np.column_stack([*terms, np.ones(len(rows))]).astype(float)
    return np.linalg.lstsq(design, rows["PINCP"])[0][: len(TERMS)]


def regression() -> None:
    """Income has its bounds and the default bins, as in a config that nobody has tuned."""
    real, keep = tables.values(SURVEY), [["PINCP", "EDU", "SEX", "AGEP"]]
    config = tables.config(SURVEY)
    income = AttributeSettings(type="integer", bounds=(-9_000, 1_341_000))
    config = config.replace(attributes={**config.attributes, "PINCP": income})
    # At ε = 2 the target is half the bias of a model that takes no care over a number's tail.
    for epsilon, runs, limits in ((20, 5, (5, 5, 5)), (2, 20, (5.4, 5.3, 10.7))):
        found = made(config, real, epsilon, runs, keep=keep)
        errors = 100 * (np.array([*map(coefficients, found)]) / coefficients(real) - 1)
        for term, error, most in zip(TERMS, errors.T, limits, strict=True):
            label = f"ε = {epsilon}: {term} too {'small' if error.mean() < 0 else 'large'}"
            show(f"{label}, mean of {runs} runs (%)", abs(error.mean()), under=most)
            show("  standard deviation between runs (%)", error.std(ddof=1))


def analyst() -> None:
    for part in (dates, towns, children, regression):
        part()
