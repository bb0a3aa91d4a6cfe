"""A user's program, written against the release e201429. Never edit it: it must keep working.

It works in the folder that it is run from. Run under e201429, it also made the sample `signed`.
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

import dpreport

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


def command(line, status=0):
    ended = subprocess.run([sys.executable, "-m", "dpreport", *line.split()], capture_output=True)
    assert ended.returncode == status, ended.stderr
    return ended.stdout


def table():
    return pd.DataFrame({"ward": ["North", "North", "South"] * 600, "age": [20, 45, 70, 80] * 450})


def main():
    table().to_csv("wards.csv", index=False)
    assert dpreport.init("wards.csv", "first.toml").rows == 1800
    Path("dpreport.toml").write_text(CONFIG, encoding="utf-8")

    report = dpreport.build(release="v1", out="site", single_file="report.html")
    assert isinstance(report, dpreport.Report)
    needs = {(x.attribute, x.share): x.guaranteed_epsilon for x in report.recommendations}
    assert set(needs) == {("ward", "counts"), ("ward", "records"), ("age", "counts")}
    total = report.budget.recommended
    assert total.records == needs["ward", "records"]
    assert abs(total.epsilon - total.records - 2 * total.counts) < 1e-9
    assert {"attribute", "epsilon", "misplaced"} <= set(report.experiments[0].table())
    columns = {
        "recommendations": "attribute share experiment mechanism rule epsilon guaranteed_epsilon "
        "guarantee verdict",
        "tables/budget": "attribute share split epsilon misplaced",
        "tables/profile": "attribute type role rows missing distinct entropy",
    }
    for name, names in columns.items():
        assert list(pd.read_csv(f"site/v1/{name}.csv"))[: len(names.split())] == names.split()

    dpreport.build("dpreport.toml", release="v1", audience="public", out="public")
    manifest = dpreport.export(
        release="v1", share="records", out="rows.csv", epsilon=1, split=False, mechanism=None
    )
    assert (manifest.epsilon, manifest.model, manifest.attributes[0].name) == (
        1,
        "local",
        "ward",
    )
    assert json.loads(manifest.model_dump_json()) == json.loads(
        Path("rows.csv.manifest.json").read_bytes()
    )
    command("export --release v1 --share counts --epsilon 0.5 --mechanism geometric --out a.csv")
    assert list(pd.read_csv("a.csv"))[:3] == ["attribute", "value", "count"]
    command("export --release v1 --share counts --epsilon 50 --out b.csv", status=1)
    assert [x.release for x in dpreport.render(audience="public", out="public")] == ["v1"]
    assert {"ok", "release", "breaches", "unchecked"} <= set(dict(dpreport.check(release="v1")))
    try:
        dpreport.build(table(), config={"policy": {"max_epsilon": 0}}, out=None)
    except dpreport.InputError:
        print("done")


if __name__ == "__main__":
    main()
