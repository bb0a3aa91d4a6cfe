"""Real uses of differential privacy, for scale.

The facts are from OpenDP's registry of deployments (github.com/opendp/deployments-registry-data).
An ε for one day or event says nothing of an ε for a person, so only like units are compared.
"""

from dataclasses import dataclass

from dpreport.model import Unit
from dpreport.site.standing import Standing


@dataclass(frozen=True)
class Mark:
    """One bar: an ε and the `unit` it protects. `kind` is "other" for all but this report's."""

    name: str
    epsilon: float
    unit: str
    product: str = ""
    kind: str = "other"


DEPLOYMENTS: dict[Unit, list[Mark]] = {
    "person": [
        Mark("Microsoft’s broadband coverage", 0.2, "one user", "statistics"),
        Mark("Nationwide’s test data", 5, "one customer", "synthetic rows"),
        Mark("CTDC’s trafficking cases", 12, "one victim", "synthetic rows"),
        Mark("US Census 2020 redistricting", 17.14, "one person", "statistics"),
    ],
    "row": [
        Mark("Apple’s popular emoji", 4, "one event", "randomised records"),
        Mark("LinkedIn’s hiring reports, each month", 4.8, "one hire", "statistics"),
        Mark("Israel’s 2014 birth registry", 9.98, "one birth", "synthetic rows"),
        Mark("Transluce’s MHUsage", 10, "one conversation", "synthetic rows"),
    ],
}


def comparison(standing: Standing) -> list[Mark]:
    """The deployments with a like unit, and this report's figures among them, smallest ε first."""
    total, unit = standing.total, f"one {standing.unit}"
    ours = []
    if total.epsilon and standing.promised:
        ours.append(Mark("This table’s total", total.epsilon, unit, kind="ours"))
    if standing.limit is not None:
        ours.append(Mark("The policy’s limit", standing.limit, unit, kind="limit"))
    alike = DEPLOYMENTS[standing.unit]
    return sorted([*alike, *ours], key=lambda mark: mark.epsilon)
