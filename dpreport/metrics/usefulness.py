"""A shared table's scores, each beside what real rows would score."""

import math

import numpy as np

from dpreport.attributes.cells import JointCounts
from dpreport.metrics.fidelity import Fidelity, fidelity, independence
from dpreport.metrics.prediction import accuracy, guessing
from dpreport.model import Ints, Model, significant

# More rows than this hardly change a model, or its score.
_MODEL_ROWS = 30_000
_FEWEST_TESTED = 50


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
    """Both tables have a line for each row. The first `members` of `real` are the original's."""
    original = _part(real, np.arange(members))
    return Usefulness(
        shared=fidelity(original, shared),
        fresh=fresh_sample(real, members, shared.rows, rng),
        unrelated=independence(original),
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
    """An outcome tends to come last. A fair test has few values, and none that is foregone."""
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
