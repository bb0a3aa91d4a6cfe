"""The plain logic that the real table obeys, and how many made-up rows break it.

This reads the true rows, so it is for the internal report alone.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dpreport.config.text import toml_key
from dpreport.model import Bools, Ints, significant
from dpreport.products.synthetic.model.orders import Order
from dpreport.products.synthetic.model.tables import Held, Values, chunks
from dpreport.products.synthetic.result import Breach
from dpreport.schema.attribute import Attribute
from dpreport.schema.labels import format_value
from dpreport.schema.table import JointCounts

# A value rules cells out if it has this many rows, of which unrelated columns would put this share
# there. Chance alone does that to fewer than one value in a million.
FEWEST, RULED_OUT = 20, 0.5
# One column keeps below another but for this share of the rows, where chance would break this one.
SLIPS, BY_CHANCE = 0.001, 0.1
# The most labels in a proposed rule, the most rules for a pair, and the most cells of a pair.
_MOST_LABELS, _MOST_RULES, _MOST_CELLS = 15, 3, 1_000_000


@dataclass(frozen=True)
class _Exclusion:
    """The cells of two columns that no real row holds, and `never` rules that say so."""

    names: tuple[str, str]
    cells: Bools
    rules: list[str]


class Logic:
    """Numbers that are always in order, and values that rule out most of another column."""

    def __init__(
        self, attributes: Sequence[Attribute], held: Held, sample: Ints, real: JointCounts
    ) -> None:
        """`sample` is the rows read of each combination. Neither it nor `real` is weighted up."""
        self._orders = [*_orders(attributes, held, sample)]
        pairs = (
            x
            for x in combinations(attributes, 2)
            if x[0].domain.size * x[1].domain.size <= _MOST_CELLS
        )
        self._exclusions = [x for a, b in pairs if (x := _exclusion(a, b, real))]

    def breaches(self, made: Values, cells: JointCounts) -> list[Breach]:
        """What these made-up rows break, the worst first."""
        column: Mapping[str, Ints] = dict(zip(cells.sizes, cells.cells.T, strict=True))
        found = [
            Breach(
                columns=[x.high, x.low],
                share=float(significant(x.broken_by(made).mean(), 3)),
                key="always",
                rules=[json.dumps(str(x), ensure_ascii=False)],
            )
            for x in self._orders
        ]
        ordered = [{x.low, x.high} for x in self._orders]
        for x in (x for x in self._exclusions if {*x.names} not in ordered):
            share = float(significant(x.cells[column[x.names[0]], column[x.names[1]]].mean(), 3))
            found.append(Breach(columns=list(x.names), share=share, key="never", rules=x.rules))
        return sorted((x for x in found if x.share), key=lambda x: -x.share)


def _orders(attributes: Sequence[Attribute], held: Held, rows: Ints) -> Iterator[Order]:
    domains = {x.name: x.domain for x in attributes if x.domain.numeric}
    ((values, _),) = chunks(held, list(domains))
    values = {name: x.clamp(values[name]) for name, x in domains.items()}
    shuffled = np.random.default_rng(0).permutation(len(rows))
    for a, b in combinations(domains, 2):
        if (domains[a].type == "date") != (domains[b].type == "date"):
            continue
        both = rows @ ~np.isnan(values[a] + values[b])
        for order in (Order(a, b), Order(b, a)):
            unrelated = {a: values[a], b: values[b][shuffled]}
            by_chance = rows @ order.broken_by(unrelated)
            kept = rows @ order.broken_by(values) <= SLIPS * both
            if kept and by_chance > max(BY_CHANCE * both, FEWEST):
                yield order
                # Two columns that are equal keep both orders, which would go in a circle.
                break


def _exclusion(first: Attribute, second: Attribute, real: JointCounts) -> _Exclusion | None:
    counts = real.marginal([first.name, second.name])
    ways = [(first, second, _ruled_out(counts)), (second, first, _ruled_out(counts.T))]
    if not (cells := ways[0][2] | ways[1][2].T).any():
        return None
    rules: list[str] = []
    left = cells.copy()
    blocks = []
    for own, other, ruled in ways:
        for pattern in np.unique(ruled[ruled.any(axis=1)], axis=0)[:50]:
            sides = {own.name: (ruled >= pattern).all(axis=1), other.name: pattern}
            blocks += [
                (x, y)
                for x in _terms(first, sides[first.name])
                for y in _terms(second, sides[second.name])
            ]
    # Each rule in turn is the one that covers most of what is left.
    unrelated = np.outer(counts.sum(axis=1), counts.sum(axis=0)).astype(np.float64)
    while blocks and len(rules) < _MOST_RULES:
        covered = [(unrelated * left)[np.ix_(x[0], y[0])].sum() for x, y in blocks]
        if not max(covered):
            break
        (rows, one), (columns, another) = blocks[int(np.argmax(covered))]
        left[np.ix_(rows, columns)] = False
        rules.append(f"{{ {toml_key(first.name)} = {one}, {toml_key(second.name)} = {another} }}")
    return _Exclusion((first.name, second.name), cells, rules)


def _ruled_out(counts: Ints) -> Bools:
    """The empty cells of each row that has many, unless its counts merely taper off to nothing."""
    rows, shares = counts.sum(axis=1), counts.sum(axis=0) / max(counts.sum(), 1)
    empty = (counts == 0) & (shares > 0)
    sharp = ~((counts > 0) & (counts < 3)).any(axis=1)
    return np.asarray(empty & (sharp & (rows >= FEWEST) & (empty @ shares >= RULED_OUT))[:, None])


def _terms(attribute: Attribute, cells: Bools) -> Iterator[tuple[Ints, str]]:
    """Parts of these cells that a `where` can name, each with its text. No rare label is named."""
    domain = attribute.domain
    own, blank = np.flatnonzero(cells[: domain.regular]), np.flatnonzero(cells)[-1:]
    blank = blank[blank >= domain.regular]
    if not domain.numeric:
        own = own if attribute.hidden is None else own[~attribute.hidden[own]]
        labels = [domain.categories[x] for x in own] + [""] * len(blank)
        if 0 < len(labels) <= _MOST_LABELS:
            yield np.append(own, blank), json.dumps(labels, ensure_ascii=False)
        return
    if len(blank):
        yield blank, '[""]'
    for run in np.split(own, np.flatnonzero(np.diff(own) > 1) + 1) if len(own) else ():
        low, high = domain.spans[run[0]][0], domain.spans[run[-1]][1]
        # A range takes in its end, which among reals belongs to the next bin.
        if not domain.whole and run[-1] < domain.regular - 1:
            high -= (high - low) * 1e-6
        yield run, f"[{format_value(low, domain.type)}, {format_value(high, domain.type)}]"
