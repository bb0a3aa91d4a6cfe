"""What the table looks like, and how large a sample of it would need to be."""

import math

from dpreport.report.figures import value_ranks
from dpreport.report.view import Page, View
from dpreport.results import Report

# Standard normal quantiles, to the three decimals that published sample sizes use.
Z = {0.95: 1.960, 0.99: 2.576}
MARGINS = (0.05, 0.03, 0.01, 0.005, 0.003)


def cochran(z: float, margin: float, share: float = 0.5) -> int:
    """The sample that measures a share to within `margin`: Z² p (1 − p) / e²."""
    return round(z**2 * share * (1 - share) / margin**2)


def profile_page(report: Report) -> Page:
    attributes = {histogram.name for histogram in report.histograms}
    ranked = [x for x in report.profile.columns if x.name in attributes and x.spread.ranks]
    rows = report.profile.rows
    context = {
        "attributes": attributes,
        "ranked": sorted(ranked, key=lambda x: -x.spread.distinct),
        "ranks": value_ranks(ranked),
        "samples": {margin: [cochran(z, margin) for z in Z.values()] for margin in MARGINS},
        "margin": min(Z[0.95] / 2 / math.sqrt(max(rows, 1)), 0.5),
    }
    return Page("profile.html", "Profile", View("pages/profile.html", context))
