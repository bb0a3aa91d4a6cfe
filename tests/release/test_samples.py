"""Files that an earlier version stored must still open, with nothing lost, and render."""

import json
import shutil

import pytest

from dpreport.privacy.spend import total_of
from dpreport.release.manifest import Manifest
from dpreport.release.store.formats import FORMAT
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
        for name in ("recommended", "spent"):
            old, new = raw["report"]["budget"].pop(name), getattr(read.budget, name)
            assert old == {key: getattr(new, key) for key in old}
        assert holds(as_stored(read), raw["report"])
    kinds = [x.kind for x in sample.store.require("v1").experiments]
    assert kinds == ["counts", "values", "response", "clustering", "disclosure"]
    ledger = sample.store.ledger()
    assert [x.what for x in ledger] == ["snapshot", "export", "export"]
    assert total_of(ledger).records == 2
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
