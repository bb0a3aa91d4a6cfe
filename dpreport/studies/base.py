"""What every experiment is given, and what the results of all kinds have in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from dpreport import parallel
from dpreport.config import Config, column_key
from dpreport.errors import InputError, suggest
from dpreport.metrics.columns import HISTOGRAM_METRICS
from dpreport.model import Floats, Guarantee, Ints, Model, Progress, significant, silent
from dpreport.notes import Note
from dpreport.parallel import Item, Result
from dpreport.privacy.additive import Additive
from dpreport.privacy.randomized_response import Response
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Marginals, Rows


class Skipped(Model):
    """An attribute or an experiment that has no result, and why."""

    name: str
    reason: Note


class ExperimentResult(Model):
    """What one experiment found. Each kind has a subclass."""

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
        """The most rows that one person has here. A build writes it into each study's config."""
        return self.config.data.cap or 1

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

    def each(
        self,
        job: Callable[[Item], Result],
        items: Sequence[Item],
        label: Callable[[Item], str],
        *,
        slow: bool = False,
    ) -> list[Result]:
        """The job's result for each item, perhaps from other cores. It must not use `rows`."""
        return parallel.each(
            job, items, lambda x: self.progress(f"{self.name}: {label(x)}"), slow=slow
        )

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


def runnable(
    attributes: Sequence[Attribute],
    obstacle: Callable[[Attribute], str | None] = lambda x: x.obstacle,
) -> tuple[list[Attribute], list[Skipped]]:
    """The attributes on which an experiment can run, and the reason for each of the others."""
    reasons = [(x, obstacle(x)) for x in attributes]
    skipped = [Skipped(name=x.name, reason=reason) for x, reason in reasons if reason]
    return [x for x, reason in reasons if not reason], skipped


def joint_guarantee(attributes: Iterable[Attribute]) -> Guarantee:
    """The status of a guarantee that covers all of these attributes at once."""
    return "formal" if all(x.domain.declared for x in attributes) else "conditional"


def weighted_up(counts: Ints, rows: int) -> Ints:
    """A sample's counts scaled to the whole table's rows, which are what noise is set against."""
    return np.asarray(np.diff(counts.cumsum() * rows // counts.sum(), prepend=0))


# The most cells that one call simulates. With many cells the runs barely differ, so few will do.
DRAWS = 500_000


def affordable(trials: int, cells: int) -> int:
    return min(trials, max(DRAWS // cells, 4))


@dataclass(frozen=True)
class Simulator(ABC):
    """One attribute under a mechanism that has a guarantee, which the advice can try at any ε.

    Each `epsilon` is a guaranteed one. `sensitivity` is the one that the nominal ε goes with, or
    None for the true one.
    """

    attribute: Attribute
    noise_mechanism: Additive | Response
    rows_per_person: int
    sensitivity: float | None = None
    delta: float = 0

    @property
    def mechanism(self) -> str:
        return self.noise_mechanism.name

    @property
    def guarantee(self) -> Guarantee:
        return self.attribute.guarantee

    @property
    def metrics(self) -> Collection[str]:
        """The metrics that `errors` can give."""
        return tuple(HISTOGRAM_METRICS)

    @abstractmethod
    def nominal(self, epsilon: float) -> float:
        """The nominal ε that gives this guarantee."""

    @abstractmethod
    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        """Runs × cells: the rows that the recipient counts, after any standard correction."""

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Each metric in each of up to `trials` runs."""
        true = self.attribute.counts.astype(np.float64)
        noisy = self.histograms(epsilon, trials, rng)
        return {metric: HISTOGRAM_METRICS[metric](true, noisy) for metric in metrics}

    def wrong_rows(self, epsilon: float) -> float | None:
        """The share of rows that end up in another cell. None where no rows are handed over."""
        return None

    def on(self, attribute: Attribute) -> Self:
        """The same mechanism and settings on other counts."""
        return replace(self, attribute=attribute)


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
    def over(cls, points: Iterable[Floats], digits: int = 6) -> "Band":
        """From the runs at each point. Points with as many runs are summarised in one call."""
        blocks = (np.transpose(list(alike)) for _, alike in groupby(points, len))
        return cls.of(np.hstack([summarise(runs) for runs in blocks]), digits)


class Figure(Model):
    """A mean over runs with its 5th and 95th percentiles. Without noise the three are equal."""

    mean: float
    low: float
    high: float


_ENDS = {"": "mean", "_low": "low", "_high": "high"}


def band_columns(bands: Mapping[str, Band | Figure]) -> dict[str, Any]:
    """Three columns of a CSV file for each band."""
    return {name + end: getattr(x, _ENDS[end]) for name, x in bands.items() for end in _ENDS}


def band_names(metrics: Iterable[str]) -> list[str]:
    return [metric + end for metric in metrics for end in _ENDS]


def stacked(
    parts: Iterable[Mapping[str, Any] | pd.DataFrame], columns: Sequence[str]
) -> pd.DataFrame:
    """A CSV table from blocks of columns. It starts with `columns`, even if no block has them."""
    blocks = [pd.DataFrame(x) for x in parts]
    table = pd.concat(blocks, ignore_index=True) if blocks else pd.DataFrame()
    return table.reindex(columns=[*dict.fromkeys([*columns, *table.columns])])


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

    `epsilon` is the nominal ε. `guaranteed_epsilon` is None where the guarantee is "none", and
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
        return stacked((x.table() for x in self.sweeps), KEY_COLUMNS)
