"""Verdicts that allow for the number of attacks tried."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from dpreport.leaks.contest import Attack, Contest, Control, Measure
from dpreport.model import Model, significant

Verdict = Literal["leak", "no-evidence", "not-measured"]
MEASURES: tuple[Measure, ...] = get_args(Measure)

# The chance that a table which leaks nothing is flagged, by all the attacks together.
FALSE_ALARMS = 0.01


class Finding(Model):
    """One attack. It succeeded in a share `success` of its tries, and `baseline` on its control.

    `value` is the share of the tries that the control would have failed in which it succeeded.
    The verdict is a leak exactly where `low` is above 0.
    """

    measure: Measure
    attack: Attack
    columns: list[str]
    control: Control
    tries: int
    success: float
    baseline: float
    value: float
    low: float
    high: float
    verdict: Verdict


class Leaks(Model):
    """`findings` has the strongest evidence first. `examples` pairs shared rows with real ones."""

    findings: list[Finding]
    examples: list[tuple[int, int]] = []

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else "not-measured"

    def of(self, measure: Measure) -> list[Finding]:
        return [x for x in self.findings if x.measure == measure]

    def overall(self, measure: Measure) -> Finding | None:
        """The attack whose interval starts highest, or None if the measure was not measured."""
        measured = [x for x in self.of(measure) if x.verdict != "not-measured"]
        if not measured:
            return None
        best = measured[0]
        # Exact copies are counted, and near ones only estimated. An attack on one column's values
        # says nothing of the other columns. So these two stand, unless another attack shows more.
        usual = next((x for x in measured if x.attack in ("exact", "combination")), best)
        return usual if usual.verdict == best.verdict and best.low <= usual.value else best


def judge(contests: Sequence[Contest]) -> Leaks:
    """Each attack gets an equal part of FALSE_ALARMS (Bonferroni)."""
    tail = FALSE_ALARMS / max(len(contests), 1)
    ranked = sorted(contests, key=lambda x: (x.can_tell(tail), x.risk(tail)[1]), reverse=True)
    copied = next((x.examples for x in ranked if x.examples), ())
    return Leaks(findings=[_finding(x, tail) for x in ranked], examples=list(copied))


def _finding(contest: Contest, tail: float) -> Finding:
    figures = [contest.real.share, contest.chance.share, *contest.risk(tail)]
    success, baseline, value, low, high = significant(np.clip(figures, 0, 1).round(12)).tolist()
    quiet: Verdict = "no-evidence" if contest.can_tell(tail) else "not-measured"
    return Finding(
        measure=contest.measure,
        attack=contest.attack,
        columns=contest.columns,
        control=contest.control,
        tries=contest.tries,
        success=success,
        baseline=baseline,
        value=value,
        low=low,
        high=high,
        verdict="leak" if low > 0 else quiet,
    )
