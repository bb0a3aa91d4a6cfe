import json
import math

import pytest

from dpreport.accounting import Spend
from dpreport.config import load_config
from dpreport.errors import InputError, PolicyError
from dpreport.release.store import Store
from tests.release.project import visits


def spend(epsilon, share="records"):
    return Spend(release="v1", what="export", share=share, model="local", epsilon=epsilon)


def charge(*arguments, limit=None):
    store = Store(load_config({"policy": {"total_epsilon": limit}}))
    with store.locked(), store.charged(spend(*arguments)):
        pass


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store(load_config({}))


def test_a_line_says_what_was_spent(store):
    charge(0.5)
    line = json.loads((store.folder / "ledger.jsonl").read_text())
    wanted = {"format": 1, "release": "v1", "what": "export", "epsilon": 0.5, "delta": 0}
    assert line.items() >= {**wanted, "model": "local"}.items()


def test_the_limit_can_be_reached_but_not_passed(store):
    for epsilon in (0.1, 0.2):
        charge(epsilon, limit=0.3)
    with pytest.raises(PolicyError, match=r"from 0\.3 to 0\.301") as refusal:
        charge(0.001, limit=0.3)
    assert refusal.value.exit_status == 1
    assert store.ledger() == [spend(0.1), spend(0.2)]


def test_counts_weigh_double():
    with pytest.raises(PolicyError, match=r"to 1\.2 \(counts weigh double\)"):
        charge(0.6, "counts", limit=1)


def test_no_guarantee_fits_under_no_limit():
    with pytest.raises(PolicyError, match="unbounded"):
        charge(None, limit=1e4)
    charge(None)
    with pytest.raises(PolicyError, match="earlier export had no guarantee"):
        charge(0.1, limit=1e4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<<<<<<< HEAD", "line 2, is damaged"),
        ('{"format":1,"release":"v', "line 2, is damaged"),
        ('{"format":1}', "line 2, is damaged"),
        ('{"format":2}', "line 2, was written by a newer dpreport"),
    ],
)
def test_a_line_that_cannot_be_read_stops_all_spending(store, line, message):
    charge(1)
    path = store.folder / "ledger.jsonl"
    path.write_text(before := f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        charge(1)
    assert path.read_text() == before


def test_a_ledger_that_an_editor_saved_still_takes_entries(store):
    charge(1)
    path = store.folder / "ledger.jsonl"
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().rstrip())
    charge(2)
    assert store.ledger() == [spend(1), spend(2)]


def test_a_spend_for_one_row_is_never_taken_for_a_persons(project):
    project.write(visits().assign(who=lambda x: x.index // 10))
    project.export("counts", epsilon=0.5)
    person = 'person = "who"\nmax_rows_per_person = 10'
    project.configure(data=person)
    with pytest.raises(InputError, match=r"policy\.rows_before_person"):
        project.publish()
    project.configure(data=person, more="[policy]\nrows_before_person = 10")
    project.export("counts", epsilon=0.5)
    # Two attributes at 0.5: ten times for the first export, once for the second.
    assert project.build(None).budget.spent.counts == 11


def test_a_persons_delta_grows_with_their_rows():
    scaled = spend(0.5).replace(delta=1e-6).for_person_with(3)
    assert (scaled.epsilon, scaled.delta) == (1.5, pytest.approx(3 * math.e * 1e-6))
