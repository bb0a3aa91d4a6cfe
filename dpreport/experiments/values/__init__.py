from typing import Literal

from dpreport.experiments.sweep import SweepResult


class ValuesResult(SweepResult):
    kind: Literal["values"] = "values"
