"""The record of every spend: a line of JSON each, oldest first.

A file that is cut at a line's end still looks whole. So each line is also kept as a receipt, in a
file of its own that version control merges without conflict.
"""

import hashlib
import json
import secrets
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from dpreport.accounting import Spend
from dpreport.config import read_text
from dpreport.errors import InputError
from dpreport.release.durable import write_whole
from dpreport.release.store.formats import decode, encode
from dpreport.wording import listed, plural


class _Line(Spend):
    """Without an `id`, version control would merge two clones' like spends into one."""

    id: str | None = None


@dataclass(frozen=True)
class Ledger:
    path: Path

    def read(self) -> list[Spend]:
        """A line that is unreadable or lost is an error: without it the total would be too low."""
        # Listed first, since a receipt is written after its line and reading takes no lock.
        receipts = {x.name for x in self._folder.glob("*.json")}
        lines = self._lines()
        found = [decode(line, _Line, f"{self.path}, line {n},") for n, line in lines.items()]
        if lost := sorted(receipts - set(_receipts(lines))):
            raise InputError(
                f"{self.path} has lost {plural(len(lost), 'line')}, so its total is too low. "
                "Restore it from version control or a backup, or add back to it the line that "
                f"each of these files in {self._folder} holds: {listed(lost, 12)}."
            )
        return [Spend(**x.model_dump(exclude={"id"})) for x in found]

    def add(self, spend: Spend) -> None:
        """The file is replaced and not appended to, so that a crash cannot tear its last line."""
        before, line = self._text().rstrip(), _Line(**dict(spend), id=secrets.token_hex(8))
        write_whole(self.path.resolve(), before + ("\n" if before else "") + encode(line))

    def keep_receipts(self) -> None:
        """For every line that lacks one, such as those of an older format."""
        for name, line in _receipts(self._lines()).items():
            if not (self._folder / name).exists():
                write_whole(self._folder / name, f"{line}\n")

    @property
    def _folder(self) -> Path:
        return self.path.with_name("_receipts")

    def _text(self) -> str:
        return read_text(self.path) if self.path.exists() else ""

    def _lines(self) -> dict[int, str]:
        return {n: x.strip() for n, x in enumerate(self._text().split("\n"), 1) if x.strip()}


def _receipts(lines: dict[int, str]) -> dict[str, str]:
    """By file name, which neither a line's place nor its spacing changes."""
    seen, named = Counter[str](), {}
    for line in lines.values():
        canonical = json.dumps(json.loads(line), sort_keys=True)
        digest = hashlib.sha256(canonical.encode()).hexdigest()[:16]
        seen[digest] += 1
        named[f"{digest}-{seen[digest]}.json"] = line
    return named
