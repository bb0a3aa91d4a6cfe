"""The `synthetic` experiment: how close made-up rows come to the real ones, at each ε."""

from dpreport.experiments.synthetic.experiment import run
from dpreport.experiments.synthetic.result import SyntheticResult

__all__ = ["SyntheticResult", "run"]
