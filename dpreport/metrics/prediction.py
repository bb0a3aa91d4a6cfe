"""Whether a model fitted to one table works on another."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from dpreport.attributes.cells import JointCounts
from dpreport.model import Floats, Ints

# Rarer classes than the commonest this many are never predicted.
MOST_CLASSES = 30


@dataclass(frozen=True)
class Logistic:
    """Multinomial logistic regression of one column on an indicator for each cell of the others."""

    target: str
    features: dict[str, int]
    classes: Ints
    weights: Floats

    def predict(self, table: JointCounts) -> Ints:
        """The likeliest cell of the target, for each of the table's combinations."""
        scores = np.asarray(_indicators(table, self.features) @ self.weights)
        return np.asarray(self.classes[scores.argmax(axis=1)])

    def accuracy(self, table: JointCounts) -> float:
        right = self.predict(table) == _column(table, self.target)
        return float(table.counts[right].sum() / table.rows)


def fit_logistic(table: JointCounts, target: str) -> Logistic:
    """By maximum likelihood, with a standard normal prior on each weight."""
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
    return Logistic(target, features, classes, found.x.reshape(-1, len(classes)) * scale)


def accuracy(train: JointCounts, test: JointCounts, target: str) -> float:
    """The share of `test`'s rows whose target a model fitted to `train` gets right."""
    return fit_logistic(train, target).accuracy(test)


def guessing(table: JointCounts, target: str) -> float:
    """The accuracy of always naming the commonest cell."""
    return float(table.marginal([target]).max() / table.rows)


def split(
    table: JointCounts, share: float, rng: np.random.Generator
) -> tuple[JointCounts, JointCounts]:
    """Each row goes to the first part with chance `share`, and otherwise to the second."""
    first = rng.binomial(table.counts, share)
    a, b = (
        JointCounts(table.sizes, table.cells[x > 0], x[x > 0])
        for x in (first, table.counts - first)
    )
    return a, b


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
