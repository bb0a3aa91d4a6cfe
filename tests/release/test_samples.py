"""Files that an earlier version stored must still open, with nothing lost, and render."""

import ast
import json
import shutil
from pathlib import Path

import pytest

from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.loss import together
from dpreport.privacy.spend import total_of
from dpreport.release import format_1
from dpreport.release.formats import FORMAT
from dpreport.release.manifest import Manifest
from tests.release.make_samples import SAMPLES
from tests.release.project import files


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, project):
    shutil.copytree(SAMPLES / f"format-{request.param}", project.folder, dirs_exist_ok=True)
    project.data.unlink()
    project.configure(data='person = "patient"\nmax_rows_per_person = 2')
    return project


def as_stored(model):
    return model.model_dump(mode="json", exclude_unset=True)


def holds(new, old):
    """Whether all that was stored is there, whatever else a migration added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], x) for key, x in old.items())
    return new == old


def test_every_stored_field_is_read_back(sample):
    for audience in ("internal", "public"):
        raw = json.loads((sample.store.folder / f"v1/{audience}.json").read_bytes())
        read = sample.store.load("v1", audience)
        totals = {"recommended": read.judgement.proposed, "spent": read.judgement.spent}
        for name, new in totals.items():
            old = raw["report"]["budget"].pop(name)
            # Format 1 had other names for these.
            figures = dict(new) | {"counts": new.central, "records": new.local, "unbounded": False}
            assert old.items() <= figures.items()
        for policy in (raw["report"]["policy"], raw["report"]["settings"]["policy"]):
            assert policy.pop("rows_before_person", None) is None
        assert holds(as_stored(read), raw["report"])
    kinds = [x.kind for x in sample.store.require("v1").experiments]
    assert kinds == ["counts", "values", "response", "clustering", "disclosure"]
    ledger = sample.store.ledger()
    assert [x.what for x in ledger] == ["snapshot", "export", "export"]
    assert total_of(ledger).local == 2
    manifest = Manifest.model_validate_json((sample.folder / "manifest.json").read_bytes())
    assert manifest.spend.replace(person="patient") == ledger[-1]


@pytest.mark.parametrize("audience", ["internal", "public"])
def test_stored_releases_render(sample, audience):
    (report,) = sample.render(audience=audience)
    pages = files(sample.site)
    assert b"Synthetic visits" in pages["index.html"]
    assert (b"Confidential" in pages["index.html"]) == (audience == "internal")
    assert {f"v1/experiments/{x.name}.html" for x in report.experiments} <= set(pages)
    assert b"Export of records" in pages["releases.html"]


def test_a_section_that_a_file_lacks_shows_as_not_computed(sample):
    path = sample.store.folder / "v1/public.json"
    raw = json.loads(path.read_bytes())
    del raw["report"]["budget"], raw["report"]["evidence"]
    path.write_text(json.dumps(raw))
    sample.render(audience="public")
    for page in ("budget", "evidence"):
        assert b"not computed for this release" in (sample.site / f"v1/{page}.html").read_bytes()


def test_a_stored_rows_before_person_becomes_the_key_that_replaced_it(sample):
    path = sample.store.folder / "v1/internal.json"
    text = path.read_text("utf-8").replace('"rows_before_person":null', '"rows_before_person":4')
    path.write_text(text, "utf-8")
    read = sample.store.require("v1")
    assert read.policy.units_before == read.settings["policy"]["units_before"] == {"row": 4}


def test_the_step_from_format_1_borrows_nothing_and_gives_plain_json():
    tree = ast.parse(Path(format_1.__file__).read_text("utf-8"))
    imports = [ast.unparse(x) for x in ast.walk(tree) if isinstance(x, ast.Import | ast.ImportFrom)]
    assert not any("dpreport" in x for x in imports)
    upgraded = format_1.upgrade(format_1_release())
    assert json.loads(json.dumps(upgraded)) == upgraded


def test_gaussian_counts_in_format_1_keep_their_privacy_loss():
    stored = format_1_release()
    rows = [x for x in stored["report"]["recommendations"] if x["share"] == "counts"]
    for row in rows:
        row |= {"mechanism": "gaussian", "delta": 1e-6}
    each = [ADDITIVE["gaussian"].cost(epsilon=x["guaranteed_epsilon"], delta=1e-6) for x in rows]
    cost = format_1.upgrade(stored)["report"]["proposals"][0]["cost"]
    assert cost == pytest.approx(together(each).model_dump())


def format_1_release():
    return json.loads((SAMPLES / "format-1/releases/v1/internal.json").read_bytes())
