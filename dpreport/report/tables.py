"""The CSV files of a release."""

from collections.abc import Callable, Iterable

import pandas as pd

from dpreport.experiments.result import ExperimentResult
from dpreport.model import Model
from dpreport.results import Report
from dpreport.spreadsheet import as_text

RECOMMENDATION_COLUMNS = [
    *("attribute", "share", "experiment", "mechanism", "rule", "epsilon"),
    *("guaranteed_epsilon", "guarantee", "verdict"),
]
BUDGET_COLUMNS = ["attribute", "share", "split", "epsilon", "misplaced"]
PROFILE_COLUMNS = ["attribute", "type", "role", "rows", "missing", "distinct", "entropy"]


def csv_files(report: Report) -> dict[str, bytes]:
    """By path within the release's folder."""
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
    for result in report.experiments:
        tables |= {path: make() for path, make in tables_of(result).items()}
    return {path: to_csv(table) for path, table in tables.items()}


def tables_of(result: ExperimentResult) -> dict[str, Callable[[], pd.DataFrame]]:
    """The path of each of an experiment's files, and the method that makes its table."""
    methods = {"": "table", "-weights": "weights_table"}
    return {
        f"tables/{result.name}{suffix}.csv": getattr(result, method)
        for suffix, method in methods.items()
        if hasattr(result, method)
    }


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    words = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{name: table[name].map(as_text) for name in words})
    return safe.to_csv(index=False, lineterminator="\r\n").encode()


def _frame(records: Iterable[Model], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame([[getattr(x, name) for name in columns] for x in records], columns=columns)
