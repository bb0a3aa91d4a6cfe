"""The Adult build and `--help` against start-up time and a profiler, and growth with rows."""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import ROOT, dpreport, run, seconds, show
from dpreport.config import load_config
from dpreport.data.profiling.table import read_table
from dpreport.parallel import cores
from dpreport.planning.analysis import analyse

CONFIG, TABLE = ROOT / "data" / "adult.toml", ROOT / "data" / "adult.csv.gz"
PROFILING = ROOT / ".venv-profiling" / "bin" / "python"
PROFILE = """
import sys, pandas, data_profiling
table = pandas.read_csv(sys.argv[1])
data_profiling.ProfileReport(table, progress_bar=False).to_file(sys.argv[2])
"""
NO_TELEMETRY = {"YDATA_PROFILING_NO_ANALYTICS": "1", "TQDM_DISABLE": "1"}


def experiments(rows: pd.DataFrame) -> float:
    """The default experiments and the advice, once the table has been counted."""
    config = load_config({"data": {"missing": ["?"]}})
    with read_table(config, rows) as table:
        return seconds(lambda: analyse(config, table.marginals, table))


def main() -> None:
    print("Adult")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        imports = seconds(lambda: run(sys.executable, "-c", "import altair, pandas, scipy.stats"))
        build = seconds(lambda: dpreport("build", CONFIG, "--out", out / "site"))
        helped = seconds(lambda: dpreport("--help"))
        bare = seconds(lambda: dpreport("build", TABLE, "--out", out / "site"))
        show("  import altair, pandas, scipy.stats (s)", imports)
        show("  dpreport build data/adult.toml (s)", build)
        show(f"  build ÷ imports, on {cores()} cores (target: on 2)", build / imports, under=7)
        show("  dpreport --help (s)", helped)
        show("  --help ÷ imports", helped / imports, under=0.3)
        show("  dpreport build with no config (s)", bare)
        command = (PROFILING, "-c", PROFILE, TABLE, out / "profile.html")
        peer = seconds(lambda: run(*command, env=NO_TELEMETRY), repeats=2)
        show("  fg-data-profiling's report, telemetry off (s)", peer)
        show("  build with no config ÷ fg-data-profiling", bare / peer)

    rows = pd.read_csv(TABLE)
    once, tenfold = experiments(rows), experiments(pd.concat([rows] * 10, ignore_index=True))
    show("  experiments and advice (s)", once)
    show("  at ten times the rows ÷ at once", tenfold / once, under=1.5)


if __name__ == "__main__":
    main()
