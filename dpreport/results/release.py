"""What only a named release has: its snapshot, and the evidence on its samplers."""

from dpreport.model import Model, Share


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


class Audit(Model):
    """An attack on a real sampler. `lower_bound` is the ε it proved, at `confidence`."""

    mechanism: str
    share: Share
    inputs: str
    guaranteed_epsilon: float | None
    lower_bound: float
    confidence: float
    samples: int
