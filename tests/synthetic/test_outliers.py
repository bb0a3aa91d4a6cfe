"""People beyond a written cap, whose rows the synthetic table would leave out."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError

WARDS = {"categories": ["North", "South", "East"]}


def stays(each):
    """3,000 people with one row in two wards, and three with `each` rows in the third."""
    people = np.repeat(np.arange(3003), [1] * 3000 + [each] * 3)
    wards = np.where(people < 3000, np.where(people % 2, "North", "South"), "East")
    return pd.DataFrame({"id": people, "ward": wards, "sex": np.where(people % 3, "F", "M")})


def config(ward=WARDS):
    return {
        "data": {"person": "id", "max_rows_per_person": 2},
        "policy": {"plan": ["synthetic"]},
        "attributes": {"ward": ward, "sex": {"categories": ["F", "M"]}},
        "experiments": {"rows": {"kind": "synthetic", "epsilon": 1, "audit": False}},
    }


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("each", "verdict"), [(1000, "conflict"), (5, "within")])
def test_the_verdict_counts_them(each, verdict):
    assert dpreport.build(stays(each), config=config(), out=None).judgement.verdict == verdict


@pytest.mark.parametrize("ward", [WARDS, {"type": "category"}])
def test_publishing_is_refused_unless_that_is_overruled(ward):
    options = {"config": config(ward), "release": "v1", "dry_run": True}
    with pytest.raises(InputError, match="2,994 of the 6,000 rows would be left out"):
        dpreport.publish(stays(1000), **options)
    assert dpreport.publish(stays(1000), **options, allow_undeclared=True).epsilon == 1


def returning(cap, out=None, **experiment):
    """2,000 stay a day in the North. In the South 1,000 stay 3 days four times, and 1,000 8."""
    people = np.repeat(np.arange(3000), [1] * 2000 + [4] * 1000)
    table = pd.DataFrame({"id": people, "ward": np.where(people < 2000, "North", "South")})
    table["days"] = np.where(people < 2000, 1, 3)
    once = pd.DataFrame({"id": range(3000, 4000), "ward": "South", "days": 8})
    settings = config() | {"data": {"person": "id", "max_rows_per_person": cap}}
    settings["attributes"] = {"ward": WARDS, "days": {"type": "integer", "bounds": [1, 8]}}
    settings["experiments"]["rows"] |= {"predict": "days", **experiment}
    return dpreport.build(pd.concat([table, once]), config=settings, out=out)


def test_what_the_cap_takes_from_many_people_counts_as_error(tmp_path):
    """The North has 2/4 of the rows under a cap of one, and 2/7 of all. The runs are seeded."""
    report = returning(1, tmp_path / "site")
    (result,) = report.experiments
    assert (report.judgement.verdict, result.needed) == ("conflict", None)
    lost = (1 / 2 - 2 / 7) + (1 / 4 - 1 / 7)
    assert result.capped.fidelity.pairs == pytest.approx(lost, abs=1e-5)
    assert result.example.fidelity.pairs == pytest.approx(lost, abs=0.02)
    assert sorted(result.capped.bars["ward"])[-2:] == [2000, 5000]
    (term,) = result.coefficients.terms
    assert abs(term.real) == pytest.approx(4 - 1)
    page = (tmp_path / "site" / "draft" / "experiments" / "rows.html").read_text()
    assert "leaves out 3,000 of the 7,000 rows" in " ".join(page.split())
    assert "noise outweighs" not in page


def test_a_cap_that_holds_everyone_costs_only_noise():
    report = returning(4)
    assert (report.judgement.verdict, report.experiments[0].capped) == ("within", None)


@pytest.mark.parametrize(
    ("spelling", "sample"), [(int, 100_000), pytest.param(str, 1_000, marks=pytest.mark.slow)]
)
def test_a_prediction_is_tested_on_every_row_of_the_people_held_back(spelling, sample):
    """A third of the people have 4/6 of the rows. The runs are seeded."""
    people = np.repeat(np.arange(6000), [1] * 4000 + [4] * 2000)
    ids = people if spelling is int else [f"p{x}" for x in people]
    table = pd.DataFrame({"id": ids, "ward": np.where(people < 4000, "North", "South"), "day": 1})
    settings = config() | {"data": {"person": "id", "max_rows_per_person": 1}}
    settings["attributes"] = {"ward": WARDS, "day": {"type": "integer", "bounds": [1, 2]}}
    settings["experiments"]["rows"] |= {"predict": "ward", "sample": sample}
    found = dpreport.build(table, config=settings, out=None).experiments[0].prediction
    assert found.tested == pytest.approx(0.2 * 12_000 * min(sample / 6000, 1), rel=0.2)
    # Capped rows say North, and the whole table says South.
    assert (found.made, found.real, found.guessing) == pytest.approx((1 / 3, 2 / 3, 2 / 3), abs=0.1)


def test_a_rule_is_held_against_the_rows_that_the_cap_removes():
    assert returning(1, never=[{"days": [3, 3]}], predict=None).experiments[0].broken == 4000
