"""Keeping users' text as text in the CSV files that we write."""

import re
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Where the decimal mark is a comma, a spreadsheet starts a new cell at each semicolon.
_NEXT_CELL = re.compile(r";(?=[=+\-@])")


def as_text(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe.

    >>> print(as_text("=1+1"), as_text("a;=1+1"), as_text("a; b"))
    '=1+1 a;'=1+1 a; b
    """
    if not isinstance(cell, str):
        return cell
    return "'" * bool(_FORMULA.match(cell)) + _NEXT_CELL.sub(";'", cell)
