import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dpreport.errors import InputError
from dpreport.privacy.noise import SimulatedNoise
from dpreport.schema.table import Joint
from dpreport.studies.clustering import space as geometry
from dpreport.studies.clustering.mechanisms import CLUSTERING, publish
from dpreport.studies.clustering.space import Space, tree_distances
from tests.studies.support import JOB_NAMES, attributes, people
from tests.support import category

COLUMNS = ["age", "job", "sex"]


def release(frame, mechanism, *, epsilon=1.0, clusters=4, noise=None, columns=COLUMNS):
    return publish(
        Joint(frame, np.ones(len(frame), dtype=np.int64)),
        [x for x in attributes() if x.name in columns],
        mechanism,
        epsilon=epsilon,
        clusters=clusters,
        noise=noise or SimulatedNoise(np.random.default_rng(0)),
        rng=np.random.default_rng(0),
    )


def test_tree_distance_counts_the_leaves_under_the_common_ancestor(tmp_path):
    job = attributes(tmp_path)[1]
    # nurse, doctor, porter | clerk, typist | missing
    assert tree_distances(job)[0].tolist() == [0, 0.5, 0.5, 1, 1, 1]
    assert tree_distances(job)[3].tolist() == [1, 1, 1, 0, 0.25, 1]
    assert (tree_distances(job, flat=True) == 1 - np.eye(6)).all()


def test_a_category_that_its_hierarchy_lacks_is_named_unless_it_is_rare(tmp_path):
    job = attributes(tmp_path)[1]
    job = replace(job, domain=replace(job.domain, categories=("nurse", "cook")))
    with pytest.raises(InputError, match='no line for the value "cook"'):
        tree_distances(job)
    with pytest.raises(InputError, match="no line for a rare value"):
        tree_distances(replace(job, hidden=np.array([False, True])))


def test_too_many_categories_are_refused():
    with pytest.raises(InputError, match="keep_commonest"):
        Space([category([1] * 1001)])


def test_blocks_match_the_distance_of_each_pair(tmp_path, monkeypatch):
    monkeypatch.setattr(geometry, "BLOCK", 50)
    space = Space(attributes(tmp_path))
    points = space.encode(people(40))
    blocks = [x for _, x in space.blocks(points, points[:7])]
    assert max(x.size for x in blocks) <= 50
    expected = [space.between(points, points[i : i + 1]) for i in range(7)]
    assert pytest.approx(np.array(expected)) == np.vstack(blocks).T


@pytest.mark.parametrize("name", CLUSTERING)
@pytest.mark.parametrize("columns", [COLUMNS, ["age"], ["job"]])
@pytest.mark.parametrize(("rows", "epsilon"), [(0, 1), (1, 1e-3), (300, 1), (300, 1e4)])
def test_every_mechanism_publishes_records_from_the_domain(name, columns, rows, epsilon):
    frame = people(rows).astype({"age": float})
    frame.loc[1:2, ["age", "job"]] = [987_654, "MARKER"]
    frame.loc[3:4, "age"] = np.nan
    out = release(frame, name, epsilon=epsilon, columns=columns)
    assert list(out.values) == columns
    assert (out.counts > 0).all()
    assert not out.values.duplicated().any()
    assert set(out.values.get("age", [])) <= set(range(20, 60))
    assert {x for x in out.values.get("job", []) if x == x} <= set(JOB_NAMES)
    assert len(out.counts) <= 4 or not CLUSTERING[name].clusters
    if name != "private-lloyd" or epsilon > 1:
        assert out.counts.sum() == rows


@pytest.mark.parametrize("name", ["dckpdp", "icmd", "private-lloyd", "standard"])
def test_with_little_noise_plain_clusters_come_back(name):
    frame = pd.DataFrame([[22, "nurse", "F"]] * 60 + [[57, "typist", "M"]] * 60, columns=COLUMNS)
    out = release(frame, name, epsilon=1e4, clusters=20)
    assert out.values.to_numpy().tolist() == [[22, "nurse", "F"], [57, "typist", "M"]]
    assert out.counts.tolist() == [60, 60]


def test_icmd_splits_equal_rows_to_keep_its_groups_equal():
    space = Space(attributes())
    weights = np.array([50, 1, 1, 7, 3])
    grouping = CLUSTERING["icmd"].group(space, space.encode(people(5)), weights, 6, None)
    assert np.bincount(grouping.group, grouping.rows).tolist() == [11, 11, 10, 10, 10, 10]
    assert (np.bincount(grouping.point, grouping.rows) == weights).all()


def test_only_two_mechanisms_promise_anything():
    promises = {
        name: (promise, x.model, x.neighbours)
        for name, x in CLUSTERING.items()
        if (promise := x.guarantee(epsilon=0.5, rows_per_person=3)) is not None
    }
    assert promises == {
        "private-lloyd": (1.5, "central", "presence"),
        "standard": (1.5, "local", "values"),
    }


class Transcript:
    """Records what is asked of the noise. Given an earlier run, it replays that one's answers."""

    def __init__(self, earlier=None, seed=0):
        self.calls, self.earlier = [], earlier
        self.noise = SimulatedNoise(np.random.default_rng(seed))

    def geometric(self, values, scale):
        if self.earlier:
            noisy = self.earlier.calls[len(self.calls)][2]
        else:
            noisy = self.noise.geometric(values, scale)
        self.calls.append((values, scale, noisy))
        return noisy

    def loss(self):
        """The largest log ratio of the two runs' chances of any one transcript."""
        total = 0
        for (a, scale, _), (b, other, _) in zip(self.earlier.calls, self.calls, strict=True):
            assert (a.shape, scale) == (b.shape, other)
            total += np.abs(a - b).sum() / scale
        return total


@pytest.mark.parametrize("rows", [0, 3, 2000])
@pytest.mark.parametrize("extra", [[1e9, "MARKER", "M"], [20, "clerk", "F"], [np.nan, None, "F"]])
def test_private_lloyd_sees_the_data_only_through_noise_that_adds_up_to_epsilon(rows, extra):
    """Exact, with no sampling: equal noisy answers give equal output, at a cost of at most ε."""
    frame = people(rows)[COLUMNS].astype({"age": float})
    neighbour = pd.concat([pd.DataFrame([extra], columns=COLUMNS), frame], ignore_index=True)
    for seed in range(3):
        first = Transcript(seed=seed)
        second = Transcript(first)
        a = release(frame, "private-lloyd", epsilon=2, clusters=12, noise=first)
        b = release(neighbour, "private-lloyd", epsilon=2, clusters=12, noise=second)
        pd.testing.assert_frame_equal(a.values, b.values)
        assert a.counts.tolist() == b.counts.tolist()
        assert second.loss() <= 2
        # A row at a bound spends all of ε, so none is wasted. A blank age moves no sum.
        assert second.loss() == pytest.approx(1.5 if np.isnan(extra[0]) else 2)


def test_standard_gives_each_attribute_an_equal_part_of_epsilon():
    """40,000 rows, within 5 standard errors: a false alarm in about one seed in a million."""
    rows, each = 40_000, 1.0
    frame = pd.DataFrame([[20, "nurse", "F"]] * rows, columns=COLUMNS)
    out = release(frame, "standard", epsilon=3 * each)
    kept = out.counts[out.values.job == "nurse"].sum() / rows
    crossed = out.counts[out.values.age == 59].sum() / rows
    assert kept == pytest.approx(math.exp(each) / (math.exp(each) + 5), abs=0.012)
    assert crossed == pytest.approx(math.exp(-each * 38.5 / 39) / 2, abs=0.01)
