"""The thesis's published figures, from the example config as it is."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.data.profiling.table import read_table
from dpreport.privacy.additive import ON_VALUES
from dpreport.studies.values.simulator import ValuesSimulator
from tests.support import ROOT

pytestmark = pytest.mark.slow


def published(name):
    return pd.read_csv(ROOT / "tests" / "reference" / f"alkaabi-{name}.csv")


@pytest.fixture(scope="module")
def config(paper):
    return load_config(paper("alkaabi"))


@pytest.fixture(scope="module")
def draft(config, tmp_path_factory):
    out = tmp_path_factory.mktemp("alkaabi") / "site"
    dpreport.build(config, out=out)
    return out / "draft"


def test_all_30_nmi_values(draft):
    ours = pd.read_csv(draft / "tables" / "empirical.csv")
    both = published("nmi").merge(ours, on=["attribute", "epsilon"])
    assert len(both) == 30
    assert (both.nmi_x - both.nmi_y).abs().max() < 0.02


def test_at_least_130_of_the_144_best_epsilons(draft):
    ours = pd.concat(
        pd.read_csv(draft / "tables" / f"{name}-weights.csv") for name in ("empirical", "estimated")
    )
    both = published("best-epsilon").merge(
        ours, on=["attribute", "rule", "search", "privacy_weight"]
    )
    assert len(both) == 144
    assert ((both.epsilon_x - both.epsilon_y).abs() <= 0.1 + 1e-9).sum() >= 130


def test_the_ten_privacy_gains_lie_in_the_99_percent_range(config):
    with read_table(config) as table:
        attribute = next(x for x in table.marginals.attributes if x.name == "education.num")
    simulator = ValuesSimulator(attribute, ON_VALUES["laplace"], 1, sensitivity=1)
    gains = published("privacy-gain")
    assert len(gains) == 10
    for row in gains.itertuples():
        noisy = simulator.noisy(simulator.guaranteed(row.epsilon))
        low, high = noisy.largest_move(np.array([0.005, 0.995])) / simulator.span
        assert low <= row.privacy_gain <= high


def test_the_verdict_goes_by_the_guarantee(draft):
    rows = pd.read_csv(draft / "recommendations.csv").set_index("attribute")
    age = rows.loc["age"]
    assert (age.rule, age.epsilon, age.guaranteed_epsilon) == ("hybrid-nmi", 0.1, 7.3)
    assert (age.experiment, age.verdict) == ("empirical", "conflict")
    assert rows.loc["capital.gain"].experiment == "capital"
