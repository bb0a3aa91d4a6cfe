"""How some files seem to fit together, for `init` to propose. It shapes no release."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dpreport.config import Config, column_key
from dpreport.data.checks.links import matched_rows, repeated_keys
from dpreport.data.checks.people import repeating_person
from dpreport.data.engines.opening import open_engine
from dpreport.data.engines.source import Source
from dpreport.data.linking import Link
from dpreport.data.sql.counting import Counted
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import RARE
from dpreport.schema.roles import Sign, is_key, person_sign

# A look-up with no more unused rows than this may have been made from the people's.
_UNUSED_SHARE = 0.05


@dataclass
class Joins:
    """The `main` file, and each other one's keys for `[tables]` under a name.

    The `doubted` ones name no person, yet may be about people, so they are not joined.
    """

    main: Path
    person: str | None = None
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    doubted: dict[str, dict[str, Any]] = field(default_factory=dict)


def propose_joins(configs: Mapping[Path, Config]) -> Joins:
    """Joins to the first file to which all the others can be joined, many to one."""
    (first, config), *others = configs.items()
    if not others:
        return Joins(first)
    with open_engine(config) as engine:
        sources = {path: engine.open(own, None) for path, own in configs.items()}
        sources = {x: replace(y, relation=y.store(y.relation)) for x, y in sources.items()}
        guesses = {x: repeating_person(Table(y, configs[x]), Counted()) for x, y in sources.items()}
        left_over = []
        # Two tables' own serial numbers fit by chance, so one with a person's many rows goes first.
        for path in sorted(configs, key=lambda x: guesses[x] is None):
            own, guess = configs[path], guesses[path]
            joins = Joins(path, guess.name if guess else own.data.person)
            rest = {x: y for x, y in sources.items() if x != path}
            _join_all(joins, sources[path], rest, own)
            if not rest:
                return joins
            left_over.append((path, rest))
    main, rest = min(left_over, key=lambda x: len(x[1]))
    raise InputError(
        f"{next(iter(rest))} cannot be joined to {main}: they share no columns whose values pick "
        "out one of its rows. Give the key the same name in both, and keep one row for each key. "
        "Or run `dpreport init` without it, and add it under [tables] with `rename`."
    )


def _join_all(joins: Joins, rows: Source, rest: dict[Path, Source], config: Config) -> None:
    """Move each file that can be joined to these rows from the `rest` to the `joins`."""
    waiting = list(rest)
    while waiting:
        path = waiting.pop(0)
        name = _name(path, [*joins.tables, *joins.doubted])
        rename = _own_id(name, rows, table := rest[path])
        table = replace(table, header=[rename.get(x, x) for x in table.header])
        if not (on := _key(rows, table, joins.person, config)):
            continue
        people = [x for x in on if (person_sign(x, ()) or 0) >= Sign.CONTACT]
        if not (joins.person or config.data.person_stated):
            joins.person = next(iter(people), None)
        rename |= {
            x: f"{name}_{x}" for x in table.header if x not in on and rows.find(x) is not None
        }
        table = replace(table, header=[rename.get(x, x) for x in rest.pop(path).header])
        # Its columns may be the keys of a file that had none.
        waiting = list(rest)
        link = Link.of(rows, table, on, config)
        public = table.find(joins.person or "") is None
        settings = {"path": path, "on": on, "rename": rename, "public": public}
        if public and (people or not _is_about_things(link, joins.person)):
            joins.doubted[name] = settings
        else:
            joins.tables[name], rows = settings, link.joined()


def _name(path: Path, taken: Sequence[str]) -> str:
    """The last word of a file's name, as `students` is of oulad-students.csv.gz."""
    words = re.findall(r"[^\W\d_]+", path.name.partition(".")[0]) or ["table"]
    name = words[-1].lower()
    return f"{name}_{len(taken) + 1}" if name in taken else name


def _own_id(name: str, rows: Source, table: Source) -> dict[str, str]:
    """The name that the rows have for a table's `id`, such as patient_id for that of patients."""
    stems = (name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name))
    spellings = (x.format(stem) for stem in stems for x in ("{}_id", "{}id", "id_{}"))
    found = next((at for x in spellings if (at := rows.find(x)) is not None), None)
    own = table.find("id")
    if own is None or found is None or table.find(rows.header[found]) is not None:
        return {}
    return {table.header[own]: rows.header[found]}


def _key(rows: Source, table: Source, person: str | None, config: Config) -> list[str]:
    """The shared columns that pick out one row, less any that lose matches and so are no keys."""

    def matches(on: Sequence[str]) -> int:
        link = Link.of(rows, table, on, config)
        return -1 if not on or repeated_keys(link) else matched_rows(link)

    on = shared = [x for x in table.header if rows.find(x) is not None]
    if (most := matches(on)) < 0:
        return []
    spare = [x for x in shared if column_key(x) != column_key(person or "")]
    for column in sorted(spare, key=is_key):
        if (found := matches(fewer := [x for x in on if x != column])) >= most:
            on, most = fewer, found
    for column in [x for x in shared if x not in on]:
        if matches([*on, column]) == most:
            on = [*on, column]
    return [x for x in shared if x in on]


def _is_about_things(link: Link, person: str | None) -> bool:
    """Whether many people share most of its keys, and it does not look made from their rows."""
    rows, keys = link.rows, link.keys(link.rows)
    who = "*" if person is None else f"DISTINCT {rows.key(rows.source.column(person, 'person'))}"
    match = " AND ".join(f"{x} = t.k{i}" for i, x in enumerate(keys))
    each = (
        f"(SELECT COUNT({who}) AS people FROM ({rows.source.relation}) s "
        f"JOIN ({link.grouped(link.table)}) t ON {match} GROUP BY {', '.join(keys)}) s"
    )
    used, rare = rows.size(each), rows.size(f"{each} WHERE people < {RARE}")
    fitted = used >= (1 - _UNUSED_SHARE) * link.table.size(f"({link.grouped(link.table)}) s")
    return 2 * rare <= used and not (rare and fitted)
