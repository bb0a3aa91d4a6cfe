"""The one object between computing and rendering. A stored release is this, as JSON."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny

from dpreport.config.policy import Policy
from dpreport.model import Audience, Model, Share
from dpreport.notes import Note
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.base import Published
from dpreport.products.catalogue import PRODUCTS, show_presence
from dpreport.products.proposal import Budget, Proposal, Recommendation, Remedy
from dpreport.results.kinds import KINDS
from dpreport.results.outlook import Outlook
from dpreport.results.verdict import Assessment, Judgement, Option
from dpreport.schema.attribute import Histogram
from dpreport.schema.profile import Profile
from dpreport.schema.snapshot import Snapshot
from dpreport.studies.base import ExperimentResult, Skipped


class Evidence(Model):
    """An attack on a real sampler. `lower_bound` is the ε it proved, at `confidence`."""

    mechanism: str
    share: Share
    inputs: str
    guaranteed_epsilon: float | None
    lower_bound: float
    confidence: float
    samples: int


DRAFT = "draft"
# The one note on why an export has no command that does not mean that it would be refused.
ROUNDED = "publishing.rounded"


def _typed(key: str, types: Mapping[str, type[Model]]) -> BeforeValidator:
    """Read a stored record as the subclass that its `key` names."""

    def read(stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        if (name := str(stored.get(key))) not in types:
            raise ValueError(f"has an unknown {key}")
        return types[name].model_validate(stored)

    return BeforeValidator(read)


_Result = Annotated[
    SerializeAsAny[ExperimentResult], _typed("kind", {x: y.result for x, y in KINDS.items()})
]
_Proposal = Annotated[
    SerializeAsAny[Proposal], _typed("share", {x: y.proposal for x, y in PRODUCTS.items()})
]


class Report(Model):
    """Everything that one release's pages show. A section that is None was not computed.

    `notes` is the author's Markdown, `settings` the resolved config, and `left_out` the
    experiments that this audience does not get. Only a named release has a `date`, and only an
    internal or open one a `fingerprint` of its data. `spent` is what the ledger held for this
    population, and `publishing` what a public site would add. `config_file` is for the commands
    that an internal site prints, and so is the `data_file` of a build with no config.

    The plan is the `proposals` that are `planned`. `plan_from` says who chose it, and is None in
    formats 1 and 2. `remedies` are for a plan that does not fit or misses its targets, and
    `outlook` is for publishing one. `commanded` is what the commands that carry it out would spend.
    A public report that has no `snapshot`, and is not `open`, knows nothing of the table but what
    was `published`.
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
    population: str | None = None
    config_file: str | None = None
    data_file: str | None = None

    profile: Profile
    histograms: list[Histogram]
    experiments: list[_Result]
    left_out: list[Skipped] = []
    recommendations: list[Recommendation]
    proposals: list[_Proposal]
    plan_from: Literal["config", "ledger", "advice"] | None = None
    remedies: list[Remedy] = []
    spent: list[PrivacyLoss] = []
    publishing: PrivacyLoss | None = None
    judgement: Judgement
    outlook: Outlook | None = None
    commanded: list[PrivacyLoss] = []
    budget: Budget | None = None
    snapshot: Snapshot | None = None
    evidence: list[Evidence] | None = None
    # The store keeps these beside the release, which never changes, and adds them on loading.
    published: list[Published] = Field([], exclude=True)

    @property
    def today(self) -> Assessment:
        """The same figures as this version judges them, which `judgement` may differ from."""
        return Assessment(
            self.policy.accountant,
            self.proposals,
            self.spent,
            self.publishing,
            blocked=bool(self.blocks),
            commanded=self.commanded,
        )

    @property
    def blocks(self) -> dict[Share, Note]:
        """Why `publish` or `export` would refuse each planned product, if it would."""
        found = {x.share: x.blocked for x in self.proposals if x.pending}
        if self.outlook and not self.outlook.done:
            found |= dict.fromkeys(self.outlook.shares, self.outlook.blocked)
        return {share: x for share, x in found.items() if x and x.code != ROUNDED}

    @property
    def shortfall(self) -> Note | None:
        """What `publish` would spend, where it would go ahead and yet miss targets beyond reach."""
        judged = self.judgement
        if not (self.commanded and judged.broken):
            return None
        return Note(
            "verdict.unmet",
            spends=self.today.as_commanded(judged).proposed.epsilon,
            needs=judged.total.epsilon if judged.verdict == "over-limit" else None,
            more=not all(y.dear for x in self.today.pending for y in x.conflicts),
            spent=bool(judged.spent.epsilon),
            limit=self.policy.total_epsilon,
        )

    @property
    def options(self) -> list[Option]:
        """Every product, each judged by itself."""
        proposals = {x.share: x for x in self.proposals}
        return [
            Option.of(product, proposals.get(name), self.accountant_with([name]), self.spent)
            for name, product in PRODUCTS.items()
        ]

    def accountant_with(self, shares: Iterable[Share]) -> Accountant:
        """The accountant with these products shared: an unwritten `protects` is what they hide."""
        if self.plan_from and self.settings["policy"]["protects"] is None and show_presence(shares):
            return self.policy.accountant.replace(protects="values")
        return self.policy.accountant

    @property
    def confidential(self) -> bool:
        return self.audience == "internal" and not self.open
