"""The checks of one declared column: does a release read its cells as the table means them?

No message quotes a value that fewer than five people may hold.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from dpreport.config import Config, column_key
from dpreport.config.attribute import as_number
from dpreport.config.fields import Numeral, as_label
from dpreport.config.text import toml_key, toml_value
from dpreport.data.cells import CURRENCY, Format, declared_format
from dpreport.data.inference.column import (
    BOUNDING,
    ParsedColumn,
    likeness,
    read_coarsely,
    read_column,
    sentinels,
)
from dpreport.data.inference.formats import NO_VALUE
from dpreport.data.sql.counting import Tally, tallies
from dpreport.data.sql.table import Table
from dpreport.errors import suggest
from dpreport.model import RARE, AttributeType
from dpreport.notes import Note
from dpreport.schema.conditions import Condition, conditions
from dpreport.schema.labels import Spellings, format_value, hierarchy_of, label_key
from dpreport.wording import listed, plural

# A spreadsheet's failed formula had a value, unlike its marks for none.
_FORMULA_ERROR = re.compile(r"#(?!N/?[ADV]$|NULL!$).*", re.IGNORECASE)
_MOST_NAMED = 5
# The share of a column that may lie outside its declaration.
_UNLISTED, _OUT_OF_BOUNDS = 0.01, 0.5


class ColumnCheck:
    """One declared column, in the format that its cells show. A release reads it as a `kind`."""

    def __init__(
        self, table: Table, tally: Tally, column: ParsedColumn, kind: AttributeType
    ) -> None:
        if tally.frequencies and column.format.type != "category":
            column = read_coarsely(table, tally, column.format)
        self.table, self.tally, self.column, self.kind = table, tally, column, kind
        self.name = table.source.header[tally.column]
        self.settings = table.config.attribute(self.name)
        self._written = int(column.counts.sum()) + column.unreadable

    def faults(self) -> Iterator[str]:
        """The settings that are wrong for it."""
        if self.column.format.type == "category":
            yield from self._misdecoded()
        else:
            yield from self._quoted_range()
            if self.kind != "category":
                yield from self._unset_format()
        yield from mistyped_labels(self.table, self.tally.column)

    def misread(self) -> Iterator[str]:
        """Each kind of cell that a release would misread, where `max_misread` allows fewer."""
        yield from self._blank_errors()
        if self.column.format.type == "category":
            yield from self._misspelt()
        elif self.kind != "category":
            yield from chain(self._unreadable(), self._rounded(), self._mixed_units())

    def outside(self) -> Iterator[Note]:
        """A note if much of it lies outside its bounds or its categories."""
        settings, column = self.settings, self.column
        if bounds := settings.declared_bounds:
            beyond = (column.points < bounds[0]) | (column.points > bounds[1])
            cells, share = int(column.counts[beyond].sum()), _OUT_OF_BOUNDS
        elif self._listed and not settings.other:
            cells, share = sum(self._unlisted.values()), _UNLISTED
        else:
            return
        if cells > max(share * self._written, 2 * RARE):
            code = "reading.out-of-bounds" if bounds else "reading.not-listed"
            labels = [] if bounds else [*map(toml_value, self._common(self._unlisted))]
            yield Note(code, name=self.name, outside=cells, written=self._written, labels=labels)

    @cached_property
    def _listed(self) -> list[str]:
        hierarchy = hierarchy_of(self.settings)
        leaves = [x[0] for x in hierarchy.paths.values()] if hierarchy else []
        return leaves if self.settings.level else self.settings.declared_categories or leaves

    @cached_property
    def _unlisted(self) -> dict[str, int]:
        key = partial(label_key, match_case=self.settings.match_case)
        keys = set(map(key, self._listed))
        pairs = zip(self.column.labels, self.column.counts.tolist(), strict=True)
        return {x: n for x, n in pairs if key(x) not in keys and not _is_blank(x)}

    def _unset_format(self) -> Iterator[str]:
        shown = self.column.format
        given = replace(declared_format(self.table, self.tally.column), type=shown.type)
        if shown.type == "date" and shown.date_format != given.date_format:
            setting = self._under(f"date_format = {toml_value(shown.date_format)}")
            yield f'The column "{self.name}" has dates that are not ISO 8601. Set {setting}.'
        elif shown.type != "date" and shown.decimal != given.decimal:
            ours, theirs = (x.numbers(self.tally.texts) for x in (shown, given))
            if not np.array_equal(ours, theirs, equal_nan=True):
                yield f'The column "{self.name}" has decimal commas. Set data.decimal = ",".'

    def _unreadable(self) -> Iterator[str]:
        unread = {x: n for x, n in self.column.unread.items() if not _is_blank(x)}
        dated, codes = self.column.format.type == "date", self._common(unread)
        setting = 'date_format, such as "%d/%m/%Y", "%Y-%m" or "spreadsheet"'
        remedy = f"If they are written another way, set {setting if dated else 'data.decimal'}."
        if any(map(BOUNDING.fullmatch, codes)):
            remedy = 'Write a number in their place in the file, or set type = "category".'
        if codes:
            remedy += f" If they mean no value, set {self._missing(codes)}."
        what = f"that cannot be read as a {'date' if dated else 'number'}"
        yield from self._fault(sum(unread.values()), what + self._such_as(unread), remedy)

    def _blank_errors(self) -> Iterator[str]:
        own, tally = self.table.source.origin(self.name), self.tally
        if own.blank_errors and "" in tally.texts:
            what = f"that {own.name} cannot tell from an error such as #VALUE!"
            cells = int(tally.counts[tally.texts.index("")])
            yield from self._fault(cells, f"left blank, {what}", "Save it as .xlsx.")

    def _rounded(self) -> Iterator[str]:
        remedy = f"""Set {self._under('type = "real"')}, or check data.decimal."""
        yield from self._fault(self.column.rounded, "with a fraction, but is an integer", remedy)

    def _mixed_units(self) -> Iterator[str]:
        """Cells in another unit than the rest. Dollars do not add to euros, nor 12% to 0.12."""
        written, held = "".join(self.column.texts), Counter[str]()
        signs = [x for x in f"{CURRENCY}%" if x in written]
        for i in np.flatnonzero(self.column.codes >= 0) if signs else ():
            sign = next((x for x in signs if x in self.column.texts[i]), "")
            held[sign] += int(self.tally.counts[i]) if sign or "%" in signs else 0
        what, remedy = "in another unit than the rest", "Write them all in one."
        yield from self._fault(held.total() - max(held.values(), default=0), what, remedy)

    def sentinels(self) -> Iterator[str]:
        """Codes for no value, such as 999, which clamping would turn into a bound."""
        config, column = self.table.config, self.column
        own = (y for x in config.statistics.values() for y in x.bounds.items())
        bounds = self.settings.declared_bounds or next(
            (ends for name, ends in own if column_key(name) == column_key(self.name)), None
        )
        if column.format.type == "date" or not bounds:
            return
        values, held = {}, {}
        for i in np.flatnonzero(sentinels(column, *map(as_number, bounds))):
            value = Numeral(format_value(column.points[i], "real"))
            text = next(iter(column.spellings(i)), value)
            values[text], held[text] = value, int(column.counts[i])
        codes = sorted((values[x] for x in self._common(held)), key=float)
        what = f"of {listed(codes) if codes else 'what looks like a code'}, beyond its bounds and "
        what += f"apart from all other values{'' if codes else self._such_as(held)}"
        setting = self._missing(codes or ["CODE"])
        remedy = f"If that means no value, set {setting}. If not, widen its bounds."
        yield from self._fault(sum(held.values()), what, remedy)

    def _misdecoded(self) -> Iterator[str]:
        """Labels read in the wrong encoding: several characters stand where UTF-8 has one."""
        encoding = self.table.config.data.encoding
        if not (encoding and self.table.source.quoted and self._unlisted):
            return
        for text, code in zip(self.column.texts, self.column.codes, strict=True):
            with suppress(UnicodeError):
                meant = text.encode(encoding).decode()
                if len(meant) < len(text) and self.column.labels[code] in self._unlisted:
                    yield (
                        f'The column "{self.name}" is garbled: the file is UTF-8, and is read as '
                        f"{encoding}. Remove data.encoding."
                    )
                    return

    def _misspelt(self) -> Iterator[str]:
        case = self.column.format.match_case
        meant = {likeness(x, case): x for x in self._listed}
        unlisted = self._unlisted if meant else {}
        alike = {x: n for x, n in unlisted.items() if likeness(x, case) in meant}
        merges = {x: meant[likeness(x, case)] for x in self._common(alike)}
        setting = f"labels = {toml_value(merges or {'SPELLING': 'CATEGORY'})}"
        what = f"spelt almost as a listed category{self._such_as(alike)}"
        yield from self._fault(sum(alike.values()), what, f"Set {self._under(setting)}.")

    def _quoted_range(self) -> Iterator[str]:
        config, form = self.table.config, self.column.format
        for keys, terms in config.filters(self.name) if form.type != "date" else ():
            ends = form.numbers(terms) if {*map(type, terms)} == {str} else np.empty(0)
            if len(ends) == 2 and abs(ends[1] - ends[0]) > 1:
                low, high = sorted(terms, key=lambda x: ends[terms.index(x)])
                yield (
                    f"{config.at(*keys)}: in quotes, {toml_value(terms)} passes those "
                    f"numbers alone. Is a range meant? Then write [{low}, {high}]. For just "
                    f'the two, write [{low}, {low}, {high}], or set type = "category".'
                )

    def _fault(self, cells: int, what: str, remedy: str) -> Iterator[str]:
        if cells > self.table.config.data.max_misread * self._written:
            share = next(x for x in (0.001, 0.01, 0.1, 1) if cells <= x * self._written)
            way = f" To go on as they are, set data.max_misread = {share}." * (share < 1)
            yield f'The column "{self.name}" has {plural(cells, "cell")} {what}. {remedy}{way}'

    def _common(self, held: dict[str, int]) -> list[str]:
        """The commonest of these texts, less any that too few people hold to be quoted."""
        ranked = sorted(held, key=lambda x: (-held[x], x))[:_MOST_NAMED]
        if ranked and self.table.person is not None:
            held = Counter(self.table.holders(self.tally.column, ranked).get("v", ()))
        return [x for x in ranked if held[x] >= RARE]

    def _such_as(self, held: dict[str, int]) -> str:
        """The common ones of these texts, or else where to find one."""
        if common := self._common(held):
            return f", such as {listed(map(toml_value, common))}"
        source = self.table.source.origin(self.name)
        if not (source.place and held):
            return ""
        table = replace(self.table, source=source)
        row = table.first_row(table.among(source.column(self.name, ""), list(held)[:1000]))
        return f", as in {source.name}, {source.place(row)}" if row else ""

    def _under(self, setting: str) -> str:
        return f"{setting} under [attributes.{toml_key(self.name)}]"

    def _missing(self, codes: Iterable[str]) -> str:
        """The setting that would make these codes missing."""
        return self._under(f"missing = {toml_value([*(self.settings.missing or ()), *codes])}")


def is_garbled(table: Table, name: str, form: Format) -> bool:
    """Whether a release would refuse to read a column in this format."""
    (tally,) = tallies(table, [table.source.column(name, "attributes")])
    return any(ColumnCheck(table, tally, read_column(tally, form), form.type).misread())


def mistyped_labels(table: Table, column: int) -> Iterator[str]:
    """A fault for each label that a filter asks of a column, if it is neither declared nor held."""
    config, name = table.config, table.source.header[column]
    form = replace(declared_format(table, column), type="category")
    if not (asked := list(_undeclared_labels(config, name))):
        return
    wanted = {label: condition for _, label, condition in asked}
    common = Counter[str]()
    for chunk in table.holder_counts(column):
        keys = np.asarray(form.parse(chunk["v"]))
        wanted = {label: x for label, x in wanted.items() if not x.holds(keys).any()}
        if not wanted:
            return
        quotable = chunk[chunk["n"] >= RARE]
        common.update(dict(zip(form.labels(quotable["v"].tolist()), quotable["n"], strict=True)))
    choices = [x for x, _ in common.most_common() if x]
    for where, label, _ in asked:
        if label in wanted:
            hint = f"{suggest(label, choices)} " if choices else ""
            yield (
                f'{config.at(*where)}: no row has the label "{label}". {hint}If it is right, '
                f"list it in `categories` under [attributes.{toml_key(name)}]."
            )


def _undeclared_labels(
    config: Config, name: str
) -> Iterator[tuple[tuple[str, ...], str, Condition]]:
    """The labels that only filters name, each with the keys that lead to it and its own test."""
    settings = config.attribute(name)
    hierarchy, spellings = hierarchy_of(settings), Spellings.of(settings)
    known = [*settings.declared_categories, *(settings.labels or {}).values()]
    known += chain.from_iterable(hierarchy.paths.values() if hierarchy else ())
    declared = {label_key(x, match_case=settings.match_case) for x in known}
    for where, terms in config.filters(name):
        if conditions(config, {name: terms})[0].type != "category":
            continue
        for label in map(as_label, terms):
            (alone,) = conditions(config, {name: [label]}, kinds={name: "category"})
            key = label_key(spellings.label(label), match_case=settings.match_case)
            if not alone.blank and key not in declared:
                yield where, label, alone


def _is_blank(text: str) -> bool:
    return bool(NO_VALUE.fullmatch(text)) and not _FORMULA_ERROR.fullmatch(text)
