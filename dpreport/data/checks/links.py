"""The checks of joined tables: would rows lose their match unseen?

No message quotes a key, since one may name a person.
"""

from collections.abc import Iterator

from dpreport.data.checks.non_data_rows import NonDataRows
from dpreport.data.linking import Link
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.notes import Note
from dpreport.wording import listed, plural


def checked_links(table: Table) -> Iterator[Note]:
    """Refuse a join that loses matches. Each note says how many rows found none in a table."""
    config, source = table.config, table.source
    if not (source.joined and source.parts[1:]):
        return
    rows = table.size(Table(source.parts[0], config).filled)
    for (name, own), part in zip(config.tables.items(), source.parts[1:], strict=True):
        link, where = Link.of(source.joined, part, own.on, config), config.at("tables", name, "on")
        keys = listed(f'"{x}"' for x in own.on)
        if repeats := repeated_keys(link):
            raise InputError(
                f"{where}: {plural(repeats, 'value')} of {keys} {'is' if repeats == 1 else 'are'} "
                f"in several rows of {part.name}{_place_of_repeat(link)}, so a row would have "
                "more than one match. Keep one row for each, or add the column that tells them "
                "apart to `on`."
            )
        NonDataRows(link.table).refuse_swallowed()
        matched = matched_rows(link)
        if near := matched_rows(link, loosely=True) - matched:
            raise InputError(
                f"{where}: {plural(near, 'row')} would match {part.name} if {keys} were written "
                "alike in both tables. Keys match as text, so 7, 007 and 7.0 differ. Save them "
                "the same way in both."
            )
        if rows and not matched:
            raise InputError(
                f"{where}: no row matches one of {part.name} on {keys}. Check that both tables "
                "hold the same kind of key there."
            )
        yield Note("reading.unmatched", table=name, rows=max(rows - matched, 0), of=rows)


def repeated_keys(link: Link) -> int:
    return link.table.size(f"({link.grouped(link.table)} HAVING COUNT(*) > 1) s")


def matched_rows(link: Link, *, loosely: bool = False) -> int:
    """The rows that have a match. `loosely` passes over spaces and zeros that change no number."""
    keys = [f"k{i}" for i in range(len(link.on))]
    if loosely:
        ends = "REGEXP_REPLACE(REGEXP_REPLACE(REPLACE({}, ' ', ''), '[.,]0+$', ''), '^0+', '')"
        keys = [*map(ends.format, keys)]
    keyed = ", ".join(f"{x} AS j{i}" for i, x in enumerate(keys))
    match = " AND ".join(f"{x} = j{i}" for i, x in enumerate(keys))
    held = link.table.source.store(link.grouped(link.table))
    found = link.rows.source.fetch(
        f"SELECT COALESCE(SUM(n), 0) AS n FROM ({link.grouped(link.rows)}) s "
        f"JOIN (SELECT DISTINCT {keyed} FROM ({held}) s) t ON {match}"
    )
    return int(found["n"].iloc[0])


def _place_of_repeat(link: Link) -> str:
    source, keys = link.table.source, link.keys(link.table)
    if not source.place:
        return ""
    whole = " AND ".join(f"{x} IS NOT NULL" for x in keys)
    copy = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(keys)} ORDER BY r)"
    copies = f"(SELECT r, {copy} AS j FROM {source.numbered} WHERE {whole}) s"
    row = source.fetch(f"SELECT MIN(r) AS r FROM {copies} WHERE j = 2")["r"].iloc[0]
    return f", first at {source.place(int(row))}"
