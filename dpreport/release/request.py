"""What an export is asked to do, and which attributes, ε and mechanisms that comes to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import pandas as pd

from dpreport import limits
from dpreport.attributes.declared import Declared, declared_attributes, require_categories
from dpreport.attributes.domain import Domain
from dpreport.config import Config, column_key
from dpreport.config.experiments import CountsSettings, ValuesSettings
from dpreport.config.writing import attribute_table
from dpreport.errors import InputError, PolicyError, suggest
from dpreport.mechanisms.additive import ADDITIVE, ON_VALUES
from dpreport.mechanisms.clustering import CLUSTERING
from dpreport.mechanisms.response import ON_ROWS
from dpreport.model import SHARES, Share
from dpreport.reading.declared import read_header
from dpreport.release.manifest import Origin
from dpreport.release.noise import certified
from dpreport.release.protections import NoisyHistogram, NoisyValues, Protection, RandomizedResponse
from dpreport.results import Report

DEFAULT_MECHANISM: dict[Share, str] = {"counts": "geometric", "records": "k-ary"}
# Redrawing takes about 2 / ε draws for each value.
LEAST_FOR_REDRAWING = 0.01

Settings = TypeVar("Settings", CountsSettings, ValuesSettings)


@dataclass(frozen=True)
class Choice:
    """An attribute's guaranteed ε, and the mechanism that it was worked out for, if any."""

    epsilon: float
    origin: Origin
    mechanism: str | None = None


