"""Releases of a period each, under a limit for each year."""

import datetime
import math
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from opendp import combinators

import dpreport
from dpreport import check, ledger
from dpreport.config import load_config
from dpreport.config.fields import PERIODS
from dpreport.config.periods import CalendarPeriod, by_span, overall, releases_per
from dpreport.errors import InputError, PolicyError
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.secure import _gaussian
from dpreport.privacy.spend import Spend
from dpreport.products.publication import PublicationPlan, _Sizing
from dpreport.site.standing import Standing
from tests.release.project import Project, files

WARD = '[attributes.ward]\ncategories = ["North", "South"]\n'
WARDS = '[statistics.wards]\nby = ["ward"]\nmargin = 20\n'
QUARTERS = [f"{year}-Q{x}" for year in (2024, 2025) for x in range(1, 5)]


def stays(last="2025-12-31"):
    """Two rows a day, at its first and its last second."""
    days = pd.date_range("2024-01-01", last).strftime("%Y-%m-%d")
    times = [f"{day} {x}" for day in days for x in ("00:00:00", "23:59:59")]
    return pd.DataFrame({"day": times, "ward": ["North", "South"] * len(days)})


def configure(project, every="quarter", policy='per = "year"', more=WARDS, of="day"):
    period = f'period = {{ of = "{of}", every = "{every}" }}'
    project.configure(WARD, f"[policy]\n{policy}\n{more}", data=period)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write(stays())
    configure(project)
    return project


@pytest.mark.parametrize("every", PERIODS)
def test_periods_tile_the_calendar_and_their_names_lead_back(every):
    whole = CalendarPeriod(datetime.date(2019, 12, 20), datetime.date(2021, 1, 10), "day")
    periods = whole.overlapping(every)
    assert [CalendarPeriod.named(x.name) for x in periods] == periods
    assert {(y.first - x.last).days for x, y in pairwise(periods)} == {1}


@pytest.mark.parametrize(("every", "per"), [("week", x) for x in PERIODS[:4]] + [("month", "year")])
def test_no_span_has_more_releases_than_are_planned(every, per):
    spans = CalendarPeriod(datetime.date(2011, 1, 1), datetime.date(2014, 1, 1), "day")
    assert max(len(x.overlapping(every)) for x in spans.overlapping(per)) == releases_per(
        every, per
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("v1", 'line 4: data.period: each release is named for its quarter.*"v1" is no quarter'),
        ("2024-q1", 'as in "2024-Q1"'),
        ("2024-Q5", "is no quarter"),
        ("2024-03", "is no quarter"),
        ("2023-Q4", "no row in 2023-Q4. Its rows run from 2024-Q1 to 2025-Q4"),
        (CalendarPeriod.holding(datetime.date.today(), "quarter").name, "is not over"),
    ],
)
def test_a_bad_period_is_refused_by_every_command(project, name, words):
    def export(name):
        project.export("counts", release=name, epsilon=0.1)

    for command in (project.release, project.publish, export):
        with pytest.raises(InputError, match=words):
            command(name)
    assert project.store.ledger() == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"of": "dai"}, "data.period.*day"),
        ({"of": "ward"}, "not as a date"),
        ({"every": "year", "policy": 'per = "month"'}, r"line \d+: policy.per: a limit for each"),
    ],
)
def test_bad_settings_name_their_line(project, settings, words):
    configure(project, **settings)
    with pytest.raises(InputError, match=words):
        project.release("2024" if "every" in settings else "2024-Q1")


def test_a_date_that_cannot_be_read_stops_the_release(project):
    table = stays()
    table.loc[:200, "day"] = "13/01/2024"
    project.write(table)
    with pytest.raises(InputError, match="day"):
        project.release("2024-Q2")
    assert project.store.ledger() == []


