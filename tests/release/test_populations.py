"""Two names are two budgets only where someone has declared them apart."""

import json
import shutil

import pytest

from dpreport import check, ledger
from dpreport.errors import PolicyError
from dpreport.site.history import Account
from tests.release.project import Project


def named(project, population, *apart):
    data = f'population = "{population}"\napart_from = {list(apart)}' if population else ""
    project.configure(data=data)
    return project


def spend(project, total):
    project.export("counts", total_epsilon=total, release=f"r{len(project.store.ledger())}")


@pytest.fixture
def merged(tmp_path):
    """Both clones have 0.5 on the staff. Then each spends 1.75 under a name of its own."""
    (tmp_path / "ours").mkdir()
    spend(ours := named(Project(tmp_path / "ours"), "staff"), 0.5)
    theirs = Project(shutil.copytree(ours.folder, tmp_path / "theirs"), new=False)
    spend(named(ours, "patients", "staff"), 1.75)
    spend(named(theirs, "inpatients", "staff"), 1.75)
    with (ours.store.folder / "ledger.jsonl").open("a") as file:
        file.write((theirs.store.folder / "ledger.jsonl").read_text())
    return ours


@pytest.mark.parametrize("population", ["patients", "Inpatients", None])
def test_merged_clones_share_one_budget(merged, population):
    statement = ledger(named(merged, population).config)
    assert (statement.epsilon, statement.left) == (3.5, 0)
    assert sorted(x.epsilon for x in statement.populations) == [0.5, 3.5]
    checked = check(merged.config)
    assert [(x.kind, x.epsilon) for x in checked.breaches if x.kind == "ledger"] == [
        ("ledger", 3.5)
    ]
    assert statement.unconfirmed in checked.warnings
    with pytest.raises(PolicyError, match=r"from 3\.5 to 4.*apart_from"):
        spend(merged, 0.5)
    account = Account(merged.store.history(), merged.store.config.policy.accountant)
    assert [account.total(x, "r1").epsilon for x in ("patients", "inpatients")] == [3.5, 3.5]
    assert [account.total(x, "v9").epsilon for x in ("Staff", "pupils")] == [0.5, 0]


def test_a_declaration_parts_them_and_the_next_spend_records_it(merged):
    spend(named(merged, "patients", "Inpatients"), 1)
    statement = ledger(named(merged, None).config)
    found = {x.population: x.epsilon for x in statement.populations}
    assert found == {"staff": 0.5, "patients": 2.75, "inpatients": 1.75}
    assert statement.unconfirmed is None


@pytest.mark.parametrize("number", [1, 2])
def test_names_from_before_declarations_keep_their_totals(project, number):
    line = {"format": number, "release": "v0", "what": "export", "share": "counts"}
    lines = [line | {"model": "central", "epsilon": x, "population": f"p{x}"} for x in (1, 0.5)]
    project.store.folder.mkdir()
    (project.store.folder / "ledger.jsonl").write_text("\n".join(map(json.dumps, lines)))
    spend(named(project, "p0.5"), 1)
    found = {x.population: x.epsilon for x in ledger(project.config).populations}
    assert found == {"p1": 2, "p0.5": 2}
