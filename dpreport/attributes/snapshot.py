"""The noisy counts behind a public site."""

from dpreport.model import Model


class NoisyCounts(Model):
    """One attribute's released counts, unclipped. A `threshold` chose any undeclared labels."""

    attribute: str
    labels: list[str]
    counts: list[int]
    epsilon: float
    delta: float
    scale: float
    threshold: int | None = None


class Snapshot(Model):
    """The one noisy look at the data behind a public site, and what it cost."""

    epsilon: float
    delta: float
    attributes: list[NoisyCounts]
