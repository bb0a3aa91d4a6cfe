"""A fit that is kept from some of the people, and what they can then test: a model, and leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dpreport.auditing.attacks import TRIES, measure_leaks
from dpreport.auditing.copies import FEWEST_HELD
from dpreport.auditing.tables import Tables
from dpreport.metrics.fidelity import recounted
from dpreport.metrics.usefulness import accuracy, guessing
from dpreport.model import Ints, significant
from dpreport.products.synthetic.model.generator import Generator
from dpreport.products.synthetic.model.tables import Held, chunks
from dpreport.products.synthetic.result import Attacked, HoldoutPrediction
from dpreport.schema.table import Cells, Joint

# The share of the people that a fit is given, where the rest are to test it.
TRAINING = 0.8
# Every build pays for these attacks, so each makes half the tries that an audit's does.
_TRIES = TRIES // 2


@dataclass(frozen=True)
class Holdout:
    """The real rows split in two. Of those that hold each combination, the fit is given `seen`.

    Where a cap removes rows, `whole` has the same split of the people with all of their rows.
    """

    joint: Joint
    seen: Ints
    whole: "Holdout | None" = None

    @classmethod
    def of(cls, joint: Joint, rng: np.random.Generator) -> "Holdout | None":
        """A random split that keeps a person's rows together. None if a side would be empty."""
        if joint.people is None:
            seen = rng.binomial(joint.counts, TRAINING)
        else:
            seen = joint.counts * (rng.random(joint.people.max() + 1) < TRAINING)[joint.people]
        return cls(joint, seen) if 0 < seen.sum() < joint.counts.sum() else None

    @classmethod
    def under_cap(
        cls,
        capped: Cells,
        whole: Cells,
        person: str,
        names: Sequence[str],
        share: float,
        rng: np.random.Generator,
    ) -> "Holdout | None":
        """One split of a `share` of the people, in a capped table and in the whole one."""
        offset = rng.random()

        def split(table: Cells) -> Holdout:
            frames = []
            for values, _ in chunks(table, list(dict.fromkeys([person, *names]))):
                # A person's luck comes from their id, so it is the same in both tables.
                luck = (pd.util.hash_array(values[person]) / 2**64 + offset) % 1
                frames.append(pd.DataFrame(values, luck)[luck < share])
            rows = pd.concat(frames).sort_values(list(names)).sort_index(kind="stable")
            ones, people = np.ones(len(rows), np.int64), pd.factorize(rows.index)[0]
            return cls(Joint(rows, ones, people=people), ones * (rows.index < TRAINING * share))

        found = split(capped)
        if not (found.seen.any() and found.unseen.any()):
            return None
        return replace(found, whole=split(whole))

    @property
    def training(self) -> Held:
        return Held.of(self.joint.values, self.seen)

    @property
    def unseen(self) -> Ints:
        return self.joint.counts - self.seen

    def prediction(self, generator: Generator, rows: int, target: str) -> HoldoutPrediction:
        """Models of made-up and of real rows, tested on every row of the people held back."""
        split = self.whole or self
        real = split.training.joint(generator.domains)
        train, test = recounted(real, split.seen), recounted(real, split.unseen)
        scores = [accuracy(x, test, target) for x in (generator.counts(rows), train)]
        made, fitted, guessed = significant([*scores, guessing(test, target)], 4).tolist()
        return HoldoutPrediction(
            target=target, made=made, real=fitted, guessing=guessed, tested=test.rows
        )

    def attacked(
        self, generator: Generator, rows: int, most: int, rng: np.random.Generator
    ) -> Attacked | None:
        """The audit's attacks on `rows` made-up rows, aimed at about `most` real ones at most.

        None if too few are held back to serve as a control.
        """
        kept = min(1, most / self.joint.counts.sum())
        members, outsiders = (
            np.repeat(np.arange(len(x)), rng.binomial(x, kept)) for x in (self.seen, self.unseen)
        )
        if min(len(members), len(outsiders)) < FEWEST_HELD:
            return None
        domains, made = generator.domains, generator.values(rows)
        both, people = np.concatenate([members, outsiders]), self.joint.people
        whose = np.arange(len(both)) if people is None else people[both]
        # As a generator gives them: a number as itself, and a label as its cell.
        values = {name: self.joint.values[name].to_numpy()[both] for name in domains}
        real = [values[name] if x.numeric else x.cells(values[name]) for name, x in domains.items()]
        tables = Tables(
            list(domains),
            numeric=np.array([x.numeric for x in domains.values()]),
            real=np.array(real, np.float64),
            members=len(members),
            shared=np.array([made[x] for x in domains], np.float64),
            people=np.unique(whose, return_inverse=True)[1],
        )
        # The examples are places in the real table, which a stored result has no use for.
        leaks = measure_leaks(tables, rng, tries=_TRIES).replace(examples=[])
        return Attacked(members=len(members), outsiders=len(outsiders), leaks=leaks)
