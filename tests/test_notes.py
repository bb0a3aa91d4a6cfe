"""Stored sentences are codes and figures, and a changed record is checked again."""

import json
import pickle

import pytest
from pydantic import ValidationError

from dpreport.notes import Note
from dpreport.privacy.spend import Spend
from dpreport.studies.base import Skipped


def test_a_note_is_stored_as_its_code_and_reads_back_as_words():
    skipped = Skipped(name="x", reason=Note("advice.needs-rows"))
    stored = skipped.model_dump_json()
    assert json.loads(stored)["reason"] == {"code": "advice.needs-rows"}
    assert Skipped.model_validate_json(stored).reason.startswith("It needs the rows")
    assert pickle.loads(pickle.dumps(skipped)).reason.code == "advice.needs-rows"


def test_a_stored_sentence_is_never_run_as_a_template():
    assert Skipped(name="x", reason="{{ 7*7 }}").reason == "{{ 7*7 }}"


@pytest.mark.parametrize("stored", [{"code": "advice.unknown"}, {"code": "../x.y"}, {}, 3])
def test_an_unknown_note_is_refused(stored):
    with pytest.raises(ValidationError, match="no note"):
        Skipped(name="x", reason=stored)


def test_a_changed_copy_is_checked():
    spend = Spend(release="v1", what="export", share="counts", model="central", epsilon=1)
    assert spend.replace(epsilon=2).epsilon == 2
    with pytest.raises(ValidationError):
        spend.replace(epsilon=float("nan"))
