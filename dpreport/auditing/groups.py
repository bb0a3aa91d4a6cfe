"""A table of real rows whose values were put in groups, and what its groups give away."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import pdtrc

from dpreport.auditing.columns import Matched, Written
from dpreport.auditing.contest import KNOWN, Contest, Rate
from dpreport.auditing.result import Group, Grouping
from dpreport.auditing.tables import ANY, kinds_of, one_of_each
from dpreport.metrics.disclosure import Crosstab, classify, holders
from dpreport.model import RARE, Bools, Floats, Ints, Role

# How many kinds of shared row are looked up among the real ones, and how many groups are described.
_LOOKED_UP, _DESCRIBED = 400, 20
# A table is real if it has at most a tenth of the surplus rows of a fresh one, which has enough.
_SURPLUS, _ENOUGH, _MANY_KINDS = 0.1, 25, 30
_KNOWN_TO_OTHERS = re.compile(r"sex|gender|race|ethnic|marital", re.IGNORECASE)


@dataclass(frozen=True)
class SharedColumn:
    """A column of the shared table. It is `coarse` if it has groups in place of some values.

    It is `understood` if we know which real values each stands for. `role` is a config's.
    """

    matched: Matched
    written: Written
    coarse: bool
    understood: bool
    role: Role | None

    @classmethod
    def of(
        cls, matched: Matched, real: Written, shared: Written, role: Role | None
    ) -> "SharedColumn":
        few, texts = len(shared.codes) / 100, len(shared.texts)
        values = len(np.unique(real.codes[: len(shared.codes)]))
        grouped, strange = matched.grouped + matched.suppressed > few, matched.strange > few
        # Fewer labels than before are groups, as are far fewer numbers, such as each group's mean.
        merged = 1 < texts < values and strange
        rounded = 1 < texts <= values / 3 and not (grouped or matched.labels)
        return cls(matched, shared, grouped or merged or rounded, not (strange or rounded), role)

    def holds(self, shared: int, real: Ints | slice) -> Bools:
        """Which of these real rows have a value that the shared row's cell may stand for."""
        return self.matched.holds(self.written.codes[shared], self.matched.true[real])


def recognise(
    columns: Mapping[str, SharedColumn], rows: int, rng: np.random.Generator
) -> Contest | None:
    """The finding that the table generalises the first `rows` real rows, if it does.

    Such a table never has more rows of a kind than there are real rows that fit that kind. A table
    of other people would, about as often as a Poisson count exceeds its mean.
    """
    usable = {name: x for name, x in columns.items() if x.understood and x.matched.understood}
    # Made-up rows can keep one column's counts on purpose.
    if len(usable) < 2 or not any(x.coarse for x in columns.values()):
        return None
    # Where groups overlap, so many rows fit each that only the other columns can tell.
    for view in filter(None, ([*usable.values()], [x for x in usable.values() if not x.coarse])):
        codes = [x.written.codes.astype(np.int64) for x in view]
        kinds = classify(codes, len(codes[0]))
        chosen = rng.permutation(one_of_each(kinds))[:_LOOKED_UP]
        shared = np.bincount(kinds)[kinds[chosen]]
        real = np.array([len(_fitting(view, x, rows)) for x in chosen])
        surplus, total = int((shared - real).clip(0).sum()), int(shared.sum())
        # E(X − c)₊ = μ P(X ≥ c) − c P(X > c).
        beyond = pdtrc(real, shared), np.where(real > 0, pdtrc((real - 1).clip(0), shared), 1)
        fresh = float(np.sum(shared * beyond[1] - real * beyond[0]))
        if surplus > _SURPLUS * fresh:
            break
        # A few large kinds can all fall short by luck, but they do not come out level.
        steady = len(chosen) >= _MANY_KINDS or (not surplus and np.sum(shared == real) > 2)
        if fresh >= _ENOUGH and steady:
            rates = Rate(1 - surplus / total, total), Rate(1 - fresh / total, KNOWN)
            return Contest("copies", "exact", list(usable), total, *rates, control="original")
    return None


def _fitting(columns: Sequence[SharedColumn], shared: int, rows: int) -> Ints:
    """Those of the first `rows` real rows whose every value lies in this shared row's groups."""
    first, *rest = sorted(columns, key=lambda x: -len(x.written.texts))
    found = np.flatnonzero(first.holds(shared, slice(rows)))
    for column in rest:
        found = found[column.holds(shared, found)]
    return found


