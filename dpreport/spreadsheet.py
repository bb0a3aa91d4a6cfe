"""Keeping users' text as text in the CSV files that we write."""

import re
from typing import Any

import pandas as pd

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


def to_csv(table: pd.DataFrame) -> bytes:
    """The table as CSV, with `as_text` applied to its header and its cells.

    >>> to_csv(pd.DataFrame({"=2+2": ["-a"], "n": [-1]})).decode().split()
    ["'=2+2,n", "'-a,-1"]
    """
    safe = table.copy()
    for name in table.select_dtypes(exclude="number").columns:
        safe[name] = table[name].map(as_text)
    return safe.rename(columns=as_text).to_csv(index=False, lineterminator="\r\n").encode()
