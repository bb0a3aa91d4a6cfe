"""Exporting a million rows of ten categories, beside OpenDP's randomized response per value."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from opendp.measurements import make_randomized_response
from opendp.mod import enable_features

from benchmarks.harness import dpreport, seconds, show

ROWS, COLUMNS, SLICE = 1_000_000, 10, 20_000
LABELS = [f"kind-{i}" for i in range(10)]
EPSILON = 1


def write_project(folder: Path) -> Path:
    """A chunk at a time: a child process's peak memory starts from its parent's."""
    rng, names = np.random.default_rng(0), [f"c{i}" for i in range(COLUMNS)]
    for chunk in range(20):
        cells = rng.choice(LABELS, (ROWS // 20, COLUMNS))
        rows = pd.DataFrame(cells, columns=names)
        rows.to_csv(folder / "table.csv", index=False, mode="a", header=not chunk)
    config = folder / "dpreport.toml"
    attributes = "".join(f"[attributes.{name}]\ncategories = {LABELS}\n" for name in names)
    config.write_text(f'[data]\npath = "table.csv"\n[policy]\ntotal_epsilon = 20\n{attributes}')
    return config


def opendp_seconds() -> float:
    enable_features("contrib")
    keep = math.exp(EPSILON) / (math.exp(EPSILON) + len(LABELS) - 1)
    respond = make_randomized_response(LABELS, keep)
    values = LABELS * (SLICE // len(LABELS))
    return seconds(lambda: [respond(x) for x in values]) * ROWS * COLUMNS / SLICE


def main() -> None:
    peer = opendp_seconds()
    show(f"OpenDP, a call per value (timed on {SLICE:,} values and scaled up), seconds", peer)
    with tempfile.TemporaryDirectory() as folder:
        config = write_project(Path(folder))
        for kind in ("csv", "parquet"):
            usage = dpreport(
                *("export", config, "--release", "bench", "--share", "records"),
                *("--epsilon", str(EPSILON), "--out", Path(folder, f"out.{kind}")),
            )
            what = f"Export of {ROWS:,} rows × {COLUMNS} categories to {kind}"
            show(f"{what}, seconds", usage.seconds)
            show(f"{what}, times faster than OpenDP", peer / usage.seconds, at_least=50)
            show(f"{what}, peak MB", usage.megabytes, under=1000)


if __name__ == "__main__":
    main()
