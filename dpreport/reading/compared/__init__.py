"""Reading for an audit: a shared table and a holdout, each matched to the original."""

from dpreport.reading.compared.tables import Comparison, Given, compare

__all__ = ["Comparison", "Given", "compare"]
