"""The `response` experiment: randomized response on every column (Dobrota 2021)."""

from dpreport.experiments.response.experiment import run
from dpreport.experiments.response.result import ResponseResult
from dpreport.experiments.response.simulator import simulators

__all__ = ["ResponseResult", "run", "simulators"]
