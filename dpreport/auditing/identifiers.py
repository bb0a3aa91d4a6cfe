"""Real names, addresses and numbers in the shared table."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dpreport.auditing.chance import rate_of
from dpreport.auditing.contest import EXAMPLES, KNOWN, Contest, Proof, Rate
from dpreport.auditing.tables import Identifier, Tables, hashed, one_of_each
from dpreport.metrics.disclosure import holders
from dpreport.model import Bools, Floats, Ints

# The matches allowed for where nothing suggests any: of a name or number, and of an address.
_COINCIDENCES, _ADDRESS_COINCIDENCES = 0.3, 0.02
# Tables that are sorted alike, or that cycle through the months, agree this far out of step too.
_SHIFTS = 12


def identifiers(tables: Tables, rng: np.random.Generator, tries: int) -> Iterator[Contest]:
    """For each identifier: are its values real, and do they stand beside their owners' values?"""
    tables = tables.without_holdout()
    for name, column in tables.identifiers.items():
        written, named = (np.flatnonzero(np.isfinite(x)) for x in (column.shared, column.real))
        if not (len(written) and len(named)):
            continue
        shared, real = column.shared[written].astype(np.int64), column.real[named].astype(np.int64)
        owner = np.full(max(shared.max(), real.max()) + 1, -1)
        owner[real] = named
        hits = owner[shared] >= 0
        # One row for each real value that was shared, in the original's order.
        once = one_of_each(shared[hits])
        matched, owners = written[hits][once], owner[shared[hits][once]]
        found = rate_of(shared, hits, np.zeros_like(hits))
        chance = _by_chance(column, real, tables.people[named], shared, owner >= 0)
        pairs = tuple(zip(matched[:EXAMPLES].tolist(), owners[:EXAMPLES].tolist(), strict=True))
        # What is only allowed for is no part of the estimate.
        seen = Rate(0, KNOWN) if chance.tries == KNOWN else chance
        contest = Contest(
            "copies", "identifier", [name], len(shared), found, seen, 0, "original", pairs
        )
        if not column.serial:
            # A value is one try, however often it is written.
            distinct = len(np.unique(shared))
            proof = Proof(Rate(len(once) / distinct, distinct), chance, distinct / len(shared))
            yield replace(contest, proofs=(proof,))
        if tables.names and len(matched) > 1:
            proof = _beside_own_values(tables, column, matched, rng, tries)
            share = float(hits.mean())
            real_rate, lucky = (
                replace(x, share=x.share * share) for x in (proof.real, proof.chance)
            )
            proofs = (replace(proof, weight=share),)
            yield replace(contest, real=real_rate, chance=lucky, proofs=proofs, search=True)


def _by_chance(column: Identifier, real: Ints, people: Ints, shared: Ints, known: Bools) -> Rate:
    """How often a made-up value is a real one.

    Two sources collide at most as often as the geometric mean of how often each collides with
    itself (Cauchy and Schwarz). Numbers that are handed out never collide, but can be guessed.
    """
    counts, held = np.bincount(shared, minlength=len(known)), holders(real, people)
    # A real value that is written twice may be one person's two rows, so it shows nothing.
    tries, repeated = int(np.count_nonzero(counts)), int(np.sum((counts > 1) & ~known))
    namesakes = float(held[held > 1].sum() / held.sum())
    if column.personal and not repeated:
        return Rate(_ADDRESS_COINCIDENCES / tries, KNOWN)
    if not (namesakes or repeated or column.guessable):
        return Rate(_COINCIDENCES / max(tries, len(real)), KNOWN)
    recurring = min(float(np.mean(counts[shared] > 1)) * len(real) / len(shared), 1)
    share = max(namesakes, math.sqrt(namesakes * recurring), column.guessable)
    return Rate(share, len(np.unique(people)) / 2)


def _beside_own_values(
    tables: Tables, column: Identifier, matched: Ints, rng: np.random.Generator, tries: int
) -> Proof:
    """The column in which rows most clearly hold the value of the person whom they name.

    The control gives each row the name from a row that stands a few places further on.
    """
    places = rng.permutation(len(matched))[:tries]
    shifts = np.arange(min(_SHIFTS + 1, len(matched)))[:, None]
    names = column.shared[matched[(places + shifts) % len(matched)]]
    named = np.isin(column.real, names)

    def paired(who: Floats, values: Floats) -> Ints:
        return (hashed(who) * np.uint64(3) + hashed(values)).view(np.int64)

    proofs = []
    for real, shared in zip(tables.real, tables.shared, strict=True):
        claims = paired(names.ravel(), np.tile(shared[matched[places]], len(shifts)))
        true = np.isin(claims, paired(column.real[named], real[named]))
        own, *others = true.reshape(names.shape).mean(axis=1).tolist()
        rates = Rate(own, len(places)), Rate(max(others), len(places))
        proofs.append(Proof(*rates, searched=len(tables.names)))
    return min(proofs, key=lambda x: (x.p, x.chance.share - x.real.share))
