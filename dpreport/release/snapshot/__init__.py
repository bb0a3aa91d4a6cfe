"""The one noisy look at the data behind a public site."""

from dpreport.release.snapshot.estimates import estimate_marginals
from dpreport.release.snapshot.plan import SnapshotPlan, snapshot_cost

__all__ = ["SnapshotPlan", "estimate_marginals", "snapshot_cost"]
