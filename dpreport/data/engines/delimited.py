"""CSV and its kin, plain or gzipped."""

import codecs
import csv
import errno
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import duckdb
import numpy as np

from dpreport import limits
from dpreport.config.data import Data
from dpreport.data.engines.embedded import DUCKDB, file_literal, quoted, runner
from dpreport.data.engines.source import Layout, Source, header_error, layout_of, select_cells
from dpreport.errors import InputError, ReadingError

# Left to guess these, DuckDB drops lines that start with "#" and adds a column for a folder a=1.
_FIXED = """quote = '"', escape = '"', comment = '', hive_partitioning = false"""
# Excel's way to name the separator, on a line of its own.
_STATED_SEPARATOR = re.compile(r'"?sep=([,;|\t])"?\1*\s*')
_QUOTED_NAME = re.compile(r'(?<![^,;|\t ])"([^"]|"")*("|$)')
_SIMPLE_NAME = re.compile(r'"[^"]*"|[^"]*')
_BLOCK = 2**18
_LINE_OF_SPACES = re.compile(r"\n[^\S\n]+(\n|\Z)")


def delimited_source(
    engine: duckdb.DuckDBPyConnection, data: Data, path: Path, scratch: Path
) -> Source:
    with _text(path, data.encoding) as text:
        lines = enumerate(iter(lambda: text.readline(limits.LINE_BYTES), ""), 1)
        filled = ((n, line) for n, line in lines if n > data.skip and line.strip(",;|\t\n "))
        start, line = next(filled, (0, ""))
        if stated := _STATED_SEPARATOR.fullmatch(line):
            start, line = next(filled, (0, ""))
        if not line:
            raise InputError(f"{path} has no rows{' after data.skip' if data.skip else ''}.")
        if "\0" in line:
            raise _undecodable(path)
        separator = data.separator or (stated[1] if stated else _separator(engine, line, scratch))
    read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    with _text(path, data.encoding) as text:
        records = read(islice(text, start - 1, None))
        names = next(records)
        layout = layout_of(names, f"{path}, line {start}")
        above = start - 1 + records.line_num

    # DuckDB must pass over the very lines that the header took, so it gets no title or odd quote.
    simple = above == 1 and all(map(_SIMPLE_NAME.fullmatch, line.rstrip("\n").split(separator)))
    length = _clean_lines(path, data.encoding) if simple else None
    readable = _as_utf8(path, data.encoding, above, scratch) if length is None else path
    dialect = replace(DUCKDB, nul=length is None)
    columns = ", ".join(f"f{i}: 'VARCHAR'" for i in range(layout.stop))
    # DuckDB drops surplus cells that are null, which would hide a row that a stray separator has
    # shifted. So an empty cell is null only under a padded header, or where it is the whole row.
    null = "" if len(names) > layout.stop or layout.stop == 1 else "\x01"
    table = (
        f"read_csv({file_literal(readable)}, auto_detect = false, columns = {{{columns}}}, "
        f"delim = {quoted(separator)}, skip = {above}, header = false, {_FIXED}, "
        f"nullstr = '{null}', compression = 'none', "
        f"max_line_size = {limits.LINE_BYTES}, buffer_size = {4 * limits.LINE_BYTES})"
    )

    def place(row: int) -> str:
        with _text(path, data.encoding) as text:
            records = read(islice(text, above, None))
            # A blank line is a row only where there is one column.
            ends = (records.line_num for cells in records if cells or layout.stop == 1)
            return f"line {above + next(islice(ends, row - 1, None), row)}"

    return Source(
        str(path),
        layout.header,
        select_cells([dialect.cell(f"f{i}") for i in range(layout.start, layout.stop)], table),
        DUCKDB,
        runner(engine, lambda message: _explain(message, path, layout, start)),
        place=place,
        notes=layout.notes,
        quoted=True,
        lines=length,
    )


@contextmanager
def _text(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[IO[str]]:
    codec = "utf-8-sig" if _is_utf8(encoding) else encoding
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=codec, newline=newline) as text:
            yield text
    except UnicodeError:
        raise _undecodable(path) from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{path} is not a whole gzip file. Copy or compress it again.") from None
    except csv.Error:
        raise InputError(f"{path} has a quotation mark that never closes.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _clean_lines(path: Path, encoding: str | None) -> int | None:
    """The number of lines below the first, or None unless DuckDB can read the file in place.

    It can where `_as_utf8` would change no row, so that no row decides how another is read.
    """
    if path.suffix.lower() == ".gz" or not _is_utf8(encoding):
        return None
    lines = 0
    with _text(path, encoding, newline="") as text:
        while block := text.read(_BLOCK) + text.readline(limits.LINE_BYTES):
            codes = np.frombuffer(f"\n{block}".encode(), np.int8)
            firsts = codes[1:][codes[:-1] == ord("\n")]
            # The search is slow, and needless where each line starts with visible ASCII.
            spaced = firsts.min() <= ord(" ") and _LINE_OF_SPACES.search(f"\n{block}")
            if spaced or "\r" in block or "\0" in block:
                return None
            lines += len(firsts)
    return lines - 1


def _is_utf8(encoding: str | None) -> bool:
    return codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")


def _as_utf8(path: Path, encoding: str | None, above: int, scratch: Path) -> Path:
    """A copy of the decoded rows, with one kind of line ending, each on the line where it was."""
    copy = scratch / "table.csv"
    with _text(path, encoding) as text:
        rows = ("\n" if line.isspace() else line for line in islice(text, above, None))
        try:
            with copy.open("w", encoding="utf-8") as file:
                file.writelines(chain("\n" * above, rows))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise InputError(f"No room to decode {path}. Point TMPDIR at a larger disk.") from None
    return copy


def _separator(engine: duckdb.DuckDBPyConnection, header: str, scratch: Path) -> str:
    """The separator, as DuckDB finds it in the header alone: no row may change how others read."""
    sample = scratch / "header.csv"
    sample.write_text(_QUOTED_NAME.sub("name", header), encoding="utf-8")
    sniff = (
        f"sniff_csv({file_literal(sample)}, {_FIXED}, strict_mode = false, ignore_errors = true)"
    )
    return str(engine.execute(f"SELECT Delimiter FROM {sniff}").fetchall()[0][0])


def _undecodable(path: Path) -> ReadingError:
    return ReadingError(
        f"{path} is not text in the expected encoding. Set data.encoding to the one that it was "
        'saved in, such as "windows-1252" or "utf-16".',
        "encoding",
    )


def _explain(message: str, path: Path, layout: Layout, header_line: int) -> InputError:
    """Our own words for one of DuckDB's errors."""
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f"{path}, line {line[1]}" if line else str(path)
    if cells := re.search(r"^Expected Number of Columns: (\d+) Found: (\d+)", message, re.M):
        amount = "fewer" if int(cells[2]) < int(cells[1]) else "more"
        return header_error(
            f"{where} has {amount} cells than the {layout.stop} that line {header_line} names. "
            "Mend or delete that line, or set data.separator.",
            "separator",
            titled=bool(line and int(line[1]) < header_line + 20),
        )
    if "\nValue with unterminated quote" in message or "state machine" in message:
        return InputError(
            f'{where} has a stray quotation mark. Inside a quoted cell, write it twice: "".'
        )
    if "\nMaximum line size" in message:
        return InputError(f"{where} is over the limit of {limits.LINE_BYTES:,} bytes for one row.")
    return ReadingError(
        f"{where} cannot be read as CSV. Save it again, or check data.separator.", "separator"
    )
