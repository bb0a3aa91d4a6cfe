"""The whole config."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from dpreport import limits
from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.entries import Entry, completed
from dpreport.config.codebook.labelled import is_package, package_entries
from dpreport.config.codebook.published import published_entries
from dpreport.config.data import LOCATION, Data
from dpreport.config.fields import CYCLES, Cycle, File, Where, as_cycle, column_key
from dpreport.config.formula import Expression, columns_of, is_whole, parse
from dpreport.config.policy import TERMS, Policy, Public
from dpreport.config.statistics import StatisticSettings
from dpreport.config.studies import (
    ClusteringSettings,
    CountsSettings,
    DisclosureSettings,
    ResponseSettings,
    SyntheticSettings,
    ValuesSettings,
)
from dpreport.config.tables import Fetched, PublicTable, TableSettings, read_public
from dpreport.config.text import line_of
from dpreport.errors import InputError
from dpreport.model import AttributeType, Model, Share

ExperimentSettings = Annotated[
    CountsSettings
    | ValuesSettings
    | ResponseSettings
    | ClusteringSettings
    | DisclosureSettings
    | SyntheticSettings,
    Field(discriminator="kind"),
]

DEFAULT_EXPERIMENTS: dict[str, ExperimentSettings] = {
    "counts": CountsSettings(),
    "values": ValuesSettings(),
    "response": ResponseSettings(),
    "disclosure": DisclosureSettings(),
    "synthetic": SyntheticSettings(),
}

_FILE_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?")
_RESERVED = re.compile(
    r"profile|budget|latest|draft|.*-weights|.*\.(html|jsonl?)|cname"
    r"|(con|prn|aux|nul|com\d|lpt\d)(\..*)?",  # Windows keeps these for devices.
    re.IGNORECASE,
)


def check_name(name: str) -> None:
    """Refuse a name for an experiment, a statistic or a release that no file can have."""
    if not _FILE_NAME.fullmatch(name):
        raise ValueError(f'"{name}" must be up to 64 letters, digits, dots, dashes or underscores')
    if _RESERVED.fullmatch(name):
        raise ValueError(f'"{name}" is reserved for the output; choose another name')


@dataclass(frozen=True)
class DerivedColumn:
    """A column that is worked out from others: a number, or the `cycle` of the date that it names.

    `keys` lead to the setting that asks for it.
    """

    name: str
    expression: Expression
    cycle: Cycle | None
    keys: tuple[str, ...]


def cycle_column(column: str, cycle: Cycle) -> str:
    """The name of the derived column by which a statistic groups a date's hours or weekdays."""
    return f"{column} ({cycle})"


