"""Overlapping tables against plain least squares on the whole cross."""

from functools import reduce
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from dpreport.privacy.calibration import LaplaceMechanism
from dpreport.products.statistics import overlaps
from dpreport.products.statistics.marginals import Lattice
from tests.statistics.tables import ATTRIBUTES, people, planned, runs

SIZES = [2, 3, 4]
TABLES = [(0, 1), (1, 2), (2,), ()]
MEASURED = [(0, 1), (1, 2), (0, 2), (1,)]
PRECISIONS = np.array([1, 4, 0.3, 2])
OVERLAPPING = {
    "wards": {"by": ["ward", "sex"], "margin": 12},
    "ages": {"by": ["age", "ward"], "margin": 12},
    "sexes": {"by": ["sex"], "margin": 12},
    "total": {"margin": 30},
    "fine": {"by": ["age"], "bins": {"age": [0, 5, 18, 40, 65, 100]}, "margin": 12},
    "working": {"by": ["ward"], "where": {"age": [18, 64]}, "margin": 12},
}


def marginal(axes):
    return reduce(
        np.kron, [np.eye(n) if i in axes else np.ones((1, n)) for i, n in enumerate(SIZES)]
    )


@pytest.fixture(scope="module")
def plain():
    """The matrix from all measurements to all reconciled cells, and each measurement's scale."""
    scales = np.repeat(PRECISIONS**-0.5, [len(marginal(x)) for x in MEASURED])
    design = np.vstack([marginal(x) for x in MEASURED]) / scales[:, None]
    return np.vstack([marginal(x) for x in TABLES]) @ np.linalg.pinv(design) / scales, scales


def test_reconciling_is_weighted_least_squares(plain):
    rng = np.random.default_rng(0)
    noisy = [rng.normal(50, 20, [SIZES[i] for i in x]) for x in MEASURED]
    found = Lattice(SIZES, TABLES, MEASURED).reconciled(noisy, PRECISIONS)
    expected = plain[0] @ np.concatenate([x.ravel() for x in noisy])
    assert np.concatenate([np.ravel(x) for x in found]) == pytest.approx(expected)


def test_variances_and_tails_are_those_of_least_squares(plain):
    lattice, mechanism = Lattice(SIZES, TABLES, MEASURED), LaplaceMechanism(0.95)
    firsts = np.cumsum([0, *(len(marginal(x)) for x in TABLES[:-1])])
    weights = (plain[0] * plain[1])[firsts]
    assert lattice.variances(PRECISIONS) == pytest.approx((weights**2).sum(axis=1))
    margins = [mechanism.margin(*lattice.terms(x, PRECISIONS)) for x in TABLES]
    # The error of a 95% point of 50,000 draws is about 0.6%.
    errors = np.random.default_rng(0).laplace(size=(50_000, weights.shape[1])) @ weights.T
    assert margins == pytest.approx(np.quantile(np.abs(errors), 0.95, axis=0), rel=0.025)


def disagreement(tables):
    cells = {name: x.estimate.to_numpy() for name, x in tables.items()}
    wards, ages = cells["wards"].reshape(4, 2), cells["ages"].reshape(4, 4)
    gaps = [
        wards.sum(axis=1) - ages.sum(axis=0),
        wards.sum(axis=0) - cells["sexes"],
        wards.sum() - cells["total"],
        np.add.reduceat(cells["fine"], [0, 2, 4, 5]) - ages.sum(axis=1),
        ages[1] - cells["working"],
    ]
    return np.abs(np.concatenate(gaps)).max()


@pytest.mark.parametrize("dense", [1000, 0], ids=["dense", "iterative"])
@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_tables_agree_across_bins_and_filters(mechanism, dense, monkeypatch):
    monkeypatch.setattr(overlaps, "DENSE_EQUATIONS", dense)
    made = planned(OVERLAPPING, 1, {"mechanism": mechanism}, policy={"delta": 1e-6})
    assert disagreement(runs(*made, people())[0]) < 1e-9


@pytest.mark.parametrize("rows", [0, 30, 3000])
@pytest.mark.slow
def test_whole_counts_are_not_negative_and_agree_exactly(rows):
    frame = people(rows or 1).assign(**({} if rows else {"ward": "Empty"}))
    for tables in runs(*planned(OVERLAPPING, 0.5, {"whole": True}), frame, 3):
        assert disagreement(tables) == 0
        assert all(x.estimate.dtype == np.int64 and x.estimate.min() >= 0 for x in tables.values())
        assert abs(tables["total"].estimate[0] - len(frame)) < 100


