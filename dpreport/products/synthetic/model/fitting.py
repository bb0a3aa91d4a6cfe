"""A model from noisy marginals. Nothing here sees the data.

The fit is the distribution p that minimises Σ ‖marginal − noisy‖² / 2σ² + λ KL(p ‖ prior): the
estimate of McKenna, Sheldon and Miklau (2019), pulled towards independence where noise outweighs
the counts. Its dual is smooth and has no constraint, so L-BFGS solves it in tens of steps.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dpreport.model import Bools, Floats
from dpreport.privacy.filter import Measurement
from dpreport.products.synthetic.model.network import IMPOSSIBLE, Elimination, Graph, Network, Scope
from dpreport.products.synthetic.model.zeros import structural_zeros

# A cell e times its prior size is left this many standard deviations short of its measurement.
PULL = 0.25
# The prior moves this far towards the last fit, so what each round confirms is pulled on less.
MEMORY = 0.5
# The log-potential of a structural zero. Where only such cells are left, rules still hold.
EMPTY = -40.0


@dataclass(frozen=True)
class Fit:
    """A fitted network, the `potentials` to start the next fit from, and the estimated rows."""

    network: Network
    potentials: Mapping[Scope, Floats]
    rows: float


@dataclass(frozen=True)
class _Point:
    """A point of the descent. `stiffness` is the diagonal of the loss's Hessian, near enough."""

    at: Floats
    loss: float
    slope: Floats
    stiffness: Floats
    network: Network


def fit(
    graph: Graph,
    measured: Mapping[Scope, Measurement],
    forbidden: Sequence[tuple[Scope, Bools]] = (),
    empty: Mapping[Scope, Bools] = {},
    *,
    start: Fit | None = None,
    steps: int,
    pull: float = PULL,
) -> Fit:
    """Fit a model. `measured` must hold each single column, and `graph` every scope.

    `empty` gives the structural zeros of measured scopes.
    """
    scopes, counts = list(measured), reconciled(measured)
    model = Elimination(graph, [*scopes, *(scope for scope, _ in forbidden)])
    rows = max(float(counts[scopes[0]].sum()), 1)
    target = model.flatten(list(counts.values()))
    deviation = np.sqrt(model.flatten([x.variance for x in measured.values()]))
    # Less than a row of noise is no reason to hold the fit more tightly.
    deviation = np.maximum(deviation, 0.5)
    give = pull * deviation**2 / np.median(deviation)

    def prior(scope: Scope) -> Floats:
        if scope in empty:
            return EMPTY * empty[scope].astype(np.float64)
        floor = 0.3 * np.sqrt(measured[scope].variance)
        return np.asarray(np.log(np.maximum(counts[scope], floor)) * (len(scope) == 1))

    fixed = model.flatten(
        [*map(prior, scopes), *(np.where(x, IMPOSSIBLE, 0.0) for _, x in forbidden)]
    )
    last = start.potentials if start else {}
    first = model.flatten([last.get(x, np.zeros(counts[x].shape)) for x in scopes])

    def evaluate(at: Floats) -> _Point:
        potentials = fixed.copy()
        potentials[: len(at)] += at
        log_total, shares, network = model.solve(potentials)
        expected, moved = rows * shares[: len(at)], at - MEMORY * first
        loss = rows * log_total - at @ target + (give * moved) @ moved / 2
        return _Point(at, float(loss), expected - target + give * moved, expected + give, network)

    enough = max(0.001 * rows * len(scopes), 0.05 * deviation.sum())
    best = _descend(evaluate, evaluate(first), steps, enough)
    return Fit(
        best.network, dict(zip(scopes, model.split(best.at, len(scopes)), strict=True)), rows
    )


