"""The `clustering` experiment: publish each record as its cluster's centre (Wang et al. 2024)."""

from dpreport.experiments.clustering.experiment import run
from dpreport.experiments.clustering.result import ClusteringResult

__all__ = ["ClusteringResult", "run"]
