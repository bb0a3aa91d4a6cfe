"""What a release costs, what costs come to together, and whether that can be afforded."""

from dpreport.accounting.cost import Cost, together
from dpreport.accounting.spend import (
    Spend,
    check_affordable,
    check_apart,
    counted,
    named,
    populations,
    total_of,
)
from dpreport.accounting.terms import Terms, Total

__all__ = [
    "Cost",
    "Spend",
    "Terms",
    "Total",
    "check_affordable",
    "check_apart",
    "counted",
    "named",
    "populations",
    "together",
    "total_of",
]
