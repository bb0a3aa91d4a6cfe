import numpy as np
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.errors import InputError
from dpreport.privacy.noise import SimulatedNoise
from dpreport.studies.clustering import experiment as scores
from dpreport.studies.clustering import space as geometry
from dpreport.studies.clustering.experiment import ClusteringResult, Originals
from dpreport.studies.clustering.mechanisms import CLUSTERING
from dpreport.studies.clustering.space import Space
from tests.studies.support import attributes, declared, people, run, study


def cluster(frame, config=None, **settings):
    settings = {"kind": "clustering", "epsilon": 2, "clusters": 5, "trials": 2, **settings}
    return study(frame, settings, **(config or {}))


@pytest.fixture
def config(tmp_path):
    return {"attributes": declared(tmp_path)}


def published_table(folder, name, rows, epsilon):
    space, rng = Space(attributes(folder)), np.random.default_rng(0)
    counts = people(rows).value_counts(["age", "job", "sex"])
    points, weights = space.encode(counts.index.to_frame()), counts.to_numpy()
    publisher = CLUSTERING[name].prepare(space, points, weights, 9, rng)
    return Originals(space, points, weights), publisher(epsilon, SimulatedNoise(rng))


def plain_scores(space, points, weights, published):
    def distance(a, i, b, j):
        cells = zip(space.costs, a.cells[i], b.cells[j], strict=True)
        return sum((a.numbers[i] - b.numbers[j]) ** 2) + sum(cost[x, y] for cost, x, y in cells)

    originals = np.repeat(np.arange(len(points)), weights)
    pairs, losses, links = published.stands_for, [], []
    for point, group, rows in zip(pairs.point, pairs.group, pairs.rows, strict=True):
        every = [distance(points, i, published.records, group) for i in originals]
        nearest = [i for i, x in zip(originals, every, strict=True) if x <= min(every) + 1e-12]
        losses += [distance(points, point, published.records, group)] * rows
        links += [100 * (point in nearest) / len(nearest)] * rows
    return np.mean(losses), np.mean(links), 0


@pytest.mark.parametrize("name", CLUSTERING)
def test_scores_match_a_loop_over_every_pair_of_rows(name, tmp_path, monkeypatch):
    monkeypatch.setattr(geometry, "BLOCK", 100)
    originals, published = published_table(tmp_path, name, 70, 30)
    expected = plain_scores(originals.space, originals.points, originals.weights, published)
    assert expected[1] > 0
    assert originals.scores(published, np.random.default_rng(0)) == pytest.approx(expected)


@pytest.mark.parametrize(("epsilon", "sampled"), [(1, False), (60, True)])
def test_screened_linkage_is_exact_or_gives_its_error(epsilon, sampled, tmp_path, monkeypatch):
    """300 of 1,500 rows, within 4 standard errors: a false alarm in one seed in 15,000."""
    originals, published = published_table(tmp_path, "standard", 1500, epsilon)
    _, exact, _ = originals.scores(published, np.random.default_rng(0))
    monkeypatch.setattr(scores, "SEARCHED", 300)
    _, found, error = originals.scores(published, np.random.default_rng(0))
    assert (0 < error < exact / 10) if sampled else error == 0
    assert found == pytest.approx(exact, abs=4 * error + 1e-12)


@pytest.mark.slow
def test_the_best_setting_is_private_and_within_the_policy(config):
    """From ε = 1 up, the random start moves the loss more than the noise does.

    At 0.25 and 3 the losses are about 1 and 0.25: over 6 standard errors apart in 10 trials.
    """
    settings = {"epsilon": [0.25, 3, 50], "clusters": [2, 8], "trials": 10}
    settings |= {"mechanisms": list(CLUSTERING)}

    def best(**policy):
        policy = {"total_epsilon": 200} | policy
        result = cluster(people(1500), config | {"policy": policy}, **settings)
        assert ClusteringResult.model_validate_json(result.model_dump_json()) == result
        series = result.best and result.series[result.best.series]
        return series and (series.mechanism, series.epsilon)

    assert best() == ("private-lloyd", 3)
    # A central ε weighs double in the total.
    assert best(total_epsilon=5) == ("private-lloyd", 0.25)
    assert best(max_epsilon=50) == ("standard", 50)
    assert best(max_epsilon=0.2) is None
    assert cluster(people(), config, mechanisms=["dckpdp", "icmd"]).best is None


