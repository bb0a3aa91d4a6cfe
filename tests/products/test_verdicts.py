"""What the verdict goes by, and what the brief says of it."""

import re

import pandas as pd
import pytest

from dpreport import check
from dpreport.errors import InputError
from dpreport.planning.analysis import analyse
from dpreport.privacy.loss import PrivacyLoss
from dpreport.schema.table import Marginals
from dpreport.site.standing import Standing
from tests.release.project import DECLARED, QUICK, RESPONSE, Project
from tests.support import advise, category, context

COLUMN = category([9000, 6000])


def words(page):
    return " ".join(re.sub("<[^>]*>", " ", page.read_text(encoding="utf-8")).split())


def test_a_column_with_no_answer_makes_the_verdict_incomplete():
    report = advise(COLUMN, category([0, 0], "empty"), policy={"total_epsilon": 3})
    assert Standing(report).verdict.label == "Incomplete"
    assert "leaves columns out" in Standing(report).verdict.headline


@pytest.mark.parametrize(
    "spent", [PrivacyLoss.pure(None, "values"), PrivacyLoss(epsilon=0.1, delta=0.01)]
)
def test_a_spend_that_promises_nothing_leaves_no_guarantee(spent):
    standing = Standing(advise(COLUMN, spent=[spent], policy={"total_epsilon": 100}))
    assert (standing.verdict.label, standing.verdict.tone) == ("No guarantee", "bad")
    assert not standing.promised


def test_the_verdict_goes_by_the_plan_and_the_other_ways_are_still_compared():
    plans = (["counts", "records"], ["counts"])
    both, one = (advise(COLUMN, policy={"plan": x, "protects": "values"}) for x in plans)
    counts, records = (x.guaranteed_epsilon for x in both.recommendations)
    assert both.judgement.total.epsilon == pytest.approx(2 * counts + records)
    assert one.judgement.total.epsilon == pytest.approx(2 * counts)
    assert {x.share: x.planned for x in one.proposals} == {"counts": True, "records": False}
    assert set(one.budget.alone) == {"records"}
    presence = advise(COLUMN, policy={"protects": "presence"})
    assert presence.judgement.total.epsilon == pytest.approx(counts)
    with pytest.raises(InputError, match='Did you mean "counts"'):
        advise(COLUMN, policy={"plan": ["count"]})


@pytest.mark.parametrize("key", ["max_epsilon", "total_epsilon"])
def test_a_public_verdict_allows_for_the_snapshots_noise(key):
    def verdict(limit, noise):
        made = context(
            category([700, 200, 100]),
            policy={"records": False, "protects": "values", "total_epsilon": 50} | {key: limit},
            experiments={"counts": {"kind": "counts", "epsilon": 1, "trials": 5}},
        )
        noisy = Marginals(made.marginals.profile, made.marginals.attributes, noise)
        return analyse(made.config, noisy, None).judgement

    needed = verdict(40, 0).total.epsilon / (2 if key == "max_epsilon" else 1)
    broken = "conflict" if key == "max_epsilon" else "over-limit"
    assert verdict(0.98 * needed, 0).verdict == broken
    found = [verdict(x * needed, 14).verdict for x in (0.5, 0.98, 1.02, 2)]
    assert found == [broken, "too-close", "too-close", "within"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("brief"))
    policy = '[policy]\nplan = ["counts"]\ntotal_epsilon = 2.6'
    project.configure(more=policy, experiments=QUICK + RESPONSE)
    project.export("records", epsilon=0.25)
    project.report = project.build(out=project.site)
    project.checked = check(project.config)
    project.publish(out=project.folder / "public")
    return project


def test_the_brief_and_check_show_what_is_spent_proposed_and_added_by_publishing(project):
    needed = 2 * sum(x.epsilon for x in project.report.recommendations if x.share == "counts")
    figures = [getattr(project.checked, x) for x in ("spent", "proposed", "total", "published")]
    assert figures == pytest.approx([0.5, 1, 1.5, None])
    assert project.checked.ok
    brief = words(project.site / "index.html")
    assert "Already spent ε = 0.5" in brief
    assert f"What the targets need ε = {needed:.3g} " in brief
    assert "the privacy cost, ε = 1.5, is within" in brief


