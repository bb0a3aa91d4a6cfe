"""Reading a shared table and a holdout, and matching each to the original, for an audit."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.auditing.columns import Matched, Written, counts_up, match_labels, match_numbers
from dpreport.auditing.copies import overlap
from dpreport.auditing.result import ColumnMatch, Fate
from dpreport.auditing.tables import Tables
from dpreport.config import Config, column_key
from dpreport.data.engines.source import names
from dpreport.data.profiling.profiler import ProfiledColumn, Profiler
from dpreport.data.selection import open_table
from dpreport.data.sql.table import Table
from dpreport.errors import InputError, ReadingError
from dpreport.model import Floats, Ints, Progress
from dpreport.schema.domain import Domain
from dpreport.schema.table import JointCounts
from dpreport.wording import listed, percent

# A column with fewer of its cells understood has been recoded, and would only hide copied rows.
_UNDERSTOOD = 0.1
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


@dataclass(frozen=True)
class Comparison:
    """The matched tables. `tables` is for the attacks, and `texts` has their columns as written.

    `real` (the original's rows, then the holdout's) and `shared` are in the original's cells.
    """

    columns: list[ColumnMatch]
    tables: Tables
    real: JointCounts
    shared: JointCounts
    texts: Mapping[str, tuple[Written, Written]]


def compare(
    original: Given,
    shared: Given,
    holdout: Given | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Comparison:
    progress("Reading the shared table")
    with _opened(shared) as theirs:
        written = read_written(theirs, {x: i for i, x in enumerate(theirs.source.header)})
    progress("Reading the original")
    with _opened(original) as ours:
        header, theirs_header = ours.source.header, list(written)
        paired = {x: theirs_header[i] for x, i in pair_columns(header, theirs_header).items()}
        if not paired:
            # The shared file's names are not quoted: without a header they would be a row.
            raise InputError(
                f"No column of {shared.name} is in {original.name}, which has {listed(header)}. "
                "They need a column in common: check the header, or rename the columns to match."
            )
        profiler = Profiler(ours)
        profiler.run()
        found = {header[i]: x for i, x in sorted(profiler.columns.items())}
        person = None if ours.person is None else header[ours.person]
        compared = [x for x in paired if found[x].profile.role != "ignore"]
        wanted = [
            x for x in found if x in compared or x == person or (holdout and found[x].attribute)
        ]
        real = [read_written(ours, {x: header.index(x) for x in wanted or header[:1]})]
    added = [x for x in written if x not in paired.values()]
    written = {name: written[x] for name, x in paired.items()}
    _check_headers(original.name, shared.name, real[0], written)
    if holdout:
        progress("Reading the holdout")
        real.append(_read_holdout(holdout, wanted, [*compared, *filter(None, [person])]))

    progress("Matching the columns")
    people = _people(found, person, real)
    members = len(next(iter(real[0].values())).codes)
    if holdout:
        _check_apart(holdout.name, found, real, people, members, rng)
    matched = {x: _match(found[x], [y[x] for y in real], written[x], rng) for x in compared}
    columns = [_described(x, matched.get(name), written.get(name)) for name, x in found.items()]
    columns += [ColumnMatch(name=x, fate="added") for x in added]
    names, identifiers = (
        [x.name for x in columns if x.fate == y] for y in ("compared", "identifier")
    )
    if not names and not identifiers:
        raise InputError(
            f"{shared.name} shares the {'column' if len(paired) == 1 else 'columns'} "
            f"{listed(paired)} with {original.name}, but no values that can be compared: they are "
            "ignored, blank, row numbers or recoded. Write them as the original does."
        )
    rows = len(next(iter(written.values())).codes)
    domains = {x: y.domain for x in names if (y := found[x].attribute)}
    tables = Tables(
        names,
        numeric=np.array([domains[x].numeric for x in names], bool),
        real=np.array([matched[x].real for x in names]).reshape(len(names), len(people)),
        members=members,
        shared=np.array([matched[x].shared for x in names]).reshape(len(names), rows),
        people=people,
        identifiers={x: (matched[x].real, matched[x].shared) for x in identifiers},
    )
    return Comparison(
        columns,
        tables,
        real=_in_cells(domains, {x: (matched[x].true, matched[x].labels) for x in names}),
        shared=_in_cells(domains, {x: (matched[x].taken, matched[x].labels) for x in names}),
        texts={x: (joined([y[x] for y in real]), written[x]) for x in names},
    )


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


def _read_holdout(holdout: Given, wanted: list[str], needed: list[str]) -> dict[str, Written]:
    with _opened(holdout) as table:
        paired = pair_columns(wanted, table.source.header)
        if lacking := [x for x in dict.fromkeys(needed) if x not in paired]:
            raise InputError(
                f"{holdout.name} lacks {listed(lacking)}. A holdout needs the original's columns."
            )
        return read_written(table, paired or {"": 0})


def _match(
    column: ProfiledColumn, real: list[Written], shared: Written, rng: np.random.Generator
) -> Matched:
    attribute = column.attribute
    if attribute and attribute.domain.numeric:
        return match_numbers(column.format, real, shared, rng)
    hierarchy = attribute.hierarchy if attribute else None
    return match_labels(column.format, hierarchy, real, shared, rng)


def _described(
    column: ProfiledColumn, matched: Matched | None, shared: Written | None
) -> ColumnMatch:
    name, role = column.profile.name, column.profile.role
    if not (matched and shared):
        return ColumnMatch(name=name, role=role, fate="ignored" if shared else "absent")
    fate: Fate = "compared"
    if not matched.understood + matched.strange:
        fate = "empty"
    elif not column.attribute:
        # Rows numbered afresh from 1 would match the original's numbers, and not the holdout's.
        fate = "renumbered" if counts_up(shared) else "identifier"
    elif matched.understood < _UNDERSTOOD * (matched.understood + matched.strange):
        fate = "recoded"
    counts = {x: getattr(matched, x) for x in ("grouped", "suppressed", "strange")}
    return ColumnMatch(name=name, role=role, fate=fate, **counts)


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
        _match(found[x], [y[x] for y in real], nothing, rng).true
        for x in real[1]
        if x in found and found[x].attribute
    ]
    if columns and (shares := overlap(columns, people, members)):
        raise InputError(
            f"{name} overlaps the original: {percent(shares[0])} of its rows are also there, where "
            f"chance explains {percent(shares[1])}. {_HOLDOUT} If the file's maker saw every row, "
            "leave the holdout out."
        )


def _in_cells(
    domains: Mapping[str, Domain], columns: Mapping[str, tuple[Floats, list[str]]]
) -> JointCounts:
    """Each row's cells. Every column gets a last cell for what is missing or is no known label."""
    rows = len(next(iter(columns.values()))[0]) if columns else 0
    cells = np.empty((rows, len(columns)), np.int64, order="F")
    for at, (name, (values, labels)) in enumerate(columns.items()):
        if domains[name].numeric:
            cells[:, at] = domains[name].cells(values)
        else:
            of_label = domains[name].cells(np.array([*labels, None], object))
            cells[:, at] = of_label[np.nan_to_num(values, nan=-1).astype(np.int64)]
    sizes = {name: domain.regular + 1 for name, domain in domains.items()}
    return JointCounts(sizes, cells, np.ones(rows, np.int64))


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


def joined(parts: Sequence[Written]) -> Written:
    """One part's rows after another's."""
    merged, texts = pd.factorize(np.array([x for part in parts for x in part.texts], object))
    starts = np.cumsum([0, *(len(x.texts) for x in parts)])
    rows = [merged[start + x.codes] for start, x in zip(starts, parts, strict=False)]
    return Written(texts.tolist(), np.concatenate(rows).astype(np.int32))


def pair_columns(wanted: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    """Where `header` has each name, in any case. Failing that, `a.b`, `a_b` and `A B` are one."""
    found: dict[str, int] = {}
    for key in (column_key, lambda x: re.sub(r"[\s._-]", "", column_key(x))):
        ours = {x: key(x) for x in wanted if x not in found}
        theirs = {i: key(x) for i, x in enumerate(header) if i not in found.values()}
        # A key pairs two columns only if each side has it once.
        our_uses, their_uses = Counter(ours.values()), Counter(theirs.values())
        places = {x: i for i, x in theirs.items() if our_uses[x] == their_uses[x] == 1}
        found |= {name: places[x] for name, x in ours.items() if x in places}
    return {x: found[x] for x in wanted if x in found}
