"""Grouped totals from the engine equal those worked out a row at a time."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import DeclaredTable, read_declared
from dpreport.privacy.calibration import GaussianMechanism, LaplaceMechanism
from dpreport.privacy.contribution_bounding import WHOLE, Norm
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.secure import SecureNoise
from dpreport.schema.queries import PersonQuery
from tests.data.totals import (
    ATTRIBUTES,
    awkward,
    check_huge,
    check_wide,
    huge,
    queries,
    slowly,
    wide,
)
from tests.statistics.tables import planned


def configured(**data):
    return load_config({"data": data, "attributes": ATTRIBUTES})


@pytest.mark.parametrize("decimal", [".", ","])
def test_awkward_cells_are_read_as_elsewhere(decimal):
    config = configured(decimal=decimal)
    frame = awkward(200)
    if decimal == ",":
        frame = frame.map(lambda x: x.translate(str.maketrans(".,", ",.")))
    with read_declared(config, frame) as table:
        found = [x.tolist() for x in table.totals(queries(config))]
        assert found == slowly(table, queries(config))
    assert found[0] == 200


def test_a_person_counts_once_in_a_group_across_spellings_and_chunks():
    config = configured(person="who", max_rows_per_person=1000)
    with read_declared(config, awkward(300)) as table:
        run, inner = table.table.source.run, table.table

        def in_pieces(sql):
            return (x[i : i + 70] for x in run(sql) for i in range(0, len(x), 70))

        chunked = DeclaredTable(replace(inner, source=replace(inner.source, run=in_pieces)))
        asked = queries(config)[-2:]
        assert [x.tolist() for x in chunked.totals(asked)] == slowly(table, asked, "who")


@pytest.mark.parametrize("power", [1, 2])
def test_scaled_totals_are_those_of_each_person_scaled_alone(power):
    config, frame = configured(person="who", max_rows_per_person=1000), awkward(120)
    frame["who"] = np.random.default_rng(0).geometric(0.4, len(frame)).astype(str)
    asked = [queries(config)[i] for i in (1, 4, 8)]
    norms = [Norm.covering(power, x) for x in (6, 30_000, 3)]
    expected = [np.zeros(x.shape) for x in asked]
    for _, rows in frame.groupby("who"):
        with read_declared(config, rows) as table:
            for own, norm, total in zip(slowly(table, asked, "who"), norms, expected, strict=True):
                size = np.linalg.norm(np.ravel(own), power)
                total += np.array(own) * min(norm.most / max(size, 1), 1)
    with read_declared(config, frame) as table:
        found = table.person_totals([PersonQuery(x, x, power) for x in asked])
        assert [x.scaled(None).tolist() for x in found] == slowly(table, asked, "who")
    for own, norm, total in zip(found, norms, expected, strict=True):
        assert (own.scaled(norm) != own.scaled(None) * WHOLE).any()
        # A person is scaled as if at the top of their level, which is at most 4.5% higher.
        scaled = own.scaled(norm).astype(float) / WHOLE
        assert np.abs(scaled - total).sum() <= 0.045 * np.abs(total).sum()


def test_all_queries_take_one_scan():
    config, asked = configured(), []
    with read_declared(config, awkward(20)) as table:
        run, inner = table.table.source.run, table.table
        spy = replace(inner.source, run=lambda sql: asked.append(sql) or run(sql))
        DeclaredTable(replace(inner, source=spy)).totals(queries(config)[:-2])
    assert [x.count(inner.source.relation) for x in asked] == [1]


def test_no_rows_give_zeros():
    config = configured()
    with read_declared(config, awkward(0)) as table:
        assert not any(x.any() for x in table.totals(queries(config)))
        assert table.totals(queries(config)[:1])[0] == 0


def test_no_scan_groups_by_more_keys_than_spark_allows():
    asked = []
    with read_declared(load_config({}), wide()) as table:
        run, inner = table.table.source.run, table.table
        spy = replace(inner.source, run=lambda sql: asked.append(sql) or run(sql))
        check_wide(DeclaredTable(replace(inner, source=spy)))
    sets = [x.partition("GROUPING SETS")[2] for x in asked]
    assert 0 < max(len(set(re.findall(r"k\d+", x))) for x in sets) <= 64


def test_a_sum_beyond_64_bits_is_exact():
    with read_declared(load_config({}), huge()) as table:
        check_huge(table)


@pytest.mark.parametrize("delta", [{}, {"delta": 1e-6}])
def test_a_weighted_mean_of_100_million_rows_reaches_its_estimate(delta):
    """The engine's groups are multiplied up, as if each row were there 50 million times."""
    copies, frame = 50_000_000, pd.DataFrame({"pay": [10**6, 900_000], "weight": [10**5] * 2})
    declared = {x: {"type": "integer", "bounds": [0, int(frame[x].max())]} for x in frame}
    statistics = {
        x: {"statistic": x, "of": "pay", "weighted_by": "weight"} for x in ("mean", "sum")
    }
    policy = delta | {"protects": "presence"}
    made, config = planned(statistics, attributes=declared, policy=policy)
    with read_declared(config, frame) as table:
        run, inner = table.table.source.run, table.table

        def multiplied(sql):
            for chunk in run(sql):
                sums = chunk.filter(regex=r"^s\d").map(lambda x: int(x) * copies)
                yield chunk.assign(n=chunk["n"] * copies, **sums)

        long = DeclaredTable(replace(inner, source=replace(inner.source, run=multiplied)))
        found = made.execute(long, SecureNoise())
    # The noise is some ten rows' worth, and 1e-4 is ten thousand rows'.
    assert found["mean"]["estimate"][0] == pytest.approx(950_000, rel=1e-4)
    assert found["sum"]["estimate"][0] == pytest.approx(1_900_000 * 10**5 * copies, rel=1e-4)


@pytest.mark.parametrize(
    "law", [LaplaceMechanism(0.95), GaussianMechanism(0.95, 1e-6)], ids=["laplace", "gaussian"]
)
@pytest.mark.parametrize(("value", "scale"), [(-(2**70), 1e11), (2**75, 1e21), (2**52, 0.1)])
def test_noise_keeps_its_scale_beyond_64_bits(law, value, scale):
    values = np.full(4000, value, dtype=object if abs(value) > 2**63 else np.int64)
    errors = law.perturb(values, scale, SimulatedNoise(np.random.default_rng(0))) - float(value)
    assert abs(errors.mean()) < 0.1 * scale + 1
    assert errors.std() == pytest.approx(scale * law.variance**0.5, rel=0.1, abs=1)
