"""The `[data]` table: where the rows are, and how to read them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dpreport.config.fields import File
from dpreport.model import Model

Count = Annotated[int, Field(ge=0, strict=True)]
Ordinal = Annotated[int, Field(ge=1, strict=True)]

# These say where the data is, so no stored release holds them.
LOCATION = frozenset({"path", "url", "table", "sheet"})


class Data(Model):
    path: File | None = None
    url: str | None = None
    table: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip: Count = 0
    rows: tuple[Ordinal, Ordinal] | None = None
    missing: list[str] = []
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    drop_incomplete: bool = False
    open: bool = False
    show_rows: bool = False
    person: str | None = None
    max_rows_per_person: Annotated[Ordinal, Field(le=100_000)] = 1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path and self.url:
            raise ValueError("set `path` or `url`, not both")
        if self.url and not self.table:
            raise ValueError("`url` needs `table`")
        if self.max_rows_per_person > 1 and not self.person:
            raise ValueError("`max_rows_per_person` needs `person`, the column that names each one")
        if self.rows and self.rows[0] > self.rows[1]:
            raise ValueError("`rows` is [first, last], counted from 1")
        return self
