"""A user's program, written from the docs of the release 9b67ee7. It must keep working unedited.

It uses only what those docs show, and avoids only what CHANGELOG.md lists. It works in the folder
that it is run from.
"""

import io
import json
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

import dpreport

CONFIG = """
title = "Made-up visits"
notes = "notes.md"
seed = 3

[data]
path = "visits.csv"
missing = ["?"]
columns = ["age", "ward", "paid"]
population = "patients"

[policy]
plan = ["statistics", "counts"]
protects = "values"
delta = 1e-5
max_epsilon = 4
total_epsilon = 30
confidence = 0.95
counts = { misplaced = 0.02 }
records = { misplaced = 0.05 }
synthetic = { pairs = 0.1 }
rule = "target"
privacy_weight = 0.5

[public]
epsilon = 1
delta = 1e-6

[statistics.people]
by = ["ward", "age"]
bins = { age = [0, 50, 100] }
margin = 30

[statistics.mean_age]
statistic = "mean"
of = "age"
by = ["ward"]
where = { age = [18, 90] }
margin = "10%"
min_group = 100

[statistics.paying]
statistic = "share"
of = { paid = ["Yes"] }
margin = 0.05

[attributes.age]
description = "Age in years"
type = "integer"
bounds = [0, 100]
bins = 4
fill = 50
weight = 2

[attributes.ward]
categories = { 1 = "North", 2 = "South" }
max_epsilon = 4

[attributes.paid]
role = "sensitive"
categories = ["No", "Yes"]

[experiments]
grid = { kind = "counts", mechanisms = ["geometric", "laplace", "gaussian"], epsilon = { from = 0.5, to = 1, step = 0.5 }, trials = 5 }
values = { kind = "values", epsilon = [1, 2], trials = 5 }
response = { kind = "response", epsilon = 1, trials = 5 }
clustering = { kind = "clustering", epsilon = 1, clusters = [2], trials = 2 }
disclosure = { kind = "disclosure", epsilon = 1, trials = 2 }
synthetic = { kind = "synthetic", epsilon = 1, trials = 1 }
"""  # noqa: E501

# The columns that each of a release's CSV files starts with.
COLUMNS = {
    "shares": "share planned epsilon delta verdict",
    "recommendations": "attribute share experiment mechanism rule epsilon guaranteed_epsilon "
    "guarantee verdict coarse",
    "tables/profile": "attribute type role rows missing distinct entropy",
    "tables/budget": "attribute share split epsilon misplaced",
    "tables/grid": "attribute mechanism epsilon sensitivity guaranteed_epsilon guarantee "
    "misplaced misplaced_low misplaced_high",
    "tables/clustering": "clusters",
    "tables/disclosure": "table sensitive",
    "tables/values-weights": "attribute rule search privacy_weight epsilon guaranteed_epsilon "
    "mechanism sensitivity at_end",
    "tables/sliders/age-errors": "attribute share mechanism guaranteed_epsilon guarantee",
    "tables/sliders/age-bars": "share guaranteed_epsilon group rows example mean low high",
    "tables/sliders/response-overall": "epsilon mechanism guaranteed_epsilon",
    "tables/sliders/response-statistics": "epsilon attribute mechanism",
}


def visits(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, 3000),
            "ward": rng.choice([1, 2], 3000, p=[0.7, 0.3]),
            "paid": rng.choice(["No", "Yes", "?"], 3000, p=[0.3, 0.68, 0.02]),
        }
    )


def command(line, status=0):
    """What `python -m dpreport` prints. It runs here, which saves starting Python each time."""
    sys.argv = ["dpreport", *line.split()]
    with redirect_stdout(io.StringIO()) as printed:
        ended = raises(SystemExit, runpy.run_module, "dpreport", run_name="__main__")
    assert (ended.code or 0) == status, line
    return printed.getvalue()


def starts_with(path, names):
    assert list(pd.read_csv(path))[: len(names.split())] == names.split(), path


def has(found, names):
    assert set(names.split()) <= set(found), set(names.split()) - set(found)


def read(path):
    return json.loads(Path(path).read_bytes())


def raises(error, call, *args, **options):
    try:
        call(*args, **options)
    except error as raised:
        return raised
    raise AssertionError(f"{options} was not refused")


def look():
    visits(0).to_csv("visits.csv", index=False)
    command("init visits.csv --out first.toml --separator , --encoding utf-8")
    dpreport.init("visits.csv", out="second.toml")
    assert "[attributes.age]" in Path("first.toml").read_text(encoding="utf-8")
    config = {"policy": {"records": False}, "experiments": {"counts": {"kind": "counts"}}}
    report = dpreport.build(visits(0), config=config, out=None)
    assert isinstance(report, dpreport.Report)
    assert {(x.share, x.verdict) for x in report.recommendations} == {("counts", "ok")}
    assert all(x.attribute in visits(0) and x.guaranteed_epsilon for x in report.recommendations)
    assert isinstance(report.experiments[0].table(), pd.DataFrame)
    raises(dpreport.InputError, dpreport.build, visits(0), config={"unknown": 1}, out=None)


