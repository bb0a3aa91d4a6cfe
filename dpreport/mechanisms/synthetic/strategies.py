"""The three mechanisms. They differ only in which marginals they go on to measure."""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import ClassVar

import numpy as np

from dpreport.mechanisms.synthetic.graph import Scope
from dpreport.mechanisms.synthetic.modeller import MOST_CELLS, MOST_MARGINAL, Modeller

FINAL_STEPS = 60


class Strategy(ABC):
    """`signal` is the noisy rows for each column, in units of the noise that all of ρ would add."""

    name: ClassVar[str]

    @abstractmethod
    def singles(self, signal: float) -> float:
        """The share of ρ that goes to single columns."""

    @abstractmethod
    def marginals(self, signal: float, columns: int) -> int:
        """How many it will choose."""

    @abstractmethod
    def grow(self, model: Modeller, marginals: int) -> None:
        """Spends what is left."""

    def pooling(self, signal: float) -> float:
        """Cells are pooled up to this many times the noise on a marginal's count."""
        return 2


class Independent(Strategy):
    """The baseline: each column by itself."""

    name = "independent"

    def singles(self, signal: float) -> float:
        return 1

    def marginals(self, signal: float, columns: int) -> int:
        return 0

    def grow(self, model: Modeller, marginals: int) -> None:
        return


class Mst(Strategy):
    """A third each for columns, for choosing a tree of pairs, and for measuring those.

    McKenna, Miklau and Sheldon (2021).
    """

    name = "mst"

    def singles(self, signal: float) -> float:
        return 1 / 3

    def marginals(self, signal: float, columns: int) -> int:
        return columns - 1

    def grow(self, model: Modeller, marginals: int) -> None:
        pairs = [x for x in combinations(model.varied, 2) if model.size(x) <= MOST_MARGINAL]
        edges = len(model.varied) - 1
        if tree := model.choose(pairs, edges, model.purse.left / 2, 0, MOST_CELLS):
            model.measure(tree, model.purse.left, FINAL_STEPS)


class Adaptive(Strategy):
    """In each round: choose marginals that the model gets wrong, measure them, and refit.

    This follows AIM (McKenna, Mullins, Sheldon and Miklau 2022), but takes many marginals a round,
    so that a few fits do the work of a hundred.
    """

    name = "adaptive"
    ROUNDS, CHOOSING, MOST_TRIPLES = 6, 0.11, 500

    def singles(self, signal: float) -> float:
        return float(np.clip(0.17 * (80 / signal) ** 0.7, 0.12, 0.5))

    def pooling(self, signal: float) -> float:
        # Where noise is loud, only coarse marginals are heard, and fine ones waste their budget.
        return float(np.clip(220 / signal, 2, 8))

    def marginals(self, signal: float, columns: int) -> int:
        wanted = 1.15 * columns * np.clip((signal / 35) ** (1 / 3), 0.5, 5)
        return min(round(wanted), columns * (columns - 1) * (columns + 1) // 6)

    def grow(self, model: Modeller, marginals: int) -> None:
        first = max(min(len(model.varied) - 1, marginals * 3 // 5), 1)
        later = np.array_split(np.arange(marginals - first), self.ROUNDS - 1)
        left = marginals
        for count in filter(None, [first, *map(len, later)]):
            rho, left = model.purse.left * count / left, left - count
            # Early rounds leave room for later ones, and are quick to fit.
            cells = MOST_CELLS * max(1 - left / marginals, 0.4) ** 2
            deviation = model.purse.scale(rho * (1 - self.CHOOSING) / count)
            # Those that fit one at a time may not fit together, so some room is held back.
            scopes = [x for x in self._candidates(model, deviation) if model.fits(x, cells / 1.5)]
            before = model.purse.left
            chosen = model.choose(scopes, count, rho * self.CHOOSING, deviation, cells)
            if chosen:
                rho -= before - model.purse.left
                model.measure(chosen, rho, 25 if left else FINAL_STEPS)

    def _candidates(self, model: Modeller, deviation: float) -> list[Scope]:
        """Every pair, and the triples that the model already ties together."""
        pairs = [x for x in combinations(model.varied, 2) if model.audible(x, deviation, 0.8)]
        tied = {
            tuple(sorted((middle, *ends)))
            for middle in model.varied
            for ends in combinations(model.graph.beside(middle), 2)
        }
        triples = [x for x in sorted(tied) if model.audible(x, deviation, 0.3)]
        some = model.rng.permutation(len(triples))[: self.MOST_TRIPLES]
        return [*pairs, *(triples[i] for i in some)]


STRATEGIES: dict[str, Strategy] = {x.name: x for x in (Adaptive(), Mst(), Independent())}
