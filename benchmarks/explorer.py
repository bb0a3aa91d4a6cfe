"""The explorer on the 17-column credit example: the page's size, and the time a slider step takes.

DPREPORT_REFERENCE_DATA names the folder of reference tables.
"""

import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import dpreport, show
from tests.browser import Tab, chromium
from tests.papers import paper_config

VIEWS = ("Data", "Means", "Distributions", "Distance", "Row privacy", "Column privacy")
STEPS = [0, 1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1] * 2

# From the slider's event until the charts on screen have redrawn and the frame is painted.
STEP = """async (position) => {
  const slider = document.querySelector('[data-control="step"]');
  const start = performance.now();
  slider.value = position;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
  await Promise.all([...dpreport.charts.values()].map((chart) => chart.queue));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def main() -> None:
    if not (folder := os.environ.get("DPREPORT_REFERENCE_DATA")):
        print("Skipped: DPREPORT_REFERENCE_DATA does not name the folder of reference tables.")
        return
    with (
        tempfile.TemporaryDirectory() as work,
        chromium(frugal=False) as browser,
        Tab(browser) as tab,
    ):
        site = Path(work, "site")
        dpreport("build", paper_config("dobrota-credit", folder, work), "--out", site)
        page = Path(site, "draft", "experiments", "explorer.html")
        own = [page, *Path(site, "_static").rglob("*.css"), *Path(site, "_static").rglob("*.js")]
        size = sum(x.stat().st_size for x in own if x.name != "vega.js")
        show("Credit explorer without the chart library, MB", size / 1e6, under=3)
        tab.open(page)
        for view in VIEWS:
            tab.choose("view", view)
            tab.page.locator(".explorer-view:visible").evaluate("(x) => x.scrollIntoView()")
            tab.settle()
            times = [tab.page.evaluate(STEP, step) for step in STEPS]
            show(f"Slider step in the {view} view, median ms", statistics.median(times), under=100)


if __name__ == "__main__":
    main()
