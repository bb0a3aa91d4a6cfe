"""The paper's 6,120-point grid on six columns, against NumPy and diffprivlib; then its site."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from diffprivlib.mechanisms import Laplace
from playwright.sync_api import Browser

from benchmarks.harness import ROOT, dpreport, seconds, show
from dpreport.config import load_config
from dpreport.data.profiling.table import read_table
from dpreport.metrics.columns import js_distance, mape
from dpreport.model import Floats
from dpreport.studies import counts
from dpreport.studies.base import Context
from tests.browser import Tab, chromium

CONFIG = ROOT / "data" / "hotel.toml"
METRICS = {"mape": mape, "js_distance": js_distance}
SLICE = 100_000
# A page draws its charts on first sight, so scroll to the first and wait for those in sight.
FIRST_CHARTS = """async () => {
  [...dpreport.charts.keys()].find((x) => x.checkVisibility())?.scrollIntoView();
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  await frame().then(frame);
  await Promise.all([...dpreport.charts.values()].map((chart) => chart.queue)).then(frame);
}"""


def brute_force(cells: Floats, scales: Floats, rng: np.random.Generator) -> Floats:
    """Scales × metrics, from one trial at each scale."""
    noisy = (np.maximum(cells + rng.laplace(0, scale, len(cells)), 0) for scale in scales)
    return np.array([[metric(cells, y) for metric in METRICS.values()] for y in noisy])


def agreement(result: counts.CountsResult, columns: list[Floats]) -> None:
    """Our means against 300 brute-force trials, at a dozen points of each column's grid."""
    rng, gaps, excesses = np.random.default_rng(0), [], []
    for sweep, cells in zip(result.sweeps, columns, strict=True):
        for point in rng.choice(len(sweep.epsilon), 12, replace=False):
            scale = (sweep.sensitivity or [])[point] / sweep.epsilon[point]
            runs = brute_force(cells, np.full(300, scale), rng)
            ours = np.array([sweep.metrics[metric].mean[point] for metric in METRICS])
            gap = np.abs(ours / runs.mean(axis=0) - 1)
            sampling = 3 * runs.std(axis=0) / np.sqrt(len(runs)) / runs.mean(axis=0)
            gaps.append(gap)
            excesses.append(gap / np.maximum(0.02, sampling))
    show("  median gap from brute force (%)", 100 * float(np.median(gaps)))
    show("  worst gap ÷ the larger of 2% and 3 standard errors", float(np.max(excesses)), under=1)


def grid() -> None:
    config = load_config(CONFIG)
    with read_table(config) as table:
        context = Context("grid", config, table.marginals)
    settings = config.experiments["grid"]
    result = counts.run(settings, context)
    columns = [x.counts.astype(np.float64) for x in context.marginals.attributes]
    scales = np.divide(result.sweeps[0].sensitivity, result.sweeps[0].epsilon)
    rng = np.random.default_rng(0)

    ours = seconds(lambda: counts.run(settings, context))
    numpy = seconds(lambda: [brute_force(cells, scales, rng) for cells in columns], repeats=1)
    peer = Laplace(epsilon=1, sensitivity=1)
    values = len(scales) * sum(map(len, columns))
    scaled = seconds(lambda: [peer.randomise(7) for _ in range(SLICE)]) * values / SLICE
    show("  the grid with its bands (s)", ours)
    show("  (a) vectorised NumPy, one trial a point (s)", numpy)
    show(f"  (b) diffprivlib, timed on {SLICE:,} values and scaled up to {values:,} (s)", scaled)
    show("  (a) ÷ ours", numpy / ours, at_least=25)
    show("  (b) ÷ ours", scaled / ours, at_least=3000)
    agreement(result, columns)


def site(folder: Path) -> None:
    out = folder / "hotel"
    show("  the whole build (s)", dpreport("build", CONFIG, "--out", out).seconds)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    show("  the site (MB)", size / 1e6, under=15)
    with chromium(frugal=False) as browser:
        usable, whole = np.max([page_times(browser, x) for x in out.rglob("*.html")], axis=0)
    show("  the slowest page, until its first charts are drawn (s)", usable, under=2)
    show("  the slowest page, until those out of sight are drawn too (s)", whole)


def page_times(browser: Browser, page: Path) -> tuple[float, float]:
    with Tab(browser) as tab:
        start = time.perf_counter()
        tab.page.goto(page.as_uri())
        tab.page.evaluate(FIRST_CHARTS)
        usable = time.perf_counter() - start
        tab.settle()
        return usable, time.perf_counter() - start


def million(folder: Path) -> None:
    """A million distinct values, with a heavy head so that neither column is an identifier."""
    rng = np.random.default_rng(0)
    codes = np.concatenate([np.arange(1_000_000), rng.zipf(1.3, 1_000_000) % 1_000_000])
    table = folder / "million.csv"
    pd.DataFrame({"code": np.char.add("c", codes.astype(str)), "amount": codes / 100}).to_csv(
        table, index=False
    )
    usage = dpreport("build", table, "--out", folder / "million")
    show("  a category and a number with a million distinct values each (s)", usage.seconds)
    show("  its peak memory (MB)", usage.megabytes, under=1000)


def main() -> None:
    print("Hotel")
    grid()
    with tempfile.TemporaryDirectory() as folder:
        site(Path(folder))
        million(Path(folder))


if __name__ == "__main__":
    main()
