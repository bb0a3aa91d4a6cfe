"""`dpreport publish`: one charge that the config sizes, stored so that nothing is paid twice."""

import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from dpreport import check, export, ledger, publish
from dpreport.commands.cli import app
from dpreport.config import load_config
from dpreport.config.statistics import StatisticSettings
from dpreport.errors import InputError, PolicyError
from dpreport.privacy.additive import GEOMETRIC
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.base import PublishedTable, Request
from dpreport.products.by_products import one_column_counts
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.publication import PublicationPlan, fitting
from dpreport.site.standing import Standing
from tests.release.project import DECLARED, Project, files, visits
from tests.support import need

WARDS = '[statistics.wards]\nby = ["ward"]\nmargin = 10\n'
ALL = '[policy]\nplan = ["statistics", "counts", "synthetic"]\n'


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def seed(monkeypatch, noise=SimulatedNoise):
    monkeypatch.setattr(
        "dpreport.commands.publish.SecureNoise", lambda: noise(np.random.default_rng(0))
    )


def exported(project, release="v1", **options):
    out = project.folder / f"out-{len(project.store.ledger())}"
    return export(
        project.config, release=release, share="statistics", epsilon=1, out=out, **options
    )


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("published"))
    project.configure(more=ALL + WARDS)
    with pytest.MonkeyPatch.context() as patch:
        seed(patch)
        project.done = project.release(out=project.site)
    return project


@pytest.fixture
def copy(published, tmp_path):
    return Project(shutil.copytree(published.folder, tmp_path / "copy"), new=False)


def test_the_whole_plan_is_one_charge_of_one(published):
    statement = ledger(published.config)
    (spend,) = statement.spends
    assert (statement.epsilon, spend.epsilon, published.done.epsilon) == (1, 1, 1)
    assert (spend.what, spend.shares) == ("publication", ["statistics", "counts", "synthetic"])
    assert check(published.config, release="v1").ok


def test_the_public_files_give_no_total_that_leaves_out_what_was_published(published):
    shares = pd.read_csv(published.site / "v1/shares.csv", index_col="share")
    assert shares.loc[["statistics", "total"], ["epsilon", "delta"]].isna().all(axis=None)


def test_its_counts_are_whole_and_near_the_truth_and_it_has_its_synthetic_rows(published):
    """The noise is seeded. Fresh noise would pass three times a 95% margin once in 1,000 runs."""
    tables, truth = published.done.tables, visits()["ward"].value_counts()
    assert list(tables) == ["wards", "counts-age", "counts-ward"]
    for name, table in tables.items():
        assert table["estimate"].dtype == np.int64
        assert table["estimate"].between(table["low"].clip(0), table["high"]).all()
        if "ward" in name:
            own = table.set_index("ward").loc[truth.index]
            assert (abs(own["estimate"] - truth) <= 3 * (own["high"] - own["estimate"])).all()
    assert tables["counts-age"]["estimate"].sum() == tables["counts-ward"]["estimate"].sum()
    rows = pd.read_csv(published.done.report.published[0].synthetic)
    assert (list(rows), round(len(rows), -3)) == (["age", "ward"], 2000)


def test_each_attributes_page_is_free_and_nothing_is_forecast(published):
    report = published.done.report
    assert [(x.attribute, x.epsilon) for x in report.snapshot.attributes] == [
        ("age", 0),
        ("ward", 0),
    ]
    assert (published.site / "v1/attributes/ward.html").exists()
    assert not any(getattr(x, "statistics", None) for x in report.proposals)
    assert report.judgement.total.epsilon == 1


def test_running_it_again_reads_no_data_costs_nothing_and_gives_the_same_bytes(copy):
    copy.data.unlink()
    before = files(copy.folder)
    assert copy.release(out=copy.site).epsilon == 0
    assert files(copy.folder) == before


@pytest.mark.slow
def test_the_workflow_renders_the_same_site_from_a_fresh_clone(copy, tmp_path, monkeypatch):
    need(shutil.which("git"), "git is not installed")
    git = "git -c user.name=A -c user.email=a@example.org -c core.autocrlf=input"
    for line in ("init", "add --all :!site", "commit --message v1", f"clone . {tmp_path}/clone"):
        subprocess.run(f"{git} {line}".split(), cwd=copy.folder, check=True, capture_output=True)
    monkeypatch.chdir(clone := tmp_path / "clone")
    assert not [*clone.rglob("table.*"), *clone.glob("site")]
    steps = yaml.safe_load((clone / "releases/_pages.yml").read_text())["jobs"]["build"]["steps"]
    for command in (x["run"] for x in steps if x.get("run", "").startswith("dpreport ")):
        assert run(command.removeprefix("dpreport ")).exit_code == 0
    assert files(clone / steps[-1]["with"]["path"]) == files(copy.site)


