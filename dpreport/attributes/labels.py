"""How values are written, and when two spellings are one label."""

import datetime
import unicodedata

from dpreport.config.attribute import EPOCH
from dpreport.model import AttributeType


def label_key(text: str, *, match_case: bool = False) -> str:
    """What is left of a label once padding, Unicode form and (unless it matters) case are gone."""
    text = unicodedata.normalize("NFC", text.strip())
    return text if match_case else text.casefold()


def format_value(value: float, kind: AttributeType) -> str:
    if kind == "date":
        return (EPOCH + datetime.timedelta(days=round(value))).isoformat()
    return f"{value + 0.0:.0f}" if value % 1 == 0 else f"{value:.10g}"
