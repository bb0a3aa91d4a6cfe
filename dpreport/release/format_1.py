"""From a release in format 1 to format 2, as plain JSON, with nothing borrowed from today's code.

Format 1 stored no verdict, and each render worked it out again. The rule that it used is kept
here, flaws and all, because that is the verdict that was signed. Never correct it.
"""

import math
from typing import Any

Fields = dict[str, Any]

_NOTHING = {"counts": 0, "records": 0, "delta": 0, "unbounded": False}


def upgrade(stored: Fields) -> Fields:
    report = stored["report"]
    budget, rows = report.get("budget"), report["recommendations"]
    spent = _NOTHING | (budget["spent"] if budget else {})
    total = _total(_added(spent, rows))
    conflicts = len({x["attribute"] for x in rows if x["verdict"] == "conflict"})
    by_share = ([x for x in rows if x["share"] == share] for share in ("counts", "records"))
    added = {
        "policy": {"protects": "values", "delta": None} | report["policy"],
        "proposals": [_proposal(x) for x in by_share if x],
        # Its δ had already been converted to one for values.
        "spent": [
            {"epsilon": None if spent["unbounded"] else spent["counts"], "neighbours": "presence"},
            {"epsilon": spent["records"], "delta": spent["delta"], "neighbours": "values"},
        ],
        "judgement": {
            "verdict": _verdict(total, rows, conflicts, report["policy"].get("total_epsilon")),
            "spent": _total(spent),
            "proposed": _total(_added(_NOTHING, rows)),
            "total": total,
            "conflicts": conflicts,
        },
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


def _total(old: Fields) -> Fields:
    bound = None if old["unbounded"] else round(old["records"] + 2 * old["counts"], 12)
    sums = {"central": old["counts"], "local": old["records"]}
    return {"bound": bound, "delta": old["delta"], "protects": "values", **sums}


def _verdict(total: Fields, rows: list[Fields], conflicts: int, limit: float | None) -> str:
    epsilon = math.inf if total["bound"] is None else total["bound"]
    tests = {
        "no-guarantee": total["bound"] is None,
        "over-limit": limit is not None and epsilon > limit,
        "conflict": conflicts > 0,
        "no-recommendation": all(x["guaranteed_epsilon"] is None for x in rows),
        "weak-within": epsilon > 3 and limit is not None,
        "weak": epsilon > 3,
        "no-limit": limit is None,
        "incomplete": any(x["verdict"] == "not-computable" for x in rows),
        "conditional": any(x["guarantee"] == "conditional" for x in rows),
        "within": True,
    }
    return next(code for code, holds in tests.items() if holds)


def _proposal(rows: list[Fields]) -> Fields:
    """One share's recommendations as a planned proposal, since format 1 planned them all."""
    answered = [x for x in rows if x["guaranteed_epsilon"] is not None]
    errors = [x["targets"].get("misplaced") if x["rule"] == "target" else None for x in answered]
    wrong = [x["wrong_rows"] for x in answered if x["wrong_rows"] is not None]
    accuracy = {
        "code": "ways.histograms",
        "misplaced": max(filter(None, errors), default=None) if all(errors) else None,
        "wrong": max(wrong, default=None),
    }
    conditional = any(x["guarantee"] == "conditional" for x in rows)
    return {
        "share": rows[0]["share"],
        "planned": True,
        "cost": _loss(answered) if answered else None,
        "guarantee": "conditional" if conditional else "formal",
        "accuracy": accuracy if answered else {"code": "ways.no-answer"},
        "conflicts": [
            {
                "subject": x["attribute"],
                "epsilon": x["guaranteed_epsilon"],
                "limit": x["ceiling"],
                "reason": x["reason"],
            }
            for x in rows
            if x["verdict"] == "conflict"
        ],
        "unanswered": [
            {"name": x["attribute"], "reason": x["reason"]}
            for x in rows
            if x["verdict"] == "not-computable" and x["reason"]
        ],
        "flags": [
            f"--each={x['attribute']}={x['guaranteed_epsilon']:g}:{x['mechanism']}"
            for x in answered
        ],
    }


def _loss(rows: list[Fields]) -> Fields:
    """The privacy loss of one share. Only Gaussian counts had a δ, and they have one in all."""
    return {
        "epsilon": round(math.fsum(x["guaranteed_epsilon"] for x in rows), 12),
        "delta": max(x["delta"] for x in rows),
        "rho": math.fsum(_rho(x["guaranteed_epsilon"], x["delta"]) for x in rows),
        "neighbours": "presence" if rows[0]["share"] == "counts" else "values",
    }


def _rho(epsilon: float, delta: float) -> float:
    """The ρ of pure noise, or with a δ, of the analytic Gaussian (Balle and Wang 2018)."""
    if not delta:
        return epsilon**2 / 2
    low, high = 0.0, epsilon + 100
    for _ in range(100):
        rho = (low + high) / 2
        near, far = (math.erfc((epsilon + x) / math.sqrt(4 * rho)) / 2 for x in (-rho, rho))
        too_much = near - math.exp(min(epsilon, 700)) * far > delta
        low, high = (low, rho) if too_much else (rho, high)
    return high
