from typing import Literal

from dpreport.experiments.sweep import SweepResult


class ResponseResult(SweepResult):
    kind: Literal["response"] = "response"
