"""The day of a timestamp that gives its offset from UTC."""

import re
from collections.abc import Sequence

import numpy as np

from dpreport.model import Floats

_ZONED = re.compile(
    r"[ T,](\d{1,2}):(\d\d)(?::\d\d(?:[.,]\d+)?)? ?([AP]M)? ?([-+])(\d\d):?(\d\d)?$", re.IGNORECASE
)


def days_to_utc(texts: Sequence[str]) -> Floats:
    """What to add to each date as written, so that one instant has one day in any zone.

    >>> days_to_utc(["2025-03-01T23:30:00-08:00", "2025-03-02T07:30:00Z"]).tolist()
    [1.0, 0.0]
    """
    return np.array([_shift(x) if ":" in x else 0 for x in texts], dtype=np.float64)


def _shift(text: str) -> int:
    if not (found := _ZONED.search(text)):
        return 0
    hour, minute, half, sign, hours, minutes = found.groups("")
    clock = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    offset = int(f"{sign}1") * (60 * int(hours) + int(minutes or 0))
    return (60 * clock + int(minute) - offset) // (24 * 60)
