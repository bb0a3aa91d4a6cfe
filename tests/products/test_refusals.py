"""A build approves no plan whose export the checks before a spend would refuse."""

import html
import json

import numpy as np
import pytest

import dpreport
from dpreport.errors import DpreportError, InputError
from dpreport.site.standing import Standing
from tests.products.test_verdicts import words
from tests.release.project import DECLARED, QUICK, RESPONSE, Project, visits

PATIENTS = visits().assign(patient_id=np.arange(2000) // 2)
PERSON = 'person = "patient_id"\nmax_rows_per_person = 2'
BY_AGE = '[statistics.ages]\nby = ["age"]\nmargin = 50'
RARE_WARD = visits().assign(ward=[*visits()["ward"][1:], "Huntington"])
BOOK = 'codebook = "book.json"'
NAMED = DECLARED.partition("categories")[0]


@pytest.fixture
def project(tmp_path):
    ward = {"name": "ward", "type": "string", "constraints": {"enum": [*set(RARE_WARD["ward"])]}}
    (tmp_path / "book.json").write_text(json.dumps({"fields": [ward]}))
    return Project(tmp_path)


@pytest.mark.parametrize(
    ("table", "faulty", "setting", "mended"),
    [
        (PATIENTS, {}, 'person = "patient_id"', {"data": PERSON}),
        (
            PATIENTS.assign(patient_id=[None, *PATIENTS["patient_id"][1:].astype(str)]),
            {"data": PERSON},
            "data.drop_unnamed",
            {"data": f"{PERSON}\ndrop_unnamed = true"},
        ),
        (
            RARE_WARD,
            {"attributes": NAMED, "data": BOOK},
            'confirmed = ["ward"]',
            {"attributes": NAMED, "data": f'{BOOK}\nconfirmed = ["ward"]'},
        ),
        (
            visits().replace("South", "West"),
            {},
            "`categories`",
            {"attributes": DECLARED.replace("South", "West")},
        ),
    ],
    ids=["repeating id", "blank id", "labels from the rows", "unlisted labels"],
)
def test_the_verdict_and_check_agree_with_the_export(project, table, faulty, setting, mended):
    project.write(table)
    project.configure(**faulty)
    with pytest.raises(InputError, match="Nothing was spent") as refusal:
        project.export("counts", epsilon=0.1)
    report, checked = project.build(None, out=project.site), dpreport.check(project.config)
    assert (report.judgement.verdict, Standing(report).commands(None)) == ("conflict", [])
    assert (checked.ok, [x.kind for x in checked.breaches]) == (False, ["conflict"])
    assert setting in str(refusal.value)
    assert setting in checked.breaches[0].message
    brief = html.unescape(words(project.site / "index.html"))
    assert "would refuse this plan" in brief
    assert brief.count(setting) == 1
    assert not any(x in brief for x in ("can be shared:", "Fits the policy", "Misses its targets"))

    project.configure(**mended)
    assert dpreport.check(project.config).ok
    project.export("counts", epsilon=0.1)


def test_a_table_with_no_config_is_not_approved_on_conditions():
    report = dpreport.build(PATIENTS, config={"experiments": {"a": {"kind": "counts"}}}, out=None)
    assert report.judgement.verdict == "conflict"
    assert "data.person" in report.proposals[0].refusal


def test_a_fault_in_one_column_stops_only_the_products_that_share_it(project):
    project.write(RARE_WARD)
    project.configure(NAMED, BY_AGE, data=BOOK)
    report = project.build(None)
    assert report.judgement.verdict == "within"
    assert {x.share: x.verdict for x in report.proposals} == {
        "statistics": "ok",
        "counts": "conflict",
    }
    project.configure(NAMED, f'{BY_AGE}\n[policy]\nplan = ["counts"]', data=BOOK)
    assert [(x.kind, x.fits) for x in project.build(None).remedies] == [("instead", True)]


def test_no_remedy_is_called_enough_while_the_export_would_be_refused(project):
    def enough(data):
        policy = '[policy]\nplan = ["counts"]\ntotal_epsilon = 0.02'
        project.configure(more=policy, data=data)
        return [x for x in project.build(None).remedies if x.fits]

    project.write(PATIENTS)
    assert enough("person = false")
    assert not enough("")


def test_a_stored_release_keeps_the_refusal(project):
    project.write(visits().replace("South", "West"))
    project.build()
    assert not dpreport.check(project.config, release="v1").ok


SLOW = pytest.mark.slow
COUNTS = '[policy]\nplan = ["counts"]\n'
WARDS = '[statistics.wards]\nby = ["ward"]\nmargin = 100\n'
DATED = 'period = { of = "day", every = "year" }'


def undeclared(project):
    project.configure("", COUNTS)


def with_no_section(project):
    project.configure(NAMED.partition("[attributes.ward]")[0], WARDS)


def over_the_limit(project):
    project.configure(more=f"{COUNTS}total_epsilon = 0.9")


def over_a_ceiling(project):
    project.configure(more=f"{WARDS}[policy]\nmax_epsilon = 0.5")


def of_a_new_population(project):
    project.configure(data='population = "patients"')
    project.export("counts", epsilon=0.1, release="v0")
    project.configure(more=COUNTS, data='population = "patient"')


def of_a_period_that_is_not_over(project):
    project.write(visits().assign(day="2999-01-01"))
    project.configure(more=COUNTS, data=DATED)
    return "2999"


def of_other_rows_than_the_release_has(project):
    project.write(visits().assign(day="2020-01-01"))
    project.configure(more=COUNTS, data=DATED)
    project.export("synthetic", epsilon=0.1, rows=1, release="2020")
    project.write(visits(2001).assign(day="2020-01-01"))
    return "2020"


def with_other_settings_than_the_release_has(project):
    project.write(visits().assign(day="2020-01-01"))
    project.configure(data=DATED)
    project.publish("2020")
    project.configure(more=COUNTS, data=DATED)
    return "2020"


def beside_a_release_of_true_counts(project):
    project.configure(data="open = true")
    project.publish("v0", confirm_open=True)
    project.configure(more=COUNTS)


def of_counts_too_noisy_to_choose_a_cap(project):
    project.write(PATIENTS)
    project.configure(more=f"{COUNTS}release_epsilon = 0.01", data='person = "patient_id"')


def of_a_sum_too_noisy_to_find_its_bounds(project):
    total = '[statistics.years]\nstatistic = "sum"\nof = "age"\nmargin = "50%"\n'
    unbounded = '[attributes.age]\ntype = "integer"'
    project.configure(unbounded, f"{total}[policy]\nrelease_epsilon = 0.001")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arrange", "reason"),
    [
        (undeclared, "type"),
        (with_no_section, "has no section"),
        (over_the_limit, "ε = 0.9 in all would fit"),
        (over_a_ceiling, "over its ceiling"),
        (of_a_new_population, "is new to the ledger"),
        (of_a_period_that_is_not_over, "is not over"),
        (of_other_rows_than_the_release_has, "is of other data"),
        pytest.param(with_other_settings_than_the_release_has, "other settings", marks=SLOW),
        pytest.param(beside_a_release_of_true_counts, "holds true counts", marks=SLOW),
        (of_counts_too_noisy_to_choose_a_cap, "too few to choose a cap"),
        (of_a_sum_too_noisy_to_find_its_bounds, "too few people"),
    ],
)
def test_a_plan_that_publish_refuses_is_not_approved(project, arrange, reason):
    release = arrange(project) or "v1"
    with pytest.raises(DpreportError, match=reason):
        project.release(release, dry_run=True)
    standing, checked = Standing(project.build(None)), dpreport.check(project.config)
    found = standing.verdict.label, standing.commands(), checked.ok
    assert found == ("Cannot be shared yet", [], False)
    assert [reason in x.message for x in checked.breaches] == [True]


def test_a_draft_names_a_release_that_no_public_report_has_taken(project):
    project.configure(data="open = true")
    project.publish("v1", confirm_open=True)
    project.configure(more=COUNTS, data="open = true")
    assert Standing(project.build(None)).commands() == ["dpreport publish --release v2"]
    assert project.release("v2", dry_run=True).epsilon == 1


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"attributes": NAMED + 'type = "category"'}, "range or categories"),
        ({"data": 'population = "patient"'}, "is new to the ledger"),
        ({"more": 'plan = ["counts", "records"]\nrelease_epsilon = 9'}, "no room"),
    ],
)
def test_nor_are_records_that_their_export_refuses(project, settings, reason):
    project.configure(data='population = "patients"')
    project.export("counts", epsilon=0.01, release="v0")
    plan = settings.get("more", 'plan = ["records"]')
    policy = f"[policy]\nmax_epsilon = 9\ntotal_epsilon = 10\n{plan}"
    project.configure(**settings | {"more": policy}, experiments=QUICK + RESPONSE)
    checked = dpreport.check(project.config)
    assert [reason in x.message for x in checked.breaches] == [True]
