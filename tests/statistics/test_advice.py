"""The ε that a build advises, against releases made at it; and its remedies, bias and pages."""

import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.site.history import changes
from tests.statistics.tables import KINDS, people, planned, runs, settings
from tests.support import ROOT

FRAME = people()
MIXED = {x: KINDS[x] for x in ("count", "mean", "share")}
QUICK = {"counts": {"kind": "counts", "epsilon": 1, "trials": 2, "attributes": ["pay"]}}


def build(statistics, frame=FRAME, out=None, **more):
    more = {"policy": {"protects": "presence"}, "experiments": QUICK} | more
    return dpreport.build(frame, config=settings(statistics, **more), out=out)


def advice(*arguments, **more):
    return next(x for x in build(*arguments, **more).proposals if x.share == "statistics")


@pytest.mark.parametrize(
    "statistics",
    [MIXED, *(pytest.param({x: y}, marks=pytest.mark.slow) for x, y in KINDS.items())],
    ids=lambda x: "+".join(x),
)
def test_targets_hold_at_the_advised_epsilon_and_not_at_half(statistics):
    epsilon = advice(statistics).cost.epsilon

    def met(epsilon):
        releases = runs(*planned(statistics, epsilon), FRAME, 30)
        return np.mean(
            [all(y.reliable[y.ward != "Empty"].all() for y in x.values()) for x in releases]
        )

    assert met(epsilon) >= 0.8
    assert met(epsilon / 2) <= 0.5


@pytest.mark.slow
def test_every_remedy_that_is_said_to_fit_does():
    dear = {"statistic": "mean", "of": "pay", "by": ["ward", "age"], "margin": "2%"}
    (found,) = advice({"pay": dear}).statistics
    assert found.verdict == "conflict"
    fitting = [x for x in found.options if x.fits]
    assert len({x.kind for x in fitting}) >= 2
    for option in fitting:
        after = advice({"pay": dear | tomllib.loads(option.lines)["statistics"]["pay"]})
        assert (after.verdict, after.cost.epsilon) == ("ok", option.epsilon)


def test_bias_is_measured_apart_from_noise_and_better_bounds_are_proposed():
    tight = {"statistic": "sum", "of": "pay", "bounds": {"pay": [0, 50]}}
    (clamped,) = advice({"pay": tight}).statistics
    lost = FRAME.pay.clip(0, 50).sum() / FRAME.pay.sum() - 1
    assert clamped.clamping.overall == pytest.approx(lost, abs=0.005)
    (wider,) = (x for x in clamped.options if x.kind == "bounds")
    assert abs(wider.bias.overall) <= 0.025


def test_a_group_of_a_few_shows_no_figure():
    frame = pd.concat([FRAME, FRAME[:1].assign(ward="Empty", pay=123.45)], ignore_index=True)
    (found,) = advice({"sum": KINDS["sum"]}, frame).statistics
    assert found.true[-1] is None
    assert all(x.estimate[-1] is None for x in found.previews)


def test_a_release_is_compared_with_the_last():
    old = build({"kept": KINDS["count"], "gone": {}})
    new = build({"kept": KINDS["count"] | {"margin": 5}, "new": {}})
    found = {x.subject: (x.before, x.after) for x in changes(old, new)}
    assert found["Statistic kept: margin"] == ("10", "5")
    assert found["Statistic kept"][0] != found["Statistic kept"][1]
    assert (found["Statistic gone"][1], found["Statistic new"][1]) == ("removed", "added")


@pytest.mark.slow
def test_the_pages_work_on_a_phone(phone, tmp_path):
    dear = {"statistic": "mean", "of": "pay", "by": ["ward", "age"], "margin": "1%"}
    build({"count": KINDS["count"], "dear": dear}, out=tmp_path / "site")
    folder = tmp_path / "site" / "draft"
    header = "name,statistic,cells,target,margin,budget_share,verdict"
    assert (folder / "statistics.csv").read_text().startswith(header)
    assert "statistics/dear.html" in (folder / "attributes" / "pay.html").read_text("utf-8")
    for page in ("statistics.html", "statistics/dear.html", "statistics/count.html"):
        phone.open(folder / page)
        phone.check()
    before = phone.text()
    phone.slide("step", 0)
    assert phone.text() != before


@pytest.mark.slow
def test_the_acs_example_builds_and_exports_as_written(reference_data, tmp_path):
    for path in (*(ROOT / "data").glob("acs.*"), reference_data / "acs-national2019.csv.gz"):
        shutil.copy(path, tmp_path)
    report = dpreport.build(tmp_path / "acs.toml", out=None)
    (proposal,) = (x for x in report.proposals if x.planned)
    assert report.judgement.verdict == "within"
    done = dpreport.export(
        tmp_path / "acs.toml",
        release="2019",
        share="statistics",
        epsilon=proposal.cost.epsilon,
        out=tmp_path / "tables",
    )
    assert len(done.tables) == 7
    assert done.tables["areas"].estimate.sum() == pytest.approx(27_253, abs=1000)


@pytest.mark.slow
def test_a_target_that_covers_no_group_is_not_blamed_for_the_cost():
    verdicts = {x.name: x.verdict for x in advice(KINDS, FRAME[:7]).statistics if not x.covered}
    assert set(verdicts.values()) == {"not-computable"}


def test_the_summary_says_what_its_margins_do_not_cover():
    assert advice({x: KINDS[x] for x in ("count", "share")}).accuracy == (
        "12 figures in 2 tables: count within ±10, share within ±3 points. "
        "That holds 95% of the time, and not for 1 figure on small or empty groups."
    )


@pytest.mark.slow
def test_a_target_that_is_out_of_reach_does_not_starve_the_others():
    dear = {"statistic": "mean", "of": "pay", "by": ["ward", "age"], "margin": "0.1%"}
    both = {"count": KINDS["count"], "dear": dear}
    # Alone, counts within ±10 take ln 20 / 10.5 = 0.29.
    assert all(x["count"].reliable.all() for x in runs(*planned(both, 1), FRAME, 20))
    proposal = advice(both)
    at_the_limit = next(x for x in proposal.statistics[0].previews if x.epsilon == proposal.limit)
    assert at_the_limit.margin <= 10


@pytest.mark.slow
def test_a_cap_that_cuts_more_than_the_target_allows_is_a_conflict(tmp_path):
    # Those in the north have four rows each, and the others one.
    who = np.where(FRAME.ward == "North", (FRAME.ward == "North").cumsum() // 4, FRAME.index + 999)
    data = {"person": "who", "max_rows_per_person": 2}
    both = {name: {"by": ["ward"], "margin": x} for name, x in {"rows": 100, "rough": 900}.items()}
    report = build(both, FRAME.assign(who=who), tmp_path, data=data)
    (proposal,) = (x for x in report.proposals if x.share == "statistics")
    assert proposal.accuracy.endswith("put rows off by more.")
    assert [x.subject for x in proposal.conflicts] == ["rows"]
    table = pd.read_csv(tmp_path / "draft" / "statistics.csv")
    assert table.verdict.tolist() == ["conflict", "ok"]
    # Half of the north's rows are cut, and every ward is scaled up alike.
    north = (FRAME.ward == "North").sum()
    kept = north / 2 * len(FRAME) / (len(FRAME) - north / 2)
    assert table.bias[0] == pytest.approx((north - kept) / 100, rel=0.05)