class Config(Model):
    title: str = "Privacy report"
    notes: File | None = None
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    data: Data = Data()
    tables: dict[str, TableSettings] = {}
    attributes: dict[str, AttributeSettings] = {}
    policy: Policy = Policy()
    public: Public = Public()
    experiments: dict[str, ExperimentSettings] = {}
    statistics: Annotated[dict[str, StatisticSettings], Field(max_length=limits.STATISTICS)] = {}

    _folder: Path = PrivateAttr(default=Path())
    _file: Path | None = PrivateAttr(default=None)
    _text: str = PrivateAttr(default="")
    _fetched: Fetched = PrivateAttr(default_factory=Fetched)

    def model_post_init(self, context: Any) -> None:
        self._folder = (context or {}).get("folder", Path())
        self._file = (context or {}).get("file")
        self._text = (context or {}).get("text", "")

    @field_validator("attributes", "experiments", "statistics")
    @classmethod
    def _distinct(cls, tables: dict[str, Any]) -> dict[str, Any]:
        seen: dict[str, str] = {}
        for name in tables:
            if (first := seen.setdefault(column_key(name), name)) != name:
                raise ValueError(f'"{first}" and "{name}" differ only in case or spacing')
        return tables

    @field_validator("experiments", "statistics")
    @classmethod
    def _named_as_files(cls, tables: dict[str, Any]) -> dict[str, Any]:
        for name in tables:
            check_name(name)
        return tables

    @field_validator("policy", mode="before")
    @classmethod
    def _none_is_unwritten(cls, policy: Any) -> Any:
        """A dictionary can hold a None, which must not lift a limit."""
        if not isinstance(policy, dict):
            return policy
        if rows := policy.get("rows_before_person"):
            raise ValueError(f"in place of rows_before_person, write units_before.row = {rows}")
        return {key: x for key, x in policy.items() if not (x is None and key in TERMS)}

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if "row" in self.policy.units_before and not self.data.person:
            raise ValueError("policy.units_before.row needs data.person")
        return self

    @property
    def folder(self) -> Path:
        """Where the config lies; releases are stored beside it."""
        return self._folder

    @property
    def file(self) -> Path | None:
        """The TOML file that it was read from, if any."""
        return self._file

    @property
    def text(self) -> str:
        """That file's text."""
        return self._text

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy whose policy has other defaults."""
        return self.model_copy(update={"policy": self.policy.with_defaults(**defaults)})

    def for_shared(self, path: Path | None = None) -> "Config":
        """A config for another tool's version of this table, which keeps only its missing codes."""
        return Config(seed=self.seed, data=Data(path=path, missing=self.data.missing))

    def at(self, *keys: str) -> str:
        """How a message about a setting begins, as in `dpreport.toml, line 4: data.where.age`."""
        if self.data.period and keys == ("data", "where", self.data.period.of):
            keys = ("data", "period")
        line = line_of(self._text, keys)
        return f"{self._file}, line {line}: " * bool(line) + ".".join(keys)

    def check_private_joins(self) -> None:
        """Refuse a private table that is not joined on the person."""
        person = self.data.person
        remedy = f'Add "{person}" to it' if person else "Set data.person, and add that column to it"
        for name, own in self.tables.items():
            if not (own.public or (person and column_key(person) in map(column_key, own.on))):
                raise InputError(
                    f"{self.at('tables', name, 'on')}: a private table must be joined on the "
                    f"person, or one person's row could change the rows of others. {remedy}. If "
                    "the table is about no one and all of it may be published, set public = true."
                )

    def includes(self, name: str) -> bool:
        """Whether `data.columns` lets this column in."""
        columns = self.data.columns
        return columns is None or column_key(name) in map(column_key, columns)

    def filters(self, name: str) -> list[tuple[tuple[str, ...], list[Any]]]:
        """What each `where`, and each share's `of`, asks of a column, with the keys that say so."""
        wheres: dict[tuple[str, ...], Where] = {("data", "where"): self.data.where or {}}
        for own, statistic in self.statistics.items():
            wheres["statistics", own, "where"] = statistic.where
            wheres["statistics", own, "of"] = statistic.of if isinstance(statistic.of, dict) else {}
        return [
            ((*keys, column), terms)
            for keys, where in wheres.items()
            for column, terms in where.items()
            if column_key(column) == column_key(name)
        ]

    def missing(self, name: str) -> frozenset[str]:
        """The marks that stand for no value in this column. A number or a date matches by value."""
        # No one wrote a code into a derived column: −9 days are nine days early.
        shared = () if column_key(name) in self.derived else self.data.missing
        return frozenset(x.strip() for x in ("", *shared, *(self.attribute(name).missing or ())))

    @cached_property
    def codebook(self) -> dict[str, Entry]:
        """The code book by `column_key`. A table's own labels count only if it is named as one.

        It is read on first use, so that stored releases and the ledger never need it.
        """
        data = self.data
        if not (path := data.codebook):
            return {}
        if is_package(path):
            itself = path == data.path
            found = package_entries(path, data.encoding if itself else None, itself=itself)
        else:
            found = published_entries(path, data.path)
        return {column_key(name): entry for name, entry in found.items()}

    @cached_property
    def public_tables(self) -> list[PublicTable]:
        """The public tables, which are read on first use, as the code book is."""
        needed = any(x.public for x in self.tables.values())
        return read_public(self, self._fetched) if needed else []

    def is_public(self, name: str) -> bool:
        """Whether a public table brings this column, so that it is about no one."""
        key = column_key(name)
        return any(key in x.entries and key not in x.keys for x in self.public_tables)

    @cached_property
    def derived(self) -> dict[str, DerivedColumn]:
        """The derived columns by `column_key`, each after any that it is made from."""
        found: dict[str, DerivedColumn] = {}
        later = {column_key(x) for x, y in self.attributes.items() if y.formula}
        for name, own in self.attributes.items():
            if (cycle := as_cycle(own.bins)) or own.formula:
                keys = ("attributes", name, "formula" if own.formula else "bins")
                expression = parse(own.formula) if own.formula else name
                for column in (x for x in columns_of(expression) if column_key(x) in later):
                    raise InputError(
                        f'{self.at(*keys)}: "{column}" is not worked out yet. A formula takes '
                        "the table's columns, and formulas written above it."
                    )
                found[column_key(name)] = DerivedColumn(name, expression, cycle, keys)
                later.discard(column_key(name))
        for own_name, statistic in self.statistics.items():
            for column, bins in statistic.bins.items():
                if cycle := as_cycle(bins):
                    name, keys = cycle_column(column, cycle), ("statistics", own_name, "bins")
                    found.setdefault(column_key(name), DerivedColumn(name, column, cycle, keys))
        return found

    @property
    def underived(self) -> "Config":
        """The config under which a date with bins by hour or weekday is still a date."""
        return self._with_dates or self

    @cached_property
    def _with_dates(self) -> "Config | None":
        dates = {
            name: x.replace(type="date", bins="auto", fill=None, categories=None, other=None)
            for name, x in self.attributes.items()
            if as_cycle(x.bins) and not x.formula
        }
        return self.replace(attributes=self.attributes | dates) if dates else None

    def operand_type(self, name: str) -> AttributeType | None:
        """The type that a formula takes a column for, if the config gives it one."""
        settings = self.underived.attribute(name)
        implied = "date" if settings.date_format else "real" if settings.declared_bounds else None
        return settings.declared_type or implied  # type: ignore[return-value]

    def written(self, name: str) -> AttributeSettings | None:
        """The column's own table in the config, if it has one."""
        key = column_key(name)
        return next((x for own, x in self.attributes.items() if column_key(own) == key), None)

    def attribute(self, name: str) -> AttributeSettings:
        """What the config says of a column, and then what the code book or a public table does."""
        if (key := column_key(name)) not in self._completed:
            own = self.written(name) or AttributeSettings()
            if derived := self.derived.get(key):
                own = self._as_derived(own, derived)
            elif entry := self.codebook.get(key):
                own = completed(name, own, entry)
            if not derived:
                entry = next((x.entries[key] for x in self.public_tables if key in x.entries), None)
                own = completed(name, own, entry) if entry else own
            self._completed[key] = own
        return self._completed[key]

    def _as_derived(self, own: AttributeSettings, derived: DerivedColumn) -> AttributeSettings:
        # It shows what its columns hold, so their ceilings hold for it.
        written = map(
            self.underived.attribute, set(columns_of(derived.expression)) - {derived.name}
        )
        ceiling = min((x.max_epsilon for x in written if x.max_epsilon), default=None)
        own = own.replace(max_epsilon=own.max_epsilon or ceiling)
        if derived.keys[0] == "statistics":
            own = own.replace(role="ignore")
        if derived.cycle:
            undated = dict.fromkeys(("bounds", "date_format", "missing"))
            labels = own.categories or CYCLES[derived.cycle]
            return own.replace(type="category", bins="auto", categories=labels, **undated)
        whole = is_whole(derived.expression, self.operand_type)
        whole = whole and not any(x % 1 for x in own.declared_bounds or ())
        return own if own.declared_type else own.replace(type="integer" if whole else "real")

    @cached_property
    def _completed(self) -> dict[str, AttributeSettings]:
        return {}

    def ceiling(self, name: str) -> float:
        return self.attribute(name).max_epsilon or self.policy.max_epsilon

    def written_ceiling(self, name: str) -> float:
        """The ceiling that somebody wrote down, if any. A typed ε may overrule only the default."""
        written = self.attribute(name).max_epsilon or "max_epsilon" in self.policy.model_fields_set
        return self.ceiling(name) if written else math.inf

    def targets(self, name: str, share: Share) -> dict[str, float] | Literal[False]:
        """The accuracy asked of one attribute, or False where it will not be shared that way."""
        own: dict[str, float] | Literal[False] | None = getattr(self.attribute(name), share)
        return getattr(self.policy, share) if own is None else own

    def resolved(self) -> dict[str, Any]:
        """Every setting with its defaults filled in, less anything that locates a file.

        The policy's terms are None where they are not written, since the ledger can change those.
        """
        paths: dict[str, Any] = {
            "notes": True,
            "data": set(LOCATION),
            "attributes": {"__all__": {"hierarchy"}},
            "experiments": {"__all__": {"protected"}},
        }
        paths |= {} if self.statistics else {"statistics": True}
        paths["tables"] = {"__all__": set(LOCATION)} if self.tables else True
        settings = self.model_dump(mode="json", exclude=paths)
        settings["policy"] |= dict.fromkeys(set(TERMS) - self.policy.model_fields_set)
        return settings