def test_large_sparse_tables_are_made_whole_a_slice_at_a_time():
    names, labels, rng = list("abcd"), list("012345678"), np.random.default_rng(0)
    near = rng.normal(4, 1.2, (9000, 1)) + rng.normal(0, 1, (9000, 4))
    frame = pd.DataFrame(near.clip(0, 8).round().astype(int), columns=names).astype(str)
    attributes = {x: {"categories": labels, "fill": "0"} for x in names}
    statistics = {"".join(x): {"by": list(x), "margin": 50} for x in combinations(names, 3)}
    plain, whole = (
        runs(*planned(statistics, 1, {"whole": x}, attributes=attributes), frame)[0]
        for x in (False, True)
    )
    for one, other in combinations(whole, 2):
        shared = sorted(set(one) & set(other))
        assert (
            whole[one]
            .groupby(shared)
            .estimate.sum()
            .equals(whole[other].groupby(shared).estimate.sum())
        )
    true = (
        frame.groupby(names[:3]).size().reindex(product(labels, repeat=3), fill_value=0).to_numpy()
    )
    assert min(x.estimate.min() for x in whole.values()) == 0
    assert whole["abc"].estimate.sum() == pytest.approx(plain["abc"].estimate.sum(), abs=10)
    assert np.std(whole["abc"].estimate - true) < np.std(plain["abc"].estimate - true)


def test_making_a_sparse_table_whole_leaves_its_large_counts_where_they_were():
    labels = [f"c{i}" for i in range(500)]
    frame, attributes = pd.DataFrame({"code": labels[:3] * 300}), {"code": {"categories": labels}}
    plain, whole = (
        runs(*planned({"x": {"by": ["code"]}}, 0.3, {"whole": x}, attributes=attributes), frame)[0][
            "x"
        ]
        for x in (False, True)
    )
    assert whole.estimate.min() == 0 > plain.estimate.min()
    assert (whole.estimate - plain.estimate)[:3].abs().max() <= 1


def test_a_total_is_not_measured_where_a_finer_table_gives_it():
    fine = {"sexes": {"by": ["sex"], "margin": 10}}
    alone, both = (planned(x, None)[0] for x in (fine, fine | {"total": {"margin": 30}}))
    assert len(both.split.queries) == 1
    assert both.cost.epsilon == pytest.approx(alone.cost.epsilon, rel=0.06)


def pairs(columns, **more):
    names = [f"c{i}" for i in range(columns)]
    attributes = {x: {"categories": list("abcdefgh"), "fill": "a"} for x in names}
    statistics = {x + y: {"by": [x, y], "margin": 50} for x, y in combinations(names, 2)}
    return planned(statistics, attributes=attributes, **more)[0]


def test_gaussian_noise_is_chosen_only_where_it_is_allowed_and_better():
    loose = {"policy": {"delta": 1e-6}}
    assert pairs(7, **loose).split.mechanism.name == "gaussian"
    assert pairs(2, **loose).split.mechanism.name == "geometric"
    assert pairs(4).cost.delta == 0


def test_gaussian_errors_reach_the_lower_bound():
    """Li and Miklau's: the squared sum of the workload's singular values, over the cells."""
    made = pairs(3, options={"mechanism": "gaussian"}, policy={"delta": 1e-6})
    eye, ones = np.eye(8), np.ones((1, 8))
    workload = np.vstack(
        [reduce(np.kron, x) for x in [(eye, eye, ones), (eye, ones, eye), (ones, eye, eye)]]
    )
    bound = np.linalg.svd(workload, compute_uv=False).sum() ** 2 / workload.size
    # At ρ = 1 a draw has variance 1/2.
    assert made.split.blocks[0].variances == pytest.approx(bound / 2, rel=1e-3)


SUMS = {
    name: OVERLAPPING[name] | {"statistic": "sum", "of": "pay", "margin": "5%"}
    for name in OVERLAPPING
}


@pytest.mark.parametrize("bounds", [{"bounds": [0, 600]}, {}], ids=["declared", "found"])
def test_sums_of_positive_values_are_not_negative_and_still_agree(bounds):
    attributes = ATTRIBUTES | {"pay": {"type": "real", **bounds}}
    plain, lifted = (
        runs(*planned(SUMS, 1, {"whole": x}, attributes=attributes), people())[0]
        for x in (False, True)
    )
    assert min(x.estimate.min() for x in plain.values()) < 0
    assert min(x.estimate.min() for x in lifted.values()) == 0
    assert disagreement(lifted) < 1e-6
    for name, table in lifted.items():
        assert table.estimate.between(table.low, table.high).all()
        assert (table.high >= plain[name].high).all()
        # Only declared bounds rule a negative total out.
        assert (table.low <= plain[name].low.clip(0 if bounds else None)).all()
    margin = plain["total"].high[0] - plain["total"].estimate[0]
    assert lifted["total"].estimate[0] == pytest.approx(plain["total"].estimate[0], abs=margin / 10)


@pytest.mark.parametrize("bounds", [{"bounds": [-600, 600]}, {}], ids=["declared", "found"])
def test_a_sum_of_refunds_stays_negative(bounds):
    frame = people().assign(pay=lambda x: x.pay.mask(x.ward == "East", -x.pay))
    attributes = ATTRIBUTES | {"pay": {"type": "real", **bounds}}
    made = planned({"x": SUMS["wards"]}, 1, {"whole": True}, attributes=attributes)
    table = runs(*made, frame)[0]["x"]
    assert (table.high[table.ward == "East"] < 0).all()
