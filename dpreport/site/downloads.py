"""The files that a release offers: its CSV files, its methods, and an entry for a registry."""

import datetime
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import yaml

from dpreport.model import Model, Share
from dpreport.notes import Note
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.spend import Spend
from dpreport.products.cap import restored
from dpreport.products.catalogue import PRODUCTS
from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.schema.domain import MISSING, MISSING_OR_OTHER
from dpreport.schema.snapshot import NoisyCounts, Snapshot
from dpreport.site import features
from dpreport.site.reader.files import release_files
from dpreport.site.view import slugs
from dpreport.spreadsheet import to_csv
from dpreport.studies.base import ExperimentResult, Sweep

RECOMMENDATION_COLUMNS = [
    *("attribute", "share", "experiment", "mechanism", "rule", "epsilon"),
    *("guaranteed_epsilon", "guarantee", "verdict", "coarse"),
]
BUDGET_COLUMNS = ["attribute", "share", "split", "epsilon", "misplaced"]
BAR_COLUMNS = ["share", "guaranteed_epsilon", "group", "rows", "example", "mean", "low", "high"]
PROFILE_COLUMNS = ["attribute", "type", "role", "rows", "missing", "distinct", "entropy"]
_UNKNOWN = "TO BE COMPLETED"
_HEADER = f"""\
# For OpenDP's registry of deployments: github.com/opendp/deployments-registry-data
# Fill in each "{_UNKNOWN}", and check data_curator_type (Government, Industry or Nonprofit).
"""


class MethodsStatement:
    """A statement of what the ledger holds for a release, and before any export, of its plan."""

    def __init__(self, report: Report, spends: Sequence[Spend]) -> None:
        exported = any(x.exports for x in spends)
        # A plan that no command would carry out has no figure to state.
        exported |= bool(report.outlook and not report.commanded)
        plan = [] if exported else [x for x in report.proposals if x.pending and x.cost]
        self.report, self.planned = report, bool(plan)
        planned = report.commanded or [x.cost for x in plan if x.cost]
        self.costs = [*(x.cost for x in spends), *(planned if plan else ())]
        shared = (y for x in spends for y in x.shares or [x.share])
        self.shares = list(dict.fromkeys([*shared, *(x.share for x in plan)]))
        self.mechanisms = list(dict.fromkeys(y for x in spends for y in x.mechanisms))
        self.total = report.accountant_with(self.shares).total(self.costs)

    @classmethod
    def of(cls, report: Report, ledger: Sequence[Spend]) -> "MethodsStatement | None":
        """The release's statement, or None where it has nothing to state or no guarantee."""
        own = [x for x in ledger if x.release == report.release]
        if any(x.unit != ("person" if report.person else "row") for x in own):
            return None
        statement = cls(report, own)
        promised = report.policy.accountant.promises(statement.total)
        return statement if statement.costs and promised else None

    @property
    def paragraph(self) -> str:
        report, total = self.report, self.total
        return Note(
            "statement.methods",
            products=[PRODUCTS[x].noun if x in PRODUCTS else x for x in self.shares],
            total=total.epsilon,
            delta=total.delta,
            presence=total.protects == "presence",
            person=bool(report.person),
            tuned=report.confidential and not report.commanded,
            conditional=self.planned
            and any(x.planned and x.guarantee == "conditional" for x in report.proposals),
            version=report.version,
        )

    def files(self) -> dict[str, bytes]:
        entry = yaml.safe_dump(self._entry(), allow_unicode=True, sort_keys=False)
        return {
            "methods.txt": f"{self.paragraph}\n".encode(),
            "registry.yaml": (_HEADER + entry).encode(),
        }

    def _entry(self) -> dict[str, Any]:
        report, total = self.report, self.total
        name = f"{report.title}, {report.release}"
        products = {PRODUCTS[x].product for x in self.shares if x in PRODUCTS}
        basic = {
            "name": name,
            "data_curators": [{"data_curator_name": _UNKNOWN, "data_curator_type": "Government"}],
            "description": str(self.paragraph),
            "intended_use": _UNKNOWN,
            "data_product_type": products.pop() if len(products) == 1 else "Dataset",
            "data_product_region": _UNKNOWN,
            "publication_date": report.date or datetime.date.today().isoformat(),
        }
        variant = {
            "variant_name": "Approximate DP" if total.delta else "Pure DP",
            "unprotected_quantities": "The number of rows." if total.shows_presence else "None.",
        }
        unit = "person" if report.person else "row"
        loss = {
            "privacy_unit": "Individual-level" if report.person else "Record-level",
            "privacy_unit_details": f"Neighbours differ in the {total.protects} of one {unit}.",
            "privacy_parameters": {"epsilon": total.epsilon, "delta": total.delta},
            "privacy_parameters_details": "As planned." if self.planned else "As charged.",
        }
        model = {
            # The steward holds the true rows, even where each is randomised by itself.
            "model_name": "Central",
            "release_type": "One release",
            "access_type": "Non-interactive",
        }
        drawn = f" Mechanisms: {', '.join(self.mechanisms)}." if self.mechanisms else ""
        implementation = {
            "mechanisms": f"dpreport {report.version}, with OpenDP's samplers.{drawn}",
            "composition": "The least of sequential and zero-concentrated composition."
            if report.policy.delta
            else "Sequential composition.",
        }
        return {
            "url_slug": re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-"),
            "deployment": {
                "basic": basic,
                "dp_variant": variant,
                "privacy_loss": loss,
                "deployment_model": model,
                "implementation": implementation,
                "administrative": {"status": "Draft", "registry_authors": [_UNKNOWN], "tier": 2},
            },
        }


