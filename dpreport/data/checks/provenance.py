"""Whether what a code book declares looks made from the table's rows.

A release shows every declared label and bound, so one that is there only because of one person
gives that person away. What is found here is for the steward, and shapes nothing that leaves.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from dpreport.config import column_key
from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.labelled import SENTINEL, is_package
from dpreport.config.text import toml_value
from dpreport.data.cells import declared_format
from dpreport.data.sql.table import Table
from dpreport.model import RARE
from dpreport.notes import Note
from dpreport.schema.labels import label_key
from dpreport.schema.roles import is_left_out

# A list made from the rows may have lost this share of its labels' holders since.
_UNUSED_SHARE = 0.05
# A book with so many labels that no row holds was written for more people than are here.
_WIDER = 10
_TRUTH_VALUES = {"true", "false", "yes", "no"}


def from_rows(table: Table, names: Iterable[str]) -> list[str]:
    """The columns among these whose unconfirmed labels or bounds look made from the rows."""
    config = table.config
    if config.data.open or not config.codebook:
        return []
    wanted = {column_key(x) for x in names if not is_left_out(config, x)}
    wanted -= set(map(column_key, config.data.confirmed))
    columns = [_BookColumn(table, i, x) for i, x in enumerate(table.source.header)]
    columns = [x for x in columns if x.is_from_book]
    doubted = [x for x in columns if column_key(x.name) in wanted and x.fits_rows]
    if any(x.may_be_published for x in doubted):
        coded = (x for x in columns if x.settings.labels)
        if sum(len(x.declared) - len(x.holders) for x in coded) >= _WIDER:
            doubted = [x for x in doubted if not x.may_be_published]
    return [x.name for x in doubted]


def book_faults(table: Table, names: Iterable[str]) -> Iterator[Note]:
    """What forbids a spend on these columns."""
    if found := from_rows(table, names):
        setting = toml_value([*table.config.data.confirmed, *found])
        yield Note("reading.book-from-rows", names=found, setting=setting)


class _BookColumn:
    """One column, with what the config and the code book declare of it."""

    def __init__(self, table: Table, position: int, name: str) -> None:
        self.table, self.position, self.name = table, position, name
        self.settings = table.config.attribute(name)

    @cached_property
    def declared(self) -> set[str | float]:
        """Its bounds or its labels, as cells are parsed."""
        case, labels = self.settings.match_case, self.settings.declared_categories
        keys = (label_key(x, match_case=case) for x in labels)
        return {*(self.settings.declared_bounds or keys)}

    @property
    def is_from_book(self) -> bool:
        """Whether a release would show a label or a bound that the config does not spell out."""
        config, settings = self.table.config, self.settings
        written = config.written(self.name) or AttributeSettings()
        if settings.declared_bounds:
            return not written.declared_bounds
        return not set(settings.declared_categories) <= set(written.declared_categories)

    @property
    def may_be_published(self) -> bool:
        """Whether the rest of the book can vouch for it.

        A bare list of a column's texts may have been pasted into any book, and a data file is
        labelled a column at a time. Only a code for no answer shows that a person wrote those.
        """
        if is_package(self.table.config.data.codebook):
            return any(map(SENTINEL.fullmatch, self.settings.missing or ()))
        return bool(self.settings.labels or self.settings.declared_bounds)

    @property
    def fits_rows(self) -> bool:
        """Whether it lists what the rows hold and no more, and some of that for a few people."""
        held = self.holders
        if not (held < RARE).any():
            return False
        if self.settings.declared_bounds:
            dated = self.settings.declared_type == "date"
            return len(held) == 2 or not (dated or _is_round(held.index[0]))
        whole = len(held) >= (1 - _UNUSED_SHARE) * len(self.declared)
        return whole and not self.declared <= _TRUTH_VALUES

    @cached_property
    def holders(self) -> "pd.Series[int]":
        """The people who hold each label or bound, if any do, before `data.where` and the cap."""
        form, found = declared_format(self.table, self.position), Counter[Any]()
        for chunk in self.table.holder_counts(self.position):
            for value, people in zip(form.parse(chunk["v"]), chunk["n"], strict=True):
                if value in self.declared:
                    found[value] += people
        return pd.Series(found, dtype=int)


def _is_round(bound: float) -> bool:
    """As people write a limit: 0, 7, 100, 50,000 or 99."""
    digits = f"{abs(bound):f}".replace(".", "").strip("0")
    return len(digits) < 2 or set(digits) == {"9"}
