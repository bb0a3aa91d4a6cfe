"""What a page is made of, and how pages point at each other."""

import hashlib
import posixpath
import re
import unicodedata
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d|index")


@dataclass(frozen=True)
class View:
    """A template and what it needs. The site supplies everything around it.

    The template is a fragment, not a document. It sees `context`, and also `report`, `standing`,
    `links` and the macros `ui` (templates/ui.html). `scripts` and `styles` are paths in templates/,
    and `data` reaches the scripts as `page.data` (see templates/static/site.js). Inline scripts and
    `style` attributes are forbidden by the content security policy.
    """

    template: str
    context: Mapping[str, Any] = field(default_factory=dict)
    scripts: tuple[str, ...] = ()
    styles: tuple[str, ...] = ()
    data: Any = None


@dataclass(frozen=True)
class Headline:
    """An experiment's line on the summary: a short figure, then a plain sentence about it."""

    figure: str
    sentence: str


@dataclass(frozen=True)
class Page:
    """A page at `path` within a release's folder. `sections` are other modules' parts of it.

    `section` is its entry in the menu, where that is not the first part of its path. A folder of
    pages has a copy of it at each of its `aliases`.
    """

    path: str
    title: str
    view: View
    sections: tuple[View, ...] = ()
    section: str | None = None
    aliases: tuple[str, ...] = ()


def slugs(names: Iterable[str]) -> dict[str, str]:
    """A file name for each name, distinct and legal on every system."""
    plain = {name: _plain(name) for name in names}
    stems = list(plain.values())
    return {
        name: stem
        if stem and not _DEVICE.fullmatch(stem) and (stem == name or stems.count(stem) == 1)
        else f"{stem or 'column'}--{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        for name, stem in plain.items()
    }


def _plain(name: str) -> str:
    letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name)).lower()
    return re.sub(r"[^a-z0-9]+", "-", letters)[:60].strip("-")


@dataclass(frozen=True)
class Links:
    """Addresses as seen from the file `here`, for the release in `folder`."""

    # Whether other releases' pages, and the series, can be linked to.
    shared: ClassVar[bool] = True

    here: str
    folder: str
    slugs: Mapping[str, str]

    def site(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", posixpath.dirname(f"/{self.here}"))

    def page(self, name: str, anchor: str = "") -> str:
        """One of index, attributes, budget, experiments, evidence, profile and methods."""
        return self.site(f"{self.folder}/{name}.html") + (f"#{anchor}" if anchor else "")

    def ledger(self) -> str:
        return self.site("releases.html") if self.shared else self.page("releases")

    def attribute(self, name: str, anchor: str = "") -> str:
        return self.page(f"attributes/{self.slugs[name]}", anchor)

    def experiment(self, name: str, anchor: str = "") -> str:
        return self.page(f"experiments/{name}", anchor)

    def file(self, path: str) -> str:
        """A CSV file, such as tables/profile.csv."""
        return self.site(f"{self.folder}/{path}")


@dataclass(frozen=True)
class InlineLinks(Links):
    """Addresses within the single file, whose script shows the page that the fragment names."""

    shared: ClassVar[bool] = False

    files: Mapping[str, bytes]

    def page(self, name: str, anchor: str = "") -> str:
        return f"#/{name}.html" + (f":{anchor}" if anchor else "")

    def file(self, path: str) -> str:
        kind = "text/csv" if path.endswith(".csv") else "application/octet-stream"
        return f"data:{kind};base64,{b64encode(self.files[path]).decode()}"
