"""A few copies of unusual people, which a count of all the matches would lose among the rest."""

from collections.abc import Iterator

import numpy as np

from dpreport.auditing.chance import RowMatcher, Twins
from dpreport.auditing.contest import EXAMPLES, KNOWN, Contest, Proof, Rate
from dpreport.auditing.tables import one_of_each
from dpreport.model import Ints

# How many of the rarest matches are tested, and against what shares of the people.
_FIRST = (1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 25, 50)
_AMONG = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
# Those tests overlap so much that they give fewer false alarms than this many separate ones.
_SEPARATE = 10
# Rows are improbable if, were the columns unrelated, this many of them in all would be matched.
_IMPROBABLE = 1e-4
# They must also be this many bits rarer than any row that two real people have, and
# rarer than what any two have in all columns but one.
_MARGIN = 10
# The matches allowed for all the same, since a table can hold one person twice.
_COINCIDENCES = 0.5


def rare_copies(rows: RowMatcher) -> Contest:
    """The least likely set of matches with people whose row is theirs alone."""
    tries = len(rows.whole.held)
    nothing = Proof(Rate(0, tries), Rate(0, tries)), np.empty(0, np.int64), rows.whole
    ways = [rows.whole, *([rows.but_one] if len(rows.columns) > 2 else [])]
    tests = [nothing, *((*x, rows.whole) for x in _improbable(rows))]
    tests += [(*x, twins) for twins in ways for x in _by_rank(rows, twins)]
    proof, people, twins = min(tests, key=lambda x: x[0].p)
    pairs = [
        (int(np.argmax((twins.source == x) & (twins.held > 0))), int(x)) for x in people[:EXAMPLES]
    ]
    return Contest(
        "copies",
        "rare",
        list(rows.tables.names),
        tries,
        proof.real,
        proof.chance,
        control="original",
        examples=tuple(pairs),
        proofs=(proof,),
        search=True,
    )


def _by_rank(rows: RowMatcher, twins: Twins) -> Iterator[tuple[Proof, Ints]]:
    """Whether the rarest people are matched more often than commoner ones, as chance never does.

    The file is its own control here, so it does not matter how typical its rows are.
    """
    tries, members = len(twins.held), rows.tables.members
    order = np.argsort(-twins.bits[:members], kind="stable")
    order = order[twins.others[order] == 0]
    order = order[np.sort(one_of_each(rows.tables.people[order]))]
    ranks = np.flatnonzero(np.isin(order, twins.source[twins.held > 0])) + 1
    for first in (x for x in _FIRST if x <= len(ranks)):
        rank = int(ranks[first - 1])
        for among in (x for share in _AMONG if (x := int(share * len(order))) > rank):
            control = tries * (among - rank) / rank
            later = min((int(np.sum(ranks <= among)) - first) / control, 1)
            proof = Proof(Rate(first / tries, tries), Rate(later, control), searched=_SEPARATE)
            yield proof, order[ranks[:first] - 1]


def _improbable(rows: RowMatcher) -> Iterator[tuple[Proof, Ints]]:
    """Matches with rows too detailed to recur, provided that none recurs within either table."""
    twins, members = rows.whole, rows.tables.members
    tries, order = len(twins.held), np.argsort(-twins.bits[:members], kind="stable")
    order = order[tries * np.cumsum(np.exp2(-twins.bits[order])) < _IMPROBABLE]
    if not len(order) or twins.others[order].any():
        return
    made_up = twins.kinds[(twins.held == 0) & (twins.bits[members:] >= twins.bits[order[-1]])]
    if np.bincount(made_up).max(initial=0) <= 1:
        # Related columns make rows commoner than they seem, as the rarest real twins show.
        exact, close = (
            x.bits[:members][x.others > 0].max(initial=-np.inf) for x in (twins, rows.but_one)
        )
        order = order[twins.bits[order] > max(exact + _MARGIN, close)]
        matched = order[np.isin(order, twins.source[twins.held > 0])]
        matched = matched[np.sort(one_of_each(rows.tables.people[matched]))]
        allowed = _COINCIDENCES * tries / max(tries, members)
        yield Proof(Rate(len(matched) / tries, tries), Rate(allowed / tries, KNOWN)), matched
