"""The noisy counts behind a public site."""

from dpreport.model import Model


class NoisyCounts(Model):
    """One attribute's released counts, unclipped. A `threshold` chose any undeclared labels.

    Once chosen they are `recounted`, with a last cell for all other rows. Earlier versions kept the
    threshold's own counts, and left out the rows whose labels did not pass.
    """

    attribute: str
    labels: list[str]
    counts: list[int]
    epsilon: float
    delta: float
    scale: float
    threshold: int | None = None
    recounted: bool = False


class RemovedRows(Model):
    """What a cap removed, by a noisy count: a `share` of what it left, give or take `error`.

    It took about a `lump` of rows from each person whom it touched.
    """

    share: float = 0
    error: float = 0
    lump: float = 0


class Snapshot(Model):
    """The noisy histograms behind a public site, and their privacy loss.

    They count up to `cap` rows a person. `removed` is None where people were too few to tell.
    Earlier versions recorded neither.
    """

    epsilon: float
    delta: float
    attributes: list[NoisyCounts]
    cap: int | None = None
    removed: RemovedRows | None = RemovedRows()
