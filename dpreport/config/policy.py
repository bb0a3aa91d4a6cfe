"""The `[policy]` and `[public]` tables: how accurate, and at what cost at most."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from dpreport.config.fields import Delta, Epsilon, Fraction, Names, Period, Positive
from dpreport.errors import suggest
from dpreport.model import Model, Neighbours, Rule
from dpreport.privacy.accountant import Accountant

# The keys that hold an accuracy target for each attribute, and the metrics that each may limit.
ERROR_METRICS: dict[str, tuple[str, ...]] = {
    "counts": ("misplaced", "mape", "js_distance"),
    "records": (
        *("misplaced", "mape", "js_distance", "sse", "avg_sse", "rss"),
        *("mean_difference", "variance_difference", "euclidean", "variance_ratio"),
    ),
}


def _target_key(key: str) -> str:
    if key not in ERROR_METRICS:
        raise ValueError(f'"{key}" has no ε for each attribute. {suggest(key, ERROR_METRICS)}')
    return key


TargetKey = Annotated[str, AfterValidator(_target_key)]
# The metrics of a synthetic table, which has one target for all its attributes.
ORDERS = ("singles", "pairs", "triples")


def _targets(key: str) -> BeforeValidator:
    metrics = ERROR_METRICS.get(key, ORDERS)

    def check(targets: Any) -> Any:
        if targets is False:
            return targets
        if not isinstance(targets, dict) or not targets:
            raise ValueError(f"must be a target such as {{ {metrics[0]} = 0.01 }}, or false")
        for metric, limit in targets.items():
            if metric not in metrics:
                hint = suggest(metric, metrics)
                raise ValueError(f'"{metric}" is not an error metric for {key}. {hint}')
            if metric in ("misplaced", *ORDERS) and isinstance(limit, int | float) and limit >= 1:
                raise ValueError(f"{metric} is a share below 1: write 5% as 0.05")
        return targets

    return BeforeValidator(check)


CountsTargets = Annotated[dict[str, Positive] | Literal[False], _targets("counts")]
RecordsTargets = Annotated[dict[str, Positive] | Literal[False], _targets("records")]
SyntheticTargets = Annotated[dict[str, Positive] | Literal[False], _targets("synthetic")]
Multiple = Annotated[int, Field(ge=1, le=10**9, strict=True)]


def _limit(limit: Any) -> Any:
    """A total may be far above the ε of any one spend."""
    if isinstance(limit, bool) or not (isinstance(limit, int | float) and 0 < limit <= 1e18):
        raise ValueError("must be a number above 0, and finite")
    return limit


# The keys whose defaults can give way to the plan or to the ledger.
TERMS = ("protects", "delta", "total_epsilon")


class Policy(Model):
    """The limits and targets. Only a stored release or the ledger can lift a limit to None."""

    plan: Names | None = None
    protects: Neighbours = "presence"
    max_epsilon: Epsilon = 3
    total_epsilon: Annotated[Positive, BeforeValidator(_limit)] | None = 3
    per: Period | None = None
    release_epsilon: Epsilon | None = None
    release_weights: dict[
        Literal["statistics", "counts", "synthetic"], Annotated[float, Field(ge=0.01, le=100)]
    ] = {}
    delta: Delta | None = 1e-6
    units_before: dict[str, Multiple] = {}
    confidence: Annotated[float, Field(ge=0.5, le=0.999)] = 0.95
    counts: CountsTargets = {"misplaced": 0.01}
    records: RecordsTargets = {"misplaced": 0.05}
    synthetic: SyntheticTargets | None = None
    rule: Rule = "target"
    privacy_weight: Fraction = 0.5

    @property
    def accountant(self) -> Accountant:
        return Accountant(protects=self.protects, delta=self.delta, limit=self.total_epsilon)

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy with other defaults. What is written stands, and the rest stays unwritten."""
        unwritten = {key: x for key, x in defaults.items() if key not in self.model_fields_set}
        changed = self.model_copy(update=unwritten)
        changed.model_fields_set.difference_update(unwritten)
        return changed


class Public(Model):
    epsilon: Epsilon = 1.0
    delta: Delta = 1e-6
