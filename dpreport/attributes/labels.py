"""How values are written, and when two spellings are one label."""

import datetime
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Self

from dpreport.config.attribute import EPOCH, AttributeSettings
from dpreport.config.fields import Numeral
from dpreport.model import AttributeType

_NUMBER = {x: re.compile(rf"[-+]?(\d+([{x}]\d*)?|[{x}]\d+)([eE][-+]?\d{{1,3}})?") for x in ".,"}


# Full-width letters, digits and signs, as East Asian keyboards type them.
_NARROW = {x: x - 0xFEE0 for x in range(0xFF01, 0xFF5F)}


def narrow(text: str) -> str:
    return text if text.isascii() else text.translate(_NARROW)


def label_key(text: str, *, match_case: bool = False) -> str:
    """What is left of a label once spacing, Unicode form and (unless it matters) case are gone."""
    text = unicodedata.normalize("NFC", " ".join(narrow(text).split()))
    return text if match_case else text.casefold()


def format_value(value: float, kind: AttributeType) -> str:
    if kind == "date":
        return (EPOCH + datetime.timedelta(days=round(value))).isoformat()
    return f"{value + 0.0:.0f}" if value % 1 == 0 else f"{value:.10g}"


def fill_label(settings: AttributeSettings) -> str | None:
    """A category's `fill`, which TOML may have given as a number or a date."""
    fill = settings.fill
    if fill is None:
        return None
    text = format_value(fill, "real") if isinstance(fill, float) else str(fill)
    return Spellings.of(settings).label(text)


@dataclass(frozen=True)
class Spellings:
    """The label that a cell stands for: a code's words, or a number as the config writes it.

    >>> Spellings.of(AttributeSettings(labels={"1": "Male"})).label("1.0")
    'Male'
    """

    by_key: Mapping[str, str] = field(default_factory=dict)
    by_value: Mapping[Decimal, str] = field(default_factory=dict)
    match_case: bool = False

    @classmethod
    def of(cls, settings: AttributeSettings) -> Self:
        words, case = settings.labels or {}, settings.match_case
        codes = [(x, words.get(x, x)) for x in (*words, *(settings.categories or ()))]
        by_value = {Decimal(x): y for x, y in codes if isinstance(x, Numeral)}
        if not (words or by_value):
            return cls()
        return cls({label_key(x, match_case=case): y for x, y in codes}, by_value, case)

    def label(self, text: str, mark: str = ".") -> str:
        """Any other text stays as it is."""
        key = label_key(text, match_case=self.match_case)
        if key in self.by_key:
            return self.by_key[key]
        if self.by_value and _NUMBER[mark].fullmatch(key):
            return self.by_value.get(Decimal(key.replace(mark, ".")), text)
        return text
