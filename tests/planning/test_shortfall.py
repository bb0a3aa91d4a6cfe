"""Targets that the policy cannot afford: the figure to sign, and the way out."""

import numpy as np
import pytest

import dpreport
from dpreport.commands import terminal
from dpreport.site.standing import Standing
from tests.products.test_verdicts import words
from tests.release.project import Project

# Laplace noise on a sum of ages up to 100 is within 6 at 95% from ε = 100 ln 20 ÷ 6 = 50.
AGES = '[statistics.ages]\nstatistic = "sum"\nof = "age"\nmargin = 6\n'
NEEDED = 100 * np.log(20) / 6


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_figure_to_sign_is_the_one_that_publish_spends(project, capsys):
    project.configure(more=AGES)
    report, checked = project.build(None, out=project.site), dpreport.check(project.config)
    needed = report.judgement.total.epsilon
    assert (report.judgement.verdict, checked.ok) == ("over-limit", False)
    assert needed == pytest.approx(NEEDED, rel=0.02)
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


def test_no_figure_is_offered_for_a_release_that_would_be_refused(project):
    project.configure(more=f"[policy]\ntotal_epsilon = 0.5\nrelease_epsilon = 1\n{AGES}")
    standing = Standing(project.build(None))
    assert (standing.report.shortfall, standing.commands()) == (None, [])
    assert standing.verdict.headline.startswith("The accuracy asked for would take a total of")
