"""The date format "any", which a Table Schema may give."""

import datetime
import re
from contextlib import suppress

ANY = "any"

_ORDERS = ["%Y %m %d", "%d %m %Y", "%m %d %Y"]
_ORDERS += [x.replace("%m", month) for x in _ORDERS for month in ("%b", "%B")]
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)


def any_date(text: str) -> datetime.date | None:
    """The day that a text spells in any usual order of its parts, unless it could spell two.

    >>> any_date("Friday, January 26th, 2024"), any_date("03/04/2024")
    (datetime.date(2024, 1, 26), None)
    """
    parts = re.findall(r"(\d+)(?:st|nd|rd|th)?|([^\W\d]+)", _WEEKDAY.sub("", text))
    days = set()
    for order in _ORDERS:
        with suppress(ValueError):
            days.add(datetime.datetime.strptime(" ".join(map("".join, parts)), order).date())
    return days.pop() if len(days) == 1 else None
