"""How values are written, and when two spellings are one label."""

import datetime
import unicodedata

from dpreport.config.attribute import EPOCH, AttributeSettings
from dpreport.model import AttributeType


def label_key(text: str, *, match_case: bool = False) -> str:
    """What is left of a label once spacing, Unicode form and (unless it matters) case are gone."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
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
    return format_value(fill, "real") if isinstance(fill, float) else str(fill)
