"""The CSV files of a release."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import pandas as pd

from dpreport.model import Model, Share
from dpreport.privacy.additive import ADDITIVE
from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.schema.domain import MISSING, MISSING_OR_OTHER
from dpreport.schema.snapshot import NoisyCounts, Snapshot
from dpreport.site import features
from dpreport.site.products.statistics import published
from dpreport.site.view import Page, View, slugs
from dpreport.spreadsheet import to_csv
from dpreport.studies.base import ExperimentResult, Sweep

# A page shows this many of an attribute's cells. The CSV file has them all.
MOST_SHOWN = 200
RECOMMENDATION_COLUMNS = [
    *("attribute", "share", "experiment", "mechanism", "rule", "epsilon"),
    *("guaranteed_epsilon", "guarantee", "verdict", "coarse"),
]
BUDGET_COLUMNS = ["attribute", "share", "split", "epsilon", "misplaced"]
BAR_COLUMNS = ["share", "guaranteed_epsilon", "group", "rows", "example", "mean", "low", "high"]
PROFILE_COLUMNS = ["attribute", "type", "role", "rows", "missing", "distinct", "entropy"]


def snapshot_table(snapshot: Snapshot, confidence: float) -> pd.DataFrame:
    rows = [
        (x.attribute, label, count, count - margin, count + margin)
        for x in snapshot.attributes
        for margin in [round(ADDITIVE["geometric"].margin(x.scale, confidence))]
        for label, count in zip(_labels(x), x.counts, strict=True)
    ]
    return pd.DataFrame(rows, columns=["attribute", "value", "count", "low", "high"])


def _labels(noisy: NoisyCounts) -> list[str]:
    """The cells' labels. In old snapshots the last cell holds only the blanks, and is named so."""
    if noisy.threshold is None or noisy.recounted:
        return noisy.labels
    return [MISSING if x == MISSING_OR_OTHER else x for x in noisy.labels]


def snapshot_page(report: Report, snapshot: Snapshot) -> Page:
    table = snapshot_table(snapshot, report.policy.confidence)
    context = {
        "margin": int((table["high"] - table["count"]).max()),
        "tables": [
            (x, table[table["attribute"] == x.attribute][:MOST_SHOWN].to_dict("records"))
            for x in snapshot.attributes
        ],
    }
    return Page("snapshot.html", "Counts", View("pages/snapshot.html", context))


def csv_files(report: Report) -> dict[str, bytes]:
    """Every CSV file, by its path within the release's folder."""
    profile = [
        (x.name, x.type, x.role, x.rows, x.missing, x.spread.distinct, x.spread.entropy)
        for x in report.profile.columns
    ]
    allocations = report.budget.allocations if report.budget else []
    tables = {
        "recommendations.csv": _frame(report.recommendations, RECOMMENDATION_COLUMNS),
        "tables/profile.csv": pd.DataFrame(profile, columns=PROFILE_COLUMNS),
        "tables/budget.csv": _frame(allocations, BUDGET_COLUMNS),
    }
    tables |= {"shares.csv": _shares(report), **published.tables(report)}
    for _, own in features.gather("tables", report):
        tables |= own
    if report.snapshot:
        tables["snapshot.csv"] = snapshot_table(report.snapshot, report.policy.confidence)
    for result in report.experiments:
        tables |= {path: make() for path, make in tables_of(result).items()}
    histograms = {x.name: x for x in report.histograms}
    for name, slug in slugs(histograms).items():
        advice = [x for x in report.recommendations if x.attribute == name]
        if curves := {x.share: x.curve for x in advice if x.curve}:
            errors, bars = slider_files(slug)
            tables[errors] = pd.concat(_errors(*x) for x in curves.items())
            tables[bars] = pd.DataFrame(_bars(curves, histograms[name]), columns=BAR_COLUMNS)
    return {path: to_csv(table) for path, table in tables.items()}


def tables_of(result: ExperimentResult) -> dict[str, Callable[[], pd.DataFrame]]:
    """The path of each of an experiment's files, and the method that makes its table."""
    methods = {
        "tables/{}.csv": "table",
        "tables/{}-weights.csv": "weights_table",
        "tables/sliders/{}-overall.csv": "overall_table",
        "tables/sliders/{}-statistics.csv": "statistics_table",
    }
    return {
        path.format(result.name): getattr(result, method)
        for path, method in methods.items()
        if hasattr(result, method)
    }


def slider_files(slug: str) -> list[str]:
    """The paths of the figures that an attribute's sliders move through."""
    return [f"tables/sliders/{slug}-{part}.csv" for part in ("errors", "bars")]


def _errors(share: Share, curve: Sweep) -> pd.DataFrame:
    table = curve.table().drop(columns=["epsilon", "sensitivity"])
    table.insert(1, "share", share)
    return table


def _bars(curves: Mapping[Share, Sweep], histogram: Histogram) -> Iterator[tuple[object, ...]]:
    for share, curve in curves.items():
        for epsilon, x in zip(curve.epsilon, curve.previews, strict=False):
            noisy = x.example, x.band.mean, x.band.low, x.band.high
            for bar in zip(histogram.labels, histogram.counts, *noisy, strict=True):
                yield share, epsilon, *bar


def _shares(report: Report) -> pd.DataFrame:
    """What each way that was tried would cost alone, and then the plan's total."""
    judged = report.judgement
    rows = [(x.product.name, x.planned, x.alone, x.verdict) for x in report.options if x.proposal]
    planned, total = [x for x in report.proposals if x.planned], judged.proposed
    if any(x.done for x in planned):
        total = report.policy.accountant.total(x.cost for x in planned if x.cost)
    rows.append(("total", True, total, judged.outcome))
    return pd.DataFrame(
        [(name, str(on).lower(), x and x.bound, x and x.delta, word) for name, on, x, word in rows],
        columns=["share", "planned", "epsilon", "delta", "verdict"],
    )


def _frame(records: Iterable[Model], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame([[getattr(x, name) for name in columns] for x in records], columns=columns)
