"""The record of every spend: a line of JSON each, oldest first.

A file that is cut at a line's end still looks whole. So each line is also kept as a receipt, in a
file of its own that version control merges without conflict.
"""

import hashlib
import json
import os
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path

from dpreport.config import Config, column_key, read_text
from dpreport.config.data import Data
from dpreport.config.text import toml_value
from dpreport.durable import write_whole
from dpreport.errors import InputError
from dpreport.privacy.spend import Spend, name_key, named
from dpreport.release.formats import decode, encode
from dpreport.wording import listed, plural

LEDGER = "ledger.jsonl"
# Git's conflict markers, with the common ancestor's lines where it shows those between them.
MARKERS = re.compile(r"^(?:\|{7}(?s:.*?)^={7}|<{7}|={7}|>{7}).*", re.MULTILINE)
# A copy of a receipt has more around this name, such as "Copy of " or " (1)".
_RECEIPT = re.compile(r"([0-9a-f]{16})-(\d+)")

# What names a receipt: the digest of its line, and which of the like lines that is.
Key = tuple[str, int]


class _Line(Spend):
    """A stored spend. Without an `id`, git would merge two clones' like spends into one.

    `apart_from` are the populations that its own was declared to share no one with.
    """

    apart_from: list[str] = []
    id: str | None = None


@dataclass(frozen=True)
class Ledger:
    path: Path

    def read(self) -> list[Spend]:
        """Every spend, once. A line that is unreadable or lost is an error, never a lower total."""
        return [Spend(**x.model_dump(exclude={"id", "apart_from"})) for x in self._checked()]

    def _checked(self) -> list[_Line]:
        """The distinct lines, once every receipt has been found among them."""
        # Listed first, since a receipt is written after its line and reading takes no lock.
        receipts, lines = self._receipts(), self._lines()
        found = [decode(line, _Line, f"{self.path}, line {n},") for n, line in lines.items()]
        spends = dict(zip(_keys(lines.values()), found, strict=True))
        # However many receipts name a line that has an id, they are of one spend.
        unique = {digest for (digest, _), x in spends.items() if x.id}
        if lost := [x for key, x in receipts.items() if key not in spends and key[0] not in unique]:
            raise InputError(
                f"{self.path} has lost {plural(len(lost), 'line')}, so its total is too low. "
                "Restore it from version control or a backup, or add back to it the line that "
                f"each of these files in {self._folder} holds: {listed(sorted(lost), 12)}."
            )
        return list(spends.values())

    def early(self) -> list[Spend]:
        """The spends that were stored in format 1 or 2, from a ledger that reads cleanly."""
        lines = (x for x in self._lines().values() if json.loads(x)["format"] < 3)
        return [decode(x, _Line, str(self.path)) for x in lines]

    def budgets(self, data: Data) -> list[list[str]]:
        """The populations' names, in groups that share a budget since no one declared them apart.

        Each clone checks a new name against its own ledger alone, so a merge can bring such names
        together. Those of formats 1 and 2 needed no declaration. The config's name leads its group.
        """
        lines = self._checked()
        declared = [
            (data.population, data.apart_from),
            *((x.population, x.apart_from) for x in lines),
        ]
        pairs = [(name, x) for name, others in declared if name for x in others]
        pairs += combinations(named(self.early()), 2)
        apart = {frozenset(map(name_key, x)) for x in pairs}
        groups: list[list[str]] = []
        for name in named(lines):
            key = name_key(name)
            joined = [x for x in groups if any({key, name_key(y)} not in apart for y in x)]
            groups = [*(x for x in groups if x not in joined), [*chain(*joined), name]]
        own = name_key(data.population)
        return [sorted(x, key=lambda name: name_key(name) != own) for x in groups]

    def releases_by_id(self) -> dict[str, str]:
        """The release of each line that has an id."""
        return {x.id: x.release for x in self._checked() if x.id}

    def add(self, spend: Spend, apart_from: list[str], id: str | None = None) -> None:
        """Add a line. The file is replaced whole, so that a crash cannot tear its last line."""
        line = _Line(**dict(spend), apart_from=apart_from, id=id or secrets.token_hex(8))
        write_whole(self.path.resolve(), "\n".join([*self._lines().values(), encode(line)]))

    def keep_receipts(self) -> None:
        """Write a receipt for every line that lacks one, such as those of an older format."""
        lines = self._lines().values()
        for (digest, number), line in zip(_keys(lines), lines, strict=True):
            if not (path := self._folder / f"{digest}-{number}.json").exists():
                write_whole(path, f"{line}\n")

    @property
    def _folder(self) -> Path:
        return self.path.with_name("_receipts")

    def _receipts(self) -> dict[Key, str]:
        """One file's name for each receipt: the original's, where that is still there."""
        names = sorted((x.name for x in self._folder.glob("[!.]*.json")), key=len, reverse=True)
        return {(x[1], int(x[2])): name for name in names if (x := _RECEIPT.search(name))}

    def _lines(self) -> dict[int, str]:
        """The lines by number. Both sides of a merge conflict were spent, so both are kept."""
        # A link to a ledger that is out of reach is an error, and not an empty ledger.
        text = read_text(self.path) if os.path.lexists(self.path) else ""
        text = MARKERS.sub(lambda x: "\n" * x[0].count("\n"), text)
        return {n: x.strip() for n, x in enumerate(text.split("\n"), 1) if x.strip()}


def _keys(lines: Iterable[str]) -> Iterator[Key]:
    """Each line's key, which neither its place nor its spacing changes.

    Like lines with an id are one spend. Like lines from before ids are a spend each.
    """
    seen = Counter[str]()
    for fields in map(json.loads, lines):
        digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]
        seen[digest] += 1
        yield digest, 1 if fields.get("id") else seen[digest]


class UnitsDiffer(InputError):
    """The config does not say how an earlier unit of privacy relates to its own."""


def in_unit_of(config: Config, spend: Spend, ledger: Path) -> Spend:
    """What a spend promises the config's unit of privacy, by group privacy."""
    person, policy = config.data.person, config.policy
    if spend.unit == "row":
        if person is None:
            return spend
        if "row" not in policy.units_before:
            raise UnitsDiffer(
                f"{ledger} holds spends made without data.person, and each covered only one row. "
                "Give the most rows that one person could have had then, and their ε will be "
                "multiplied by it: under [policy], units_before = { row = NUMBER }."
            )
        return spend.for_person_with(policy.units_before["row"], person)
    # Taking out a unit of today's may take only some rows of an earlier one: a change of values.
    steps = 2 if policy.protects == "presence" and spend.model == "central" else 1
    if spend.person is None or column_key(spend.person) == column_key(person or ""):
        if person:
            return spend.replace(person=person)
        return spend if steps == 1 else spend.for_person_with(steps, None)
    for column, units in policy.units_before.items():
        if column_key(column) == column_key(spend.person):
            return spend.for_person_with(steps * units, person)
    raise UnitsDiffer(
        f'{ledger} holds spends that each protect one "{spend.person}", and the config now '
        f"""protects one {f'"{person}"' if person else "row"}, so they cannot be added up. Put """
        f'data.person = "{spend.person}" back, or give the most of the earlier units that one of '
        f"the new can span, and their ε will be multiplied by it: under [policy], "
        f"units_before = {{ {toml_value(spend.person)} = NUMBER }}."
    )
