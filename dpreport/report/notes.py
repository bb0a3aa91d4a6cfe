"""The author's Markdown, as HTML that can run nothing and fetch nothing."""

import re
from xml.etree.ElementTree import Element

import nh3
from markdown import Markdown
from markdown.treeprocessors import Treeprocessor
from markupsafe import Markup

TAGS = {
    *("p", "br", "hr", "a", "em", "strong", "b", "i", "sub", "sup", "code", "pre", "blockquote"),
    *("ul", "ol", "li", "dl", "dt", "dd", "h3", "h4", "h5", "h6"),
    *("table", "thead", "tbody", "tr", "th", "td"),
}


class _FitIn(Treeprocessor):
    """Headings go below the page's own, and an image becomes a link, which loads only if asked."""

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