@dataclass(frozen=True)
class _Census:
    """The people in each group, going by the real rows that fit its `known` columns.

    Each group has so many rows (`sizes`), and `firsts` has one of them.
    """

    known: Sequence[SharedColumn]
    people: Ints
    sizes: Ints
    firsts: Ints

    @cached_property
    def _countable(self) -> bool:
        """Whether a group can have fewer people than rows, and we can tell who they are."""
        return bool(self.known) and len(np.unique(self.people)) < len(self.people)

    def people_in(self, group: int) -> int:
        rows = int(self.sizes[group])
        if not self._countable:
            return rows
        fitting = _fitting(self.known, self.firsts[group], len(self.people))
        return min(rows, len(np.unique(self.people[fitting])) or rows)

    def smallest(self) -> int:
        """k. A look-up takes a pass over the table, so only the likeliest groups get one."""
        if not self._countable:
            return int(self.sizes.min())
        # Unless groups overlap, the real rows were grouped alike, and that counts their people.
        real, shared = kinds_of(
            (x.matched.real[: len(self.people)] for x in self.known),
            (x.matched.shared[self.firsts] for x in self.known),
        )
        held = np.pad(holders(real, self.people), (0, len(shared)))[shared]
        likely = np.where(held > 0, np.minimum(held, self.sizes), self.sizes)
        return min(map(self.people_in, np.argsort(likely)[:_LOOKED_UP]))


def grouping(columns: Mapping[str, SharedColumn], people: Ints) -> Grouping:
    """The groups of a generalised table. `people` is the person behind each row that it hides."""
    coarse = [x for x in columns.values() if x.coarse]
    # A row that is `*` wherever others are grouped was suppressed, and is in no group.
    kept = ~np.all([x.matched.shared == ANY for x in coarse], axis=0)
    rows = np.flatnonzero(kept) if kept.any() else np.arange(len(kept))
    codes = {name: x.written.codes[rows].astype(np.int64) for name, x in columns.items()}
    by, classes = _quasi_identifiers(columns, codes)
    sizes, firsts = np.bincount(classes), rows[one_of_each(classes)]
    census = _Census([columns[x] for x in by if columns[x].understood], people, sizes, firsts)

    stated = [name for name, x in columns.items() if x.role == "sensitive"]
    exposed, shares, telling = np.zeros(len(sizes), bool), {}, []
    for name in stated or [x for x in columns if x not in by]:
        alike, surprise = _homogeneous(columns[name], classes, codes[name], firsts)
        exposed |= alike
        shares[name] = float(sizes[alike].sum() / len(kept))
        strongest = np.flatnonzero(alike)[np.argsort(-surprise[alike])[:_DESCRIBED]]
        telling += [(surprise[x], name, x) for x in strongest]
    described = [
        Group(
            values={x: columns[x].written.at(firsts[at]) for x in by},
            rows=int(sizes[at]),
            people=census.people_in(at),
            column=name,
            value=columns[name].written.at(firsts[at]),
        )
        for _, name, at in sorted(telling, reverse=True)[:_DESCRIBED]
    ]
    return Grouping(
        columns=by,
        groups=len(sizes),
        k=census.smallest(),
        unique=float(np.sum(np.bincount(classify(codes.values(), len(rows))) == 1) / len(kept)),
        homogeneous=float(sizes[exposed].sum() / len(kept)),
        homogeneous_groups=int(exposed.sum()),
        by_column=shares,
        given_away=[*dict.fromkeys(x[1] for x in sorted(telling, reverse=True))],
        described=described,
    )


def _homogeneous(
    column: SharedColumn, classes: Ints, values: Ints, firsts: Ints
) -> tuple[Bools, Floats]:
    """The classes whose rows all have one value, and −log of the chance of that."""
    table = Crosstab(classes, values, np.ones(len(classes)))
    overall, matched = table.overall[table.guesses()], column.matched
    written = np.isfinite(matched.shared[firsts]) | matched.unknown[column.written.codes[firsts]]
    alike = (np.bincount(table.classes) == 1) & written & (overall < 1)
    return alike, -table.sizes * np.log(overall)


def _quasi_identifiers(
    columns: Mapping[str, SharedColumn], codes: Mapping[str, Ints]
) -> tuple[list[str], Ints]:
    """The columns that the maker grouped by, and each row's class.

    They are the coarse ones, those that a config names, and any that split the classes without
    leaving one far smaller. Where no column is said to be sensitive, one is left to be that.
    """
    rows = len(next(iter(codes.values())))
    free = [name for name, x in columns.items() if x.role != "sensitive"]
    by = [x for x in free if columns[x].coarse or columns[x].role == "quasi-identifier"]
    classes = classify([codes[x] for x in by], rows)
    spare = int(len(free) == len(columns))
    while rest := [x for x in free if x not in by]:
        k, fit = np.bincount(classes).min(), []
        for name in rest:
            after = np.bincount(classify([classes, codes[name]], rows)).min()
            plain = bool(_KNOWN_TO_OTHERS.search(name))
            even = max(2, k / (2 * len(columns[name].written.texts)))
            if after >= min(k, 2) if plain else len(rest) > spare and after >= min(RARE, even):
                fit.append((plain, after, name))
        if not fit:
            break
        by.append(max(fit)[2])
        classes = classify([classes, codes[by[-1]]], rows)
    return [x for x in columns if x in by], classes
