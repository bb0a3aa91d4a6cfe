"""Codes among numbers, for `init` to write down: those for no answer, and those for categories."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dpreport.config.codebook.labelled import SENTINEL
from dpreport.data.cells import Format
from dpreport.data.inference.column import ParsedColumn, read_column
from dpreport.data.inference.formats import NO_VALUE, one_scale
from dpreport.data.sql.counting import Tally, tallies
from dpreport.data.sql.table import Table
from dpreport.model import RARE, Ints
from dpreport.schema.roles import is_classification, is_code, is_quantity

# What surveys write for no answer. Any other text, such as 90+ or T for a trace, may be an amount.
_NO_ANSWER = re.compile(
    r"[(\[]?(n|x|u|z|dk|nk|nr|ns|niu|unk|ref)[)\]]?|\.[a-z]|refused|declined"
    r"|no (answer|response|data)|not (asked|answered|recorded|reported|in universe)"
    r"|prefer not to (say|answer)|(don['’]?t|do not) know",
    re.IGNORECASE,
)
# Codes under a name that says nothing are no more than so many, and no further apart than this.
_FEW, _SPAN = 12, 20
# A count's tail has at least so many values, and ends under this share of its peak.
_TAIL, _THIN = 5, 0.05


@dataclass(frozen=True)
class Coding:
    """How to read a column, with the `missing` codes that its `format` has gained.

    It is `positive` if every row has a number above zero, as a survey's weight does.
    """

    format: Format
    missing: tuple[str, ...] = ()
    positive: bool = False


def codings(
    table: Table, formats: Mapping[str, Format], *, retype: bool
) -> Iterator[tuple[str, Coding]]:
    """Each column's coding, from its inferred format. Only with `retype` may its type change."""
    header = table.source.header
    read = [x for x, y in formats.items() if y.type != "category" or is_quantity(x)]
    yield from ((x, Coding(y)) for x, y in formats.items() if x not in read)
    for tally in tallies(table, [*map(header.index, read)]):
        yield (name := header[tally.column]), _coding(table, tally, formats[name], retype)


def _coding(table: Table, tally: Tally, form: Format, retype: bool) -> Coding:
    name = table.source.header[tally.column]
    own = table.config.attribute(name)
    declared = own.declared_type or own.declared_bounds or own.bins != "auto"
    # The tally of a very varied column is of its first rows alone.
    fixed = declared or not retype or is_code(name) or tally.frequencies is not None
    column = read_column(tally, replace(form, type="real") if form.type == "category" else form)
    missing = _no_answers(table, tally, column.unread)
    if form.type == "category":
        # A few small counts beside N are too few to have been taken for numbers.
        labelled = any(x not in missing and not NO_VALUE.fullmatch(x) for x in column.unread)
        if fixed or labelled or len(column.points) < 2 or not one_scale(tally.texts):
            return Coding(form)
        form = replace(form, type="real" if (column.points % 1).any() else "integer")
    elif form.type == "integer" and not fixed and _is_coded(name, column):
        return Coding(replace(form, type="category"))
    positive = not column.missing and bool((column.points > 0).all())
    return Coding(replace(form, missing=form.missing.union(missing)), missing, positive)


def _no_answers(table: Table, tally: Tally, unread: Counter[str]) -> tuple[str, ...]:
    """The unread texts that mean no answer, less any that too few people hold to be written."""
    held = Counter({x: n for x, n in unread.items() if _NO_ANSWER.fullmatch(x)})
    if held and table.person is not None:
        found = table.holders(tally.column, [x for x in tally.texts if x.strip() in held])
        held = Counter(x for x, _ in set(zip(map(str.strip, found["v"]), found["p"], strict=True)))
    return tuple(sorted(x for x in held if held[x] >= RARE))


def _is_coded(name: str, column: ParsedColumn) -> bool:
    """Whether whole numbers stand for categories: by their name, or else by their spread."""
    points, counts = column.points, column.counts
    # As labels, 1 and 1.0 would be two categories.
    spellings = {x.strip() for x in column.spellings(range(len(points)))}
    if len(points) < 2 or len(points) ** 2 > counts.sum() or len(spellings) > len(points):
        return False
    if is_classification(name):
        return True
    if is_quantity(name) or len(points) > _FEW:
        return False
    ordinary = [x for x in points if abs(x) < 10 or not SENTINEL.fullmatch(f"{x:.0f}")]
    return np.ptp(ordinary or [0]) <= _SPAN and not (points[0] >= 0 and _tails_off(counts))


def _tails_off(counts: Ints) -> bool:
    """Whether the rows dwindle from a peak with no second one, as over numbers of children."""
    tail = counts[counts.argmax() :]
    steady = (tail[1:] <= 2 * tail[:-1] + RARE).all()
    return bool(len(tail) >= _TAIL and steady and tail[-1] < _THIN * tail[0])
