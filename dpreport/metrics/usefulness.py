"""A shared table's scores, each beside what real rows would score."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from dpreport.metrics.fidelity import Fidelity, Reference, fidelity
from dpreport.model import Floats, Ints, Model, significant
from dpreport.schema.table import JointCounts

# Rarer classes than the commonest this many are never predicted.
MOST_CLASSES = 30
# More rows than this hardly change a model, or its score.
_MODEL_ROWS = 30_000
_FEWEST_TESTED = 50


def accuracy(table: JointCounts, test: JointCounts, target: str) -> float:
    """The share of `test`'s rows whose target a model fitted to `table` gets right.

    The model is multinomial logistic regression on an indicator for each cell of the other columns,
    fitted by maximum likelihood with a standard normal prior on each weight.
    """
    features = {name: size for name, size in table.sizes.items() if name != target}
    totals = table.marginal([target])
    classes = np.argsort(-totals, kind="stable")[:MOST_CLASSES]
    classes = classes[: max(1, np.count_nonzero(totals))]
    truth = (_column(table, target)[:, None] == classes).T * table.counts
    rows, design = truth.sum(axis=0), _indicators(table, features)
    # Scaling by each cell's rows evens out the curvature, which saves most of the steps.
    scale = 1 / np.sqrt(1 + design.T @ rows / len(classes))[:, None]
    design_t = design.T.tocsr()

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, len(classes)) * scale
        scores = np.ascontiguousarray((design @ weights).T)
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        value = rows @ np.log(total) - (truth * scores).sum() + np.square(weights).sum() / 2
        slope = design_t @ (odds * (rows / total) - truth).T + weights
        return float(value), (slope * scale).ravel()

    start = np.zeros(design.shape[1] * len(classes))
    options = {"maxiter": 100, "ftol": 1e-6}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    scores = _indicators(test, features) @ (found.x.reshape(-1, len(classes)) * scale)
    right = classes[scores.argmax(axis=1)] == _column(test, target)
    return float(test.counts[right].sum() / test.rows)


def guessing(table: JointCounts, target: str) -> float:
    """The accuracy of always naming the commonest cell."""
    return float(table.marginal([target]).max() / table.rows)


def _column(table: JointCounts, name: str) -> Ints:
    return table.cells[:, list(table.sizes).index(name)]


def _indicators(table: JointCounts, features: dict[str, int]) -> "csr_array[np.float64]":
    """A constant, then a 1 in each column's cell."""
    starts = np.cumsum([1, *features.values()])
    ones = [np.zeros(len(table.counts), np.int64)]
    ones += [_column(table, name) + start for name, start in zip(features, starts, strict=False)]
    at = np.column_stack(ones)
    ends = np.arange(0, at.size + 1, len(ones))
    return csr_array((np.ones(at.size), at.ravel(), ends), shape=(len(at), starts[-1]))


class Prediction(Model):
    """The share of real rows whose `target` is told by a model fitted to the shared rows, by one
    fitted to real rows, and by always naming the commonest value.

    Unless they are `held_out`, the rows tested are ones that the shared table's maker saw.
    """

    target: str
    shared: float
    real: float
    guessing: float
    tested: int
    held_out: bool


class Usefulness(Model):
    """Distances from the original: the shared table's, a fresh sample's of its size, and those of
    the original's own columns with every relation between them lost."""

    shared: Fidelity
    fresh: Fidelity
    unrelated: Fidelity
    prediction: Prediction | None


def usefulness(
    real: JointCounts,
    members: int,
    shared: JointCounts,
    target: str | None,
    rng: np.random.Generator,
) -> Usefulness:
    """The scores of tables with a line for each row. `real` starts with the original's rows."""
    original = _part(real, np.arange(members))
    reference = Reference(original)
    return Usefulness(
        shared=reference.fidelity(shared),
        fresh=fresh_sample(real, members, shared.rows, rng),
        unrelated=reference.independence(),
        prediction=_prediction(real, members, shared, target or _target(original), rng),
    )


def fresh_sample(real: JointCounts, one: int, other: int, rng: np.random.Generator) -> Fidelity:
    """The distance between two samples of these sizes, from a random split of the real rows.

    Where there are too few for that, smaller samples are compared, and the distance is scaled as
    sampling error is. That falls short where most cells hold a row or none.
    """
    sizes = np.minimum([one, other], [4 * other, 4 * one])
    first, second = (sizes * min(1, real.rows / sizes.sum())).astype(int).clip(1)
    order = np.resize(rng.permutation(real.rows), first + second)
    found = fidelity(_part(real, order[:first]), _part(real, order[first:]))
    scale = math.sqrt((1 / one + 1 / other) / (1 / first + 1 / second))
    scores = found.model_dump(exclude={"names"}, exclude_none=True)
    return found.replace(
        **{x: significant(np.multiply(y, scale)).tolist() for x, y in scores.items()}
    )


def _target(table: JointCounts) -> str:
    """The last column, as an outcome tends to be, that has few values and none foregone."""
    fair = [x for x in table.sizes if table.sizes[x] <= 12 and guessing(table, x) <= 0.8]
    return (fair or list(table.sizes))[-1]


def _prediction(
    real: JointCounts, members: int, shared: JointCounts, target: str, rng: np.random.Generator
) -> Prediction | None:
    train, test = rng.permutation(members), rng.permutation(np.arange(members, real.rows))
    if not (held_out := len(test) >= _FEWEST_TESTED):
        test, train = np.split(train, [members // 4])
    if len(real.sizes) < 2 or len(test) < _FEWEST_TESTED:
        return None
    tested = _part(real, test[:_MODEL_ROWS])
    fitted = (
        _part(shared, rng.permutation(shared.rows)[:_MODEL_ROWS]),
        _part(real, train[:_MODEL_ROWS]),
    )
    scores = [*(accuracy(x, tested, target) for x in fitted), guessing(tested, target)]
    named = dict(zip(("shared", "real", "guessing"), significant(scores).tolist(), strict=True))
    return Prediction(target=target, tested=tested.rows, held_out=held_out, **named)


def _part(table: JointCounts, rows: Ints) -> JointCounts:
    return JointCounts(table.sizes, table.cells[rows], table.counts[rows])