def downloads(report: Report, statement: MethodsStatement | None) -> dict[str, bytes]:
    """Every file that a release's pages offer, by its path within the release's folder."""
    profile = [
        (x.name, x.type, x.role, x.rows, x.missing, x.spread.distinct, x.spread.entropy)
        for x in report.profile.columns
    ]
    allocations = report.budget.allocations if report.budget else []
    tables = {
        "recommendations.csv": _frame(report.recommendations, RECOMMENDATION_COLUMNS),
        "tables/profile.csv": pd.DataFrame(profile, columns=PROFILE_COLUMNS),
        "tables/budget.csv": _frame(allocations, BUDGET_COLUMNS),
        "shares.csv": _shares(report),
    }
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
    files = {path: to_csv(table) for path, table in tables.items()}
    return files | release_files(report) | (statement.files() if statement else {})


def snapshot_table(snapshot: Snapshot, confidence: float) -> pd.DataFrame:
    parts = []
    for x in snapshot.attributes:
        margin = round(ADDITIVE["geometric"].margin(x.scale, confidence))
        figures = restored(np.array(x.counts, np.float64), margin, snapshot.removed)
        parts.append(pd.DataFrame({"attribute": x.attribute, "value": _labels(x), **figures}))
    table = pd.concat(parts, ignore_index=True)
    return table.astype({x: np.int64 for x in figures if table[x].notna().all()})


def _labels(noisy: NoisyCounts) -> list[str]:
    """The cells' labels. In old snapshots the last cell holds only the blanks, and is named so."""
    if noisy.threshold is None or noisy.recounted:
        return noisy.labels
    return [MISSING if x == MISSING_OR_OTHER else x for x in noisy.labels]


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
    """What each product's targets would cost alone, and then the plan's, where that is known."""
    rows = [(x.product.name, x.planned, x.alone, x.verdict) for x in report.options if x.proposal]
    planned = [x for x in report.proposals if x.planned]
    costs = [x.cost for x in planned if x.cost]
    total = report.judgement.proposed if costs else None
    if done := [x for x in planned if x.done]:
        # A public report forecasts nothing that was published, and a total without that is too low.
        total = report.policy.accountant.total(costs) if all(x.cost for x in done) else None
    rows.append(("total", True, total, report.judgement.outcome))
    return pd.DataFrame(
        [(name, str(on).lower(), x and x.bound, x and x.delta, word) for name, on, x, word in rows],
        columns=["share", "planned", "epsilon", "delta", "verdict"],
    )


def _frame(records: Iterable[Model], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame([[getattr(x, name) for name in columns] for x in records], columns=columns)
