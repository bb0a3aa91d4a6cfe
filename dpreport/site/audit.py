"""An audit's page and CSV file. The page is whole without scripts, and carries its own styles."""

from base64 import b64encode
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from dpreport.auditing.attacks.contest import FALSE_ALARMS, MEASURES, Finding, Rate
from dpreport.auditing.result import Audit
from dpreport.metrics.usefulness import Usefulness
from dpreport.model import significant
from dpreport.site import rendering
from dpreport.site.audit_verdicts import ATTACKS, grade, headline
from dpreport.site.folder import CONFIDENTIAL, INDEX, replace_folder
from dpreport.site.rendering import render
from dpreport.site.writing import check_single_file, inlined, save_single_file
from dpreport.spreadsheet import to_csv

CSV = "audit.csv"
COLUMNS = ["measure", "columns", "value", "low", "high", "baseline", "verdict"]
DETAILS = ["attack", "control", "tries", "success"]
_WORST_PAIRS = 50


def write_audit(audit: Audit, site: Path | None, single_file: Path | None) -> None:
    if site is None and single_file is None:
        return
    table = to_csv(audit_table(audit))
    if site is not None:
        files = {INDEX: _page(audit, CSV).encode(), CSV: table}
        replace_folder(site, files | CONFIDENTIAL, "audit")
    if single_file is not None:
        check_single_file(single_file, "audit")
        page = _page(audit, f"data:text/csv;base64,{b64encode(table).decode()}")
        save_single_file(single_file, page, confidential=True)


def audit_table(audit: Audit) -> pd.DataFrame:
    """Each measure's overall row, with `columns` blank, and then its parts."""
    rows = [*_usefulness_rows(audit.usefulness)]
    for measure in MEASURES:
        overall = audit.leaks.overall(measure)
        blank = {"measure": measure, "verdict": "not-measured"}
        rows.append(_row(overall) | {"columns": ""} if overall else blank)
        rows += map(_row, audit.leaks.of(measure))
    return pd.DataFrame(rows, columns=COLUMNS + DETAILS).astype({"tries": "Int64"})


def _row(finding: Finding) -> dict[str, Any]:
    unknown = ("value", "low", "high") if finding.verdict == "not-measured" else ()
    return finding.model_dump(exclude=set(unknown)) | {"columns": "; ".join(finding.columns)}


def _usefulness_rows(scores: Usefulness | None) -> Iterator[dict[str, Any]]:
    for measure in ("singles", "pairs", "triples"):
        row: dict[str, Any] = {"measure": measure}
        if not scores or getattr(scores.shared, measure) is None:
            yield row | {"verdict": "not-measured"}
            continue
        value, baseline = (getattr(x, measure) for x in (scores.shared, scores.fresh))
        yield row | {"value": value, "baseline": baseline}
        for names, value, baseline in _worst(scores, measure):
            yield row | {"columns": "; ".join(names), "value": value, "baseline": baseline}
    if not (model := scores.prediction if scores else None):
        yield {"measure": "model", "verdict": "not-measured"}
        return
    low, high = significant(Rate(model.shared, model.tested).limits(0.025))
    row = {"measure": "model", "value": model.shared, "baseline": model.real}
    row |= {"low": low, "high": high}
    yield from (row, row | {"columns": model.target})


def _worst(scores: Usefulness, measure: str) -> list[tuple[list[str], float, float]]:
    """Columns or pairs with their distance and a fresh sample's, furthest beyond that first."""
    names, ours, fresh = scores.shared.names, scores.shared.by_pair, scores.fresh.by_pair
    places = range(len(names))
    cells = {"singles": [(x, x) for x in places], "pairs": [*combinations(places, 2)]}
    ranked = sorted(cells.get(measure, []), key=lambda x: fresh[x[0]][x[1]] - ours[x[0]][x[1]])
    kept = ranked[:_WORST_PAIRS] if measure == "pairs" else ranked
    return [([names[x] for x in sorted({a, b})], ours[a][b], fresh[a][b]) for a, b in kept]


def _page(audit: Audit, csv: str) -> str:
    scores = audit.usefulness
    return render(
        "audit/page.html",
        audit=audit,
        leaks=audit.leaks,
        headline=headline(audit),
        grade=grade(scores),
        attacks=ATTACKS,
        false_alarms=FALSE_ALARMS,
        worst={x: _worst(scores, x) if scores else [] for x in ("singles", "pairs")},
        csv=csv,
        **inlined(rendering.SCRIPTS, [*rendering.STYLES, "audit/page.css"]),
    )
