from typing import Literal

from dpreport.model import Model


class DisclosureResult(Model):
    kind: Literal["disclosure"] = "disclosure"
    name: str
