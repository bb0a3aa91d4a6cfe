"""The one object between computing and rendering. A stored release is this, as JSON."""

from typing import Annotated, Any

from pydantic import Field

from dpreport.advice.model import Budget, Recommendation
from dpreport.attributes.attribute import Histogram
from dpreport.attributes.profile import Profile
from dpreport.config.policy import Policy
from dpreport.experiments.clustering import ClusteringResult
from dpreport.experiments.counts import CountsResult
from dpreport.experiments.disclosure import DisclosureResult
from dpreport.experiments.response import ResponseResult
from dpreport.experiments.sweep import Skipped
from dpreport.experiments.values import ValuesResult
from dpreport.model import Audience, Model
from dpreport.results.release import Audit, Snapshot

DRAFT = "draft"

ExperimentResult = Annotated[
    CountsResult | ValuesResult | ResponseResult | ClusteringResult | DisclosureResult,
    Field(discriminator="kind"),
]


class Report(Model):
    """Everything that one release's pages show. A section that is None was not computed.

    `notes` is the author's Markdown, `settings` the resolved config, and `left_out` the
    experiments that this audience does not get. Only a named release has a `date`, and only an
    internal or open one a `fingerprint` of its data.
    """

    title: str
    release: str = DRAFT
    audience: Audience = "internal"
    open: bool
    version: str
    date: str | None = None
    fingerprint: str | None = None
    notes: str | None = None
    settings: dict[str, Any]
    policy: Policy
    person: str | None
    rows_per_person: int

    profile: Profile
    histograms: list[Histogram]
    experiments: list[ExperimentResult]
    left_out: list[Skipped] = []
    recommendations: list[Recommendation]
    budget: Budget | None = None
    snapshot: Snapshot | None = None
    evidence: list[Audit] | None = None

    @property
    def confidential(self) -> bool:
        return self.audience == "internal" and not self.open
