"""From a release in format 1 to format 2, which format 3 only adds to.

Format 1 stored no verdict, and each render worked it out again. The rule that it used is kept
here, flaws and all, because that is the verdict that was signed. Never correct it.
"""

import math

from dpreport.privacy.accountant import Total
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.proposal import Recommendation
from dpreport.release.store.formats import Fields
from dpreport.results.verdict import Code, Judgement

_NOTHING = {"counts": 0, "records": 0, "delta": 0, "unbounded": False}


def upgrade(stored: Fields) -> Fields:
    report = stored["report"]
    budget, rows = report.get("budget"), report["recommendations"]
    spent = _NOTHING | (budget["spent"] if budget else {})
    total = _total(_added(spent, rows))
    conflicts = len({x["attribute"] for x in rows if x["verdict"] == "conflict"})
    advice = [Recommendation.model_validate(x) for x in rows]
    proposals = (x.gather(advice) for x in PRODUCTS.values() if isinstance(x, PerAttribute))
    added = {
        "policy": {"protects": "values", "delta": None} | report["policy"],
        "proposals": [x.replace(planned=True) for x in proposals if x],
        # Its δ had already been converted to one for values.
        "spent": [
            PrivacyLoss.pure(None if spent["unbounded"] else spent["counts"]),
            PrivacyLoss(epsilon=spent["records"], delta=spent["delta"], neighbours="values"),
        ],
        "judgement": Judgement(
            verdict=_verdict(total, rows, conflicts, report["policy"].get("total_epsilon")),
            spent=_total(spent),
            proposed=_total(_added(_NOTHING, rows)),
            total=total,
            conflicts=conflicts,
        ),
    }
    if budget:
        added["budget"] = budget | {
            x: _total(_NOTHING | budget[x]) for x in ("recommended", "spent")
        }
    return stored | {"report": report | added}


def _added(total: Fields, rows: list[Fields]) -> Fields:
    for row in rows:
        if (epsilon := row["guaranteed_epsilon"]) is not None:
            share = row["share"]
            delta = row["delta"] * (1 + math.exp(min(epsilon, 700)) if share == "counts" else 1)
            total = total | {
                share: round(total[share] + epsilon, 12),
                "delta": min(1.0, total["delta"] + delta),
            }
    return total


def _total(old: Fields) -> Total:
    bound = None if old["unbounded"] else round(old["records"] + 2 * old["counts"], 12)
    return Total(bound=bound, delta=old["delta"], central=old["counts"], local=old["records"])


def _verdict(total: Total, rows: list[Fields], conflicts: int, limit: float | None) -> Code:
    tests: dict[Code, bool] = {
        "no-guarantee": total.unbounded,
        "over-limit": limit is not None and total.epsilon > limit,
        "conflict": conflicts > 0,
        "no-recommendation": all(x["guaranteed_epsilon"] is None for x in rows),
        "weak-within": total.epsilon > 3 and limit is not None,
        "weak": total.epsilon > 3,
        "no-limit": limit is None,
        "incomplete": any(x["verdict"] == "not-computable" for x in rows),
        "conditional": any(x["guarantee"] == "conditional" for x in rows),
        "within": True,
    }
    return next(code for code, holds in tests.items() if holds)
