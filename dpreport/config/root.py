"""The whole config."""

import math
import re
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
from dpreport.config.fields import File, Where, column_key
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
from dpreport.config.text import line_of
from dpreport.model import Model, Share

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


class Config(Model):
    title: str = "Privacy report"
    notes: File | None = None
    seed: Annotated[int, Field(ge=0, strict=True)] = 0
    data: Data = Data()
    attributes: dict[str, AttributeSettings] = {}
    policy: Policy = Policy()
    public: Public = Public()
    experiments: dict[str, ExperimentSettings] = {}
    statistics: Annotated[dict[str, StatisticSettings], Field(max_length=limits.STATISTICS)] = {}

    _folder: Path = PrivateAttr(default=Path())
    _file: Path | None = PrivateAttr(default=None)
    _text: str = PrivateAttr(default="")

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
        marks = ("", *self.data.missing, *(self.attribute(name).missing or ()))
        return frozenset(x.strip() for x in marks)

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

    def written(self, name: str) -> AttributeSettings | None:
        """The column's own table in the config, if it has one."""
        key = column_key(name)
        return next((x for own, x in self.attributes.items() if column_key(own) == key), None)

    def attribute(self, name: str) -> AttributeSettings:
        """What the config says of a column, and then what the code book does."""
        if (key := column_key(name)) not in self._completed:
            own, entry = self.written(name) or AttributeSettings(), self.codebook.get(key)
            self._completed[key] = completed(name, own, entry) if entry else own
        return self._completed[key]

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
        settings = self.model_dump(mode="json", exclude=paths)
        settings["policy"] |= dict.fromkeys(set(TERMS) - self.policy.model_fields_set)
        return settings
