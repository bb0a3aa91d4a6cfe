"""The evidence on a release's samplers."""

from dpreport.model import Model, Share


class Evidence(Model):
    """An attack on a real sampler. `lower_bound` is the ε it proved, at `confidence`."""

    mechanism: str
    share: Share
    inputs: str
    guaranteed_epsilon: float | None
    lower_bound: float
    confidence: float
    samples: int
