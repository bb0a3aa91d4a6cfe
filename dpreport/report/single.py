"""A report as one HTML file that needs nothing beside it."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from dpreport.accounting import Spend
from dpreport.config.gitignore import ignore
from dpreport.errors import InputError
from dpreport.report import assets
from dpreport.report.folder import (
    IGNORE,
    Edition,
    check_not_in_public_site,
    check_same_kind,
    check_writable,
    set_aside,
    writing,
)
from dpreport.report.pages import pages_of
from dpreport.report.rendering import POLICY, Body, distinct, render
from dpreport.report.statement import Statement, downloads
from dpreport.report.view import InlineLinks, slugs
from dpreport.results import Report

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
    statement, names = Statement.of(report, ledger), slugs(x.name for x in report.histograms)
    links = InlineLinks("", "", names, downloads(report, statement))
    bodies = [Body.of(page, report, links) for page in pages_of(report, previous, statement)]
    html = render(
        "single.html",
        body=bodies[0],
        others=bodies[1:],
        report=report,
        links=links,
        licences=assets.text(assets.LICENCES),
        confidential=report.confidential,
        **inlined(
            [*(x for body in bodies for x in body.scripts), "static/router.js"],
            [x for body in bodies for x in body.styles],
        ),
    )
    save_single_file(path, html, confidential=report.confidential)


def inlined(scripts: Sequence[str], styles: Sequence[str]) -> dict[str, Any]:
    """For a template: these as `scripts` and `style`, and a `policy` that allows no others."""
    texts = [_inline(assets.text(x)) for x in distinct(scripts)]
    style = Markup("\n".join(map(assets.text, distinct(styles))))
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
