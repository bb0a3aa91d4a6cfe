"""Whether the table holds several rows of one person that the config does not take as one.

What is found here comes from the true rows. It is for the steward, and shapes nothing that leaves.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from dpreport.config.text import toml_value
from dpreport.data.sql.counting import BLANK_MARKS, Counted, frequencies
from dpreport.data.sql.table import GROUPED_AT_ONCE, Table
from dpreport.notes import Note
from dpreport.schema.roles import ENOUGH_ROWS, Sign, person_sign

_ROWS_TRIED = 2_000
# So many values are no set of answers, as those of a column called "student" may be.
_FEW_ANSWERS = 10
# Namesakes account for up to this share of rows.
_NAMESAKES = 0.1
# A value with more than this share of the rows is a group, where no name says otherwise.
_LARGEST = 0.1


@dataclass(frozen=True)
class PersonColumn:
    """A column that may say whose each row is. `most` is the rows of its commonest value."""

    name: str
    sign: Sign
    rows: int
    distinct: int
    most: int

    @classmethod
    def of(cls, name: str, sign: Sign, ids: "pd.Series[int]") -> "PersonColumn":
        """The column whose ids have these `Frequencies`."""
        rows = int(ids.index.to_numpy() @ ids.to_numpy())
        return cls(name, sign, rows, int(ids.sum()), int(max(ids.index, default=0)))

    @property
    def plausible(self) -> bool:
        """Whether it could name people. The less its name says, the more it must look so."""
        if self.sign == Sign.PERSON_ID:
            return self.distinct > 0
        if self.sign >= Sign.CONTACT:
            return self.distinct > min(_FEW_ANSWERS, self.rows / 2)
        if self.sign == Sign.NAME and self.distinct > (1 - _NAMESAKES) * self.rows:
            return False
        many = self.distinct >= ENOUGH_ROWS and self.distinct**2 >= self.rows
        return many and self.most <= _LARGEST * self.rows


def repeating_person(table: Table, counted: Counted) -> PersonColumn | None:
    """The column likeliest to name a person with several rows, unless `data.person` settles it."""
    if table.config.data.person_stated:
        return None
    if table.config.data.drop_incomplete:
        # The counts are of the complete rows alone.
        counted = Counted()
    if not (signs := _signs(table, counted)):
        return None
    rows = counted.rows or table.size(table.selected)
    uncounted = [i for i in signs if i not in counted.varied]
    held = counted.varied | dict(frequencies(table, uncounted, table.selected, rows))
    candidates = (PersonColumn.of(table.source.header[i], x, held[i].ids) for i, x in signs.items())
    found = [x for x in candidates if x.plausible]
    # An id that gives every row a person of its own outweighs a shared phone or household.
    if any(x.sign >= Sign.PERSON and x.distinct == rows for x in found):
        found = [x for x in found if x.sign >= Sign.PERSON]
    return max((x for x in found if x.most > 1), key=lambda x: (x.sign, x.distinct), default=None)


def person_faults(table: Table, counted: Counted) -> Iterator[Note]:
    """Why a promise would cover less than all of a person's rows. Each forbids a spend."""
    if found := repeating_person(table, counted):
        setting = toml_value(found.name)
        yield Note("reading.person-unnamed", name=found.name, times=found.most, setting=setting)
    elif table.person is not None and _spelt_two_ways(table):
        yield Note("reading.person-encodings", name=table.config.data.person)


def blank_marks(table: Table, among: Sequence[str]) -> dict[str, list[str]]:
    """The usual marks for no value, such as NA, that each of these columns holds."""
    dialect, header = table.source.dialect, table.source.header
    found: dict[str, list[str]] = {}
    usual = dialect.literals(BLANK_MARKS)
    for start in range(0, len(among), GROUPED_AT_ONCE):
        columns = [*map(header.index, among[start : start + GROUPED_AT_ONCE])]
        cells = ", ".join(
            f"CASE WHEN LOWER(TRIM(c{i})) IN ({usual}) AND NOT {table.is_missing(i)} "
            f"THEN TRIM(c{i}) ELSE '' END AS c{i}"
            for i in columns
        )
        marked = f"(SELECT {cells} FROM {table.filled}) s"
        held = table.source.fetch(table.counting(columns, marked))
        found |= {header[i]: sorted(filter(None, held["v"][held["i"] == i])) for i in columns}
    return found


def _signs(table: Table, counted: Counted) -> dict[int, Sign]:
    """The columns whose name or first rows suggest that they tell people apart."""
    head = table.source.fetch(f"SELECT * FROM {table.selected} LIMIT {_ROWS_TRIED}")
    signs = {}
    for i, name in enumerate(table.source.header if len(head) else ()):
        texts = _ids(table, i, head)
        varied = counted.distinct.get(i, ENOUGH_ROWS) >= ENOUGH_ROWS
        if not texts and varied and len(head) == _ROWS_TRIED:
            # A sorted table may open with all the rows that have no id.
            marks = table.source.dialect.literals(BLANK_MARKS)
            held = f"NOT {table.is_missing(i)} AND LOWER(TRIM(c{i})) NOT IN ({marks})"
            later = f"SELECT c{i} FROM (SELECT * FROM {table.selected}) s WHERE {held}"
            texts = _ids(table, i, table.source.fetch(f"{later} LIMIT {_ROWS_TRIED}"))
        sign = person_sign(name, texts)
        if not sign or table.config.is_public(name):
            continue
        written = table.config.written(name)
        if sign < Sign.PERSON and written and written.lists_values:
            continue
        if sign >= Sign.CONTACT or varied:
            signs[i] = sign
    return signs


def _ids(table: Table, column: int, rows: pd.DataFrame) -> list[str]:
    """A column's distinct values in these rows, less any mark for no value."""
    missing = table.config.missing(table.source.header[column])
    texts = {x.strip() for x in set(rows.get(f"c{column}", ()))} - missing
    return sorted(x for x in texts if x.lower() not in BLANK_MARKS)


def _spelt_two_ways(table: Table) -> bool:
    """Whether two ids differ only in Unicode form, which not every engine can normalise."""
    dialect = table.source.dialect
    beyond_ascii = dialect.matches.format("who", "[^ -~]")
    odd = f"SELECT DISTINCT who AS v FROM {table.people} WHERE {beyond_ascii}"
    ids = [x for chunk in table.source.run(odd) for x in chunk["v"]]
    forms = {unicodedata.normalize("NFKC", x) for x in ids}
    if len(forms) < len(ids):
        return True
    plain = dialect.literals(x for x in forms if x.isascii())
    twins = f"(SELECT * FROM {table.people} WHERE who IN ({plain})) s"
    return bool(plain and table.size(twins))