def sharpened(
    measured: Mapping[Scope, Measurement], thin: Collection[int] = ()
) -> tuple[dict[Scope, Measurement], dict[Scope, Bools]]:
    """The measurements without the noise in their structural zeros, and those zeros.

    A pair within a wider marginal is added, to get a potential of its own. Without one, a plain
    relation would be pulled on once for each cell that it is spread over. The bins of `thin`
    columns are judged with their neighbours.
    """
    counts = reconciled(measured)
    pairs = _pairs(measured, counts)
    zeros = {
        x: structural_zeros(y.counts, y.variance, [at in thin for at in x])
        for x, y in pairs.items()
    }
    if zeros := {x: y for x, y in zeros.items() if y.any()}:
        counts = reconciled({x: _emptied(x, y, zeros) for x, y in measured.items()})
        pairs = _pairs(measured, counts)
    found = {x: Measurement(counts[x], y.variance) for x, y in measured.items()}
    return found | {x: y for x, y in pairs.items() if x not in found}, zeros


def _pairs(
    measured: Mapping[Scope, Measurement], counts: Mapping[Scope, Floats]
) -> dict[Scope, Measurement]:
    """Each pair of columns that was measured together, from the reconciled `counts`."""
    found: dict[Scope, Measurement] = {}
    for scope, whole in measured.items():
        for pair in combinations(scope, 2):
            axes = tuple(at for at, column in enumerate(scope) if column not in pair)
            own = Measurement(counts[scope].sum(axes), whole.variance.sum(axes))
            found[pair] = own.pooled(found[pair]) if pair in found else own
    return found


def _emptied(scope: Scope, noisy: Measurement, zeros: Mapping[Scope, Bools]) -> Measurement:
    """A measurement whose structural zeros are known, and so have next to no noise."""
    empty = np.zeros(noisy.counts.shape, np.bool_)
    for pair in zeros.keys() & combinations(scope, 2):
        empty |= np.expand_dims(zeros[pair], [at for at, x in enumerate(scope) if x not in pair])
    return Measurement(noisy.counts * ~empty, noisy.variance * np.where(empty, 1e-6, 1))


def reconciled(measured: Mapping[Scope, Measurement]) -> dict[Scope, Floats]:
    """Counts that agree wherever they overlap, by least squares (Qardaji, Yang and Li 2014)."""
    counts = {scope: x.counts.copy() for scope, x in measured.items()}
    holders = defaultdict(list)
    for scope in measured:
        for size in range(len(scope) + 1):
            for part in combinations(scope, size):
                holders[part].append(scope)
    for part in sorted((x for x in holders if len(holders[x]) > 1), key=len):
        views = {}
        for scope in holders[part]:
            axes = tuple(at for at, column in enumerate(scope) if column not in part)
            views[scope] = [
                x.sum(axes, keepdims=True) for x in (counts[scope], measured[scope].variance)
            ]
        mean = sum((sums / variance).ravel() for sums, variance in views.values())
        mean = mean / sum(1 / variance.ravel() for _, variance in views.values())
        for scope, (sums, variance) in views.items():
            gap = np.reshape(mean, sums.shape) - sums
            counts[scope] += gap * measured[scope].variance / variance
    return counts


def _descend(
    evaluate: Callable[[Floats], _Point], point: _Point, steps: int, enough: float
) -> _Point:
    """L-BFGS, scaled afresh at each step: cells differ in size a millionfold, and they move."""
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=12)
    for _ in range(steps):
        if np.abs(point.slope).sum() < enough:
            break
        direction, weights = point.slope.copy(), []
        for moved, turned, curve in reversed(history):
            weights.append(moved @ direction / curve)
            direction -= weights[-1] * turned
        direction /= point.stiffness
        if history:
            _, turned, curve = history[-1]
            direction *= curve / (turned @ (turned / point.stiffness))
        else:
            direction *= 0.2
        for (moved, turned, curve), weight in zip(history, reversed(weights), strict=True):
            direction += (weight - turned @ direction / curve) * moved

        length = min(1, 4 / np.abs(direction).max())
        for _ in range(12):
            trial = evaluate(point.at - length * direction)
            if trial.loss <= point.loss - 1e-4 * length * (point.slope @ direction):
                break
            length /= 3
        else:
            break
        moved, turned = trial.at - point.at, trial.slope - point.slope
        if (curve := float(moved @ turned)) > 1e-12:
            history.append((moved, turned, curve))
        point = trial
    return point
