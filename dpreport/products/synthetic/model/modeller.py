"""A model as it grows: which marginals it has measured, and what it now believes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.additive import DISCRETE_GAUSSIAN
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.filter import Filter, Measurement
from dpreport.products.synthetic.model.fitting import Fit, fit, sharpened
from dpreport.products.synthetic.model.network import Graph, Scope

# The cells that a model's tables may hold in all, which bound its time and memory: under any
# budget, and under the largest.
USUAL_CELLS, MOST_CELLS = 150_000, 1_200_000
MOST_MARGINAL = 100_000
# Rows are counted this many at a time, which stay in the processor's cache.
BLOCK = 1 << 16
# The mean of |z| for standard normal z.
_MEAN_NOISE = 0.8
# In standard deviations of the noise: the rows of a label that stand out from its empty cells.
SPARSE = 8


class MarginalCounter:
    """The marginals of a table whose `columns` hold cells, with an optional weight on each row."""

    def __init__(self, sizes: Sequence[int], columns: Sequence[Ints], weights: Ints | None = None):
        self.sizes, self.columns = sizes, [x.astype(np.int16, copy=False) for x in columns]
        self.weights = None if weights is None else weights.astype(np.float64)

    def marginal(self, scope: Scope) -> Ints:
        shape = [self.sizes[x] for x in scope]
        counts = np.zeros(math.prod(shape))
        # Arithmetic in 16 bits is several times as fast as in 64.
        width = np.dtype("int16" if len(counts) < 1 << 15 else "int32")
        for start in range(0, len(self.columns[0]), BLOCK):
            rows = slice(start, start + BLOCK)
            keys: Ints = self.columns[scope[0]][rows].astype(width)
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

    def enough(self, scale: float, share: float) -> PrivacyBudget:
        """The budget for noise of this scale, or else this share of what is left."""
        return self.left * min((self.scale(self.left) / scale) ** 2, share)

    def measure(self, query: object, counts: Ints, budget: PrivacyBudget) -> Measurement:
        sensitivity = Sensitivity.in_one_cell(self.max_contribution)
        return self.filter.measure(query, counts, DISCRETE_GAUSSIAN, sensitivity, budget)

    def select(self, scores: Floats, budget: PrivacyBudget) -> int:
        return self.filter.select(scores, self.max_contribution, budget)


def shared(
    budget: PrivacyBudget, sizes: Sequence[int], power: float = 2 / 3
) -> list[PrivacyBudget]:
    """Parts for marginals of these sizes. The power 2/3 makes their total L1 noise least."""
    return budget.split([size**power for size in sizes])


def room(signal: float, deviation: float) -> int:
    """The cells that a model may hold. They grow as the noise that all of ρ would add falls."""
    growth = max(signal / 1_500, 2.5 / deviation**2, 1) ** 1.25
    return int(min(USUAL_CELLS * growth, MOST_CELLS))


class Modeller:
    """A model and its measurements. What it reads of the `real` table goes only to the filter."""

    def __init__(
        self,
        real: MarginalCounter,
        singles: Sequence[Measurement],
        forbidden: Sequence[tuple[Scope, Bools]],
        filter: CountFilter,
        rng: np.random.Generator,
        cells: int = USUAL_CELLS,
        thin: Collection[int] = (),
    ) -> None:
        self.cells, self._thin = cells, thin
        self._real, self._known = real, dict[Scope, Ints]()
        self.forbidden, self.filter, self.rng = forbidden, filter, rng
        self.measured: dict[Scope, Measurement] = {(at,): x for at, x in enumerate(singles)}
        self.zeros: dict[Scope, Bools] = {}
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
        size, rows = self.size(scope), self.fit.rows
        # Where each of many labels goes with one value of another column, the rest stay empty.
        sparse = len(scope) == 2 and rows > SPARSE * deviation * max(
            self.graph.sizes[x] for x in scope
        )
        return size <= MOST_MARGINAL and (sparse or _MEAN_NOISE * deviation * size < share * rows)

    def fits(self, scope: Scope, cells: float) -> bool:
        # At worst, all but its largest column would have to join every table.
        worst = self.graph.cells * self.size(scope) // max(self.graph.sizes[x] for x in scope)
        return worst <= cells or self.graph.joined(scope).cells <= max(cells, self.graph.cells)

    def take(self, scope: Scope, cells: float) -> bool:
        """Makes room for a marginal, unless the model would grow past this many cells."""
        graph = self.graph.joined(scope)
        if fits := graph.cells <= max(cells, self.graph.cells):
            self.graph = graph
        return fits

    def measure(
        self, scopes: Sequence[Scope], budget: PrivacyBudget, steps: int, power: float = 2 / 3
    ) -> None:
        """Shares ρ among marginals that were taken, and refits."""
        for scope, part in zip(
            scopes, shared(budget, [*map(self.size, scopes)], power), strict=True
        ):
            found = self.filter.measure(scope, self._marginal(scope), part)
            before = self.measured.get(scope)
            self.measured[scope] = found.pooled(before) if before else found
        # With less noise, a closer fit pays.
        steps = round(steps * (self.cells / USUAL_CELLS) ** 0.5)
        measured, self.zeros = sharpened(self.measured, self._thin)
        self.fit = fit(
            self.graph, measured, self.forbidden, self.zeros, start=self.fit, steps=steps
        )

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
        """Measures these and their pairs outright. Where one is too large, its triples stand in."""
        scopes: list[Scope] = []
        for columns in wanted:
            varied, own = [x for x in columns if x in self.varied], list[Scope]()
            for order in sorted({len(varied), 3, 2} - {0, 1}, reverse=True):
                parts = list(combinations(varied, order))
                deviation = self.filter.scale(budget / len(wanted) / max(len(parts), 1))
                share = 0.5 if order > 2 else math.inf
                for part in parts:
                    new = order == 2 or not any(set(part) <= set(x) for x in own)
                    if new and self.audible(part, deviation, share) and self.take(part, self.cells):
                        own.append(part)
            scopes += own
        if scopes:
            # A model fitted to these leans on the small ones, so they get more than their share.
            self.measure(list(dict.fromkeys(scopes)), budget, steps=25, power=1 / 3)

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
        if tree := model.choose(pairs, edges, model.filter.left / 2, 0, model.cells):
            model.measure(tree, model.filter.left, FINAL_STEPS)


class Adaptive(Selection):
    """In each round: choose marginals that the model gets wrong, measure them, and refit.

    This follows AIM (McKenna, Mullins, Sheldon and Miklau 2022), but takes many marginals a round,
    so that a few fits do the work of a hundred.
    """

    name = "adaptive"
    ROUNDS, MOST_TRIPLES = 6, 500

    def singles(self, signal: float) -> float:
        return float(np.clip(0.17 * (80 / signal) ** (0.7 if signal < 80 else 0.35), 0.06, 0.5))

    def pooling(self, signal: float) -> float:
        # Where noise is loud, only coarse marginals are heard, and fine ones waste their budget.
        return float(np.clip(220 / signal, 2, 8))

    def marginals(self, signal: float, columns: int) -> int:
        wanted = 1.15 * columns * np.clip((signal / 35) ** (1 / 3), 0.5, 5)
        wanted *= np.clip(signal / 400, 1, 1.4)
        return min(round(wanted), columns * (columns - 1) * (columns + 1) // 6)

    def grow(self, model: Modeller, marginals: int) -> None:
        first = max(min(len(model.varied) - 1, marginals * 3 // 5), 1)
        later = np.array_split(np.arange(marginals - first), self.ROUNDS - 1)
        # The less the noise, the less it takes to tell a good choice from a poor one.
        left, choosing = marginals, 0.11 * (USUAL_CELLS / model.cells) ** 0.35
        for count in filter(None, [first, *map(len, later)]):
            budget, left = model.filter.left * count / left, left - count
            # Early rounds leave room for later ones, and are quick to fit.
            cells = model.cells * max(1 - left / marginals, 0.4) ** 2
            deviation = model.filter.scale(budget * (1 - choosing) / count)
            # Those that fit one at a time may not fit together, so some room is held back.
            scopes = [x for x in self._candidates(model, deviation) if model.fits(x, cells / 1.5)]
            before = model.filter.left
            chosen = model.choose(scopes, count, budget * choosing, deviation, cells)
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
