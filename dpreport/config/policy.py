"""The `[policy]` and `[public]` tables: how accurate, and at what cost at most."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dpreport.config.fields import Delta, Epsilon, Fraction, Positive
from dpreport.errors import suggest
from dpreport.model import Model, Rule, Share

# The metrics that fall as ε grows, and so can be held under a limit.
ERROR_METRICS: dict[Share, tuple[str, ...]] = {
    "counts": ("misplaced", "mape", "js_distance"),
    "records": (
        *("misplaced", "mape", "js_distance", "sse", "avg_sse", "rss"),
        *("mean_difference", "variance_difference", "euclidean", "variance_ratio"),
    ),
}


def _targets(share: Share) -> BeforeValidator:
    def check(targets: Any) -> Any:
        if targets is False:
            return targets
        if not isinstance(targets, dict) or not targets:
            raise ValueError("must be a target such as { misplaced = 0.01 }, or false")
        for metric, limit in targets.items():
            if metric not in ERROR_METRICS[share]:
                hint = suggest(metric, ERROR_METRICS[share])
                raise ValueError(f'"{metric}" is not an error metric for {share}. {hint}')
            if metric == "misplaced" and isinstance(limit, int | float) and limit >= 1:
                raise ValueError("misplaced is a share below 1: write 5% as 0.05")
        return targets

    return BeforeValidator(check)


CountsTargets = Annotated[dict[str, Positive] | Literal[False], _targets("counts")]
RecordsTargets = Annotated[dict[str, Positive] | Literal[False], _targets("records")]


class Policy(Model):
    max_epsilon: Epsilon = 3
    total_epsilon: Epsilon | None = None
    rows_before_person: Annotated[int, Field(ge=1, le=10**9, strict=True)] | None = None
    confidence: Annotated[float, Field(ge=0.5, le=0.999)] = 0.95
    counts: CountsTargets = {"misplaced": 0.01}
    records: RecordsTargets = {"misplaced": 0.05}
    rule: Rule = "target"
    privacy_weight: Fraction = 0.5


class Public(Model):
    epsilon: Epsilon = 1.0
    delta: Delta = 1e-6
