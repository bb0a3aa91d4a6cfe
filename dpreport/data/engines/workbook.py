"""One sheet of an Excel or OpenDocument workbook, as text."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from dpreport import limits
from dpreport.config.data import Data
from dpreport.data.engines.embedded import frame_source
from dpreport.data.engines.source import Source, header_error, layout_of
from dpreport.errors import InputError, ReadingError, suggest

# The library reads an error such as #VALUE! as a blank. These edits of a workbook's XML make it
# text. In the binary formats nothing tells the two apart.
_XLSX_ERRORS = rb' t="e"(?=[^<>]*>)', b' t="str"'
_ODS_ERRORS = rb' (?:office:string-value=""|calcext:value-type="error")(?=[^<>]*>)', b""
_ERRORS_AS_TEXT = {".xlsx": _XLSX_ERRORS, ".xlsm": _XLSX_ERRORS, ".ods": _ODS_ERRORS}


def sheet_source(engine: duckdb.DuckDBPyConnection, data: Data, path: Path) -> Source:
    stored = _stored_rows(data, path)
    rows = [[_as_text(cell, data.decimal or ".") for cell in row] for row in stored]
    top = next((i for i in range(data.skip, len(rows)) if any(rows[i])), None)
    if top is None:
        raise ReadingError(f"{path} has no rows. Check data.sheet and data.skip.", "sheet", "skip")
    margin = min(next((i for i, cell in enumerate(row) if cell), len(row)) for row in rows[top:])
    layout = layout_of(rows[top][margin:], f"{path}, row {top + 1}")
    start, stop = margin + layout.start, margin + layout.stop
    lines = range(top + 2, len(rows) + 1)
    for line in lines:
        if any(rows[line - 1][stop:]):
            raise header_error(
                f"{path}, row {line} has more cells than the {layout.stop} that row {top + 1} "
                "names. Name that column or clear the cell."
            )
    cells = pd.DataFrame([row[start:stop] for row in rows[top + 1 :]], columns=layout.header)
    columns = enumerate(zip(*(row[start:stop] for row in stored[top + 1 :]), strict=True))
    typed = frozenset(i for i, column in columns if not data.decimal and _stored_numbers(column))
    source = frame_source(engine, cells, str(path))
    return replace(
        source,
        typed=typed,
        place=lambda row: f"row {lines[row - 1]}",
        notes=layout.notes,
        ragged=True,
        blank_errors=path.suffix.lower() not in _ERRORS_AS_TEXT,
    )


def _stored_numbers(column: tuple[object, ...]) -> bool:
    """Whether every point in the column's text is ours, so that 1.234 is not in doubt."""
    return any(isinstance(x, float) for x in column) and not any(
        isinstance(x, str) and re.search(r"\d[.,]\d", x) for x in column
    )


def _stored_rows(data: Data, path: Path) -> list[list[object]]:
    try:
        _check_size(path)
        with _open(path) as book:
            sheet = book.get_sheet_by_name(_sheet_name(book, data.sheet, path))
            rows, columns = sheet.end or (0, 0)
            if (rows + 1) * (columns + 1) > limits.WORKBOOK_CELLS:
                raise InputError(_too_large(path, f"{limits.WORKBOOK_CELLS:,} cells"))
            return sheet.to_python(skip_empty_area=False)  # type: ignore[return-value]
    except (CalamineError, zipfile.BadZipFile, zlib.error, OSError):
        raise InputError(
            f"{path} cannot be read as a workbook. Remove any password, or save it as CSV."
        ) from None


def _open(path: Path) -> CalamineWorkbook:
    """The workbook, with errors such as #VALUE! as text where its format allows."""
    if not (edit := _ERRORS_AS_TEXT.get(path.suffix.lower())):
        return CalamineWorkbook.from_path(path)
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(*edit, old.read(name)), zipfile.ZIP_DEFLATED, 1)
    copy.seek(0)
    return CalamineWorkbook.from_filelike(copy)


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if size > limits.WORKBOOK_BYTES:
        raise InputError(_too_large(path, f"{limits.WORKBOOK_BYTES // 10**6} MB"))
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > limits.WORKBOOK_UNPACKED_BYTES:
        raise InputError(_too_large(path, f"{limits.WORKBOOK_UNPACKED_BYTES // 10**6} MB unpacked"))


def _too_large(path: Path, limit: str) -> str:
    return f"{path} is over the limit of {limit} for a workbook. Save the sheet as CSV."


def _sheet_name(book: CalamineWorkbook, wanted: str | None, path: Path) -> str:
    shown = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
    if wanted is None and len(shown) != 1:
        names = ", ".join(book.sheet_names)
        raise ReadingError(
            f"{path} has several sheets. Set data.sheet to one of: {names}.", "sheet"
        )
    if wanted is not None and wanted not in book.sheet_names:
        hint = suggest(wanted, book.sheet_names)
        raise ReadingError(f'data.sheet: {path} has no sheet "{wanted}". {hint}', "sheet")
    return wanted or shown[0]


def _as_text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits; any beyond are the residue of its arithmetic.
        return f"{cell:.15g}".replace(".", mark)
    return str(cell).strip()