def decide():
    Path("dpreport.toml").write_text(CONFIG, encoding="utf-8")
    Path("notes.md").write_text("Nobody in this table is **real**.", encoding="utf-8")
    report = dpreport.build(release="q1", out="site", single_file="report.html")
    assert isinstance(report, dpreport.results.Report)
    for name, names in COLUMNS.items():
        starts_with(f"site/q1/{name}.csv", names)
    names = "name statistic cells verdict target margin relative budget_share epsilon_alone"
    has(pd.read_csv("site/q1/statistics.csv"), names)
    assert list(pd.read_csv("site/q1/shares.csv")["share"])[-1] == "total"
    for name in ("index.html", "releases.html", "latest/index.html", "q1/statistics.html"):
        assert Path("site", name).exists(), name
    for name in ("methods.txt", "registry.yaml", "experiments/synthetic.html"):
        assert Path("site/q1", name).exists(), name
    has(read("releases/q1/internal.json"), "format sequence inputs report")
    checked = json.loads(command("check --release q1 --json"))
    has(checked, "ok release unchecked warnings spent proposed total published breaches")


def export():
    def made(share, out, **options):
        return dpreport.export("dpreport.toml", release="q1", share=share, out=out, **options)

    dpreport.export(release="q1", share="statistics", epsilon=0.6, dry_run=True)
    assert not Path("releases/ledger.jsonl").exists()
    command(
        "export --release q1 --share statistics --epsilon 0.6 --mechanism geometric --whole "
        "--publish --out tables"
    )
    starts_with("tables/people.csv", "ward age estimate low high reliable")
    assert "estimate" in made("statistics", "again", epsilon=0.5).tables["mean_age"]
    made("counts", "counts.csv", total_epsilon=1, mechanism="laplace")
    starts_with("counts.csv", "attribute value count low high")
    made("records", "records.parquet", epsilon=1, each=["ward=2:k-ary"])
    made("records", "groups.csv", mechanism="private-lloyd", clusters=3, epsilon=0.25)
    made("synthetic", "made.csv", epsilon=1)
    starts_with("made.csv", "age ward paid")
    manifest = read("records.parquet.manifest.json")
    has(manifest, "guarantee epsilon delta rho model promise share unit person rows_per_person")
    has(manifest, "format population details")
    ward = next(x for x in manifest["attributes"] if x["epsilon"] == 2)
    has(ward, "mechanism epsilon_from cells bounds scale margin keep swap correction")
    assert (manifest["model"], ward["epsilon_from"]) == ("local", "declared")
    raises(dpreport.PolicyError, made, "counts", "dear.csv", total_epsilon=100)
    raises(dpreport.InputError, made, "counts", "counts.csv", epsilon=0.1)


def publish():
    dpreport.build(release="q1", audience="public", out="public")
    starts_with("public/q1/snapshot.csv", "attribute value count low high")
    dpreport.export(release="q1", share="counts", out="advised.csv")
    assert read("advised.csv.manifest.json")["attributes"][0]["epsilon_from"] == "snapshot"
    lines = Path("releases/ledger.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) == 8
    for line in map(json.loads, lines):
        has(line, "format release what share model epsilon delta rho unit person population")
        has(line, "mechanisms attributes date")
    assert json.loads(command("ledger --json"))
    assert dpreport.ledger()

    # The next two need no data.
    Path("visits.csv").unlink()
    dpreport.render(audience="public", out="pages")
    assert Path("pages/latest/index.html").exists()
    tighter = CONFIG.replace("total_epsilon = 30", "total_epsilon = 1")
    Path("dpreport.toml").write_text(tighter, encoding="utf-8")
    (breach,) = json.loads(command("check --release q1 --json", status=1))["breaches"]
    has(breach, "kind attribute share epsilon limit message")
    assert breach["kind"] == "ledger"
    assert not dpreport.check(release="q1").ok


def audit():
    original, holdout = (visits(x).assign(fee=np.arange(3000) * 7 + x) for x in (1, 2))
    found = dpreport.audit(original, original, holdout=holdout, out="audit")
    assert found.verdict == "leak"
    assert found.leaks.overall("copies").value > 0.5
    starts_with("audit/audit.csv", "measure columns value low high baseline verdict")


if __name__ == "__main__":
    for step in (look, decide, export, publish, audit):
        step()
    print("done")
