"""The table in memory, so that many fits cost one pass over its source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.attributes.cells import JointCounts
from dpreport.attributes.domain import Domain
from dpreport.model import Ints


@dataclass(frozen=True)
class Held:
    """Combinations of values, each held by `counts` rows. They stay in their order.

    A column is its distinct values, and which of those each combination has.
    """

    columns: Mapping[str, tuple[Ints, np.ndarray]]
    counts: Ints

    @classmethod
    def of(cls, values: pd.DataFrame, counts: Ints) -> "Held":
        found = {x: pd.factorize(values[x], use_na_sentinel=False) for x in values}
        return cls({str(x): (codes, np.asarray(y)) for x, (codes, y) in found.items()}, counts)

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        found = {}
        for name, domain in domains.items():
            codes, values = self.columns[name]
            found[name] = domain.tally(values, np.bincount(codes, self.counts, len(values)))
        return found

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        cells = [
            x.cells(self.columns[name][1])[self.columns[name][0]] for name, x in domains.items()
        ]
        sizes = {name: x.size for name, x in domains.items()}
        return JointCounts(sizes, np.array(cells).T, self.counts)
