"""What Jupyter shows for a report and for a recommendation.

Each is a whole page in a sandboxed frame, so it needs no network and shares no style or script with
the notebook. A viewer that drops the frame still shows the warning above it.
"""

from dataclasses import dataclass

from dpreport.model import displayed
from dpreport.products.proposal import Recommendation
from dpreport.results import Report
from dpreport.site import features, rendering
from dpreport.site.figures import target_curves
from dpreport.site.pages.summary import summary_page
from dpreport.site.rendering import Body, render
from dpreport.site.view import Links, slugs
from dpreport.site.writing import inlined

_SAVED = "Clear this output before you share or commit the notebook."
# In pixels. A sandboxed frame cannot size itself to what it holds.
_SUMMARY, _WORDS, _CHART = 720, 170, 370


@dataclass(frozen=True)
class _NoLinks(Links):
    """Empty addresses, since a notebook has no other page to lead to."""

    def site(self, path: str) -> str:
        return ""

    def page(self, name: str, anchor: str = "") -> str:
        return ""


@displayed.register
def _report(report: Report) -> dict[str, str]:
    links = _NoLinks("", "", slugs(x.name for x in report.histograms))
    headlines = dict(features.gather("headline", report))
    body = Body.of(summary_page(report, None, headlines, {}), report, links)
    # Users' text cannot match: its quotation marks are escaped.
    page = _page(str(body.html).replace(' href=""', ""), body.scripts, body.styles)
    warning = f"Confidential: computed from the true data. {_SAVED}" if report.confidential else ""
    return _bundle(f"Summary of {report.title}", page, _SUMMARY, warning)


@displayed.register
def _recommendation(row: Recommendation) -> dict[str, str]:
    curves = target_curves(row)
    html = render("notebook/recommendation.html", row=row, curves=curves)
    page = _page(
        html, [rendering.LIBRARY, *rendering.SCRIPTS] if curves else [], [*rendering.STYLES]
    )
    # A recommendation does not know which report it came from.
    warning = f"Confidential, unless from a public report or open data. {_SAVED}"
    title = f"Recommendation for {row.attribute}, as {row.share}"
    return _bundle(title, page, _WORDS + _CHART * len(curves), warning)


def _page(html: str, scripts: list[str], styles: list[str]) -> str:
    return render("notebook/page.html", html=html, **inlined(scripts, styles))


def _bundle(title: str, page: str, height: int, warning: str) -> dict[str, str]:
    """The output by media type. With no plain text, Jupyter would store a repr of every figure."""
    frame = render("notebook/frame.html", title=title, page=page, height=height, warning=warning)
    return {"text/html": str(frame), "text/plain": f"{title}. {warning}".strip()}