class Still(SimulatedNoise):
    """Gives the same answers whatever it is asked."""

    def geometric(self, values, scale):
        return (scale * self.rng.uniform(20, 60, values.shape)).astype(np.int64)

    discrete_gaussian = gaussian = geometric

    def noisy_max(self, scores, scale):
        return super().noisy_max(0 * scores, scale)


@pytest.mark.slow
def test_with_the_noise_held_still_two_unrelated_tables_give_the_same_bytes(tmp_path, monkeypatch):
    seed(monkeypatch, Still)
    monkeypatch.setattr("secrets.token_hex", lambda size: "ab" * size)
    mean = '[statistics.ages]\nstatistic = "mean"\nof = "age"\nby = ["ward"]\n'
    other = pd.DataFrame({"age": np.arange(777) % 31, "ward": ["East", "East", "South"] * 259})
    made = []
    for number, table in enumerate((visits(), other)):
        (tmp_path / str(number)).mkdir()
        project = Project(tmp_path / str(number))
        project.write(table)
        project.configure(more=ALL + WARDS + mean)
        project.release(out=project.site)
        made.append(files(project.folder))
    differing = {x for x in made[0] | made[1] if made[0].get(x) != made[1].get(x)}
    assert differing == {"table.csv", "releases/v1/table.json"}


def test_a_dry_run_checks_and_prices_it_and_writes_nothing(project, monkeypatch):
    project.configure(more=WARDS)
    monkeypatch.chdir(project.folder)
    before, printed = files(project.folder), run("publish --release v1 --dry-run").output
    assert "would go from ε = 0 to ε = 1. 2 would be left of 3." in printed
    assert "wards: 4 figures, each within ±3" in printed
    assert files(project.folder) == before


def test_a_changed_config_under_a_published_name_is_refused(copy):
    copy.configure(more=ALL + WARDS.replace("10", "12"))
    before = files(copy.folder)
    with pytest.raises(InputError, match=r"other settings \(statistics.wards.margin\)"):
        copy.release()
    with pytest.raises(InputError, match="is published, and never changes"):
        exported(copy, publish=True)
    assert files(copy.folder) == before


def test_lost_results_are_not_bought_again_and_a_lost_charge_stops_spending(copy):
    kept = shutil.move(copy.store.folder / "v1", copy.folder / "kept")
    with pytest.raises(InputError, match="lacks its results"):
        copy.release()
    shutil.move(kept, copy.store.folder / "v1")
    shutil.rmtree(copy.store.folder / "_receipts")
    (copy.store.folder / "ledger.jsonl").unlink()
    for name in ("v1", "v2"):
        with pytest.raises(InputError, match="so its total is too low"):
            copy.release(name)


@pytest.mark.parametrize(
    ("more", "error", "words"),
    [
        (f"[policy]\ntotal_epsilon = 0.5\n{WARDS}", PolicyError, "ε = 0.5 in all would fit"),
        (f"[policy]\nmax_epsilon = 0.5\n{WARDS}", PolicyError, "over its ceiling"),
        ("", InputError, "asks for nothing that a site can show"),
        ('[policy]\nplan = ["records"]', InputError, r"line \d+: policy.plan.*dpreport export"),
    ],
)
def test_a_plan_that_cannot_be_published_spends_nothing(project, more, error, words):
    project.configure(more=more)
    with pytest.raises(error, match=words):
        project.release(out=project.site)
    assert (project.store.ledger(), project.site.exists()) == ([], False)


def test_a_release_that_counted_no_column_has_a_site_with_no_snapshot(project):
    project.configure(more='[statistics.ages]\nstatistic = "mean"\nof = "age"')
    assert project.release(out=project.site).report.snapshot is None
    assert [x.release for x in project.render(audience="public")] == ["v1"]
    assert project.publish().snapshot is None
    assert ledger(project.config).epsilon == 1


