"""A build approves no plan whose export the checks before a spend would refuse."""

import html
import json

import numpy as np
import pytest

import dpreport
from dpreport.errors import InputError
from dpreport.site.standing import Standing
from tests.products.test_verdicts import words
from tests.release.project import DECLARED, Project, visits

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
