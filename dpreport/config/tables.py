"""A `[tables.<name>]` table: one more table to join, and what a public one declares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from dpreport.config.codebook.entries import Entry
from dpreport.config.data import Data, Encoding, Separator, Skip
from dpreport.config.fields import File, Names
from dpreport.model import Model

# The keys of `[data]` that each table has for itself. The rest, such as `missing`, hold for all.
OWN_KEYS = ("path", "table", "sheet", "encoding", "separator", "skip")


class TableSettings(Model):
    path: File | None = None
    table: str | None = None
    on: Annotated[Names, BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
    public: Annotated[bool, Field(strict=True)] = False
    rename: dict[str, Annotated[str, Field(pattern=r"\S")]] = {}
    sheet: str | None = None
    encoding: Encoding | None = None
    separator: Separator | None = None
    skip: Skip = 0

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.path is None) == (self.table is None):
            raise ValueError("give `path` for a file, or else `table` for a database's table")
        return self

    def located(self, data: Data) -> Data:
        """The main table's settings, with this table in its place."""
        own = {key: getattr(self, key) for key in OWN_KEYS}
        return data.model_copy(update={**own, "url": self.table and data.url, "rows": None})


@dataclass(frozen=True, eq=False)
class PublicTable:
    """A public table by `column_key`: what it declares, and its rows as parsed `values`.

    The values take in the columns of later public tables that are joined on this one's alone.
    """

    keys: tuple[str, ...]
    entries: Mapping[str, Entry]
    values: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Fetched:
    """The cells of public tables, kept so that no copy of a config opens its engine again."""

    tables: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)


@singledispatch
def read_public(config: object, fetched: Fetched) -> list[PublicTable]:
    """A config's public tables. The layer that has the engines registers how to read them."""
    raise RuntimeError("import dpreport.data.selection before asking what a public table declares")
