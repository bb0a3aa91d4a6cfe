import json

import pytest

from dpreport.accounting import Spend
from dpreport.errors import InputError, PolicyError
from dpreport.release.store import Store


def spend(epsilon, share="records"):
    return Spend(release="v1", what="export", share=share, model="local", epsilon=epsilon)


def charge(store, *arguments, limit=None):
    with store.locked(), store.charged(spend(*arguments), limit):
        pass


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_a_line_says_what_was_spent(store):
    charge(store, 0.5)
    line = json.loads((store.folder / "ledger.jsonl").read_text())
    wanted = {"format": 1, "release": "v1", "what": "export", "epsilon": 0.5, "delta": 0}
    assert line.items() >= {**wanted, "model": "local"}.items()


def test_the_limit_can_be_reached_but_not_passed(store):
    for epsilon in (0.1, 0.2):
        charge(store, epsilon, limit=0.3)
    with pytest.raises(PolicyError, match=r"from 0\.3 to 0\.301") as refusal:
        charge(store, 0.001, limit=0.3)
    assert refusal.value.exit_status == 1
    assert store.ledger() == [spend(0.1), spend(0.2)]


def test_counts_weigh_double(store):
    with pytest.raises(PolicyError, match=r"to 1\.2 \(counts weigh double\)"):
        charge(store, 0.6, "counts", limit=1)


def test_no_guarantee_fits_under_no_limit(store):
    with pytest.raises(PolicyError, match="unbounded"):
        charge(store, None, limit=1e4)
    charge(store, None)
    with pytest.raises(PolicyError, match="earlier export had no guarantee"):
        charge(store, 0.1, limit=1e4)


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
    charge(store, 1)
    path = store.folder / "ledger.jsonl"
    path.write_text(before := f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        charge(store, 1)
    assert path.read_text() == before


def test_a_ledger_that_an_editor_saved_still_takes_entries(store):
    charge(store, 1)
    path = store.folder / "ledger.jsonl"
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().rstrip())
    charge(store, 2)
    assert store.ledger() == [spend(1), spend(2)]
