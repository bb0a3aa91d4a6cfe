"""The `disclosure` experiment: what columns give away together (Abdelhameed et al. 2024)."""

from dpreport.experiments.disclosure.experiment import run
from dpreport.experiments.disclosure.result import DisclosureResult

__all__ = ["DisclosureResult", "run"]
