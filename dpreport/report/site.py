"""The site as a folder, and as one file."""

import hashlib
import json
import re
import tempfile
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from dpreport.accounting import Spend
from dpreport.errors import InputError
from dpreport.model import Audience
from dpreport.report import assets
from dpreport.report.folder import check_not_in_public_site, replace_folder, writing
from dpreport.report.pages import pages_of
from dpreport.report.pages.history import history_page
from dpreport.report.rendering import Body, distinct, render
from dpreport.report.tables import csv_files
from dpreport.report.view import InlineLinks, Links, Page, slugs
from dpreport.results import DRAFT, Report

LATEST = "latest"
POLICY = (
    "default-src 'none'; script-src {}; style-src {}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
GENERATOR = b'<meta name="generator" content="dpreport'


def write_site(
    out: Path, *, draft: Report | None, releases: Sequence[Report], ledger: Sequence[Spend]
) -> None:
    """Replace the site in `out`. `releases` are oldest first, and all of one audience."""
    reports = [*releases, *([draft] if draft else [])]
    if len({report.audience for report in reports}) != 1:
        raise ValueError("A site needs at least one report, and all of one audience.")
    site = _Site(reports)
    for report, previous in zip(reports, [None, *releases], strict=False):
        site.add_release(report, previous)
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

    def add_release(self, report: Report, previous: Report | None) -> None:
        folder, pages, names = report.release, pages_of(report, previous), _slugs(report)
        self.files |= {f"{folder}/{path}": x for path, x in csv_files(report).items()}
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


def check_single_file(path: Path, audience: Audience) -> None:
    """Refuse to replace anything but an earlier report, or a public one with an internal one."""
    with writing(path):
        head = _head(path) if path.is_file() else b""
        check_not_in_public_site(path, audience)
    if path.is_dir() or (head and GENERATOR not in head):
        raise InputError(
            f"{path} exists and is not a dpreport report, so it will not be replaced. "
            "Give --single-file a new name, such as report.html."
        )
    if audience != "public" and GENERATOR + b" public" in head:
        raise InputError(
            f"{path} is a public report, and an internal one in its place could be sent out by "
            "mistake. Give --single-file another name, or add --audience public."
        )


def write_single_file(path: Path, report: Report, previous: Report | None) -> None:
    """One release, with its charts and CSV files, as one HTML file."""
    check_single_file(path, report.audience)
    links = InlineLinks("", "", _slugs(report), csv_files(report))
    bodies = [Body.of(page, report, links) for page in pages_of(report, previous)]
    needed = [*(x for body in bodies for x in body.scripts), "static/router.js"]
    scripts = [_inline(assets.text(x)) for x in distinct(needed)]
    style = Markup("\n".join(map(assets.text, distinct(x for y in bodies for x in y.styles))))
    html = render(
        "single.html",
        body=bodies[0],
        others=bodies[1:],
        report=report,
        links=links,
        scripts=scripts,
        style=style,
        licences=assets.text(assets.LICENCES),
        policy=POLICY.format(" ".join(map(_hash, scripts)), _hash(style)),
        confidential=report.confidential,
    )
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as aside:
            written = Path(aside, path.name)
            written.write_bytes(html.encode())
            written.replace(path)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


def _slugs(report: Report) -> dict[str, str]:
    return slugs(histogram.name for histogram in report.histograms)


def _inline(script: str) -> Markup:
    """These can occur only in a script's strings, where the escape means the same."""
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3C", script, flags=re.IGNORECASE))


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
