"""SQL for contribution bounding: a sample of each person's rows, or totals that can be scaled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpreport import limits
from dpreport.data.engines.source import Dialect, Source, names
from dpreport.errors import InputError
from dpreport.model import Ints
from dpreport.notes import Note
from dpreport.privacy.contribution_bounding import LEVELS, MARGIN
from dpreport.schema.profile import Cap


@dataclass(frozen=True)
class Contributions:
    """How many `people` have each number of `rows`, before those past the `maximum` are dropped."""

    rows: Ints
    people: Ints
    maximum: int

    @property
    def total(self) -> int:
        return int(self.rows @ self.people)

    @property
    def cap(self) -> Cap:
        excess = np.maximum(self.rows - self.maximum, 0)
        return Cap(
            people=int(self.people.sum()),
            people_capped=int(self.people[excess > 0].sum()),
            rows_dropped=int(excess @ self.people),
        )

    @property
    def loss(self) -> list[Note]:
        """A note of the rows that bounding leaves out of every figure, if it leaves out any."""
        lost = self.cap.rows_dropped
        return [Note("reading.cap-loss", cap=self.maximum, rows=lost, of=self.total)] * bool(lost)


def capped_rows(
    source: Source, rows: str, person: str, cap: int, ranking: Sequence[int], ties: Sequence[int]
) -> str:
    """SQL for at most `cap` of each person's `rows`. `person` is SQL for whose a row is.

    They are sampled by their text in `ranking` alone, and never by their order. The hash takes in
    the person and numbers a row's copies. Without the first, everyone would keep the same value of
    a yes/no column; without the second, the rarer of their own.
    """
    dialect = source.dialect
    own = dialect.hash([person, *(f"c{i}" for i in ranking)])
    hashed = f"(SELECT *, {person} AS who, {own} AS h FROM {rows}) s"
    # Rows that differ can share a hash, and an engine breaks a tie by who else is in the table.
    copy = f"ROW_NUMBER() OVER (PARTITION BY who, h ORDER BY {names([*ranking, *ties]) or 'h'})"
    copies = f"(SELECT *, {copy} AS j FROM {hashed}) s"
    again = dialect.hash([f"CAST({x} AS {dialect.text})" for x in "hj"])
    luck = f"CASE WHEN j = 1 THEN h ELSE {again} END, h"
    order = f"ROW_NUMBER() OVER (PARTITION BY who ORDER BY {luck})"
    ranked = f"(SELECT *, {order} AS k FROM {copies}) s"
    return f"SELECT {names(range(len(source.header)))} FROM {ranked} WHERE k <= {cap}"


class Lookups:
    """Joins that turn a key's text into the whole number that Python read it as."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._joins: list[str] = []

    def number(self, key: str, texts: Sequence[str], numbers: Ints) -> str:
        """An expression for the number of a key, given that of every text in the table."""
        values, counts = np.unique(numbers, return_counts=True)
        usual = int(values[counts.argmax()]) if len(values) else 0
        if not len(others := np.flatnonzero(numbers != usual)):
            return f"CAST({usual} AS BIGINT)"
        if len(others) > limits.SPELLINGS:
            raise InputError(
                f"A statistic's column has over {limits.SPELLINGS:,} different cells that are not "
                "plain numbers or ISO 8601 dates, too many to total for each person. Save its "
                "numbers without units or thousands separators, and its dates as 2024-12-31."
            )
        pairs = ", ".join(
            f"({self._dialect.literal(texts[i])}, {numbers[i]})" for i in others.tolist()
        )
        name = f"m{len(self._joins)}"
        self._joins.append(f" LEFT JOIN (VALUES {pairs}) AS {name}(k, v) ON {name}.k = {key}")
        return f"CAST(COALESCE({name}.v, {usual}) AS BIGINT)"

    def __str__(self) -> str:
        return "".join(self._joins)


def totals_by_level(
    source: Source,
    rows: str,
    coarse: str,
    terms: Sequence[tuple[str, tuple[int, int] | None]],
    power: int,
    *,
    people: bool,
    signed: bool,
) -> str:
    """SQL for totals by group and level, from `rows` that have a group `g` and a person `who`.

    Each term is summed for a person in a group, and held between any ends that come with it. The
    first makes up the norm. The result has its sum s0, and the others' s1, s2, …, for each group
    `g` and level `l`. Where `g` is negative it is −1 less a level of the L1 norm: then `n` people
    are at both levels, and s0 is the sum of their L1 norms. Without `people`, a row is a person.
    Unless it is `signed`, the first term must be negative in no row.

    The `coarse` rows are the same under fewer groups, with the first term alone. Many statistics
    have those alike, so an engine that can keeps the norms that it makes from them.
    """
    dialect = source.dialect

    def total(term: str, ends: tuple[int, int] | None) -> str:
        added = f"SUM({dialect.summand.format(term)})" if paired else dialect.summand.format(term)
        return f"LEAST(GREATEST({added}, {ends[0]}), {ends[1]})" if ends else added

    def level(norm: str, power: int) -> str:
        factor, margin = map(dialect.number, (LEVELS / power / math.log(2), MARGIN))
        return f"CAST(CEIL(LN(CAST({norm} AS {dialect.double})) * {factor} - {margin}) AS BIGINT)"

    def summed(columns: Sequence[str]) -> str:
        return ", ".join(f"CAST(SUM({x}) AS {dialect.text}) AS s{i}" for i, x in enumerate(columns))

    # Where nothing cancels or is held, an L1 norm is the sum of the rows, whatever their groups.
    paired = people and (signed or power != 1 or any(ends for _, ends in terms))
    own = [f"x{i}" for i in range(len(terms))]
    each = ", ".join(f"{total(*x)} AS x{i}" for i, x in enumerate(terms))
    # Whole numbers are summed exactly, so a level depends on no one else's rows, nor on any order.
    size, wide = "SUM(ABS(x0))", "CAST(x0 AS DECIMAL(38, 0))"
    norm = size if power == 1 else f"SUM({wide} * {wide})"
    pairs = f"SELECT {'who, ' * people}g, {each} FROM {rows} WHERE g >= 0"
    pairs += " GROUP BY who, g" * paired
    norms = f"SELECT *, ABS(x0) AS size, {level('ABS(x0)', 1)} AS l FROM pairs WHERE x0 <> 0"
    kept = people and not paired and source.can_store
    if people:
        added = f"(SELECT who, t0 AS x0 FROM {coarse} WHERE g >= 0) s" if kept else "pairs"
        norms = f"SELECT who, {size} AS size, {level(norm, power)} AS l FROM {added} "
        norms += f"GROUP BY who HAVING {size} > 0"
    named, own_norms = f"pairs AS ({pairs}), norms AS ({norms})", "norms"
    if kept:
        named, own_norms = f"pairs AS ({pairs})", f"({source.store(norms)}) norms"
    sized = f"(SELECT -1 - {level('size', 1)} AS g, l, size FROM {own_norms}) s"
    sizes = f"SELECT g, l, COUNT(*) AS n, {summed(['size'] * len(own))} FROM {sized} GROUP BY g, l"
    levelled = f"pairs JOIN {own_norms} ON pairs.who = norms.who" if people else "norms"
    return (
        f"WITH {named} SELECT g, l, COUNT(*) AS n, {summed(own)} FROM {levelled} GROUP BY g, l "
        f"UNION ALL {source.store(sizes) if kept else sizes}"
    )