@pytest.mark.slow
def test_a_release_is_of_its_own_rows_and_a_late_one_takes_its_place(project):
    """At this ε the noise is nothing."""
    configure(project, policy="total_epsilon = 1e6\nrelease_epsilon = 1e3")
    project.write(stays("2024-09-30"))
    project.build("2024-Q1")
    assert project.release("2024-Q3").tables["wards"]["estimate"].tolist() == [92, 92, 0]
    before = files(project.store.folder / "2024-Q3")
    project.write(pd.concat([stays(), stays().iloc[400:410]]))
    assert project.release("2024-Q1").tables["wards"]["estimate"].tolist() == [91, 91, 0]
    assert project.release("2024-Q3").epsilon == 0
    assert files(project.store.folder / "2024-Q3") == before
    assert [x.release for x in project.store.reports("public")] == ["2024-Q1", "2024-Q3"]


@pytest.mark.slow
def test_eight_quarters_fit_three_a_year_and_a_ninth_spend_does_not(project):
    configure(project, policy='per = "year"\nplan = ["statistics", "synthetic"]')
    draft = project.build(None)
    assert Standing(draft).commands() == ["dpreport publish --release 2025-Q4"]
    assert draft.outlook.size.startswith("The 4 quarters of 2025 share one limit, and each gets")
    for name in QUARTERS[::-1]:
        project.release(name)
    statement = ledger(project.config)
    assert [(x.span, 2.9 < x.epsilon <= 3) for x in statement.spans] == [
        ("2024", True),
        ("2025", True),
    ]
    assert 3 < statement.overall.epsilon <= 6
    with pytest.raises(PolicyError, match="For the rows of 2025"):
        project.export("counts", release="2025-Q1", epsilon=0.5)
    after = project.build(None)
    assert (after.outlook.done, after.outlook.fitting) == ("2025-Q4", 0)
    assert Standing(after).verdict.tone == "good"
    assert check(project.config).ok
    assert [x.release for x in project.render(audience="public")] == QUARTERS
    page = (project.site / "releases.html").read_text(encoding="utf-8")
    (shown,) = re.findall(r"every period is promised ε = ([\d.]+) over them all", page)
    assert float(shown) == pytest.approx(statement.overall.epsilon, abs=0.01)


def test_a_written_epsilon_says_when_the_years_budget_ends(project):
    configure(project, policy='per = "year"\nrelease_epsilon = 3')
    assert project.release("2024-Q2").outlook.size.endswith("room for no more of that size.")
    with pytest.raises(PolicyError, match="For the rows of 2024: This publication"):
        project.release("2024-Q3")
    assert project.release("2025-Q1", dry_run=True).before.epsilon == 0


def spend(release, of="day", **cost):
    cost = {"epsilon": 1} | cost
    return Spend(
        release=release, what="export", share="counts", model="central", period_of=of, **cost
    )


def test_a_spend_counts_in_every_year_whose_rows_it_may_have_read():
    spends = [spend("2025-Q1"), spend("2026-W01"), spend("2024", None), spend("2024-Q1", "left")]
    found = by_span(spends, "year", "Day")
    assert found == {"2025": spends, "2026": spends[1:]}
    assert by_span(spends, "year", "day", CalendarPeriod.named("2030-Q1")) == {"2030": spends[2:]}
    assert by_span(spends, None, "day") == {None: spends}


def test_the_total_over_all_periods_has_every_years_delta():
    accountant = Accountant(protects="presence", delta=1e-6, limit=3)
    total = overall([spend(str(x), delta=5e-7) for x in range(2020, 2025)], None, accountant)
    assert (total.epsilon, total.delta) == (5, pytest.approx(2.5e-6))


def opendp_epsilon(rhos):
    """What OpenDP makes of Gaussian noise on one count at each of these ρ, at δ = 1e-6."""
    composed = combinators.make_composition([_gaussian(1 / math.sqrt(2 * x)) for x in rhos])
    return combinators.make_zCDP_to_approxDP(composed).map(1.0).epsilon(1e-6)


