"""Error and CPU time beside the peers in mbi.csv, then prediction, and a table of millions of rows.

`python -m benchmarks.synthetic [peers] [analyst] [prediction] [build] [large]`
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.harness import ROOT, show
from benchmarks.scale import CENSUS, generate
from benchmarks.synthetic import tables
from benchmarks.synthetic.analyst import analyst
from benchmarks.synthetic.peer import stored
from dpreport.config import Config, load_config
from dpreport.config.policy import Policy
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.data.declared.table import read_declared
from dpreport.metrics.fidelity import fidelity
from dpreport.metrics.usefulness import accuracy
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.secure import SecureNoise
from dpreport.products import catalogue
from dpreport.products.base import Request
from dpreport.products.synthetic.model.tables import Held

RUNS = 3
ADULT = ROOT / "data" / "adult.toml"


def _plan(config: Config, epsilon: float):
    config = config.replace(experiments={}, statistics={}, policy=Policy())
    return catalogue.product("synthetic").plan(Request(config, epsilon=epsilon))


def _held(table: str, rows=slice(None)) -> Held:
    values = tables.values(table).iloc[rows]
    return Held.of(values, np.ones(len(values), np.int64))


def _made(plan, held: Held, noise):
    generator = plan.synthesiser.fit(held, Filter(noise, plan.budget), plan.strategy)
    return generator.counts(generator.rows)


def _ours(table: str, held: Held, epsilon: float) -> pd.Series:
    plan, runs = _plan(tables.config(table), epsilon), []
    for _ in range(RUNS):
        start = time.process_time()
        made = _made(plan, held, SecureNoise())
        seconds = time.process_time() - start
        score = fidelity(held.joint(plan.synthesiser.domains), made)
        runs.append({"pairs": score.pairs, "triples": score.triples, "seconds": seconds})
    return pd.DataFrame(runs).mean()


def _cell(run) -> str:
    if run is None:
        return "Not run"
    if (outcome := run.get("outcome", "finished")) != "finished":
        return f"{'Stopped' if outcome == 'capped' else 'Failed'} at {run['seconds']:,.0f} s"
    seconds = f"{run['seconds']:,.{0 if run['seconds'] >= 10 else 1}f}"
    return f"{run['pairs']:.1%}, {run['triples']:.1%}, {seconds} s"


def peers() -> None:
    """Each tool goes from a table in memory to as many made-up rows. Ours draws secure noise."""
    theirs, lines = stored(), ["| Table | ε | `adaptive` | MST | AIM |", "|---|--:|--:|--:|--:|"]
    for table in tables.TABLES if os.environ.get("DPREPORT_REFERENCE_DATA") else ["adult"]:
        held = _held(table)
        for epsilon in tables.EPSILONS:
            ours, case = _ours(table, held, epsilon), f"{table} at ε = {epsilon:g}"
            runs = {x: theirs.get((x, table, epsilon)) for x in ("mst", "aim")}
            cells = " | ".join(map(_cell, [ours, *runs.values()]))
            lines.append(f"| {table} | {epsilon:g} | {cells} |")
            for (name, peer), most, faster in zip(runs.items(), (1, 1.1), (20, None), strict=True):
                if not (peer and peer["outcome"] == "finished"):
                    print(f"{case}: {name} NOT MEASURED. {_cell(peer)}")
                    continue
                for order in ("pairs", "triples"):
                    show(f"{case}: {order} ÷ {name}'s", ours[order] / peer[order], under=most)
                show(f"  times as fast as {name}", peer["seconds"] / ours.seconds, at_least=faster)
    print("", *lines, "", sep="\n")


def prediction() -> None:
    """A fifth of Adult is kept from the synthesiser and from both models, to test them on."""
    plan, rng = _plan(tables.config("adult"), 1), np.random.default_rng(0)
    kept = rng.random(len(tables.values("adult"))) < 0.8
    train, domains = _held("adult", kept), plan.synthesiser.domains
    test = _held("adult", ~kept).joint(domains)
    real = accuracy(train.joint(domains), test, "income")
    made = [accuracy(_made(plan, train, SimulatedNoise(rng)), test, "income") for _ in range(5)]
    show("Adult's income: accuracy when trained on real rows (%)", 100 * real)
    show("  on made-up rows at ε = 1, mean of 5 runs (%)", 100 * np.mean(made))
    show("  points lost in the worst run", 100 * (real - min(made)), under=2)


def _cpu(work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def build() -> None:
    """Each build is a process of its own, as a user's is."""
    kinds = "".join(f'{x} = {{ kind = "{x}" }}\n' for x in DEFAULT_EXPERIMENTS if x != "synthetic")
    with tempfile.TemporaryDirectory() as folder:
        data = f'[data]\npath = "{ADULT.with_suffix(".csv.gz").as_posix()}"\n'
        times = []
        for text in (data, f"{data}[experiments]\n{kinds}"):
            (config := Path(folder, "dpreport.toml")).write_text(text)
            times.append(harness.dpreport("build", config, "--out", Path(folder, "site")).cpu)
        show("Adult's default build (CPU seconds)", times[0])
        show("  ÷ the same without the synthetic experiment", times[0] / times[1], under=2)


def large(rows: int = 5_000_000) -> None:
    def fit(config: Config) -> float:
        plan = _plan(config, 1)
        with read_declared(config) as table:
            return _cpu(lambda: plan.execute(table, SecureNoise()))

    with tempfile.TemporaryDirectory() as folder:
        # A child process's peak memory starts from its parent's, so this comes first.
        project = Path(folder, "adult.toml")
        text = ADULT.read_text().replace('hierarchy = "', f'hierarchy = "{ADULT.parent}/')
        project.write_text(text.replace('"adult.', f'"{ADULT.parent}/adult.'))
        for kind in ("csv", "parquet"):
            usage = harness.dpreport(
                *("export", project, "--release", "bench", "--share", "synthetic"),
                *("--epsilon", "1", "--rows", "10000000", "--out", Path(folder, f"out.{kind}")),
            )
            show(f"Ten million rows of Adult to {kind}, CPU seconds", usage.cpu)
            show("  peak MB", usage.megabytes, under=500)

        path = generate(CENSUS, rows, Path(folder, "table.csv"))
        config = load_config({"data": {"path": path}, "attributes": _declared(path)})
        with read_declared(config) as table:
            reading = _cpu(lambda: table.joint(_plan(config, 1).synthesiser.domains))
        whole, adult = fit(config), fit(tables.config("adult"))
        show(f"{rows:,} rows read into counts of their declared cells, CPU seconds", reading)
        show("  read and fitted, CPU seconds", whole)
        show("  ÷ (that reading + the same for Adult)", whole / (reading + adult), under=1.5)


def _declared(path: Path) -> dict:
    """The generator's own ranges and labels, which its first rows all show."""
    found = {}
    for name, x in pd.read_csv(path, nrows=100_000, parse_dates=["joined"]).items():
        if name == "joined":
            found[name] = {"bounds": [x.min().date(), x.max().date()]}
        elif x.dtype == "int64":
            found[name] = {"type": "integer", "bounds": [int(x.min()), int(x.max())]}
        else:
            found[name] = {"categories": sorted(set(x))}
    return found


if __name__ == "__main__":
    parts = {x.__name__: x for x in (large, build, peers, analyst, prediction)}
    for name in sys.argv[1:] or parts:
        parts[name]()
