"""The randomized-response explorer: one slider, and six views of what the noise does."""

import math

import numpy as np

from dpreport.results import Report
from dpreport.site.studies.response import charts
from dpreport.site.studies.response.panels import Figures, columns_of, panels_of
from dpreport.site.view import View
from dpreport.studies.response.result import ResponseResult
from dpreport.wording import interval, percent

QUESTION = "What does swapping each person’s value at random do?"

# The page holds a line for each step, mechanism and column. Past this many it skips steps.
MOST_LINES = 2_500
FEWEST_STEPS = 5
MOST_SPOKES = 24
SCORES = {
    "changed": "Cells changed",
    "misplaced": "Histogram error",
    "commonest_share": "Top five values still on top",
}


def page(result: ResponseResult, report: Report) -> View:
    if not result.sweeps or result.sample is None:
        return View("studies/response/empty.html")
    grid = result.sweeps[0].epsilon
    most = max(MOST_LINES // len(result.sweeps), FEWEST_STEPS)
    steps = np.linspace(0, len(grid) - 1, min(most, len(grid))).round().astype(int).tolist()
    nominals = [grid[step] for step in steps]
    columns = columns_of(result, report)
    panels = panels_of(result, columns, steps)
    # The page opens on a mechanism that could be recommended, if there is one.
    first = max(panels, key=lambda x: (bool(x.guaranteed), x.overall.gives_rows))
    rows = len(result.sample.columns[0].original)
    context = {
        "result": result,
        "nominals": nominals,
        "steps": steps,
        "skipped_steps": len(grid) - len(steps),
        "start": min(range(len(nominals)), key=lambda i: abs(math.log(nominals[i]))),
        "first": first,
        "columns": columns,
        "numeric": [x for x in columns if x.numeric],
        "panels": panels,
        "by_name": {x.name: x for x in panels},
        "conditional": [x.name for x in columns if not x.histogram.declared],
        "sample_rows": rows,
        "most_spokes": MOST_SPOKES,
        "charts": charts,
        "scores": SCORES,
    }
    data = {
        "mostSpokes": MOST_SPOKES,
        # By mechanism; then for the whole table, and each column.
        "scores": [[_scores(x.figures), *(_scores(y.figures) for y in x.lines)] for x in panels],
        "columns": [
            {
                "name": sample.attribute,
                "numeric": column.numeric,
                "labels": sample.labels,
                "places": sample.places,
                "original": sample.original,
                "protected": [
                    {"kept": run.kept, "changed": [run.changed[step] for step in steps]}
                    if (run := sample.protected.get(panel.name))
                    else None
                    for panel in panels
                ],
            }
            for column, sample in zip(columns, result.sample.columns, strict=True)
        ],
    }
    return View(
        "studies/response/page.html",
        context,
        scripts=("studies/response/explorer.js",),
        styles=("studies/response/explorer.css",),
        data=data,
    )


def _scores(figures: Figures) -> dict[str, list[list[str]]]:
    """What each card reads at each step: its figure, and the ends of its range."""
    return {x: [interval(*step, percent) for step in figures[x]] for x in SCORES if x in figures}
