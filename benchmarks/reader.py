"""Tables of 100,000 cells on a public site: the time to open one, and to change its view.

Each is in two releases, so every figure is compared with the one before. Times are the browser's
own CPU time on the page's main thread, which other work on the machine hardly changes.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import show
from tests.browser import Tab, chromium
from tests.site.published import export, release, table, write

SHAPES = {"three columns": {"area": 250, "job": 40, "age": 10}, "one column": {"area": 100_000}}
SEARCHES = ["a", "ar", "area", "area 1", "area 12", "area 123", "area 12", "area 1", ""]
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
TYPE = """(text) => Object.assign(document.querySelector("[name=find]"), { value: text })
  .dispatchEvent(new Event("input", { bubbles: true }))"""
SORT = "() => document.querySelector('thead button').click()"


def measure(name: str, sizes: dict[str, int], folder: Path, tab: Tab) -> None:
    rng, groups = (
        np.random.default_rng(0),
        {x: [f"{x} {i}" for i in range(n)] for x, n in sizes.items()},
    )
    truth = rng.lognormal(4, 1.5, 100_000)
    tables = (table("big", groups, rng.normal(truth, 5), 5) for _ in range(2))
    releases = [release(f"v{i}", export(x)) for i, x in enumerate(tables, 1)]
    start = time.process_time()
    page = write(folder, *releases) / "latest/statistics/big.html"
    show(f"100,000 cells in {name}: writing both releases, CPU s", time.process_time() - start)
    show("  The table's page, MB", page.stat().st_size / 1e6)
    tab.go("about:blank")
    tools = tab.page.context.new_cdp_session(tab.page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy() -> float:
        """The milliseconds of work up to the next painted frame."""
        tab.run(PAINTED)
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1e3 * next(x["value"] for x in metrics if x["name"] == "TaskDuration")

    def after(script: str, argument: str = "") -> float:
        before = busy()
        tab.page.evaluate(script, argument)
        return busy() - before

    tab.go(page.as_uri())
    show("  Opening it, ms", busy(), under=2000)
    show("  Opening it, ms by the clock", tab.run("performance.now()"), under=2000)
    keys = [after(TYPE, x) for x in SEARCHES]
    show("  A key typed in its search, median ms", statistics.median(keys), under=200)
    show("  The slowest key, ms", max(keys))
    show("  Sorting it, ms", after(SORT))
    assert tab.problems == []


def main() -> None:
    with tempfile.TemporaryDirectory() as work, chromium(frugal=False) as browser:
        for name, sizes in SHAPES.items():
            with Tab(browser) as tab:
                measure(name, sizes, Path(work, name), tab)


if __name__ == "__main__":
    main()
