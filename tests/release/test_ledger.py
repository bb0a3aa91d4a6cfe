import json
import math
import subprocess

import pytest

from dpreport import check, ledger
from dpreport.config import load_config
from dpreport.errors import InputError, PolicyError
from dpreport.planning.analysis import analyse
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.release.store import Store
from tests.release.project import QUICK, visits
from tests.support import category, context


def spend(epsilon, share="records"):
    model = "local" if share == "records" else "central"
    return Spend(release="v1", what="export", share=share, model=model, epsilon=epsilon)


def charge(*arguments, limit=100):
    config = load_config({"policy": {"protects": "values"}})
    store = Store(config.with_defaults(total_epsilon=limit, delta=None))
    with store.locked(), store.charged(spend(*arguments)):
        pass


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store(load_config({}))


def test_a_line_says_what_was_spent(store):
    charge(0.5)
    line = json.loads((store.folder / "ledger.jsonl").read_text())
    wanted = {"format": 3, "release": "v1", "what": "export", "epsilon": 0.5, "delta": 0}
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
    charge(None, limit=None)
    with pytest.raises(PolicyError, match="earlier export had no guarantee"):
        charge(0.1, limit=1e4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<<< HEAD", "line 2, is damaged"),
        ('{"format":1,"release":"v', "line 2, is damaged"),
        ('{"format":1}', "line 2, is damaged"),
        (
            '{"format":1,"release":"v","what":"export","share":"counts","model":"central",'
            '"epsilon":-5}',
            "line 2, is damaged",
        ),
        ('{"format":4}', "line 2, was written by a newer dpreport"),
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
    with pytest.raises(InputError, match=r"units_before = \{ row = NUMBER \}"):
        project.publish()
    project.configure(data=person, more="[policy]\nrows_before_person = 10")
    with pytest.raises(InputError, match=r"write units_before\.row = 10"):
        project.publish()
    project.configure(more="[policy]\nunits_before.row = 10")
    with pytest.raises(InputError, match=r"needs data\.person"):
        project.publish()
    project.configure(data=person, more="[policy]\nunits_before.row = 10\ntotal_epsilon = 11")
    project.export("counts", epsilon=0.5)
    # Two attributes at 0.5: ten times for the first export, once for the second.
    assert project.build(None).judgement.spent.central == 11


def test_a_persons_delta_grows_with_their_rows():
    scaled = spend(0.5).replace(delta=1e-6).for_person_with(3, "who")
    assert (scaled.epsilon, scaled.delta) == (1.5, pytest.approx((1 + 2 * math.e) * 1e-6))
    assert scaled.delta >= (1 + math.exp(0.5) + math.e) * 1e-6


def test_spends_on_patients_are_not_added_to_spends_on_households(project):
    project.write(visits().assign(patient=lambda x: x.index, household=lambda x: x.index // 4))
    project.configure(data='person = "patient"')
    project.export("counts", "first.csv", epsilon=0.5)
    households = 'person = "household"\nmax_rows_per_person = 4'
    for data in (households, ""):
        project.configure(data=data)
        with pytest.raises(InputError, match='protect one "patient"'):
            project.export("counts", "second.csv", epsilon=0.5)
    policy = '[policy]\nprotects = "values"\ntotal_epsilon = 10\nunits_before = { patient = 4 }'
    project.configure(data=households, more=policy)
    project.export("counts", "second.csv", epsilon=0.5)
    # Two attributes at 0.5, weighing double: four times for the first, once for the second.
    assert ledger(project.config).epsilon == 10


@pytest.mark.parametrize("kept", [0, 1, None], ids=["emptied", "cut", "deleted"])
def test_lost_lines_are_noticed_and_can_be_put_back(store, kept):
    charge(1)
    charge(1)
    path = store.folder / "ledger.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    path.unlink() if kept is None else path.write_text("".join(lines[:kept]))
    with pytest.raises(InputError, match=f"lost {2 - (kept or 0)} line.*Restore it") as refusal:
        charge(1, limit=2.5)
    with path.open("a") as file:
        for receipt in (store.folder / "_receipts").iterdir():
            file.write(receipt.read_text() * (receipt.name in str(refusal.value)))
    assert store.ledger() == [spend(1)] * 2


def test_a_limit_holds_for_each_population_and_an_unnamed_spend_counts_against_all(project):
    def spend_on(population, total):
        named = f'population = "{population}"' if population else ""
        named += '\napart_from = ["2018"]' * (population == "2019")
        project.configure(data=named, more="[policy]\ntotal_epsilon = 3")
        project.export("counts", total_epsilon=total)

    spend_on(None, 1)
    spend_on("2018", 2)
    spend_on("2019", 1)
    assert {x.population: x.left for x in ledger(project.config).populations} == {
        "2018": 0,
        "2019": 1,
    }
    assert project.build(None).judgement.spent.epsilon == 2
    for population in ("2018", None):
        with pytest.raises(PolicyError, match=r"from 3 to 3\.5"):
            spend_on(population, 0.5)


GAUSSIAN = (
    '{"format":1,"release":"v0","what":"export","share":"counts","model":"central",'
    '"epsilon":14.0,"delta":1.4e-05}\n'
)


def test_a_delta_that_promises_nothing_is_a_breach_and_stops_spending_under_a_limit(project):
    project.store.folder.mkdir()
    (project.store.folder / "ledger.jsonl").write_text(GAUSSIAN)
    project.configure(more="[policy]\ntotal_epsilon = 100")
    (breach,) = check(project.config).breaches
    assert (breach.kind, breach.delta, breach.limit) == ("delta", 1, 1e-4)
    project.build(None, out=project.site)
    page = (project.site / "index.html").read_text(encoding="utf-8")
    assert "No guarantee" in page
    assert "Within the policy" not in page
    assert "could become at most" not in page
    for limit in ("total_epsilon = 100", "delta = 1e-3"):
        project.configure(more=f"[policy]\n{limit}")
        with pytest.raises(PolicyError, match="total δ"):
            project.export("counts", epsilon=0.1)
    assert (project.store.folder / "ledger.jsonl").read_text() == GAUSSIAN


def test_records_in_the_ledger_break_a_promise_of_presence(project):
    project.export("records", epsilon=1)
    project.configure(more='[policy]\nprotects = "presence"')
    assert [x.kind for x in check(project.config).breaches] == ["protects"]
    assert project.build(None).judgement.verdict == "presence-shown"
    project.configure(more='[policy]\nprotects = "presence"\nplan = ["records"]')
    with pytest.raises(InputError, match="records cannot hide who took part"):
        project.build(None)


def test_a_population_is_known_whatever_its_case_and_check_looks_at_each(project):
    def configure(population, limit):
        policy = f"[policy]\ntotal_epsilon = {limit}"
        project.configure(data=f'population = "{population}"', more=policy)

    configure("North wing", 3)
    project.export("counts", total_epsilon=2)
    configure(" north  WING", 3)
    with pytest.raises(PolicyError, match="from 2 to 4"):
        project.export("counts", total_epsilon=2)
    configure("South wing", 1.9)
    assert [(x.kind, x.epsilon) for x in check(project.config).breaches] == [("ledger", 2)]


def test_a_plan_for_no_population_is_held_to_the_one_it_would_leave_worst_off():
    made = context(
        category([9000, 6000]),
        policy={"plan": ["counts"], "protects": "presence", "delta": 1e-6},
        experiments={"counts": {"kind": "counts", "mechanisms": ["gaussian"], "trials": 5}},
    )
    spent = [[PrivacyLoss.pure(1)], [PrivacyLoss(epsilon=0.5, delta=1e-6)]]
    assert analyse(made.config, made.marginals, None, spent=spent).judgement.verdict == "delta"


def test_under_presence_a_change_of_unit_counts_twice(project):
    """Taking out one row leaves a patient with other values: a removal and an addition."""
    project.write(visits().assign(patient=lambda x: x.index // 2))
    presence = '[policy]\nprotects = "presence"\n'
    project.configure(data='person = "patient"', more=presence)
    project.export("counts", epsilon=0.5)
    project.configure(more=presence + "units_before = { patient = 1 }")
    assert ledger(project.config).epsilon == 2


def test_a_merge_of_two_clones_cannot_take_their_like_spends_for_one(store):
    def git(line):
        identity = "-c user.name=Test -c user.email=test@example.org"
        subprocess.run(f"git {identity} {line}".split(), check=True, capture_output=True)

    def commit(epsilon):
        charge(epsilon)
        git("add --all")
        git("commit --message spend")

    git("init --initial-branch ours")
    commit(0.5)
    git("branch theirs")
    commit(1)
    git("switch theirs")
    commit(1)
    git("merge ours --no-edit")
    assert [x.epsilon for x in store.ledger()] == [0.5, 1, 1]
    git("restore --source HEAD~ releases/ledger.jsonl")
    with pytest.raises(InputError, match="lost 1 line"):
        store.ledger()


GAUSSIAN_COUNTS = f'{QUICK}mechanisms = ["gaussian"]\ndelta = 0.01'


def test_a_manifest_never_calls_a_large_delta_a_guarantee(project):
    project.configure(more="[policy]\ntotal_epsilon = 4", experiments=GAUSSIAN_COUNTS)
    manifest, _ = project.export("counts", epsilon=1, mechanism="gaussian")
    assert (manifest["delta"], manifest["guarantee"]) == (0.01, "none")
    assert manifest["promise"].endswith("is no guarantee.")


def test_check_warns_of_a_policy_that_allows_a_large_delta(project):
    project.configure(more="[policy]\ndelta = 0.01", experiments=GAUSSIAN_COUNTS)
    project.export("counts", epsilon=1, mechanism="gaussian")
    assert any("makes ε look small" in x for x in check(project.config).warnings)
