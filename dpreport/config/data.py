"""The `[data]` table: where the rows are, and how to read them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    model_validator,
)

from dpreport.config.fields import File, Label, Names, Period, TimeZone, Where
from dpreport.model import Model, Unit

Ordinal = Annotated[int, Field(ge=1, le=10**15, strict=True)]

MOST_ROWS_PER_PERSON = 100_000

# The date format of days counted from the end of 1899.
SPREADSHEET = "spreadsheet"

# These say where the data is and how to reach it, so no stored release holds them.
LOCATION = frozenset({"path", "url", "table", "sheet", "codebook", "memory_mb"})


def _url(url: str) -> str:
    """A database's URL. No message repeats it, in case it holds a password."""
    if not url.startswith(("postgresql://", "postgres://", "spark://")):
        raise ValueError("must start with postgresql:// or spark://; a file goes in `path`")
    if re.search(r"://[^@]*:[^@]*@|password\s*=", unquote(url), re.IGNORECASE):
        raise ValueError(
            "must hold no password, since a config gets committed; put it in the environment "
            "variable PGPASSWORD"
        )
    return url


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'"{name}" is no encoding; try "windows-1252" or "utf-16"') from None
    return name


def _separator(given: str) -> str:
    separator = "\t" if given in ("tab", "\\t") else given
    if len(separator) != 1 or separator in '"\r\n\0':
        raise ValueError('must be one character, such as ";", or "tab"')
    return separator


def _date_format(text: str) -> str:
    if text == SPREADSHEET:
        return text
    parts = re.findall("%(.?)", text.replace("%%", ""))
    known = set(parts) <= set("YymbBdjHIMSfpzZaA") and len(set(parts)) == len(parts)
    if not (known and {"Y", "y"} & set(parts)):
        raise ValueError(
            'must be written like "%d/%m/%Y", with a year and no part twice, or be "spreadsheet"'
        )
    return text


def _person(given: Any) -> Any:
    if not (given is None or given is False or isinstance(given, str)):
        raise ValueError("must name a column, or be false where each row is a person of its own")
    return None if given is False else given


DateFormat = Annotated[str, AfterValidator(_date_format)]
Encoding = Annotated[str, AfterValidator(_encoding)]
Separator = Annotated[str, AfterValidator(_separator)]
Skip = Annotated[int, Field(ge=0, le=10**15, strict=True)]


class Periods(Model):
    """Each release is of the rows whose date in the column `of` lies in one period."""

    of: str
    every: Period


class Data(Model):
    path: File | None = None
    url: Annotated[str, AfterValidator(_url)] | None = None
    table: str | None = None
    sheet: str | None = None
    codebook: File | None = None
    # The columns whose labels and bounds in the code book are public, however they look.
    confirmed: list[str] = []
    encoding: Encoding | None = None
    separator: Separator | None = None
    memory_mb: Annotated[Ordinal, Field(ge=100, le=10**7)] = 600
    skip: Skip = 0
    rows: tuple[Ordinal, Ordinal] | None = None
    where: Where | None = None
    period: Periods | None = None
    columns: Names | None = None
    population: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    apart_from: list[str] = []
    missing: list[Label] = []
    decimal: Literal[".", ","] | None = None
    date_format: DateFormat | None = None
    timezone: TimeZone | None = None
    drop_incomplete: bool = False
    drop_unnamed: bool = False
    all_rows: bool = False
    multiline: bool = False
    max_misread: Annotated[float, Field(ge=0, le=1)] = 0
    open: bool = False
    show_rows: bool = False
    person: Annotated[str | None, BeforeValidator(_person)] = None
    max_rows_per_person: Annotated[Ordinal, Field(le=MOST_ROWS_PER_PERSON)] | None = None

    _one_row_each: bool = PrivateAttr(default=False)

    @property
    def person_stated(self) -> bool:
        """Whether `person` names a column, or is false: each row is then a person of its own."""
        return self.person is not None or self._one_row_each

    @property
    def unit(self) -> Unit:
        return "person" if self.person else "row"

    @property
    def cap(self) -> int | None:
        """The most rows that one unit may have, where the config settles it."""
        return self.max_rows_per_person if self.person else 1

    @model_validator(mode="wrap")
    @classmethod
    def _noting_false(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        data = handler(given)
        if isinstance(given, Mapping):
            data._one_row_each = given.get("person") is False
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path and self.url:
            raise ValueError("set `path` or `url`, not both")
        if self.url and not self.table:
            raise ValueError("`url` needs `table`")
        if self.table and not self.url:
            raise ValueError("`table` is for a `url`; a workbook has `sheet`")
        if self.url and self.rows:
            raise ValueError("`rows` is for local files: a database's rows have no order")
        if (self.max_rows_per_person or 1) > 1 and not self.person:
            raise ValueError("`max_rows_per_person` needs `person`, the column that names each one")
        if self.rows and self.rows[0] > self.rows[1]:
            raise ValueError("`rows` is [first, last], counted from 1")
        return self
