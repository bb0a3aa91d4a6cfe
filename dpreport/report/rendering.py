"""From a page's views to its HTML."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markupsafe import Markup

from dpreport import wording
from dpreport.odds import certainty
from dpreport.report import assets, glossary
from dpreport.report.view import Links, Page, View
from dpreport.results import Report

POLICY = (
    "default-src 'none'; script-src {}; style-src {}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)


@cache
def environment() -> Environment:
    folder = assets.cache_folder()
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
    jinja.globals |= {**wording.FILTERS, "glossary": glossary, "zip": zip, "certainty": certainty}
    jinja.globals["ui"] = jinja.get_template("ui.html").module
    return jinja


def render(template: str, **context: Any) -> Markup:
    return Markup(environment().get_template(template).render(context))


@dataclass(frozen=True)
class Body:
    """What goes in a page's <main>, and the assets that it needs."""

    page: Page
    html: Markup

    @classmethod
    def of(cls, page: Page, report: Report, links: Links) -> "Body":
        def show(view: View, **more: Any) -> Markup:
            html = render(
                view.template, **{"report": report, "links": links, **view.context}, **more
            )
            return render("parts/view.html", view=view, html=html)

        return cls(page, show(page.view, sections=[show(view) for view in page.sections]))

    @property
    def section(self) -> str:
        """The entry of the menu that this page belongs under."""
        return self.page.path.split("/")[0].removesuffix(".html")

    @property
    def scripts(self) -> list[str]:
        own = [x for view in (self.page.view, *self.page.sections) for x in view.scripts]
        library = [assets.LIBRARY] if 'class="chart"' in self.html else []
        return distinct([*library, *assets.SCRIPTS, *own])

    @property
    def styles(self) -> list[str]:
        own = [x for view in (self.page.view, *self.page.sections) for x in view.styles]
        return distinct([*assets.STYLES, *own])


def distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