@dataclass(frozen=True)
class Request:
    """`public` is the release's public report. Its internal one is never consulted."""

    config: Config
    release: str
    share: Share
    public: Report | None = None
    epsilon: float | None = None
    split: bool = False
    mechanism: str | None = None
    clusters: int | None = None
    frame: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        low, high = limits.EPSILON_RANGE
        if self.share not in SHARES:
            raise InputError(f"--share must be counts or records, not {self.share!r}.")
        if self.epsilon is not None and not low <= self.epsilon <= high:
            raise InputError(
                f"--epsilon must be a number from {low:f} to {high:,.0f}, not {self.epsilon!r}."
            )
        if self.split and self.epsilon is not None:
            raise InputError("Give --epsilon or --split, not both.")
        if self.share == "records" and self.config.data.drop_incomplete:
            raise InputError(
                "data.drop_incomplete cannot be set for an export of records: the number of rows "
                "would give away who left a cell blank. Remove it."
            )

    @cached_property
    def attributes(self) -> list[Declared]:
        declared = declared_attributes(
            self.config, [self.share], "an export", lambda: read_header(self.config, self.frame)
        )
        attributes = list(map(self._with_released_categories, declared))
        require_categories(attributes)
        return attributes

    def choice(self, name: str) -> Choice:
        """The attribute's own ε, or else the one given for all, or else the snapshot's."""
        if own := self.config.attribute(name).epsilon.get(self.share) or self.epsilon:
            choice, ceiling = Choice(own, "declared"), self.config.written_ceiling(name)
        else:
            choice, ceiling = self._from_snapshot(name), self.config.ceiling(name)
        if choice.epsilon > ceiling:
            raise PolicyError(
                f"{name} would be exported at ε = {choice.epsilon:g}, over its ceiling "
                f"(max_epsilon) of {ceiling:g}. Nothing was spent. Give it a lower ε, or leave it "
                f"out with {self.share} = false."
            )
        return choice

    def protections(self) -> Iterator[tuple[Declared, Choice, Protection]]:
        if self.clusters is not None:
            raise InputError("--clusters goes with a clustering --mechanism and --share records.")
        suited = dict.fromkeys(name for x in self.attributes for name in self._suited(x))
        if self.mechanism and self.mechanism not in suited:
            suited |= dict.fromkeys(CLUSTERING if self.share == "records" else ())
            raise InputError(
                f'--mechanism "{self.mechanism}" cannot export these attributes as {self.share}. '
                + suggest(self.mechanism, suited)
            )
        for attribute in self.attributes:
            choice = self.choice(attribute.name)
            yield attribute, choice, self._protection(attribute, choice)

    def _suited(self, attribute: Declared) -> list[str]:
        if self.share == "counts":
            return list(certified(ADDITIVE))
        domain = attribute.domain
        additive = (
            x for x in certified(ON_VALUES).values() if domain.numeric and domain.whole >= x.whole
        )
        return [*ON_ROWS, *(x.name for x in additive)]

    def _protection(self, attribute: Declared, choice: Choice) -> Protection:
        name, domain = attribute.name, attribute.domain
        own, suited = self.config.attribute(name).mechanism, self._suited(attribute)
        # One key serves both shares, so a mechanism that is for counts alone is passed over.
        if own and own not in suited and own not in {**ON_ROWS, **ADDITIVE}:
            raise InputError(
                f'attributes.{name}.mechanism: "{own}" cannot be exported. {suggest(own, suited)}'
            )
        wishes = (own, self.mechanism, choice.mechanism, DEFAULT_MECHANISM[self.share])
        mechanism = next(x for x in wishes if x and x in suited)
        common = (domain, choice.epsilon, self.config.data.max_rows_per_person)
        if self.share == "records" and mechanism in ON_VALUES:
            clamp = self._experiment(ValuesSettings(), name).out_of_range == "clamp"
            return _checked(name, NoisyValues(*common, ON_VALUES[mechanism], clamp))
        if len(set(domain.labels)) < domain.size:
            raise InputError(f"attributes.{name}: two of its cells have one label. Merge them.")
        if self.share == "records":
            return RandomizedResponse(*common, ON_ROWS[mechanism])
        law = ADDITIVE[mechanism]
        delta = self._experiment(CountsSettings(), name, mechanism).delta if law.uses_delta else 0
        return NoisyHistogram(*common, law, delta)

    def _experiment(self, default: Settings, name: str, mechanism: str = "") -> Settings:
        """The first experiment that predicts this export, so that the two agree."""
        for settings in self.config.experiments.values():
            if (
                isinstance(settings, type(default))
                and column_key(name) in map(column_key, settings.attributes or [name])
                and (not mechanism or mechanism in (settings.mechanisms or ()))
            ):
                return settings
        return default

    def _with_released_categories(self, attribute: Declared) -> Declared:
        snapshot = self.public and self.public.snapshot
        for noisy in snapshot.attributes if snapshot and not attribute.domain.declared else ():
            if column_key(noisy.attribute) == column_key(attribute.name):
                return attribute.with_released(noisy.labels)
        return attribute

    def _from_snapshot(self, name: str) -> Choice:
        remedy = (
            "Give --epsilon, or declare it. A figure copied from the internal site was tuned on "
            "private data, which the guarantee does not cover.\n\n"
            + attribute_table(name, f"epsilon = {{ {self.share} = NUMBER }}")
        )
        if self.public is None:
            raise InputError(
                f'{name} has no ε, and release "{self.release}" has no public snapshot to take '
                f"one from (`dpreport build --audience public` makes it). {remedy}"
            )
        if choice := _advised(self.public, self.share, split=self.split).get(column_key(name)):
            return choice
        advice = "split" if self.split else "recommendations"
        raise InputError(
            f'{name} has no ε for {self.share} in the public {advice} of release "{self.release}". '
            f"Leave it out with {self.share} = false, or choose one. {remedy}"
        )


def _advised(report: Report, share: Share, *, split: bool) -> Mapping[str, Choice]:
    if split:
        return {
            column_key(x.attribute): Choice(x.epsilon, "split", x.mechanism)
            for x in (report.budget.allocations if report.budget else ())
            if (x.share, x.split) == (share, "best")
        }
    return {
        column_key(x.attribute): Choice(x.guaranteed_epsilon, "snapshot", x.mechanism)
        for x in report.recommendations
        if x.share == share and x.guaranteed_epsilon is not None
    }


def require_fill(name: str, domain: Domain) -> None:
    if domain.numeric and domain.fill is None:
        raise InputError(
            f"attributes.{name} needs a `fill`, the value that stands for a blank: noise on a "
            f"number would leave a blank blank, and give it away.\n\n"
            + attribute_table(name, "fill = VALUE")
        )


def _checked(name: str, protection: NoisyValues) -> NoisyValues:
    require_fill(name, protection.domain)
    least = LEAST_FOR_REDRAWING * protection.rows_per_person
    if not protection.clamp and protection.epsilon < least:
        raise InputError(
            f"{name}: below ε = {least:g} nearly every noisy value falls outside the bounds and "
            'is drawn again. Use mechanism = "k-ary", or a `values` experiment with '
            'out_of_range = "clamp".'
        )
    return protection
