"""What an experiment is given."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.attributes.table import Marginals, Rows
from dpreport.config import Config, column_key
from dpreport.errors import InputError, suggest
from dpreport.experiments.result import Skipped
from dpreport.model import Progress, silent

Mechanism = TypeVar("Mechanism")


@dataclass(frozen=True)
class Context:
    """One experiment's view of the build. `rows` is None where only a snapshot may be seen."""

    name: str
    config: Config
    marginals: Marginals
    rows: Rows | None = None
    progress: Progress = silent

    @property
    def rows_per_person(self) -> int:
        return self.config.data.max_rows_per_person

    @property
    def may_show_rows(self) -> bool:
        return self.rows is not None and (self.config.data.open or self.config.data.show_rows)

    def rng(self, *keys: object) -> np.random.Generator:
        """A stream of its own for these keys, so that adding one result changes no other.

        An attribute's key is its counts: renaming a column then changes no figure.
        """
        digest = hashlib.sha256()
        for key in (self.config.seed, self.name, *keys):
            data = key.counts.tobytes() if isinstance(key, Attribute) else str(key).encode()
            digest.update(hashlib.sha256(data).digest())
        return np.random.default_rng(int.from_bytes(digest.digest()))

    def mechanisms(self, names: Sequence[str], known: Mapping[str, Mechanism]) -> list[Mechanism]:
        for name in names:
            if name not in known:
                raise InputError(
                    f'experiments.{self.name}.mechanisms: "{name}" does not suit this kind. '
                    + suggest(name, known)
                )
        return [known[name] for name in names]

    def attributes(self, names: Sequence[str] | None, key: str = "attributes") -> list[Attribute]:
        """The attributes that a setting names, or all of them where it is unset."""
        if names is None:
            return self.marginals.attributes
        found = {column_key(x.name): x for x in self.marginals.attributes}
        roles = {column_key(x.name): x.role for x in self.marginals.profile.columns}
        where = f"experiments.{self.name}.{key}"
        # A snapshot holds the declared attributes only, so there a name may well be absent.
        for name in names if self.rows is not None else ():
            if column_key(name) in found:
                continue
            if role := roles.get(column_key(name)):
                raise InputError(
                    f'{where}: "{name}" has the role {role}, which is left out of experiments. '
                    'To use it, set its role = "quasi-identifier".'
                )
            hint = suggest(name, (x.name for x in found.values()))
            raise InputError(f'{where}: the table has no column "{name}". {hint}')
        return [found[key] for key in dict.fromkeys(map(column_key, names)) if key in found]


def runnable(attributes: Sequence[Attribute]) -> tuple[list[Attribute], list[Skipped]]:
    """Those on which an experiment can run, and the reason for each of the others."""
    skipped = [Skipped(name=x.name, reason=x.obstacle) for x in attributes if x.obstacle]
    return [x for x in attributes if not x.obstacle], skipped
