"""The `[experiments.<name>]` tables of the two whole-table kinds."""

from typing import Literal

from dpreport.config.fields import Names
from dpreport.model import Model


class ClusteringSettings(Model):
    kind: Literal["clustering"] = "clustering"
    attributes: Names | None = None


class DisclosureSettings(Model):
    kind: Literal["disclosure"] = "disclosure"
    quasi_identifiers: Names | None = None
