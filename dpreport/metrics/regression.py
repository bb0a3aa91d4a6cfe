"""One regression, fitted to real and to made-up rows as an analyst would fit it."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from scipy.special import expit

from dpreport.model import Bools, Floats, Ints, Model, significant
from dpreport.schema.attribute import Attribute

MOST_TERMS = 40
# A label gets a term if it has this share of the rows, and this many.
_COMMON, _FEWEST = 0.02, 30
# A term is left out if the earlier ones explain all but this share of its variance.
_OWN = 0.05
_Z = 1.96
# Rows by column: numbers as themselves, and labels as their cells.
Columns = Mapping[str, np.ndarray]


class Coefficient(Model):
    """A term's real coefficient, and its mean over made-up tables.

    `margin` is that of an ordinary 95% interval from made-up rows, and `held` the tables whose
    interval held the real coefficient. A term is a `column` itself, or one `label` of it.
    """

    column: str
    label: str | None
    real: float
    made: float
    margin: float
    held: int


class Coefficients(Model):
    """A regression of `target`, or of whether it is `label`, on real rows and made-up `tables`."""

    target: str
    label: str | None
    kind: Literal["linear", "logistic"]
    tables: int
    terms: list[Coefficient]

    @property
    def coverage(self) -> float:
        return sum(x.held for x in self.terms) / (self.tables * len(self.terms))


class Regression:
    """Least squares for a number, and for a category a logistic model of one common label.

    Each common label is set against the rest of its column, less those that have a term. A blank
    number takes the mean, and a term of its own. The real rows settle the terms.
    """

    def __init__(self, target: Attribute, others: Sequence[Attribute], real: Columns, rows: Ints):
        self._target, self._linear = target, target.domain.numeric
        self._label = None if self._linear else next(iter(_common(target)), None)
        self._means = {}
        self._terms: list[tuple[Attribute, int | None]] = []
        for x in others:
            self._terms += [(x, cell) for cell in ([None] * x.domain.numeric + _common(x))]
            if x.domain.numeric:
                held = rows * ~np.isnan(real[x.name])
                self._means[x.name] = held @ np.nan_to_num(real[x.name]) / max(held.sum(), 1)
        self._terms = self._terms[: 3 * MOST_TERMS]
        design, _, known = self._design(real)
        distinct = _distinct(design[:, 1:], rows[known])[:MOST_TERMS]
        self._terms = [self._terms[x] for x in distinct if self._linear or self._label is not None]
        self._real = self.fitted(real, rows)[0]

    def fitted(self, table: Columns, rows: Ints | None = None) -> tuple[Floats, Floats]:
        """Each term's coefficient and standard error."""
        design, outcome, known = self._design(table)
        weights = np.ones(len(outcome)) if rows is None else rows[known]
        scale = np.sqrt(weights @ design**2 / max(weights.sum(), 1)).clip(1e-100)
        design, found = design / scale, np.zeros(len(scale))
        # A faint ridge keeps a term finite where it alone settles the outcome, or has no rows.
        ridge = np.eye(len(scale)) * (1e-6 if self._linear else 1e-2)
        for _ in range(1 if self._linear else 20):
            expected = design @ found if self._linear else expit(design @ found)
            curvature = weights * (1 if self._linear else expected * (1 - expected))
            inverse = np.linalg.inv((design.T * curvature) @ design + ridge)
            found += (
                step := inverse @ (design.T @ (weights * (outcome - expected)) - ridge @ found)
            )
            if np.abs(step).max() < 1e-2:
                break
        spread = weights @ (outcome - design @ found) ** 2 / max(weights.sum() - len(found), 1)
        errors = np.sqrt(np.diag(inverse) * (spread if self._linear else 1))
        return (found / scale)[1:], (errors / scale)[1:]

    def compared(self, fits: Sequence[tuple[Floats, Floats]]) -> Coefficients | None:
        """Fits to made-up tables beside the real one. None if there is nothing to fit."""
        if not (self._terms and fits):
            return None
        made, errors = map(np.array, zip(*fits, strict=True))
        held = (np.abs(made - self._real) <= _Z * errors).sum(axis=0)
        figures = significant([self._real, made.mean(axis=0), _Z * errors.mean(axis=0)], 4).T
        terms = [
            Coefficient(column=x.name, label=_named(x, cell), real=a, made=b, margin=c, held=count)
            for (x, cell), (a, b, c), count in zip(self._terms, figures, held, strict=True)
        ]
        return Coefficients(
            target=self._target.name,
            label=_named(self._target, self._label),
            kind="linear" if self._linear else "logistic",
            tables=len(fits),
            terms=terms,
        )

    def _design(self, table: Columns) -> tuple[Floats, Floats, Bools]:
        """A constant and the terms, and the outcome, for the rows that have one."""
        outcome = table[self._target.name]
        known = ~np.isnan(outcome) if self._linear else outcome < self._target.domain.regular
        terms = [np.ones(len(known))]
        for x, cell in self._terms:
            own = table[x.name]
            if cell is None:
                terms.append(np.nan_to_num(own - self._means[x.name]))
            else:
                terms.append(np.isnan(own) if x.domain.numeric else own == cell)
        outcome = outcome if self._linear else outcome == self._label
        return np.array(terms)[:, known].T, outcome[known].astype(np.float64), known


def _common(attribute: Attribute) -> list[int]:
    """The cells that get a term: a number's blank, or the common labels but the commonest."""
    counts, domain = attribute.counts, attribute.domain
    cells = np.argsort(-counts, kind="stable")[1:]
    cells = np.arange(domain.regular, domain.size) if domain.numeric else cells
    hidden = [] if attribute.hidden is None else np.flatnonzero(attribute.hidden).tolist()
    least = max(_COMMON * counts.sum(), _FEWEST)
    return [x for x in cells.tolist() if counts[x] >= least and x not in hidden]


def _named(attribute: Attribute, cell: int | None) -> str | None:
    return None if cell is None else attribute.domain.labels[cell]


def _distinct(design: Floats, rows: Ints) -> list[int]:
    """The terms that those before them do not nearly settle."""
    centred = design - rows @ design / max(rows.sum(), 1)
    left = (centred.T * rows) @ centred
    whole, kept = np.diag(left).copy(), []
    for at in range(len(left)):
        if left[at, at] > max(_OWN * whole[at], 1e-12):
            kept.append(at)
            left = left - np.outer(left[at], left[at]) / left[at, at]
    return kept
