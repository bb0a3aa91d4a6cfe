"""The noisy counts that a public site paid for, which anyone may have again for nothing."""

import pandas as pd

from dpreport.attributes.snapshot import Snapshot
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
        for label, count in zip(x.labels, x.counts, strict=True)
    ]
    return pd.DataFrame(rows, columns=["attribute", "value", "count", "low", "high"])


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
