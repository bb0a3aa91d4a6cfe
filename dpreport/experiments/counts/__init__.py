from typing import Literal

from dpreport.experiments.sweep import SweepResult


class CountsResult(SweepResult):
    kind: Literal["counts"] = "counts"
