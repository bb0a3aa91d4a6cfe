"""The time and memory of whole exports, with their checks, from generated tables."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, Usage, dpreport, run, show

_VISITS = """{
    "who": "'%s' || CAST(floor(pow(hash(i, 1) %% 1000003 / 1000003, 1.5) * %d) AS BIGINT)",
    "ward": "'Ward ' || hash(i, 2) %% 40",
    "kind": "'Kind ' || hash(i, 3) %% 6",
    "seen": "DATE '2024-01-01' + CAST(hash(i, 4) %% 366 AS INTEGER)",
    "cost": "round(exp(hash(i, 5) %% 100000 / 14000), 2)",
}"""
_CONFIG = f"""
[data]
path = "table.csv"
person = "who"
[attributes]
ward = {{ categories = {[f"Ward {i}" for i in range(40)]} }}
kind = {{ categories = {[f"Kind {i}" for i in range(6)]} }}
seen = {{ type = "date", bounds = [2024-01-01, 2024-12-31], bins = "month" }}
cost = {{ type = "real" }}
[statistics]
visits = {{ by = ["ward", "kind"] }}
months = {{ by = ["ward", "seen"] }}
costs = {{ by = ["ward"], statistic = "sum", of = "cost" }}
"""
_PLAIN = """
import duckdb, sys
engine = duckdb.connect()
engine.execute("SET enable_progress_bar = false")
for by, x in [("ward, kind AS b", "1"), ("ward, month(seen) AS b", "1"), ("ward, 0 AS b", "cost")]:
    each = f"SELECT who, {by}, SUM({x}) AS x FROM read_csv(?) GROUP BY ALL"
    scaled = f"SELECT *, x * LEAST(1, 20 / SUM(x) OVER (PARTITION BY who)) AS y FROM ({each})"
    engine.execute(f"SELECT ward, b, SUM(y) FROM ({scaled}) GROUP BY ALL", [sys.argv[1]]).fetchall()
"""
_LABELS = """
[data]
path = "table.csv"
person = false
[attributes.page]
type = "category"
[statistics.pages]
by = ["page"]
"""


def _table(config: str, columns: str, rows: int, folder: Path) -> Path:
    folder.mkdir()
    path = repr(str(folder / "table.csv"))
    script = f"from benchmarks.scale import *; generate({columns}, {rows}, Path({path}))"
    run(sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT)})
    (folder / "dpreport.toml").write_text(config)
    return folder


def _export(folder: Path, release: str = "v1") -> Usage:
    options = ("--share", "statistics", "--epsilon", "1", "--out", folder / release)
    return dpreport("export", folder / "dpreport.toml", "--release", release, *options)


def _against_plain(label: str, folder: Path) -> Usage:
    """Three exports, each followed by the plain queries. It shows the pair of the median ratio."""
    plain = partial(run, sys.executable, "-c", _PLAIN, folder / "table.csv")
    pairs = [(_export(folder, f"v{i}"), plain()) for i in range(3)]
    ours, theirs = sorted(pairs, key=lambda x: x[0].seconds / x[1].seconds)[1]
    label = f"{label}: {ours.seconds:.1f} s against {theirs.seconds:.1f}"
    show(label, ours.seconds / theirs.seconds, under=1.5)
    show(
        f"  The same in CPU time: {ours.cpu:.1f} s against {theirs.cpu:.1f}", ours.cpu / theirs.cpu
    )
    show("  Peak MB", max(x.megabytes for x, _ in pairs), under=1000)
    return ours


def three_tables() -> None:
    with tempfile.TemporaryDirectory() as work:
        small, large, lettered = (
            _table(_CONFIG, _VISITS % (prefix, rows // 5), rows, Path(work, f"{prefix}{rows}"))
            for prefix, rows in (("", 500_000), ("", 5_000_000), ("P", 5_000_000))
        )
        whole = _against_plain("Three tables from 5 million rows", large).seconds
        show("  As a multiple of half a million's", whole / _export(small).seconds, under=10)
        _against_plain("The same with ids such as P123456", lettered)


def many_labels() -> None:
    """Half of the rows are under twenty labels, and each of the others has its own."""
    columns = """{"page": "'/page/' || CASE WHEN i % 2 = 0 THEN i % 40 ELSE i END", "x": "1"}"""
    with tempfile.TemporaryDirectory() as work:
        small, large = (
            _export(_table(_LABELS, columns, 2 * x, Path(work, str(x)))) for x in (10**5, 10**6)
        )
    label = f"A million labels against 100,000: {large.seconds:.1f} s and {small.seconds:.1f}"
    show(label, large.seconds / small.seconds, under=12)
    show("  Peak MB", large.megabytes, under=1000)
