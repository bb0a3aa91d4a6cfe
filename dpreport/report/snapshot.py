"""The noisy counts that a public site paid for, which anyone may have again for nothing."""

import pandas as pd

from dpreport.attributes.domain import MISSING, MISSING_OR_OTHER
from dpreport.attributes.snapshot import NoisyCounts, Snapshot
from dpreport.mechanisms.additive import ADDITIVE
from dpreport.report.view import Page, View
from dpreport.results import Report

# A page shows this many of an attribute's cells. The CSV file has them all.
MOST_SHOWN = 200


def snapshot_table(snapshot: Snapshot, confidence: float) -> pd.DataFrame:
    rows = [
        (x.attribute, label, count, count - margin, count + margin)
        for x in snapshot.attributes
        for margin in [round(ADDITIVE["geometric"].margin(x.scale, confidence))]
        for label, count in zip(_labels(x), x.counts, strict=True)
    ]
    return pd.DataFrame(rows, columns=["attribute", "value", "count", "low", "high"])


def _labels(noisy: NoisyCounts) -> list[str]:
    """A cell that an earlier version left the other labels out of is named for what it holds."""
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
