"""The synthetic experiment's audit of its own rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.products.synthetic.attacks import Holdout
from dpreport.products.synthetic.forecast import Trials
from dpreport.products.synthetic.model.synthesiser import Generator
from dpreport.schema.table import Joint
from tests.audit.people import people

TABLE = people(1500, 0)[["age", "town", "pay", "joined"]]


def built(table=TABLE, out=None, data=(), **settings):
    made = {"kind": "synthetic", "mechanisms": ["independent"], "epsilon": [1], **settings}
    config = {
        "data": dict(data),
        "policy": {"synthetic": {"pairs": 0.3}},
        "experiments": {"made": made},
    }
    return dpreport.build(table, config=config, out=out).experiments[0]


def page(site):
    return " ".join((site / "draft/experiments/made.html").read_text(encoding="utf-8").split())


def test_the_measured_risk_stands_beside_the_guarantee(tmp_path):
    attacked = built(out=tmp_path).attacked
    assert (attacked.members + attacked.outsiders, attacked.leaks.verdict) == (1500, "no-evidence")
    assert attacked.outsiders == pytest.approx(300, abs=60)
    assert len({x.measure for x in attacked.leaks.findings}) == 4
    after = page(tmp_path).partition("Someone 50% sure")[2]
    assert "Attacks on such a table found no leak" in after.partition("<h2>")[0]
    assert "Does it leak?" in after


def test_a_synthesiser_that_copied_its_rows_would_be_caught(tmp_path, monkeypatch):
    fit, copied = Trials.fit, {}

    def copying(self, held, strategy, epsilon, trial):
        rows = np.repeat(np.arange(len(held.counts)), held.counts)
        for name, domain in self.synthesiser.domains.items():
            codes, values = held.columns[name]
            copied[name] = (values if domain.numeric else domain.cells(values))[codes[rows]]
        return replace(fit(self, held, strategy, epsilon, trial), rows=len(rows))

    monkeypatch.setattr(Trials, "fit", copying)
    monkeypatch.setattr(Generator, "values", lambda self, rows: copied)
    leaks = built(out=tmp_path).attacked.leaks
    assert (leaks.verdict, leaks.overall("copies").value, leaks.examples) == ("leak", 1, [])
    assert "Attacks on such a table show a leak" in page(tmp_path)


def test_a_persons_rows_are_held_back_together():
    who = np.arange(900) // 3
    joint = Joint(pd.DataFrame({"a": range(900)}), np.full(900, 2), people=who)
    seen = np.bincount(who, Holdout.of(joint, np.random.default_rng(0)).seen)
    assert set(seen) == {0, 6}


@pytest.mark.slow
def test_people_with_many_rows_are_one_target_each():
    table = TABLE.assign(who=np.arange(1500) // 5)
    attacked = built(table, data={"person": "who", "max_rows_per_person": 5}).attacked
    assert attacked.members % 5 == 0
    assert attacked.leaks.overall("linkage").tries == attacked.members / 5


@pytest.mark.slow
def test_many_rows_of_few_kinds_are_sampled():
    table = people(20_000, 0)[["town", "ill"]]
    attacked = built(table, sample=2000).attacked
    assert attacked.members + attacked.outsiders == pytest.approx(2000, rel=0.1)
    assert attacked.leaks.verdict != "leak"


@pytest.mark.slow
def test_there_is_no_audit_of_too_few_rows_or_where_it_is_turned_off():
    assert built(TABLE[:100]).attacked is None
    assert built(audit=False).attacked is None