@pytest.mark.parametrize("protects", ["presence", "values"])
@pytest.mark.parametrize("every", ["year", "quarter", "month", "week"])
def test_a_years_gaussian_releases_pass_the_filter_and_opendp_finds_them_within_the_limit(
    project, every, protects
):
    configure(project, every, f'per = "year"\nprotects = "{protects}"')
    config, count = load_config(project.config), releases_per(every, "year")
    parts, loss, _ = _Sizing(config, ["statistics", "synthetic"], tuple, None).pooled()
    accountant = config.policy.accountant
    assert not any(accountant.broken(accountant.after([loss] * x, [loss])) for x in range(count))
    rhos = [x.budget.amount * (4 if protects == "values" else 1) for x in parts.values()] * count
    assert (
        2.88
        < opendp_epsilon(rhos)
        <= accountant.total([loss] * count).epsilon * (1 + 1e-6)
        < 3.0001
    )


@pytest.mark.parametrize(("every", "kind"), [("quarter", "pure"), ("month", "concentrated")])
def test_the_noise_is_the_best_for_the_whole_year(project, every, kind):
    """One table of counts: Laplace noise has 3 ÷ n, and Gaussian noise a ρ of 0.175 ÷ n."""
    configure(project, every)
    plan = PublicationPlan.of(load_config(project.config), ["statistics"], tuple)
    count = releases_per(every, "year")
    margins = {"pure": np.log(20) * count / 3, "concentrated": 1.96 * math.sqrt(count / 0.35)}
    assert plan.loss.kind == kind == min(margins, key=margins.get)
    margin = plan.parts["statistics"].details["statistics"]["wards"]["noise_margin"]
    assert margin == pytest.approx(margins[kind], abs=0.5)


def test_a_change_of_time_zone_does_not_put_a_row_in_two_years_for_one_limit(project):
    policy = '[policy]\nper = "year"\ntotal_epsilon = 1\n'
    period = 'period = { of = "day", every = "year" }\n'
    project.write(stays().assign(day="2024-12-31T23:30:00Z"))
    project.configure(WARD, policy + WARDS, data=period)
    project.release("2024")
    project.configure(WARD, policy + WARDS, data=period + 'timezone = "Europe/Berlin"')
    with pytest.raises(PolicyError):
        project.release("2025")


def test_reading_doubtful_dates_another_way_does_not_spend_twice_on_a_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"day": ["01/04/2025"] * 50, "ward": "A"})

    def export(date_format, release):
        data = {"date_format": date_format, "period": {"of": "day", "every": "quarter"}}
        day = {"type": "date", "date_format": "any", "counts": False}
        config = {"data": data, "attributes": {"day": day, "ward": {"categories": ["A"]}}}
        config["policy"] = {"per": "quarter", "total_epsilon": 1}
        dpreport.export(
            rows, config=config, release=release, share="counts", epsilon=1, out=f"{release}.csv"
        )

    export("%d/%m/%Y", "2025-Q2")
    with pytest.raises(PolicyError):
        export("%m/%d/%Y", "2025-Q1")


@pytest.mark.parametrize(
    ("zone", "late", "period", "notes"),
    [
        ("", ["2025-12-31T23:00-05:00"] * 3, "2025-Q4", [(["2026-Q1"], 3, True)]),
        ('timezone = "America/New_York"', ["2025-12-31T23:00-05:00"] * 3, "2025-Q4", []),
        ("", ["2026-02-01", "2026-05-01"], "2025-Q4", [(["2026-Q1", "2026-Q2"], 2, False)]),
        ("", ["2026-02-01"] * 50, "2026-Q1", []),
    ],
)
def test_a_draft_passes_over_slivers_and_names_its_period(project, zone, late, period, notes):
    project.write(pd.concat([stays(), pd.DataFrame({"day": late, "ward": "North"})]))
    every = 'period = { of = "day", every = "quarter" }'
    project.configure(WARD, WARDS, data=f"{every}\n{zone}")
    draft = project.build(None)
    assert Standing(draft).verdict.headline.startswith(f"{period}: ")
    found = [x.facts for x in draft.profile.notes if x.code == "publishing.slivers"]
    assert [(x["slivers"], x["rows"], x["zoned"]) for x in found] == notes
