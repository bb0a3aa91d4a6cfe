"""A report as a folder of pages, as one HTML file that needs nothing beside it, or in Jupyter.

Jupyter gets a whole page in a sandboxed frame, which needs no network and shares no style or script
with the notebook. A viewer that drops the frame still shows the warning above it.
"""

import json
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from dpreport.model import displayed
from dpreport.products.proposal import Recommendation
from dpreport.results import DRAFT, Report
from dpreport.site import features, folder, rendering
from dpreport.site.downloads import MethodsStatement, downloads
from dpreport.site.figures import target_curves
from dpreport.site.folder import CONFIDENTIAL
from dpreport.site.history import Account, history_page
from dpreport.site.pages import pages_of, summary_page
from dpreport.site.products.statistics.published import for_readers
from dpreport.site.reader.pages import series
from dpreport.site.rendering import POLICY, Body, inlined, render
from dpreport.site.view import InlineLinks, Links, Page, slugs

LATEST = "latest"
_SAVED = "Clear this output before you share or commit the notebook."
# In pixels. A sandboxed frame cannot size itself to what it holds.
_SUMMARY, _WORDS, _CHART = 720, 170, 370


def write_site(
    out: Path, draft: Report | None, releases: Sequence[Report], account: Account
) -> None:
    """Replace the site in `out`. `releases` are oldest first, and all of one audience."""
    reports = [*releases, *([draft] if draft else [])]
    if len({report.audience for report in reports}) != 1:
        raise ValueError("A site needs at least one report, and all of one audience.")
    confidential = any(report.confidential for report in reports)
    # Without .nojekyll, GitHub Pages would hide a folder whose name starts with an underscore.
    files = {".nojekyll": b"", **(CONFIDENTIAL if confidential else {})}
    assets = {rendering.LICENCES}

    def add(path: str, page: Page, report: Report, *, confidential: bool) -> None:
        links = Links(path, report.release, slugs(x.name for x in report.histograms))
        body = Body(page, report, links)
        assets.update(body.scripts, body.styles)
        files[path] = render(
            "site.html",
            body=body,
            report=report,
            links=links,
            location=rendering.location,
            policy=POLICY.format("'self'", "'self'"),
            releases=[x for x in reversed(reports) if x.release != DRAFT],
            has_draft=reports[-1].release == DRAFT,
            confidential=confidential,
            account=account,
        ).encode()

    # A series and the history draw on every release, so one confidential release marks them.
    for report, page, table in series(releases):
        add(page.path, page, report, confidential=confidential)
        files[page.path.removesuffix("html") + "csv"] = table
    # The site opens on the newest published figures, or else on the newest summary.
    front = next((x for x in reversed(reports) if for_readers(x)), reports[-1])
    for i, report in enumerate(reports):
        statement = MethodsStatement.of(report, account.ledger)
        pages = pages_of(report, releases[:i], statement, account)
        files |= {f"{report.release}/{x}": y for x, y in downloads(report, statement).items()}
        for page in pages:
            for path in (page.path, *page.aliases):
                add(f"{report.release}/{path}", page, report, confidential=report.confidential)
        if report is front:
            add("index.html", pages[0], report, confidential=report.confidential)
    if releases:
        history = history_page(releases, account, releases[-1].audience)
        add(history.path, history, releases[-1], confidential=confidential)
        # Links are relative, so the copies of the newest release's files point at each other.
        newest = releases[-1].release
        own = {path: x for path, x in files.items() if path.startswith(f"{newest}/")}
        files |= {LATEST + path.removeprefix(newest): x for path, x in own.items()}
        files["versions.json"] = _versions(releases)
    files |= {rendering.location(x): rendering.text(x).encode() for x in assets}
    folder.replace_folder(out, files, reports[0].audience)


def _versions(releases: Sequence[Report]) -> bytes:
    versions = [
        {"version": x.release, "title": x.title, "date": x.date, "aliases": [] if age else [LATEST]}
        for age, x in enumerate(reversed(releases))
    ]
    return json.dumps(versions, indent=2).encode() + b"\n"


def write_single_file(
    path: Path, report: Report, releases: Sequence[Report], account: Account
) -> None:
    """One report, with its charts, its CSV files and the ledger, as one HTML file."""
    statement = MethodsStatement.of(report, account.ledger)
    names = slugs(x.name for x in report.histograms)
    links = InlineLinks("", "", names, downloads(report, statement))
    before = list(takewhile(lambda x: x.release != report.release, releases))
    pages = pages_of(report, before, statement, account)
    if has_ledger := bool(account.ledger) or for_readers(report):
        pages.append(history_page(releases, account, report.audience))
    bodies = [Body(page, report, links) for page in pages]
    html = render(
        "single.html",
        body=bodies[0],
        others=bodies[1:],
        report=report,
        links=links,
        account=account,
        has_ledger=has_ledger,
        licences=rendering.text(rendering.LICENCES),
        confidential=report.confidential,
        **inlined(
            [*(x for body in bodies for x in body.scripts), "static/router.js"],
            [x for body in bodies for x in body.styles],
        ),
    )
    folder.replace_single_file(path, html, report.audience, confidential=report.confidential)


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
    body = Body(summary_page(report, None, headlines, {}), report, links)
    # Users' text cannot match: its quotation marks are escaped.
    page = _framed(str(body.html).replace(' href=""', ""), body.scripts, body.styles)
    warning = f"Confidential: computed from the true data. {_SAVED}" if report.confidential else ""
    return _bundle(f"Summary of {report.title}", page, _SUMMARY, warning)


@displayed.register
def _recommendation(row: Recommendation) -> dict[str, str]:
    curves = target_curves(row)
    html = render("notebook/recommendation.html", row=row, curves=curves)
    scripts = [rendering.LIBRARY, *rendering.SCRIPTS] if curves else []
    page = _framed(html, scripts, [*rendering.STYLES])
    # A recommendation does not know which report it came from.
    warning = f"Confidential, unless from a public report or open data. {_SAVED}"
    title = f"Recommendation for {row.attribute}, as {row.share}"
    return _bundle(title, page, _WORDS + _CHART * len(curves), warning)


def _framed(html: str, scripts: list[str], styles: list[str]) -> str:
    return render("notebook/page.html", html=html, **inlined(scripts, styles))


def _bundle(title: str, page: str, height: int, warning: str) -> dict[str, str]:
    """The output by media type. With no plain text, Jupyter would store a repr of every figure."""
    frame = render("notebook/frame.html", title=title, page=page, height=height, warning=warning)
    return {"text/html": str(frame), "text/plain": f"{title}. {warning}".strip()}