def test_tables_that_an_export_paid_for_are_shown_afterwards_for_nothing(project):
    project.configure(more=WARDS)
    table = exported(project).tables["wards"]
    assert project.store.reports("public") == []
    project.data.unlink()
    for _ in range(2):
        done = project.release()
        assert (done.epsilon, len(project.store.ledger()), len(done.report.published)) == (0, 1, 1)
        assert done.tables["wards"]["estimate"].tolist() == table["estimate"].tolist()


@pytest.mark.slow
def test_only_the_rest_of_the_plan_is_then_charged(project):
    project.configure(more='[policy]\nplan = ["statistics", "counts"]\n' + WARDS)
    exported(project)
    assert set(project.release().tables) == {"wards", "counts-age", "counts-ward"}
    assert [x.shares for x in project.store.ledger()] == [[], ["counts"]]


def test_an_export_published_under_a_mistyped_name_is_on_the_site(project):
    project.configure(more=WARDS)
    table = exported(project, "v11", publish=True).tables["wards"]
    (report,) = project.render(audience="public")
    assert (report.release, report.snapshot) == ("v11", None)
    assert report.published[0].tables[0].estimate == table["estimate"].tolist()
    assert project.publish("v11").snapshot


@pytest.mark.slow
def test_the_summary_prints_one_command_and_afterwards_says_that_it_was_run(project, monkeypatch):
    project.configure(more=f"[policy]\ntotal_epsilon = 1\n{WARDS}")
    monkeypatch.chdir(project.folder)
    printed = run("build").output
    assert "enough to meet every target.\nTo publish, run: dpreport publish --release v1" in printed
    assert "dpreport publish --release v1" in (project.site / "index.html").read_text("utf-8")
    assert "Total per row: ε = 1." in printed
    assert "satisfy ε = 1 for" in (project.site / "draft/methods.txt").read_text("utf-8")
    project.release()
    after = Standing(project.build(None))
    assert (after.verdict.tone, after.commands()) == ("good", [])
    assert after.verdict.headline.startswith("The plan was carried out")
    project.write(visits(2001))
    assert project.build(None).judgement.verdict == "over-limit"


def test_weights_divide_a_release_and_leave_its_cost_alone():
    def planned(weights):
        policy = {"release_weights": weights}
        config = load_config(
            {
                "policy": policy,
                "attributes": {"ward": {"categories": ["a", "b"]}},
                "statistics": {"wards": {"by": ["ward"]}},
            }
        )
        return PublicationPlan.of(config, ["statistics", "counts"], lambda: ["ward"])

    even, uneven = planned({}), planned({"statistics": 3})
    assert even.epsilon == uneven.epsilon == 1
    assert [x.cost.epsilon for x in even.parts.values()] == [0.5, 0.5]
    assert [x.cost.epsilon for x in uneven.parts.values()] == [0.75, 0.25]


@pytest.mark.slow
def test_the_next_round_figure_that_is_named_is_enough_and_the_one_before_is_not(project):
    """A margin of 1.2 at 95% needs ε = ln 20 ÷ 1.2 = 2.5."""

    def outlook(policy):
        table = '[statistics.ages]\nstatistic = "sum"\nof = "age"\nmargin = 120'
        project.configure(more=f"[policy]\n{policy}\n{table}")
        found = project.build(None).outlook
        return found.enough, found.needs

    assert outlook("") == outlook("release_epsilon = 2") == (False, 3)
    assert outlook("release_epsilon = 3") == (True, None)


@pytest.mark.slow
def test_neighbouring_tables_are_offered_the_same_lines(project):
    table = '[statistics.wards]\nby = ["ward"]\nmargin = "10%"\nmin_group = 30'
    mean = '[statistics.ages]\nstatistic = "mean"\nof = "age"\nby = ["ward"]\nmin_group = 30'
    project.configure(more=f"[policy]\ntotal_epsilon = 0.15\n{table}\n{mean}")
    needed, offered = set(), set()
    for size in (40, 41):
        project.write({"age": 50, "ward": ["North"] * size + ["South", "East"] * 300})
        report = project.build(None)
        needed.add(report.judgement.proposed.epsilon)
        (limit,) = (x.lines for x in report.remedies if x.kind == "limit")
        offered.add((limit, report.outlook.advice))
    assert (len(needed), len(offered)) == (2, 1)
    assert set(re.findall(r"= (.*)", limit.partition("]\n")[2])) & {"2", "3", "5", "10"}


