"""The mechanisms of the `clustering` experiment."""

from collections.abc import Sequence

import numpy as np

from dpreport.privacy.noise import Noise
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Joint
from dpreport.studies.clustering.base import Clustering
from dpreport.studies.clustering.papers import Dckpdp, Icmd, KPrototypes, Standard
from dpreport.studies.clustering.private_lloyd import PrivateLloyd
from dpreport.studies.clustering.space import Space

CLUSTERING: dict[str, Clustering] = {
    x.name: x for x in (PrivateLloyd(), Standard(), Dckpdp(), KPrototypes(), Icmd())
}


def publish(
    joint: Joint,
    attributes: Sequence[Attribute],
    mechanism: str,
    *,
    epsilon: float,
    clusters: int,
    noise: Noise,
    rng: np.random.Generator,
) -> Joint:
    """The distinct records to publish, and how many copies of each.

    `epsilon` is nominal, for one row over all the attributes. Only their domains and hierarchies
    are used. `rng` picks starting centres, so its seed must not depend on the data.
    """
    if joint.sampled_from is not None:
        raise ValueError("a release needs every row: a sample would publish other sizes")
    space, method = Space(attributes), CLUSTERING[mechanism]
    points = space.encode(joint.values)
    if method.flaw and not len(points):
        # These start from the rows. A private method must not treat an empty table specially.
        return space.decode(points, joint.counts)
    published = method.prepare(space, points, joint.counts, clusters, rng)(epsilon, noise)
    held = published.copies > 0
    return space.decode(published.records[held], published.copies[held])
