"""What every experiment is given, and what the results of all kinds have in common."""

import hashlib
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from dpreport.config import Config, column_key
from dpreport.errors import InputError, suggest
from dpreport.model import Floats, Guarantee, Model, Progress, significant, silent
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Marginals, Rows


class Skipped(Model):
    """An attribute or an experiment that has no result, and why."""

    name: str
    reason: Note


class ExperimentResult(Model):
    name: str
    kind: str

    @property
    @abstractmethod
    def studied(self) -> list[str]:
        """The attributes that it took up. No value of any other is stored or shown."""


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


# What the advice needs from an experiment: to try any ε, on or off the grid.


# The most cells that one call simulates. With many cells the runs barely differ, so few will do.
DRAWS = 500_000


def affordable(trials: int, cells: int) -> int:
    return min(trials, max(DRAWS // cells, 4))


class Simulator(Protocol):
    """One attribute under a mechanism that has a guarantee. Each `epsilon` is a guaranteed one."""

    @property
    def attribute(self) -> Attribute: ...

    @property
    def mechanism(self) -> str: ...

    @property
    def guarantee(self) -> Guarantee: ...

    @property
    def delta(self) -> float: ...

    @property
    def metrics(self) -> Collection[str]:
        """The metrics that `errors` can give."""

    def knob(self, epsilon: float) -> float:
        """The setting that gives this guarantee."""

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Each metric in each of up to `trials` runs."""

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        """Runs × cells: the rows that the recipient counts, after any standard correction."""

    def wrong_rows(self, epsilon: float) -> float | None:
        """The share of rows that end up in another cell. None where no rows are handed over."""

    def on(self, attribute: Attribute) -> "Simulator":
        """The same mechanism and settings on other counts."""


KEY_COLUMNS = [
    "attribute",
    "mechanism",
    "epsilon",
    "sensitivity",
    "guaranteed_epsilon",
    "guarantee",
]


def summarise(runs: Floats) -> Floats:
    """The mean, 5th and 95th percentile over the first axis."""
    return np.concatenate([runs.mean(axis=0)[None], np.quantile(runs, [0.05, 0.95], axis=0)])


class Band(Model):
    """A mean over runs with its 5th and 95th percentiles, for each point or each bar."""

    mean: list[float]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, summary: Floats, digits: int = 6) -> "Band":
        """From three rows, as `summarise` gives them."""
        mean, low, high = significant(summary, digits).tolist()
        return cls(mean=mean, low=low, high=high)

    @classmethod
    def over(cls, points: Sequence[Floats]) -> "Band":
        """From the runs at each point."""
        return cls.of(np.stack([summarise(runs) for runs in points], axis=1))


def band_columns(bands: Mapping[str, Band]) -> dict[str, list[float]]:
    """Three columns of a CSV file for each band."""
    return {
        name + suffix: column
        for name, band in bands.items()
        for suffix, column in (("", band.mean), ("_low", band.low), ("_high", band.high))
    }


class Preview(Model):
    """The rows per bar that the recipient ends up with: over all runs, and in one of them."""

    band: Band
    example: list[float]

    @classmethod
    def of(cls, bars: Floats) -> "Preview":
        bars = bars.round(1)
        return cls(band=Band.of(summarise(bars), 5), example=significant(bars[0]).tolist())


class Sweep(Model):
    """One attribute under one mechanism, over a grid. Every list has an entry per point.

    `epsilon` is the knob. `guaranteed_epsilon` is None where the guarantee is "none", and
    `sensitivity` where the mechanism has no such setting. `previews` may be empty.
    """

    attribute: str
    mechanism: str
    guarantee: Guarantee
    epsilon: list[float]
    sensitivity: list[float] | None
    guaranteed_epsilon: list[float] | None
    metrics: dict[str, Band]
    previews: list[Preview] = []

    def table(self) -> pd.DataFrame:
        columns: dict[str, Any] = {key: getattr(self, key) for key in KEY_COLUMNS}
        return pd.DataFrame(columns | band_columns(self.metrics))


class SweepResult(ExperimentResult):
    """An experiment that takes one attribute at a time."""

    trials: int
    sweeps: list[Sweep]
    skipped: list[Skipped] = []

    @property
    def studied(self) -> list[str]:
        return [*(x.attribute for x in self.sweeps), *(x.name for x in self.skipped)]

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv."""
        if not self.sweeps:
            return pd.DataFrame(columns=KEY_COLUMNS)
        return pd.concat([sweep.table() for sweep in self.sweeps], ignore_index=True)
