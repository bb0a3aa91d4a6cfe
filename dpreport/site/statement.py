"""What a publisher says of a release: its methods, and an entry for OpenDP's registry."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from dpreport.notes import Note
from dpreport.privacy.accountant import Total
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products.catalogue import PRODUCTS
from dpreport.results import Report
from dpreport.site.tables import csv_files

_UNKNOWN = "TO BE COMPLETED"
_HEADER = f"""\
# For OpenDP's registry of deployments: github.com/opendp/deployments-registry-data
# Fill in each "{_UNKNOWN}", and check data_curator_type (Government, Industry or Nonprofit).
"""


@dataclass(frozen=True)
class MethodsStatement:
    """A statement of what the ledger holds for a release, and before any export, of its plan."""

    report: Report
    costs: Sequence[PrivacyLoss]
    shares: Sequence[str]
    mechanisms: Sequence[str]
    planned: bool

    @classmethod
    def of(cls, report: Report, ledger: Sequence[Spend]) -> "MethodsStatement | None":
        """The release's statement, or None where it has nothing to state or no guarantee."""
        own = [x for x in ledger if x.release == report.release]
        if any(x.unit != ("person" if report.person else "row") for x in own):
            return None
        exported = any(x.what == "export" for x in own)
        plan = [] if exported else [x for x in report.proposals if x.pending and x.cost]
        statement = cls(
            report,
            costs=[*(x.cost for x in own), *(x.cost for x in plan if x.cost)],
            shares=list(dict.fromkeys([*(x.share for x in own), *(x.share for x in plan)])),
            mechanisms=list(dict.fromkeys(y for x in own for y in x.mechanisms)),
            planned=bool(plan),
        )
        promised = report.policy.accountant.promises(statement.total)
        return statement if statement.costs and promised else None

    @property
    def total(self) -> Total:
        return self.report.accountant_with(self.shares).total(self.costs)

    @property
    def paragraph(self) -> str:
        report, total = self.report, self.total
        return Note(
            "statement.methods",
            products=[PRODUCTS[x].noun if x in PRODUCTS else x for x in self.shares],
            total=total.epsilon,
            delta=total.delta,
            presence=total.protects == "presence",
            rows=report.rows_per_person if report.person else None,
            tuned=report.snapshot is None and not report.open,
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
    """Every file that a release's pages offer."""
    return csv_files(report) | (statement.files() if statement else {})
