"""A model as it grows: which marginals it has measured, and what it now believes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.additive import DISCRETE_GAUSSIAN
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.filter import Filter, Measurement
from dpreport.products.synthetic.model.fitting import Fit, fit
from dpreport.products.synthetic.model.network import Graph, Scope

# The model's tables hold no more cells than this in all, which bounds its time and memory.
MOST_CELLS = 150_000
# A marginal's cells are numbered in 16 bits, which is several times as fast as 64.
MOST_MARGINAL = 20_000
# Rows are counted this many at a time, which stay in the processor's cache.
BLOCK = 1 << 16
# The mean of |z| for standard normal z.
_MEAN_NOISE = 0.8


class MarginalCounter:
    """The marginals of a table whose `columns` hold cells, with an optional weight on each row."""

    def __init__(self, sizes: Sequence[int], columns: Sequence[Ints], weights: Ints | None = None):
        self.sizes, self.columns = sizes, [x.astype(np.int16, copy=False) for x in columns]
        self.weights = None if weights is None else weights.astype(np.float64)

    def marginal(self, scope: Scope) -> Ints:
        shape = [self.sizes[x] for x in scope]
        counts = np.zeros(math.prod(shape))
        assert len(counts) <= MOST_MARGINAL
        for start in range(0, len(self.columns[0]), BLOCK):
            rows = slice(start, start + BLOCK)
            keys = self.columns[scope[0]][rows].copy()
            for column in scope[1:]:
                keys *= self.sizes[column]
                keys += self.columns[column][rows]
            weights = None if self.weights is None else self.weights[rows]
            counts += np.bincount(keys, weights, len(counts))
        return counts.astype(np.int64).reshape(shape)


@dataclass(frozen=True)
class CountFilter:
    """A fit's filter, for counts and scores that each of a person's rows moves by at most 1."""

    filter: Filter
    max_contribution: int = 1

    @property
    def left(self) -> PrivacyBudget:
        return self.filter.left

    def scale(self, budget: PrivacyBudget) -> float:
        return budget.scale(Sensitivity.in_one_cell(self.max_contribution))

    def measure(self, query: object, counts: Ints, budget: PrivacyBudget) -> Measurement:
        sensitivity = Sensitivity.in_one_cell(self.max_contribution)
        return self.filter.measure(query, counts, DISCRETE_GAUSSIAN, sensitivity, budget)

    def select(self, scores: Floats, budget: PrivacyBudget) -> int:
        return self.filter.select(scores, self.max_contribution, budget)


def shared(budget: PrivacyBudget, sizes: Sequence[int]) -> list[PrivacyBudget]:
    """Parts for marginals of these sizes. The power 2/3 makes their total L1 noise least."""
    return budget.split([size ** (2 / 3) for size in sizes])


class Modeller:
    """A model and its measurements. What it reads of the `real` table goes only to the filter."""

    def __init__(
        self,
        real: MarginalCounter,
        singles: Sequence[Measurement],
        forbidden: Sequence[tuple[Scope, Bools]],
        filter: CountFilter,
        rng: np.random.Generator,
    ) -> None:
        self._real, self._known = real, dict[Scope, Ints]()
        self.forbidden, self.filter, self.rng = forbidden, filter, rng
        self.measured: dict[Scope, Measurement] = {(at,): x for at, x in enumerate(singles)}
        self.graph = Graph.empty(real.sizes)
        for scope, _ in forbidden:
            self.graph = self.graph.joined(scope)
        self.fit: Fit = fit(self.graph, self.measured, forbidden, steps=20 * bool(forbidden))

    @property
    def varied(self) -> list[int]:
        """The columns that have more than one cell."""
        return [at for at, size in enumerate(self.graph.sizes) if size > 1]

    def size(self, scope: Scope) -> int:
        return math.prod(self.graph.sizes[x] for x in scope)

    def audible(self, scope: Scope, deviation: float, share: float) -> bool:
        """Whether noise of this size would misplace less than this share of the rows."""
        size = self.size(scope)
        return size <= MOST_MARGINAL and _MEAN_NOISE * deviation * size < share * self.fit.rows

    def fits(self, scope: Scope, cells: float = MOST_CELLS) -> bool:
        # At worst, all but its largest column would have to join every table.
        worst = self.graph.cells * self.size(scope) // max(self.graph.sizes[x] for x in scope)
        return worst <= cells or self.graph.joined(scope).cells <= max(cells, self.graph.cells)

    def take(self, scope: Scope, cells: float = MOST_CELLS) -> bool:
        """Makes room for a marginal, unless the model would grow past this many cells."""
        graph = self.graph.joined(scope)
        if fits := graph.cells <= max(cells, self.graph.cells):
            self.graph = graph
        return fits

    def measure(self, scopes: Sequence[Scope], budget: PrivacyBudget, steps: int) -> None:
        """Shares ρ among marginals that were taken, and refits."""
        for scope, part in zip(scopes, shared(budget, [*map(self.size, scopes)]), strict=True):
            found = self.filter.measure(scope, self._marginal(scope), part)
            before = self.measured.get(scope)
            self.measured[scope] = found.pooled(before) if before else found
        self.fit = fit(self.graph, self.measured, self.forbidden, start=self.fit, steps=steps)

    def choose(
        self,
        scopes: Sequence[Scope],
        most: int,
        budget: PrivacyBudget,
        deviation: float,
        cells: float,
    ) -> list[Scope]:
        """Takes up to `most` that the model gets wrong by more than noise of this size would.

        No two of them close a loop, because the first would already explain much of the last.
        """
        scores = self._scores(scopes, deviation)
        chosen, trees = [], list(range(len(self.graph.sizes)))
        allowed = list(range(len(scopes)))
        for _ in range(most):
            allowed = [i for i in allowed if len({trees[x] for x in scopes[i]}) == len(scopes[i])]
            if not allowed:
                break
            at = self.filter.select(scores[allowed], budget / most) if len(allowed) > 1 else 0
            scope = scopes[allowed.pop(at)]
            if self.take(scope, cells):
                chosen.append(scope)
                joined = {trees[x] for x in scope}
                trees = [min(joined) if x in joined else x for x in trees]
        return chosen

    def keep(self, wanted: Sequence[Scope], budget: PrivacyBudget) -> None:
        """Measures these outright. Where one is too large, its pairs stand in for it."""
        scopes: list[Scope] = []
        deviation = self.filter.scale(budget / len(wanted))
        for columns in wanted:
            scope = tuple(x for x in columns if x in self.varied)
            if len(scope) > 1 and self.audible(scope, deviation, 0.5) and self.take(scope):
                scopes.append(scope)
            else:
                pairs = (x for x in combinations(scope, 2) if self.size(x) <= MOST_MARGINAL)
                scopes += filter(self.take, pairs)
        if scopes:
            self.measure(list(dict.fromkeys(scopes)), budget, steps=25)

    def _marginal(self, scope: Scope) -> Ints:
        if scope not in self._known:
            self._known[scope] = self._real.marginal(scope)
        return self._known[scope]

    def _scores(self, scopes: Sequence[Scope], deviation: float) -> Floats:
        """The L1 error of each, less what chance would leave. A row moves each by at most 1.

        Everything is in sixteenths, so that no sum is rounded and that bound is exact.
        """
        rows = self.fit.rows
        drawn = int(np.clip(6 * rows / max(deviation, 1) ** 0.5, 1_000, 24_000))
        sample = MarginalCounter(self.graph.sizes, list(self.fit.network.sample(drawn, self.rng)))
        scores = []
        for scope in scopes:
            believed = np.rint(sample.marginal(scope) * (16 * rows / drawn)) / 16
            # Noise in a cell that is nearly empty is mostly undone by the fit.
            noise = np.minimum(believed + deviation / 10, deviation)
            # On a long table the sample's own error is the larger, and would favour wide marginals.
            spread = np.sqrt(noise**2 + believed * (rows / drawn)).sum()
            error = np.abs(self._marginal(scope) - believed).sum()
            scores.append(error - round(_MEAN_NOISE * spread))
        return np.array(scores)


FINAL_STEPS = 60


class Selection:
    """A strategy for choosing marginals. This one chooses none, and is the baseline.

    `signal` is the noisy rows for each column, in units of the noise that all of ρ would add.
    """

    name = "independent"

    def singles(self, signal: float) -> float:
        """The share of ρ that goes to single columns."""
        return 1

    def marginals(self, signal: float, columns: int) -> int:
        """How many it will choose."""
        return 0

    def grow(self, model: Modeller, marginals: int) -> None:
        """Spends what is left."""

    def pooling(self, signal: float) -> float:
        """Cells are pooled up to this many times the noise on a marginal's count."""
        return 2


class Mst(Selection):
    """MST: a third of ρ each for columns, for choosing a tree of pairs, and for measuring those.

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
        if tree := model.choose(pairs, edges, model.filter.left / 2, 0, MOST_CELLS):
            model.measure(tree, model.filter.left, FINAL_STEPS)


class Adaptive(Selection):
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
            budget, left = model.filter.left * count / left, left - count
            # Early rounds leave room for later ones, and are quick to fit.
            cells = MOST_CELLS * max(1 - left / marginals, 0.4) ** 2
            deviation = model.filter.scale(budget * (1 - self.CHOOSING) / count)
            # Those that fit one at a time may not fit together, so some room is held back.
            scopes = [x for x in self._candidates(model, deviation) if model.fits(x, cells / 1.5)]
            before = model.filter.left
            chosen = model.choose(scopes, count, budget * self.CHOOSING, deviation, cells)
            if chosen:
                budget -= before - model.filter.left
                model.measure(chosen, budget, 25 if left else FINAL_STEPS)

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


SELECTIONS: dict[str, Selection] = {x.name: x for x in (Adaptive(), Mst(), Selection())}
