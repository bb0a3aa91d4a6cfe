"""Targets that the policy cannot afford: the figure to sign, and the way out."""

import html

import numpy as np
import pytest

import dpreport
from dpreport.commands import terminal
from dpreport.site.standing import Standing
from tests.planning.following import follow
from tests.products.test_verdicts import words
from tests.release.project import DECLARED, QUICK, Project, visits

# Laplace noise on a sum of ages up to 100 is within 6 at 95% from ε = 100 ln 20 ÷ 6 = 50.
# Up to a tenth of the budget goes on a pilot.
AGES = '[statistics.ages]\nstatistic = "sum"\nof = "age"\nmargin = 6\n'
NEEDED = 100 * np.log(20) / 6


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.slow
def test_the_figure_to_sign_is_the_one_that_publish_spends(project, capsys):
    project.configure(more=AGES)
    report, checked = project.build(None, out=project.site), dpreport.check(project.config)
    needed = report.judgement.total.epsilon
    assert (report.judgement.verdict, checked.ok) == ("over-limit", False)
    assert NEEDED < needed < NEEDED / 0.9
    assert Standing(report).total.epsilon == checked.total == 1
    assert project.release(dry_run=True).after.epsilon == 1
    assert checked.breaches[-1].epsilon == needed
    said = (
        "Publishing spends ε = 1 and misses the accuracy asked for. "
        f"Meeting it would take ε = {needed:.3g}, over the limit of 3"
    )
    texts = [words(project.site / "index.html")]
    for show, result in ((terminal.show_advice, report), (terminal.show_check, checked)):
        show(result)
        texts.append(capsys.readouterr().out)
    assert all(said in x for x in texts)
    assert all("at most 74% sure" in x and "99.9%" not in x for x in texts[:2])


@pytest.mark.slow
def test_no_figure_is_offered_for_a_release_that_would_be_refused(project):
    project.configure(more=f"[policy]\ntotal_epsilon = 0.5\nrelease_epsilon = 1\n{AGES}")
    standing = Standing(project.build(None))
    assert (standing.report.shortfall, standing.commands()) == (None, [])
    assert standing.verdict.headline.startswith("The accuracy asked for would take a total of")


TOWNS = [f"t{i}" for i in range(60)]
FINE = f"""
[attributes.town]
categories = {TOWNS}
{AGES}
[statistics.towns]
by = ["ward", "town"]
margin = "2%"
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        pytest.param("", id="default"),
        pytest.param("total_epsilon = 100\nmax_epsilon = 100", marks=pytest.mark.slow),
        pytest.param("total_epsilon = 0.5", marks=pytest.mark.slow),
        pytest.param("synthetic = { pairs = 0.001 }", marks=pytest.mark.slow),
    ],
)
def test_the_first_remedy_makes_publishing_meet_every_target(project, policy):
    project.write(visits().assign(town=np.resize(TOWNS, 2000)))
    synthetic = '[experiments.synthetic]\nkind = "synthetic"\n' * ("synthetic" in policy)
    project.configure(DECLARED, f"[policy]\n{policy}\n{FINE}", experiments=QUICK + synthetic)
    report = project.build(None, out=project.site)
    assert report.outlook.enough is False
    assert "limit" not in [x.kind for x in report.remedies]
    first = report.remedies[0]
    assert f"Ask for less. {first.description}" in html.unescape(words(project.site / "index.html"))
    project.config.write_text(follow(first, project.config.read_text("utf-8")), "utf-8")
    after = project.build(None)
    assert (after.judgement.verdict, after.outlook.enough, after.remedies) == ("within", True, [])
    assert first.description.facts["spends"] == after.outlook.epsilon
    assert after.settings["statistics"]["towns"]["by"]


@pytest.mark.slow
def test_a_statistic_that_no_change_can_save_is_left_out(project):
    rare = AGES.replace("ages", "rare") + 'where = { age = [18, 18], ward = ["East"] }\n'
    project.configure(more=f'{rare}[statistics.wards]\nby = ["ward"]\nmargin = 20')
    first = project.build(None).remedies[0]
    assert first.description == 'Leave "rare" out. Publishing at ε = 1 then meets every target.'
    project.config.write_text(follow(first, project.config.read_text("utf-8")), "utf-8")
    after = project.build(None)
    assert (list(after.settings["statistics"]), after.outlook.enough) == (["wards"], True)


@pytest.mark.slow
def test_a_higher_limit_comes_with_a_release_that_spends_it(project):
    project.configure(more=AGES.replace("= 6", "= 70"))
    (limit,) = (x for x in project.build(None).remedies if x.kind == "limit")
    project.config.write_text(follow(limit, project.config.read_text("utf-8")), "utf-8")
    outlook = project.build(None).outlook
    assert (outlook.epsilon, outlook.enough) == (5, True)


@pytest.mark.slow
def test_a_table_with_no_config_gets_its_answer_and_one_step(project, capsys, monkeypatch):
    monkeypatch.chdir(project.folder)
    report = dpreport.build("table.csv")
    (planned,), banner = report.today.pending, Standing(report).verdict
    assert (report.judgement.verdict, banner.tone) == ("conflict", "plain")
    assert banner.headline.lower().startswith(planned.share)
    assert f"ε = {planned.cost.epsilon:.3g} for each row" in banner.headline
    terminal.show_advice(report)
    for text in (words(project.site / "index.html"), capsys.readouterr().out):
        assert "Next, write a config: dpreport init table.csv" in text
        assert "refuse" not in text
