"""The one noisy look at the data behind a public site."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.accounting import Spend
from dpreport.attributes.declared import Declared, declared_attributes
from dpreport.attributes.labels import label_key
from dpreport.config import Config
from dpreport.errors import PolicyError
from dpreport.mechanisms.additive import ADDITIVE
from dpreport.model import SHARES, Ints, Unit
from dpreport.reading.declared import DeclaredTable, read_header
from dpreport.release.noise import SecureNoise, calibrate
from dpreport.release.threshold import Threshold
from dpreport.results.release import NoisyCounts, Snapshot

MECHANISM = ADDITIVE["geometric"]


@dataclass(frozen=True)
class SnapshotPlan:
    """Settled before a row is read. ε is split evenly, and δ among the undeclared categories."""

    attributes: Sequence[Declared]
    epsilon: float
    delta: float
    scale: float
    threshold: Threshold | None

    @classmethod
    def of(cls, config: Config, frame: pd.DataFrame | None = None) -> "SnapshotPlan":
        attributes = declared_attributes(
            config, SHARES, "a public site", lambda: read_header(config, frame)
        )
        epsilon, rows = config.public.epsilon, config.data.max_rows_per_person
        each = _part(epsilon, len(attributes))
        for name in (x.name for x in attributes if each > config.written_ceiling(x.name)):
            raise PolicyError(
                f"The snapshot would publish {name} at ε = {each:g}, over its ceiling "
                f"(max_epsilon) of {config.ceiling(name):g}. Nothing was spent. Lower "
                'public.epsilon, or leave it out with role = "ignore".'
            )
        scale = calibrate(MECHANISM, epsilon=each, sensitivity=rows, delta=0)
        if not (undeclared := sum(not x.domain.declared for x in attributes)):
            return cls(attributes, epsilon, 0, scale, None)
        delta = config.public.delta
        threshold = Threshold.within(
            scale=scale, delta=_part(delta, undeclared), rows_per_person=rows
        )
        return cls(attributes, epsilon, delta, scale, threshold)

    @property
    def names(self) -> list[str]:
        return [x.name for x in self.attributes]

    def spend(self, release: str, date: str, unit: Unit) -> Spend:
        return Spend(
            release=release,
            what="snapshot",
            share="counts",
            model="central",
            epsilon=self.epsilon,
            delta=self.delta,
            unit=unit,
            mechanisms=[MECHANISM.name],
            attributes=self.names,
            date=date,
        )

    def take(self, table: DeclaredTable) -> Snapshot:
        """Nothing else of the table survives this call."""
        fixed = table.histograms({x.name: x.domain for x in self.attributes if x.domain.declared})
        labels = table.labels([x.name for x in self.attributes if not x.domain.declared])
        noisy = [
            self._noisy(x, fixed[x.name])
            if x.domain.declared
            else self._thresholded(x, labels[x.name])
            for x in self.attributes
        ]
        return Snapshot(epsilon=self.epsilon, delta=self.delta, attributes=noisy)

    def _thresholded(self, attribute: Declared, labels: Mapping[str | None, int]) -> NoisyCounts:
        """A row goes to a label or to the one fixed cell, so the two parts share one ε."""
        assert self.threshold
        fixed = label_key(attribute.domain.labels[0], match_case=attribute.domain.match_case)
        others = {key: rows for key, rows in labels.items() if key is not None and key != fixed}
        rest = np.array([sum(labels.values()) - sum(others.values())])
        return self._noisy(attribute, rest, self.threshold.release(others))

    def _noisy(
        self, attribute: Declared, true: Ints, survivors: Mapping[str, int] = {}
    ) -> NoisyCounts:
        domain = attribute.domain
        threshold = None if domain.declared else self.threshold
        undeclared = sum(not x.domain.declared for x in self.attributes)
        return NoisyCounts(
            attribute=attribute.name,
            labels=[*survivors, *domain.labels],
            counts=[*survivors.values(), *SecureNoise().geometric(true, self.scale).tolist()],
            epsilon=self.epsilon / len(self.attributes),
            delta=self.delta / undeclared if threshold else 0,
            scale=self.scale,
            threshold=threshold.height if threshold else None,
        )


def _part(whole: float, parts: int) -> float:
    """Rounded so that the parts cannot add up to more than the whole."""
    return whole if parts == 1 else math.nextafter(whole / parts, 0)
