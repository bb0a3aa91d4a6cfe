"""The site as a folder, or as one HTML file that needs nothing beside it."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from dpreport.config.gitignore import ignore
from dpreport.durable import replacing, writing
from dpreport.errors import InputError
from dpreport.privacy.spend import Spend
from dpreport.results import DRAFT, Report
from dpreport.site import folder, rendering
from dpreport.site.folder import CONFIDENTIAL, Edition
from dpreport.site.pages import pages_of
from dpreport.site.pages.history import history_page
from dpreport.site.rendering import POLICY, Body, distinct, render
from dpreport.site.statement import MethodsStatement, downloads
from dpreport.site.view import InlineLinks, Links, Page, slugs

LATEST = "latest"
GENERATOR = b'<meta name="generator" content="dpreport'


def write_site(
    out: Path, *, draft: Report | None, releases: Sequence[Report], ledger: Sequence[Spend]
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
        links = Links(path, report.release, _slugs(report))
        body = Body.of(page, report, links)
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
        ).encode()

    for report, previous in zip(reports, [None, *releases], strict=False):
        statement = MethodsStatement.of(report, ledger)
        pages = pages_of(report, previous, statement)
        files |= {f"{report.release}/{x}": y for x, y in downloads(report, statement).items()}
        for page in pages:
            add(f"{report.release}/{page.path}", page, report, confidential=report.confidential)
    add("index.html", pages[0], report, confidential=report.confidential)
    if releases:
        # The history draws on every release, so one confidential release marks it.
        history = history_page(releases, ledger)
        add(history.path, history, releases[-1], confidential=confidential)
        files |= _latest(files, releases[-1].release) | {"versions.json": _versions(releases)}
    files |= {rendering.location(x): rendering.text(x).encode() for x in assets}
    folder.replace_folder(out, files, reports[0].audience)


def _latest(files: dict[str, bytes], release: str) -> dict[str, bytes]:
    """A copy of a release's folder. Its links are relative, so the copies point at each other."""
    own = {path: x for path, x in files.items() if path.startswith(f"{release}/")}
    return {LATEST + path.removeprefix(release): x for path, x in own.items()}


def _versions(releases: Sequence[Report]) -> bytes:
    versions = [
        {"version": x.release, "title": x.title, "date": x.date, "aliases": [] if age else [LATEST]}
        for age, x in enumerate(reversed(releases))
    ]
    return json.dumps(versions, indent=2).encode() + b"\n"


def _slugs(report: Report) -> dict[str, str]:
    return slugs(histogram.name for histogram in report.histograms)


def check_outputs(site: Path | None, single_file: Path | None, audience: Edition) -> None:
    """Refuse places that could not be written, before any work is done or charged."""
    if site is not None:
        if single_file and single_file.resolve().is_relative_to(site.resolve()):
            command = "audit" if audience == "audit" else "build"
            raise InputError(f"Each {command} replaces {site}. Put --single-file outside it.")
        folder.check_destination(site, audience)
    if single_file is not None:
        check_single_file(single_file, audience)


def check_single_file(path: Path, audience: Edition) -> None:
    """Refuse to replace anything but an earlier report, or a public one with an internal one."""
    with writing(path):
        head = _head(path) if path.is_file() else b""
        folder.check_not_in_public_site(path, audience)
        folder.check_writable(path.parent)
        if audience != "public" and (rules := path.parent / folder.IGNORE).exists():
            with writing(rules):
                rules.open("ab").close()
    if path.is_dir() or (head and GENERATOR not in head):
        raise InputError(
            f"{path} exists and is not a dpreport report, so it will not be replaced. "
            "Give --single-file a new name, such as report.html."
        )
    if head:
        audited = GENERATOR + b" audit" in head
        folder.check_same_kind(path, audience, audited=audited, flag="--single-file")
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
    statement = MethodsStatement.of(report, ledger)
    links = InlineLinks("", "", _slugs(report), downloads(report, statement))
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
    """Write the file whole. A confidential one is first named in the .gitignore beside it."""
    with replacing(path) as partial:
        partial.write_bytes(html.encode())
        if confidential:
            ignore(path, path.parent)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


def _inline(script: str) -> Markup:
    """Escape what would end the script's element. It can occur only in the script's strings."""
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3C", script, flags=re.IGNORECASE))


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
