"""Reading a shared table and a holdout, and matching each to the original, for an audit."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.auditing.columns import Written, joined, match
from dpreport.auditing.comparison import Columns, Comparison
from dpreport.auditing.holdout import overlap
from dpreport.auditing.result import ColumnMatch
from dpreport.config import Config, column_key
from dpreport.data.engines.source import names
from dpreport.data.profiling.profiler import ProfiledColumn, Profiler
from dpreport.data.selection import open_table
from dpreport.data.sql.table import Table
from dpreport.errors import InputError, ReadingError
from dpreport.model import Ints, Progress
from dpreport.wording import listed, percent

_HOLDOUT = "A holdout is real rows that were set aside before the shared file was made."


@dataclass(frozen=True)
class Given:
    """A table to read: the one that the config names, or `frame`. `name` is for messages.

    It is `configured` if the user wrote that config for this very table.
    """

    name: str
    config: Config
    frame: pd.DataFrame | None = None
    configured: bool = False


def compare(
    original: Given,
    shared: Given,
    holdout: Given | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Comparison:
    progress("Reading the shared table")
    with _opened(shared) as table:
        theirs = read_written(table, {x: i for i, x in enumerate(table.source.header)})
    progress("Reading the original")
    with _opened(original) as ours:
        header, titles = ours.source.header, list(theirs)
        paired = {x: titles[i] for x, i in pair_columns(header, titles).items()}
        profiler = Profiler(ours)
        profiler.run()
        found = {header[i]: x for i, x in sorted(profiler.columns.items())}
        person = None if ours.person is None else header[ours.person]
        usable = [x for x in found if found[x].profile.role != "ignore"]
        # Any column may be in the shared file under a name that has no pair yet.
        sought = [x for x in usable if x in paired or len(paired) < len(theirs)]
        wanted = [
            x for x in found if x in sought or x == person or (holdout and found[x].attribute)
        ]
        real = [read_written(ours, {x: header.index(x) for x in wanted or header[:1]})]
    _check_headers(original.name, shared.name, real[0], {x: theirs[y] for x, y in paired.items()})
    if holdout:
        progress("Reading the holdout")
        real.append(_read_holdout(holdout, wanted))
        _check_has(holdout.name, real[1], [x for x in wanted if x == person or x in paired])

    progress("Matching the columns")
    people, members = _people(found, person, real), len(next(iter(real[0].values())).codes)
    if holdout:
        _check_apart(holdout.name, found, real, people, members, rng)
    columns = Columns(found, real, rng)
    for name in (x for x in sought if x in paired):
        columns.add(name, theirs[paired[name]])
    spare = {x: y for x, y in theirs.items() if x not in paired.values()}
    if renamed := columns.renamed([x for x in sought if x not in paired], spare):
        _check_names(shared.name, {x: real[0][y] for y, x in renamed.items()})
        if holdout:
            _check_has(holdout.name, real[1], list(renamed))
        for name, title in renamed.items():
            columns.add(name, spare.pop(title))
    if not (paired := paired | renamed):
        # The shared file's names are not quoted: without a header they would be a row.
        raise InputError(
            f"No column of {shared.name} is in {original.name}, which has {listed(header)}. "
            "They need a column in common: check the header, or rename the columns to match."
        )
    columns.restore()
    described = [columns.described(x, x in paired, renamed.get(x)) for x in found]
    described += [ColumnMatch(name=x, fate="added") for x in spare]
    if not any(x.fate in ("compared", "identifier") for x in described):
        raise InputError(
            f"{shared.name} shares the {'column' if len(paired) == 1 else 'columns'} "
            f"{listed(paired)} with {original.name}, but no values that can be compared: they are "
            "ignored, blank or recoded. Write them as the original does."
        )
    return columns.comparison(described, people, original.config)


@contextmanager
def _opened(given: Given) -> Iterator[Table]:
    """One of the three tables. Where an error names a setting, it says where that one goes."""
    try:
        with open_table(given.config, given.frame, given.name) as table:
            yield table
    except ReadingError as error:
        if given.configured or not given.config.data.path:
            raise
        raise InputError(
            f"{error}\nThat setting goes in a config for {given.name}, which `dpreport init` "
            "writes. Give the audit that config in place of the file."
        ) from None


def _check_headers(
    original: str, shared: str, real: Mapping[str, Written], written: Mapping[str, Written]
) -> None:
    """Refuse two first rows that only pass for headers, since the page would show them as names.

    One such column among others is innocent: `smoker` may hold "smoker" and "non-smoker".
    """
    values = [x for x in written if x in real and x in real[x].texts and x in written[x].texts]
    if 2 * len(values) > len(written):
        raise InputError(
            f"{original} and {shared} seem to have no header: the names that they share are also "
            "values of those columns. Give each a first line that names its columns."
        )


def _check_names(shared: str, real: Mapping[str, Written]) -> None:
    """Refuse a first row that only passes for new names. `real` is the column that each names."""
    if 2 * sum(name in column.texts for name, column in real.items()) > len(real):
        raise InputError(
            f"{shared} seems to have no header: its first line holds values of the original's "
            "columns. Give it a first line that names them."
        )


def _read_holdout(holdout: Given, wanted: list[str]) -> dict[str, Written]:
    with _opened(holdout) as table:
        return read_written(table, pair_columns(wanted, table.source.header) or {"": 0})


def _check_has(holdout: str, columns: Mapping[str, Written], needed: list[str]) -> None:
    if lacking := [x for x in needed if x not in columns]:
        raise InputError(
            f"{holdout} lacks {listed(lacking)}. A holdout needs the original's columns."
        )


def _people(
    found: Mapping[str, ProfiledColumn], person: str | None, real: list[dict[str, Written]]
) -> Ints:
    """Who is behind each real row. A row that names nobody is a person of its own."""
    if person is None:
        return np.arange(sum(len(next(iter(x.values())).codes) for x in real))
    columns = [x[person] for x in real]
    keys = [np.array(found[person].format.keys(x.texts), object)[x.codes] for x in columns]
    people = pd.factorize(np.concatenate(keys))[0]
    return np.where(people < 0, people.max() + np.cumsum(people < 0), people)


def _check_apart(
    name: str,
    found: Mapping[str, ProfiledColumn],
    real: list[dict[str, Written]],
    people: Ints,
    members: int,
    rng: np.random.Generator,
) -> None:
    if both := len(np.intersect1d(people[:members], people[members:])):
        raise InputError(
            f"{name} overlaps the original: data.person names {both:,} of the same people in "
            f"both. {_HOLDOUT} Split by person, not by row."
        )
    nothing = Written([""], np.zeros(1, np.int32))
    columns = [
        match(found[x], [y[x] for y in real], nothing, rng).true
        for x in real[1]
        if x in found and found[x].attribute
    ]
    if columns and (shares := overlap(columns, people, members)):
        raise InputError(
            f"{name} overlaps the original: {percent(shares[0])} of its rows are also there, where "
            f"chance explains {percent(shares[1])}. {_HOLDOUT} If the file's maker saw every row, "
            "leave the holdout out."
        )


def read_written(table: Table, positions: Mapping[str, int]) -> dict[str, Written]:
    """These columns before contribution bounding, since any row could have been copied."""
    parts: dict[str, list[Written]] = {}
    for chunk in table.source.run(f"SELECT {names([*positions.values()])} FROM {table.complete}"):
        for name, position in positions.items() if len(chunk) else ():
            codes, texts = pd.factorize(np.asarray(chunk[f"c{position}"], dtype=object))
            parts.setdefault(name, []).append(Written(texts.tolist(), codes.astype(np.int32)))
    if not parts:
        raise InputError(f"{table.source.name} has no rows.")
    return {name: joined(parts.pop(name)) for name in positions}


def pair_columns(wanted: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """Where `header` has each name, in any case. Failing that, `a.b`, `a_b` and `A B` are one."""
    found: dict[str, int] = {}
    for key in (column_key, lambda x: re.sub(r"['\s._-]", "", column_key(x))):
        ours = {x: key(x) for x in wanted if x not in found}
        theirs = {i: key(x) for i, x in enumerate(header) if i not in found.values()}
        # A key pairs two columns only if each side has it once.
        our_uses, their_uses = Counter(ours.values()), Counter(theirs.values())
        places = {x: i for i, x in theirs.items() if our_uses[x] == their_uses[x] == 1}
        found |= {name: places[x] for name, x in ours.items() if x in places}
    return {x: found[x] for x in wanted if x in found}