def test_guarantees_scale_with_a_persons_rows_and_depend_on_declared_domains(config):
    frame = people().assign(who=np.arange(400) // 2)
    config["data"] = {"person": "who", "max_rows_per_person": 2}
    table = cluster(frame, config, mechanisms=["private-lloyd", "standard", "dckpdp"]).table()
    assert list(table)[:3] == ["clusters", "mechanism", "epsilon"]
    assert table.guaranteed_epsilon.fillna(0).tolist() == [4, 4, 0]
    assert table.guarantee.tolist() == ["formal", "formal", "none"]
    del config["attributes"]["age"]
    result = cluster(frame, config)
    assert (result.series[0].guarantee, result.inferred) == ("conditional", ["age"])


def test_adding_a_setting_changes_no_other_result(config):
    one = cluster(people(), config, mechanisms=["private-lloyd"]).table()
    more = cluster(people(), config, epsilon=[1, 2], clusters=[3, 5]).table()
    assert one.iloc[0].equals(more.iloc[3].rename(0))


def test_a_sample_is_weighted_up_so_that_its_noise_is_the_whole_tables(config):
    settings = {"mechanisms": ["dckpdp"], "epsilon": 0.2}
    whole, part = (cluster(people(20_000), config, sample=x, **settings) for x in (5000, 300))
    assert (whole.sample, part.sample, part.rows) == (None, 300, 20_000)
    assert part.table().sse[0] == pytest.approx(whole.table().sse[0], rel=0.2)


def test_columns_that_cannot_be_clustered_are_skipped_with_a_reason():
    result = cluster(pd.DataFrame({"blank": [None] * 6, "same": "x"}))
    assert [x.name for x in result.skipped] == ["blank", "same"]
    assert result.reason
    assert result.table().empty


def test_no_label_or_extreme_reaches_the_result():
    frame = people()
    frame.loc[0, ["age", "job"]] = [987_654, "MARKER"]
    text = cluster(frame, mechanisms=list(CLUSTERING), epsilon=1000, clusters=400).model_dump_json()
    assert "MARKER" not in text
    assert "987654" not in text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clusters": 0}, "clusters"),
        ({"clusters": [10, 2001]}, "2000"),
        ({"clusters": 2.5}, "clusters"),
        ({"clusters": {"from": 1, "to": 300, "step": 1}}, "thin it out"),
        ({"mechanisms": ["private-loyd"]}, 'Did you mean "private-lloyd"'),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        cluster(people(), **settings)


@pytest.mark.slow
def test_wangs_example_gives_the_figures_that_were_checked_apart_from_this_code(paper):
    config = load_config(paper("wang"))
    checked = {"mechanisms": ["dckpdp", "k-prototypes", "standard"], "clusters": [10, 50, 200]}
    checked["epsilon"] = [0.2, 2]
    config.experiments["eight"] = config.experiments["eight"].model_copy(update=checked)
    table = run(config, "eight").table()

    def loss(mechanism, epsilon):
        return table[(table.mechanism == mechanism) & (table.epsilon == epsilon)].sse.tolist()

    assert loss("standard", 2) == pytest.approx([4.86], rel=0.02)
    assert loss("dckpdp", 2) == pytest.approx([1.29, 0.76, 0.44], rel=0.05)
    # The checked figures for these are single runs.
    assert loss("k-prototypes", 2) == pytest.approx([1.41, 0.86, 0.59], rel=0.1)
    assert loss("dckpdp", 0.2) == pytest.approx([1.29, 1.07, 2.44], rel=0.1)
