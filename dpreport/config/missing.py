"""Missing codes that are numbers, which match a cell by value."""

import re
from collections.abc import Iterable


def number_pattern(mark: str, *, padded: bool = False) -> str:
    """A number that every engine reads alike. Unless `padded`, 009 is a code and not 9.

    The other mark can set off no thousands before one or two zeros, so it is a decimal one there.
    """
    whole = "[0-9]{1,15}" if padded else "(0|[1-9][0-9]{0,14})"
    return f"[-+]?{whole}([{mark}][0-9]{{1,30}}([eE][-+]?[0-9]{{1,2}})?|[.,]00?)?"


def missing_numbers(marks: Iterable[str], mark: str) -> list[float]:
    """The values of those marks that are numbers.

    >>> missing_numbers(["", "NA", "-9", "99,9", "009"], ",")
    [-9.0, 99.9]
    """
    plain = re.compile(number_pattern(f".{mark}"))
    return sorted(float(x.replace(",", ".")) for x in marks if plain.fullmatch(x))
