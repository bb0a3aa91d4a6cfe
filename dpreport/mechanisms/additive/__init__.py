"""The mechanisms of the `counts` and `values` experiments."""

from dpreport.mechanisms.additive.base import Additive
from dpreport.mechanisms.additive.gaussian import Gaussian
from dpreport.mechanisms.additive.geometric import Geometric
from dpreport.mechanisms.additive.laplace import Laplace

ADDITIVE: dict[str, Additive] = {x.name: x for x in (Geometric(), Laplace(), Gaussian())}

# Redrawing out-of-range values is only known to be safe for the pure mechanisms.
ON_VALUES = {name: x for name, x in ADDITIVE.items() if not x.uses_delta}

__all__ = ["ADDITIVE", "ON_VALUES", "Additive"]
