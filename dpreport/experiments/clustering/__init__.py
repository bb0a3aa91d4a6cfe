from typing import Literal

from dpreport.model import Model


class ClusteringResult(Model):
    kind: Literal["clustering"] = "clustering"
    name: str