@pytest.mark.parametrize("protects", ["presence", "values"])
@pytest.mark.parametrize("shares", ["statistics", "synthetic", "counts", "statistics synthetic"])
def test_the_charge_covers_the_parts_and_three_releases_fit(project, shares, protects):
    project.configure(more=f'[policy]\nprotects = "{protects}"\n{WARDS}')
    config = load_config(project.config)
    plan, accountant = PublicationPlan.of(config, shares.split(), tuple), config.policy.accountant
    parts = [x.cost for x in plan.parts.values()]
    if plan.loss.kind == "concentrated":
        assert 0.999 * plan.loss.rho < sum(x.as_rho for x in parts) <= plan.loss.rho
    else:
        assert 0.999 * plan.loss.epsilon < sum(x.epsilon for x in parts) <= plan.loss.epsilon
        assert sum(x.delta for x in parts) <= plan.loss.delta
    assert accountant.total([plan.loss]).epsilon == pytest.approx(plan.epsilon) == 1
    assert fitting(accountant, [], plan.loss) >= 3


@pytest.mark.parametrize("part", [1, 0.1])
def test_a_thresholds_delta_is_shared_out_so_that_every_month_fits(project, monkeypatch, part):
    """The stand-in takes this part of its policy's δ, as a plan that finds labels does."""
    real = PRODUCTS["statistics"].plan

    def thresholded(request: Request):
        loss = PrivacyLoss(epsilon=request.total_epsilon, delta=part * request.config.policy.delta)
        return replace(real(request), loss=loss)

    monkeypatch.setattr(PRODUCTS["statistics"], "plan", thresholded)
    period = 'period = { of = "day", every = "month" }'
    project.configure(DECLARED, f'[policy]\nper = "year"\n{WARDS}', data=period)
    config = load_config(project.config)
    plan = PublicationPlan.of(config, ["statistics", "synthetic"], tuple)
    assert (plan.loss.kind, plan.epsilon) == ("approximate", 0.25)
    assert fitting(config.policy.accountant, [], plan.loss) == 12
    assert 4e-7 < 12 * plan.loss.delta <= 5e-7


def test_an_attribute_whose_labels_were_found_gets_its_counts_from_a_wider_table():
    labels = [["a", "a", "(other)", "(other)", "(missing)", "(missing)"], ["x", "y"] * 3]
    estimate = np.array([100, 200, 10, 20, 1, 2])
    ends = {"estimate": estimate, "low": estimate - 3, "high": estimate + 3}
    table = pd.DataFrame({"found": labels[0], "side": labels[1], **ends, "reliable": True})
    shown = PublishedTable.of("both", StatisticSettings(by=["found", "side"]), table)
    attributes = {"found": {"type": "category"}, "side": {"categories": ["x", "y", "z"]}}
    ((_, noisy),) = one_column_counts(load_config({"attributes": attributes}), [shown], [])
    assert (noisy.attribute, noisy.labels[0], noisy.counts) == ("found", "a", [300, 33])
    assert GEOMETRIC.margin(noisy.scale, 0.95) >= 3 * 4**0.5


def test_an_export_of_other_rows_is_not_shown_as_the_plans_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"ward": "North", "sex": ["F"] * 2000 + ["M"] * 8000})
    config = {"attributes": {"ward": {"categories": ["North"]}}, "statistics": {"all": {}}}
    women = config | {"data": {"where": {"sex": ["F"]}}}
    export(frame, config=women, release="v1", share="statistics", epsilon=1, out="women")
    done = publish(frame, config=config, release="v1", out=None)
    assert not done.reused
    # A false alarm needs noise of 100 scales.
    assert done.tables["all"].estimate[0] == pytest.approx(10_000, abs=100)


@pytest.mark.slow
def test_publishing_says_what_to_expect_of_synthetic_rows(project):
    project.configure(more=f'[policy]\nplan = ["statistics", "synthetic"]\n{WARDS}')
    foreseen, said = project.release(dry_run=True).expected, project.release().expected
    assert said == foreseen[-len(said) :]
    assert said[0].startswith("Synthetic rows get ε = 0.")
    assert "real rows, the table is too small" in said[1]
