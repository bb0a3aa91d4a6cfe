"""The columns that a shared table and the original have in common, made ready for the attacks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dpreport.auditing import groups
from dpreport.auditing.columns import Matched, Written, joined, match
from dpreport.auditing.contest import Contest
from dpreport.auditing.recoding import find_anchors, pair_by_content, restored
from dpreport.auditing.result import ColumnMatch, Fate, Grouping
from dpreport.auditing.tables import Identifier, Tables
from dpreport.config import Config
from dpreport.data.profiling.profiler import ProfiledColumn
from dpreport.model import Floats, Ints
from dpreport.schema.domain import Domain
from dpreport.schema.table import JointCounts

# A column with fewer of its cells understood has been recoded, and would only hide copied rows.
_UNDERSTOOD = 0.1
_NUMBERED = re.compile(r"(\D*)(\d{1,15})(?:\.0+)?")
_SAMPLE = 5_000
# What `spreadsheet.as_text` puts before a formula.
_APOSTROPHE = re.compile(r"^'(?=\s*[=+\-@]|[\t\r])|(?<=;)'(?=[=+\-@])")


@dataclass(frozen=True)
class Comparison:
    """The matched tables. `tables` is for the attacks, and `texts` has their columns as written.

    `real` (the original's rows, then the holdout's) and `shared` are in the original's cells.
    Where the shared rows are real ones in groups, `generalised` is that finding, `grouping` is
    what the groups give away, and `holdout_seen` says whether the holdout's rows are among them.
    """

    columns: list[ColumnMatch]
    tables: Tables
    real: JointCounts
    shared: JointCounts
    texts: Mapping[str, tuple[Written, Written]]
    generalised: Contest | None
    grouping: Grouping | None
    holdout_seen: bool


class Columns:
    """The columns that the tables have in common, as each is `written` and as it is `matched`."""

    def __init__(
        self,
        found: Mapping[str, ProfiledColumn],
        real: list[dict[str, Written]],
        rng: np.random.Generator,
    ) -> None:
        self.found, self.real, self.rng = found, real, rng
        self.members = len(next(iter(real[0].values())).codes)
        self.written: dict[str, Written] = {}
        self.matched: dict[str, Matched] = {}
        self.recoded: dict[str, int] = {}

    def add(self, name: str, shared: Written) -> None:
        self.written[name] = shared = _unescaped(shared, self.real[0][name])
        self._match(name, shared)

    def _match(self, name: str, shared: Written) -> None:
        self.matched[name] = match(self.found[name], [x[name] for x in self.real], shared, self.rng)

    def _anchors(self) -> tuple[Ints, Ints]:
        values = (y for x, y in self.matched.items() if self.found[x].attribute)
        return find_anchors(values, self.members)

    def renamed(self, names: list[str], spare: Mapping[str, Written]) -> dict[str, str]:
        if not (names and spare):
            return {}
        plain = {x: _unescaped(y) for x, y in spare.items()}
        columns = {x: self.found[x] for x in names}
        return pair_by_content(columns, self.real[0], plain, self._anchors(), self.rng)

    def restore(self) -> None:
        """Undo any plain recoding."""
        needed = any(x.strange for name, x in self.matched.items() if self.found[name].attribute)
        anchors = self._anchors() if needed else find_anchors([], 0)
        for name, shared in self.written.items():
            plain = restored(
                self.found[name], self.real[0][name], shared, self.matched[name], anchors
            )
            if plain is not shared:
                self.recoded[name] = shared.rows(np.not_equal(plain.texts, shared.texts))
                self._match(name, plain)

    def described(self, name: str, shared: bool, title: str | None) -> ColumnMatch:
        column, matched = self.found[name], self.matched.get(name)
        role = column.profile.role
        if not matched:
            return ColumnMatch(name=name, role=role, fate="ignored" if shared else "absent")
        fate: Fate = "compared"
        if not matched.understood + matched.strange:
            fate = "empty" if np.isfinite(matched.true).any() else "unused"
        elif not column.attribute:
            fate = "identifier"
        elif _plausible(matched) < _UNDERSTOOD * (matched.understood + matched.strange):
            fate = "recoded"
        counts = {x: getattr(matched, x) for x in ("grouped", "suppressed", "strange")}
        recoded = self.recoded.get(name, 0)
        return ColumnMatch(name=name, role=role, fate=fate, title=title, recoded=recoded, **counts)

    def comparison(self, described: list[ColumnMatch], people: Ints, config: Config) -> Comparison:
        """The tables for the attacks. It uses up `matched`, so that no table is held twice."""
        found, matched, written = self.found, self.matched, self.written
        names, named = (
            [x.name for x in described if x.fate == y] for y in ("compared", "identifier")
        )
        rows = len(next(iter(written.values())).codes)
        generalised, grouping, seen = self._grouped(people, config)
        identifiers = {x: _identifier(matched[x], self.real[0][x], written[x]) for x in named}
        # A blank column is no use to an attack, but it counts against usefulness.
        scored = [x.name for x in described if x.fate in ("compared", "empty")]
        domains = {x: y.domain for x in scored if (y := found[x].attribute)}
        cells = [np.empty((x, len(domains)), np.int64, order="F") for x in (len(people), rows)]
        real, shared = np.empty((len(names), len(people))), np.empty((len(names), rows))
        for at, (name, domain) in enumerate(domains.items()):
            column = matched.pop(name)
            for table, values in zip(cells, (column.true, column.taken), strict=True):
                table[:, at] = _cells(domain, values, column.labels)
            if name in names:
                real[names.index(name)], shared[names.index(name)] = column.real, column.shared
        numeric = np.array([domains[x].numeric for x in names], bool)
        # Every column gets a last cell for what is missing or is no known label.
        sizes = {name: domain.regular + 1 for name, domain in domains.items()}
        ours, theirs = (JointCounts(sizes, x, np.ones(len(x), np.int64)) for x in cells)
        shown = [x.name for x in described if x.name in names + named and x.role != "secret"]
        return Comparison(
            [
                x.replace(fate="renumbered")
                if x.name in named and identifiers[x.name].serial
                else x
                for x in described
            ],
            Tables(names, numeric, real, self.members, shared, people, identifiers),
            real=ours,
            shared=theirs,
            texts={x: (joined([y[x] for y in self.real]), written[x]) for x in shown},
            generalised=generalised,
            grouping=grouping,
            holdout_seen=seen,
        )

    def _grouped(
        self, people: Ints, config: Config
    ) -> tuple[Contest | None, Grouping | None, bool]:
        real, written = self.real[0], self.written
        columns = {
            name: groups.SharedColumn.of(x, real[name], written[name], config.attribute(name).role)
            for name, x in self.matched.items()
            if self.found[name].attribute
        }
        for rows in dict.fromkeys([self.members, len(people)]):
            if found := groups.recognise(columns, rows, self.rng):
                return found, groups.grouping(columns, people[:rows]), rows > self.members
        return None, None, False


def _plausible(matched: Matched) -> int:
    """The shared cells that are understood, less any numbers beyond the range of the real ones."""
    if matched.labels:
        return matched.understood
    least, most = np.fmin.reduce(matched.true), np.fmax.reduce(matched.true)
    return matched.understood - int(np.sum((matched.taken < least) | (matched.taken > most)))


def _identifier(matched: Matched, real: Written, shared: Written) -> Identifier:
    """A matched column, with what its texts say of how easily one is hit on by chance."""
    theirs = [_numbered(x) for x in shared.texts]
    numbers = {x[1] for x in theirs if x}
    serial = len(numbers) == len(theirs) == max(numbers, default=0) - min(numbers, default=0) + 1
    some = theirs[:: len(theirs) // _SAMPLE + 1]
    following = {(x[0], x[1] + 1) for x in some if x}
    guessable = len(following.intersection(map(_numbered, real.texts))) if following else 0
    personal = 2 * sum("@" in x for x in real.texts) > len(real.texts)
    return Identifier(matched.real, matched.shared, guessable / len(some), serial, personal)


def _numbered(text: str) -> tuple[str, int] | None:
    found = _NUMBERED.fullmatch(text.strip())
    return (found[1].casefold(), int(found[2])) if found else None


def _unescaped(shared: Written, real: Written | None = None) -> Written:
    """Without the apostrophes that keep a spreadsheet from running text, as our own CSV has."""
    if not any("'" in x for x in shared.texts):
        return shared
    own = set(real.texts if real else ())
    return replace(shared, texts=[x if x in own else _APOSTROPHE.sub("", x) for x in shared.texts])


def _cells(domain: Domain, values: Floats, labels: list[str]) -> Ints:
    if domain.numeric:
        return domain.cells(values)
    of_label = domain.cells(np.array([*labels, None], object))
    return of_label[np.nan_to_num(values, nan=-1).astype(np.int64)]
