"""Keeping users' text as text in the CSV files and workbooks that we write."""

import datetime
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Where the decimal mark is a comma, a spreadsheet starts a new cell at each semicolon.
_NEXT_CELL = re.compile(r";(?=[=+\-@])")
_NAME_LENGTH = 31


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


def sheet_names(names: Iterable[str]) -> list[str]:
    """A sheet's name for each table. Excel refuses long names, and keeps one for itself.

    >>> sheet_names(["pay", "history", "a" * 40])
    ['pay', 'history~2', 'aaaaaaaaaaaaaaaaaaaaaaaaaaa~3']
    """
    return [
        name if len(name) <= _NAME_LENGTH and name.lower() != "history" else f"{name[:27]}~{i}"
        for i, name in enumerate(names, 1)
    ]


def write_workbook(
    tables: Mapping[str, pd.DataFrame],
    target: Path | BinaryIO,
    scratch: Path | None = None,
    created: datetime.datetime | None = None,
) -> None:
    """Write a sheet for each table. Raises OSError on a bad disk.

    Rows wait in `scratch`, or else in memory. With `created`, the same tables give the same bytes.
    """
    options = {"constant_memory": True, "tmpdir": str(scratch)} if scratch else {"in_memory": True}
    book = xlsxwriter.Workbook(target, options)
    book.set_properties({"created": created} if created else {})
    bold = book.add_format({"bold": True})
    for name, table in zip(sheet_names(tables), tables.values(), strict=True):
        sheet = book.add_worksheet(name)
        # Users' text stays text, where it would otherwise become a formula or a link.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        sheet.set_column(0, len(table.columns) - 1, 16)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, list(table.columns), bold)
        columns = (x.astype(object).where(x.notna(), None).tolist() for _, x in table.items())
        for row, cells in enumerate(zip(*columns, strict=True), 1):
            sheet.write_row(row, 0, cells)
    try:
        book.close()
    except FileCreateError:
        raise OSError("the disk is full or has failed") from None
