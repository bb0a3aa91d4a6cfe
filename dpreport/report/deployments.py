"""Real uses of differential privacy, for scale. From OpenDP's registry of deployments."""

from dataclasses import dataclass

from dpreport.report.standing import Standing


@dataclass(frozen=True)
class Mark:
    """`unit` is what the ε protects. `kind` is "other" for all but this report's own figures."""

    name: str
    epsilon: float
    unit: str
    model: str = ""
    kind: str = "other"


DEPLOYMENTS = [
    Mark("Wikimedia historical page views", 1, "30 views a day", "central"),
    Mark("Facebook Movement Range maps", 2, "one user for one day", "central"),
    Mark("Google Community Mobility", 2.64, "one user for one day", "central"),
    Mark("Apple emoji", 4, "one event", "local"),
    Mark("Israel’s 2014 birth registry", 9.98, "one birth", "central"),
    Mark("US Census 2020 redistricting (δ = 10⁻¹⁰)", 17.14, "one person", "central"),
]


def comparison(standing: Standing) -> list[Mark]:
    """The deployments with this report's figures among them, smallest ε first."""
    total, unit = standing.total, f"one {standing.unit}"
    ours = []
    if total.central and total.protects == "values":
        ours.append(Mark("This table’s totals alone", total.central, unit, "central", "ours"))
    if total.local and total.central:
        ours.append(Mark("This table’s records", total.local, unit, "local", "ours"))
    if total.epsilon and standing.promised:
        model = "both" if total.central and total.local else "central" if total.central else "local"
        ours.append(Mark("This table’s total", total.epsilon, unit, model, "ours"))
    if standing.limit is not None:
        ours.append(Mark("The policy’s limit", standing.limit, unit, kind="limit"))
    return sorted([*DEPLOYMENTS, *ours], key=lambda mark: mark.epsilon)
