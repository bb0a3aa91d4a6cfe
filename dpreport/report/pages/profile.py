"""What the table looks like."""

from dpreport.report.figures import value_ranks
from dpreport.report.sample_size import sampling
from dpreport.report.view import Page, View
from dpreport.results import Report


def profile_page(report: Report) -> Page:
    attributes = {histogram.name for histogram in report.histograms}
    ranked = [x for x in report.profile.columns if x.name in attributes and x.spread.ranks]
    context = {
        "attributes": attributes,
        "ranked": sorted(ranked, key=lambda x: -x.spread.distinct),
        "ranks": value_ranks(ranked),
        "sampling": sampling(report.profile.rows),
    }
    return Page("profile.html", "Profile", View("pages/profile.html", context))
