"""Programs written against an earlier release, and what one stored, keep working."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError
from dpreport.release.manifest import Manifest
from tests.products.test_verdicts import words
from tests.release import released_script
from tests.release.make_samples import SAMPLES
from tests.release.project import files

# The config and the table that the sample `signed` was made from.
CONFIG = """
title = "Synthetic wards"

[data]
path = "wards.csv"

[policy]
total_epsilon = 40
records = false

[attributes.ward]
categories = ["North", "South"]
records = { misplaced = 0.05 }

[attributes.age]
type = "integer"
bounds = [0, 100]
bins = 4

[experiments]
counts = { kind = "counts", mechanisms = ["geometric", "gaussian"], delta = 1e-3, epsilon = 1, trials = 5 }
response = { kind = "response", epsilon = 1, trials = 5 }
"""  # noqa: E501


def table():
    return pd.DataFrame({"ward": ["North", "North", "South"] * 600, "age": [20, 45, 70, 80] * 450})


@pytest.mark.slow
def test_a_program_written_from_the_released_docs_runs_unchanged(tmp_path):
    ended = subprocess.run(
        [sys.executable, released_script.__file__], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.stdout == "done\n", ended.stderr


@pytest.fixture
def signed(tmp_path, monkeypatch):
    """What the release e201429 stored. Its v2 was signed after a Gaussian export."""
    shutil.copytree(SAMPLES / "signed", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    table().to_csv("wards.csv", index=False)
    (tmp_path / "dpreport.toml").write_text(CONFIG, encoding="utf-8")
    return tmp_path


def test_a_signed_release_keeps_its_verdict_beside_the_corrected_one(signed):
    assert [x.release for x in dpreport.render()] == ["v1", "v2"]
    page, verdicts = (
        words(signed / "site/v2/index.html"),
        json.loads(files(signed)["verdicts.json"]),
    )
    assert f"{verdicts['v2'][0]}, as signed {verdicts['v2'][1]}" in page
    assert "gives another verdict: no guarantee" in page
    assert "never checked δ" in page
    assert " ".join(verdicts["v1"]) in words(signed / "site/v1/index.html")
    assert [x.kind for x in dpreport.check(release="v2").breaches] == ["delta"]


def test_what_it_stored_is_checked_exported_from_and_compared_but_never_rewritten(signed):
    ledger = signed / "releases/ledger.jsonl"
    # Less the Gaussian export, after which nothing more may be spent.
    ledger.write_text("".join(ledger.read_text().splitlines(keepends=True)[:-1]))
    shutil.rmtree(signed / "releases/v2")
    before = files(signed / "releases")
    manifest = Manifest.model_validate_json((signed / "rows.csv.manifest.json").read_bytes())
    assert manifest.spend == dpreport.ledger().spends[1]
    assert dpreport.ledger().epsilon == 5
    assert dpreport.build(release="v1", out=None).date == "2026-12-27"
    assert dpreport.check(release="v1").ok

    done = dpreport.export(release="v1", share="records", out="more.csv")
    assert done.attributes[0].epsilon_from == "snapshot"
    other, options = table()[1:], {"share": "records", "out": "x.csv"}
    with pytest.raises(InputError, match="other data"):
        dpreport.export(other, config="dpreport.toml", release="v1", **options)
    dpreport.build(release="v3")
    assert "What has changed since v1?" in words(signed / "site/v3/index.html")
    after = files(signed / "releases")
    assert after["ledger.jsonl"].startswith(before.pop("ledger.jsonl"))
    assert before.items() <= after.items()
