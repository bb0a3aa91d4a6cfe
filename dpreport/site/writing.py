"""The site as a folder, or as one HTML file that needs nothing beside it."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markupsafe import Markup

from dpreport.config.gitignore import ignore
from dpreport.errors import InputError
from dpreport.privacy.spend import Spend
from dpreport.results import DRAFT, Report
from dpreport.site import rendering
from dpreport.site.folder import (
    IGNORE,
    Edition,
    check_not_in_public_site,
    check_same_kind,
    check_writable,
    replace_folder,
    set_aside,
    writing,
)
from dpreport.site.pages import pages_of
from dpreport.site.pages.history import history_page
from dpreport.site.rendering import POLICY, Body, distinct, render
from dpreport.site.statement import MethodsStatement, downloads
from dpreport.site.view import InlineLinks, Links, Page, slugs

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
        site.add_release(report, previous, MethodsStatement.of(report, ledger))
    if releases:
        site.add_history(releases, ledger)
    site.files[rendering.location(rendering.LICENCES)] = rendering.text(rendering.LICENCES).encode()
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
        self, report: Report, previous: Report | None, statement: MethodsStatement | None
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
            if rendering.location(asset) not in self.files:
                self.files[rendering.location(asset)] = rendering.text(asset).encode()
        self.files[links.here] = render(
            "site.html",
            body=body,
            report=report,
            links=links,
            location=rendering.location,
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


GENERATOR = b'<meta name="generator" content="dpreport'


def check_single_file(path: Path, audience: Edition) -> None:
    """Refuse to replace anything but an earlier report, or a public one with an internal one."""
    with writing(path):
        head = _head(path) if path.is_file() else b""
        check_not_in_public_site(path, audience)
        check_writable(path.parent)
        if audience != "public" and (rules := path.parent / IGNORE).exists():
            with writing(rules):
                rules.open("ab").close()
    if path.is_dir() or (head and GENERATOR not in head):
        raise InputError(
            f"{path} exists and is not a dpreport report, so it will not be replaced. "
            "Give --single-file a new name, such as report.html."
        )
    if head:
        check_same_kind(path, audience, audited=GENERATOR + b" audit" in head, flag="--single-file")
    if audience != "public" and GENERATOR + b" public" in head:
        raise InputError(
            f"{path} is a public report, and an internal one in its place could be sent out by "
            "mistake. Give --single-file another name, or add --audience public."
        )


def write_single_file(
    path: Path, report: Report, previous: Report | None, ledger: Sequence[Spend] = ()
) -> None:
    """One release, with its charts and CSV files, as one HTML file."""
    check_single_file(path, report.audience)
    statement, names = MethodsStatement.of(report, ledger), slugs(x.name for x in report.histograms)
    links = InlineLinks("", "", names, downloads(report, statement))
    bodies = [Body.of(page, report, links) for page in pages_of(report, previous, statement)]
    html = render(
        "single.html",
        body=bodies[0],
        others=bodies[1:],
        report=report,
        links=links,
        licences=rendering.text(rendering.LICENCES),
        confidential=report.confidential,
        **inlined(
            [*(x for body in bodies for x in body.scripts), "static/router.js"],
            [x for body in bodies for x in body.styles],
        ),
    )
    save_single_file(path, html, confidential=report.confidential)


def inlined(scripts: Sequence[str], styles: Sequence[str]) -> dict[str, Any]:
    """For a template: these as `scripts` and `style`, and a `policy` that allows no others."""
    texts = [_inline(rendering.text(x)) for x in distinct(scripts)]
    style = Markup("\n".join(map(rendering.text, distinct(styles))))
    policy = POLICY.format(" ".join(map(_hash, texts)) or "'none'", _hash(style))
    return {"scripts": texts, "style": style, "policy": policy}


def save_single_file(path: Path, html: str, *, confidential: bool) -> None:
    """Whole or not at all. A confidential one is first named in the .gitignore beside it."""
    with writing(path), set_aside(path.parent) as aside:
        (aside / "report").write_bytes(html.encode())
        if confidential:
            ignore(path, path.parent)
        (aside / "report").replace(path)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


def _inline(script: str) -> Markup:
    """These can occur only in a script's strings, where the escape means the same."""
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3C", script, flags=re.IGNORECASE))


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
