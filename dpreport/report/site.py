"""The site as a folder."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dpreport.accounting import Spend
from dpreport.report import assets
from dpreport.report.folder import replace_folder
from dpreport.report.pages import pages_of
from dpreport.report.pages.history import history_page
from dpreport.report.rendering import POLICY, Body, render
from dpreport.report.statement import Statement, downloads
from dpreport.report.view import Links, Page, slugs
from dpreport.results import DRAFT, Report

LATEST = "latest"


def write_site(
    out: Path, *, draft: Report | None, releases: Sequence[Report], ledger: Sequence[Spend]
) -> None:
    """Replace the site in `out`. `releases` are oldest first, and all of one audience."""
    reports = [*releases, *([draft] if draft else [])]
    if len({report.audience for report in reports}) != 1:
        raise ValueError("A site needs at least one report, and all of one audience.")
    site = _Site(reports)
    for report, previous in zip(reports, [None, *releases], strict=False):
        site.add_release(report, previous, Statement.of(report, ledger))
    if releases:
        site.add_history(releases, ledger)
    site.files[assets.location(assets.LICENCES)] = assets.text(assets.LICENCES).encode()
    # GitHub Pages would otherwise hide a folder whose name starts with an underscore.
    site.files[".nojekyll"] = b""
    if any(report.confidential for report in reports):
        site.files[".gitignore"] = b"# Confidential: computed from the true data.\n*\n"
    replace_folder(out, site.files, reports[0].audience)


@dataclass
class _Site:
    reports: Sequence[Report]
    files: dict[str, bytes] = field(default_factory=dict)

    def add_release(
        self, report: Report, previous: Report | None, statement: Statement | None
    ) -> None:
        folder, names = report.release, _slugs(report)
        pages = pages_of(report, previous, statement)
        self.files |= {f"{folder}/{path}": x for path, x in downloads(report, statement).items()}
        for page in pages:
            self._add(page, report, Links(f"{folder}/{page.path}", folder, names))
        if report is self.reports[-1]:
            self._add(pages[0], report, Links("index.html", folder, names))

    def add_history(self, releases: Sequence[Report], ledger: Sequence[Spend]) -> None:
        newest = releases[-1]
        links = Links("releases.html", newest.release, _slugs(newest))
        self._add(history_page(releases, ledger), newest, links)
        # Links within a release are relative, so a copy's pages point at each other.
        self.files |= {
            LATEST + path.removeprefix(newest.release): content
            for path, content in self.files.items()
            if path.startswith(f"{newest.release}/")
        }
        versions = [
            {
                "version": x.release,
                "title": x.title,
                "date": x.date,
                "aliases": [LATEST] if x is newest else [],
            }
            for x in reversed(releases)
        ]
        self.files["versions.json"] = json.dumps(versions, indent=2).encode() + b"\n"

    def _add(self, page: Page, report: Report, links: Links) -> None:
        body = Body.of(page, report, links)
        for asset in (*body.scripts, *body.styles):
            if assets.location(asset) not in self.files:
                self.files[assets.location(asset)] = assets.text(asset).encode()
        self.files[links.here] = render(
            "site.html",
            body=body,
            report=report,
            links=links,
            location=assets.location,
            policy=POLICY.format("'self'", "'self'"),
            releases=[x for x in reversed(self.reports) if x.release != DRAFT],
            has_draft=self.reports[-1].release == DRAFT,
            # The history draws on every release, so one confidential release marks it.
            confidential=any(x.confidential for x in self.reports)
            if body.section == "releases"
            else report.confidential,
        ).encode()


def _slugs(report: Report) -> dict[str, str]:
    return slugs(histogram.name for histogram in report.histograms)