def test_shares_csv_has_each_way_and_the_plans_total(project):
    table = pd.read_csv(project.site / "v1/shares.csv")
    assert list(table) == ["share", "planned", "epsilon", "delta", "verdict"]
    assert table[["share", "planned"]].to_numpy().tolist() == [
        ["counts", True],
        ["records", False],
        ["total", True],
    ]
    assert (
        table["epsilon"][0]
        == table["epsilon"][2]
        == pytest.approx(project.report.judgement.proposed.epsilon)
    )


def test_the_split_has_a_total_and_a_tie_wastes_nothing(tmp_path):
    project = Project(tmp_path)
    project.configure('[attributes.age]\nrole = "ignore"')
    report = project.build(None, out=project.site)
    page = words(project.site / "draft/budget.html")
    assert f"Total {report.budget.allocations[0].epsilon:g} " in page
    assert "wastes" not in page


def test_a_public_site_offers_its_counts_with_margins_and_asks_for_no_signature(project):
    """Two attributes share ε = 1, so the scale is 2: P(|noise| > 5) is 6.2%, and > 6 is 3.8%."""
    table = pd.read_csv(project.folder / "public/v1/snapshot.csv")
    snapshot = project.store.load("v1", "public").snapshot
    assert table["count"].tolist() == [y for x in snapshot.attributes for y in x.counts]
    assert set(table["high"] - table["count"]) == {6}
    assert "within ±6 of the truth" in words(project.folder / "public/v1/snapshot.html")
    assert "Signature" in words(project.site / "index.html")
    assert "Signature" not in words(project.folder / "public/index.html")


def test_the_history_agrees_with_the_ledger(project):
    history = words(project.folder / "public/releases.html")
    assert "a total of ε = 2.5" in history
    assert "Its own lines in the ledger come to ε = 2.5" in history


@pytest.mark.slow
def test_a_plan_that_was_carried_out_is_not_counted_again(tmp_path):
    project = Project(tmp_path)
    project.configure(more='[policy]\nplan = ["counts"]\nprotects = "values"\ntotal_epsilon = 4.1')
    project.export("counts", total_epsilon=2)
    public = project.publish(out=project.site)
    assert (public.judgement.verdict, public.judgement.total.epsilon) == ("weak-within", 4)
    shares = pd.read_csv(project.site / "v1/shares.csv", index_col="share")["epsilon"]
    assert shares["total"] == shares["counts"] > 0
    assert "Counts Shared" in words(project.site / "index.html")
    assert project.build(out=tmp_path / "internal").judgement.total.epsilon == 4
    assert "dpreport export" not in words(tmp_path / "internal/index.html")
    assert project.build("v2").judgement.verdict == "over-limit"


def test_an_export_of_some_attributes_leaves_the_plan_to_be_done(tmp_path):
    project = Project(tmp_path)
    project.configure(DECLARED.replace("bins = 4", "counts = false"))
    project.export("counts", epsilon=1)
    project.configure()
    assert project.build().judgement.proposed.epsilon > 0


def test_records_are_not_proposed_where_their_export_would_be_refused(tmp_path):
    project = Project(tmp_path)
    project.configure(data="where = { age = [30, 60] }", experiments=QUICK + RESPONSE)
    report = project.build(None)
    found = {x.share: (x.planned, x.verdict) for x in report.proposals}
    assert found == {"counts": (True, "ok"), "records": (False, "not-computable")}
    assert report.judgement.total.local == 0


@pytest.mark.slow
def test_the_brief_gives_no_commands_for_a_plan_that_does_not_fit(tmp_path):
    project = Project(tmp_path)
    project.configure(more='[policy]\nplan = ["counts", "synthetic"]\ntotal_epsilon = 0.01')
    report = project.build(None, out=project.site)
    assert (report.judgement.verdict, Standing(report).commands(None)) == ("over-limit", [])
    assert "dpreport export" not in words(project.site / "index.html")
