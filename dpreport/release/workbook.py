"""Several tables as one Excel workbook, with a sheet for each."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

SUFFIX = ".xlsx"
_NAME_LENGTH = 31


def sheet_names(names: Iterable[str]) -> list[str]:
    """Excel refuses long names, and keeps one for itself.

    >>> sheet_names(["pay", "history", "a" * 40])
    ['pay', 'history~2', 'aaaaaaaaaaaaaaaaaaaaaaaaaaa~3']
    """
    return [
        name if len(name) <= _NAME_LENGTH and name.lower() != "history" else f"{name[:27]}~{i}"
        for i, name in enumerate(names, 1)
    ]


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path, scratch: Path) -> None:
    """Rows wait in the folder `scratch`. Raises OSError on a bad disk."""
    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": str(scratch)})
    bold = book.add_format({"bold": True})
    for name, table in zip(sheet_names(tables), tables.values(), strict=True):
        sheet = book.add_worksheet(name)
        # Users' text stays text, where it would otherwise become a formula or a link.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        sheet.set_column(0, len(table.columns) - 1, 16)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, list(table.columns), bold)
        for row, cells in enumerate(zip(*(x.tolist() for _, x in table.items()), strict=True), 1):
            sheet.write_row(row, 0, cells)
    try:
        book.close()
    except FileCreateError:
        raise OSError("the disk is full or has failed") from None
