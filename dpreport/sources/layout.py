"""The header of a table that a person laid out, in a text file or on a sheet."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpreport.notes import Note
from dpreport.sources.source import checked_header

SKIP_HINT = " If a title stands above the header, set data.skip to the number of lines to pass."


@dataclass(frozen=True)
class Layout:
    """`header` names the cells of each row from `start` up to `stop`."""

    header: list[str]
    start: int
    stop: int
    notes: tuple[Note, ...]


def layout_of(cells: Sequence[str], where: str) -> Layout:
    """Blank cells after the last name are padding; the caller refuses a row that fills one."""
    names = [cell.strip() for cell in cells]
    stop = max((i for i, name in enumerate(names, 1) if name), default=len(names))
    # pandas and R write their row labels first, under no name.
    start = int(stop > 1 and not names[0])
    if len({name.casefold() for name in names[start:stop]} - {""}) < stop - start:
        start, stop = 0, len(names)
    notes = (Note("reading.row-labels"),) * start
    return Layout(checked_header(names[start:stop], where, SKIP_HINT), start, stop, notes)
