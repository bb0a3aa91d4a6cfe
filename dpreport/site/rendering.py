"""From a page's views to its HTML."""

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import nh3
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markdown import Markdown
from markdown.treeprocessors import Treeprocessor
from markupsafe import Markup
from platformdirs import user_cache_path

from dpreport import wording
from dpreport.durable import write_whole
from dpreport.errors import InputError
from dpreport.results import Report
from dpreport.site import glossary
from dpreport.site.products.statistics.published import for_readers
from dpreport.site.standing import Standing
from dpreport.site.view import Links, Page, View

# No release can have this name, since theirs start with a letter or a digit.
FOLDER = "_static"
LIBRARY = "static/vega.js"
LICENCES = "static/licences.txt"
SCRIPTS = ("static/charts.js", "static/site.js")
STYLES = ("static/site.css", "static/brief.css", "static/print.css")
POLICY = (
    "default-src 'none'; script-src {}; style-src {}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
_SIMULATED = ("attributes", "experiments", "profile")
# What an author's notes may hold.
TAGS = {
    *("p", "br", "hr", "a", "em", "strong", "b", "i", "sub", "sup", "code", "pre", "blockquote"),
    *("ul", "ol", "li", "dl", "dt", "dd", "h3", "h4", "h5", "h6"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}


def location(asset: str) -> str:
    """Where in a site a path under templates/ is written."""
    return f"{FOLDER}/{asset.removeprefix('static/')}"


def text(asset: str) -> str:
    if asset == LIBRARY:
        return _library()
    return files("dpreport.templates").joinpath(asset).read_text(encoding="utf-8")


def cache_folder() -> Path | None:
    """Where to keep what is slow to make and holds no data. None if the user has no such place."""
    with suppress(OSError, RuntimeError):
        folder = user_cache_path("dpreport", version=version("dpreport"), ensure_exists=True)
        return folder if os.access(folder, os.W_OK) else None
    return None


@cache
def _library() -> str:
    """Vega, Vega-Lite and vega-embed. Bundling takes seconds, so the user's cache keeps it."""
    folder, name = cache_folder(), f"vega-{version('vl-convert-python')}.js"
    if folder and (folder / name).exists():
        return (folder / name).read_bytes().decode()
    import vl_convert  # Slow to load, and needed once.

    # The bundle's top-level names would otherwise become globals.
    bundle = f"(() => {{\n{vl_convert.javascript_bundle()}\n}})();\n"  # type: ignore[call-arg]
    if folder:
        with suppress(InputError):
            write_whole(folder / name, bundle)
    return bundle


@cache
def environment() -> Environment:
    folder = cache_folder()
    jinja = Environment(
        bytecode_cache=FileSystemBytecodeCache(str(folder)) if folder else None,
        loader=PackageLoader("dpreport.templates", ""),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.policies["json.dumps_kwargs"] = {
        "allow_nan": False,
        "ensure_ascii": False,
        "separators": (",", ":"),
    }
    jinja.filters |= {**wording.FILTERS, "metric": glossary.metric}
    jinja.globals |= wording.FILTERS
    jinja.globals.update(glossary=glossary, zip=zip, certainty=wording.certainty)
    jinja.globals["ui"] = jinja.get_template("ui.html").module
    return jinja


def render(template: str, **context: Any) -> Markup:
    return Markup(environment().get_template(template).render(context))


class Body:
    """What goes in a page's <main>, the assets that it needs, and its `section` of the menu."""

    def __init__(self, page: Page, report: Report, links: Links) -> None:
        common: dict[str, Any] = {"report": report, "standing": Standing(report), "links": links}
        common["for_readers"] = self.for_readers = for_readers(report)

        def show(view: View, **more: Any) -> Markup:
            html = render(view.template, **{**common, **view.context}, **more)
            return render("parts/view.html", view=view, html=html)

        self.page = page
        self.section = page.section or page.path.split("/")[0].removesuffix(".html")
        self.html = show(page.view, sections=[show(view) for view in page.sections])
        if self.for_readers and self.section in _SIMULATED:
            self.html = render("reader/simulated.html", links=links) + self.html
        views = page.view, *page.sections
        library = [LIBRARY] if 'class="chart"' in self.html else []
        self.scripts = _distinct([*library, *SCRIPTS, *(y for x in views for y in x.scripts)])
        self.styles = _distinct([*STYLES, *(y for x in views for y in x.styles)])


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def inlined(scripts: Iterable[str], styles: Iterable[str]) -> dict[str, Any]:
    """For a template: these as `scripts` and `style`, and a `policy` that allows no others."""
    texts = [_inline(text(x)) for x in _distinct(scripts)]
    style = Markup("\n".join(map(text, _distinct(styles))))
    policy = POLICY.format(" ".join(map(_hash, texts)) or "'none'", _hash(style))
    return {"scripts": texts, "style": style, "policy": policy}


def _inline(script: str) -> Markup:
    """Escape what would end the script's element. It can occur only in the script's strings."""
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3C", script, flags=re.IGNORECASE))


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


class _FitIn(Treeprocessor):
    """Puts headings below the page's own, and turns an image into a link, which loads if asked."""

    def run(self, root: Element) -> None:
        levels = sorted({x.tag for x in root.iter() if re.fullmatch(r"h[1-6]", x.tag)})
        for element in root.iter():
            if element.tag in levels:
                element.tag = f"h{min(levels.index(element.tag) + 3, 6)}"
            elif element.tag == "img":
                element.tag, element.text = "a", element.get("alt") or "Image"
                element.attrib = {"href": element.get("src", "")}


def notes_html(text: str) -> Markup:
    markdown = Markdown(extensions=["tables", "fenced_code", "sane_lists"])
    markdown.treeprocessors.register(_FitIn(markdown), "fit-in", 5)
    return Markup(
        nh3.clean(
            markdown.convert(text),
            tags=TAGS,
            attributes={"a": {"href"}, "ol": {"start"}},
            url_schemes={"http", "https", "mailto"},
            # A relative address would point at a file that the site does not hold.
            url_relative="deny",
        )
    )
