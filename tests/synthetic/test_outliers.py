"""A few people far beyond a written cap, whom the synthetic rows would all but leave out."""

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
