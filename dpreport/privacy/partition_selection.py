"""Releasing labels that nobody declared: only those whose noisy count is high enough."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opendp import domains, measurements, metrics
from opendp.mod import binary_search

from dpreport.errors import InputError
from dpreport.model import RARE
from dpreport.privacy import secure as noise  # noqa: F401 (it switches on OpenDP's samplers)

HIGHEST = 1 << 60


@dataclass(frozen=True)
class Threshold:
    """Geometric noise on each count. A label survives if its noisy count is above `height`."""

    scale: float
    height: int

    @classmethod
    def within(cls, *, scale: float, delta: float, rows_per_person: int) -> "Threshold":
        """The lowest that keeps within δ, but never so low as to aim at fewer than RARE people."""

        def safe(height: int) -> bool:
            return cls(scale, height).delta(rows_per_person) <= delta

        if not safe(HIGHEST):
            raise InputError(
                "public.delta is too small for any threshold on undeclared categories. "
                "Raise it, or declare the categories."
            )
        lowest = (RARE - 1) * rows_per_person
        return cls(
            scale, lowest if safe(lowest) else binary_search(safe, (lowest, HIGHEST), T="i64")
        )

    def delta(self, rows_per_person: int) -> float:
        """A person can touch that many labels, and move them by that much, each and in all."""
        return float(self._measurement().map((rows_per_person,) * 3)[1])

    def release(self, counts: Mapping[str, int]) -> dict[str, int]:
        """The survivors, in an order that says nothing of the rows or of the other labels."""
        labels = sorted(counts)
        noisy = self._measurement()({i: counts[label] for i, label in enumerate(labels)})
        # OpenDP 0.16 also keeps a count equal to the threshold, which its δ does not cover.
        return {labels[i]: noisy[i] for i in sorted(noisy) if noisy[i] > self.height}

    def _measurement(self) -> Any:
        whole = domains.atom_domain(T="i64")
        return measurements.make_laplace_threshold(
            domains.map_domain(whole, whole),
            metrics.l01inf_distance(metrics.absolute_distance(T="i64")),
            self.scale,
            self.height,
        )
