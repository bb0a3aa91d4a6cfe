"""A page for any one-attribute experiment: an error curve and a table for each sweep."""

from dpreport.experiments.sweep import SweepResult
from dpreport.report.figures import error_curve
from dpreport.report.view import View
from dpreport.results import Report


def page(result: SweepResult, report: Report) -> View:
    curves = [
        (sweep, name, error_curve(sweep, name))
        for sweep in getattr(result, "sweeps", [])
        for name in list(sweep.metrics)[:1]
    ]
    return View("experiments/plain.html", {"curves": curves})
