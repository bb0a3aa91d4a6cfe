"""The default site from millions of rows: `python -m benchmarks.scale [ROWS [TIMES]]`.

A build from ROWS of CSV may take as long as the Adult build and three of DuckDB's bare counting
passes together. Then ROWS of Parquet are set against TIMES as many, unless that is 1.
Every column is drawn by itself, so nearly every row is a combination of its own.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.harness import ROOT, Usage, dpreport, run, show


def _uniform(seed: int) -> str:
    return f"(hash(hash(i), {seed}) % 1000000007 / 1000000007)"


def _labels(stem: str, number: int, seed: int) -> str:
    return f"'{stem}-' || CAST(floor({number} * pow({_uniform(seed)}, 2)) AS INTEGER)"


def _whole(low: int, high: int, seed: int) -> str:
    return f"CAST({low} + floor({high - low + 1} * {_uniform(seed)}) AS INTEGER)"


CENSUS = {
    "age": _whole(17, 90, 1),
    "sector": _labels("Sector", 8, 2),
    "weight": _whole(10_000, 30_000, 3),
    "education": _labels("Level", 16, 4),
    "years": _whole(1, 16, 5),
    "status": _labels("Status", 7, 6),
    "occupation": _labels("Occupation", 14, 7),
    "relationship": _labels("Relation", 6, 8),
    "ethnicity": _labels("Group", 5, 9),
    "sex": _labels("Sex", 2, 10),
    "gain": f"{_whole(0, 120, 11)} * 500",
    "joined": f"DATE '2015-01-01' + {_whole(0, 3650, 12)}",
    "hours": _whole(1, 99, 13),
    "country": _labels("Country", 42, 14),
    "band": _labels("Band", 2, 15),
}
# Two of the fifteen give way to columns in which hardly a value repeats.
VARIED = CENSUS | {
    "band": "'R' || hash(i)",
    "weight": f"round(exp(8 + 4 * {_uniform(3)}), 4)",
}

_BARE_PASS = """
import duckdb, sys
engine = duckdb.connect()
engine.execute("SET enable_progress_bar = false")
engine.execute(
    "SELECT COUNT(*), MAX(n) FROM (SELECT COUNT(*) AS n FROM read_csv(?, all_varchar = true) "
    f"GROUP BY GROUPING SETS ({sys.argv[2]}))", [sys.argv[1]]
).fetchall()
"""


def generate(columns: dict[str, str], rows: int, path: Path) -> Path:
    cells = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    with duckdb.connect() as engine:
        engine.execute("SET enable_progress_bar = false")
        engine.execute(f"COPY (SELECT {cells} FROM range({rows}) t(i)) TO '{path}'")
    return path


def _build(columns: dict[str, str], rows: int, path: Path) -> Usage:
    # Generated in a process of its own: a child's peak memory starts from its parent's.
    table = "VARIED" if columns is VARIED else "CENSUS"
    script = f"from benchmarks.scale import *; generate({table}, {rows}, Path({str(path)!r}))"
    run(sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT)})
    return dpreport("build", path, "--out", path.parent / "site")


def measure(label: str, columns: dict[str, str], rows: int, times: int, folder: Path) -> None:
    adult = dpreport("build", ROOT / "data" / "adult.toml", "--out", folder / "site")
    text = _build(columns, rows, folder / "table.csv")
    bare = run(sys.executable, "-c", _BARE_PASS, folder / "table.csv", ", ".join(columns))
    (folder / "table.csv").unlink()
    print(f"{label}: {rows:,} rows × {len(columns)} columns")
    show("  Adult build, seconds", adult.seconds)
    show("  DuckDB's bare counting pass, seconds", bare.seconds)
    show("  CSV build, seconds", text.seconds)
    allowed = adult.seconds + 3 * bare.seconds
    show("    as a multiple of the Adult build plus three passes", text.seconds / allowed, under=1)
    show("    the same in CPU time", text.cpu / (adult.cpu + 3 * bare.cpu))
    show("  CSV build, peak MB", text.megabytes, under=1000)
    if times > 1:
        small = _build(columns, rows, folder / "table.parquet")
        large = _build(columns, rows * times, folder / "table.parquet")
        show("  Parquet build, seconds", small.seconds)
        show(f"  Parquet at {times} times the rows, seconds", large.seconds)
        show("    as a multiple of the time", large.seconds / small.seconds, under=times)
        show("    peak MB", large.megabytes, under=1000)
        show("    as a multiple of the memory", large.megabytes / small.megabytes, under=1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=5_000_000)
    parser.add_argument("times", type=int, nargs="?", default=10)
    sizes = parser.parse_args()
    tables = {"Census-like": CENSUS, "With an identifier and a continuous column": VARIED}
    with tempfile.TemporaryDirectory() as folder:
        # The first build fills the cache of the chart library.
        dpreport("build", ROOT / "data" / "adult.toml", "--out", Path(folder, "site"))
        for label, columns in tables.items():
            measure(label, columns, sizes.rows, sizes.times, Path(folder))


if __name__ == "__main__":
    main()
