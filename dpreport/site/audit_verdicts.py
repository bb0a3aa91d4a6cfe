"""An audit's answers in a sentence each, for the page and the terminal."""

from dataclasses import dataclass

from dpreport.auditing.attacks.contest import MEASURES, Finding, Leaks, Measure
from dpreport.auditing.result import Audit
from dpreport.metrics.usefulness import Usefulness
from dpreport.wording import listed, percent

# Each attack's name, and the question that it asks.
ATTACKS: dict[Measure, tuple[str, str]] = {
    "copies": ("Copies", "Are any of its rows a real person’s?"),
    "singling_out": ("Singling out", "Does it help to pick one person out?"),
    "linkage": ("Linkage", "Does it help to join two records of a person?"),
    "inference": ("Inference", "Does it help to guess a person’s values?"),
}


@dataclass(frozen=True)
class Answer:
    tone: str
    label: str
    sentence: str


def headline(audit: Audit) -> Answer:
    leaks = audit.leaks
    if audit.verdict == "leak":
        found = _leak(leaks)
        if audit.drifted and all(x.control == "holdout" for x in _leaking(leaks)):
            return Answer("bad", "Leak, or an unlike holdout", f"Hold this file back: {found}.")
        return Answer("bad", "Leak", f"Do not share this file: {found}.")
    if audit.verdict == "not-measured":
        return Answer("warn", "Not measured", "These tables cannot show whether the file leaks.")
    if missed := [ATTACKS[x][0].lower() for x in MEASURES if not leaks.overall(x)]:
        sentence = f"No leak was found, but {listed(missed)} could not be measured."
        return Answer("warn", "Partly measured", sentence)
    sentence = "Our attacks found no leak. That does not prove that there is none."
    return Answer("info", "No evidence of a leak", sentence)


def _leaking(leaks: Leaks) -> list[Finding]:
    return [x for x in leaks.findings if x.verdict == "leak"]


def _leak(leaks: Leaks) -> str:
    found = next(x for x in map(leaks.overall, MEASURES) if x and x.verdict == "leak")
    share = "all" if found.value == 1 else f"about {percent(found.value)}"
    columns = listed((x.columns[0] for x in _leaking(leaks) if x.attack == found.attack), 4)
    return {
        "exact": f"{share} of its rows are real people’s",
        "near": f"{share} of its rows are real people’s, or nearly",
        "identifier": f"it identifies real people by {columns}",
        "value": f"it holds real people’s own values of {columns}",
        "combination": "it helps to single out the people in the original",
        "halves": "it helps to link records of the people in the original",
        "nearest": f"it gives away real people’s {columns}",
    }[found.attack]


def grade(scores: Usefulness | None) -> Answer:
    """How useful the file is, judged by pairs of columns.

    The scale runs from a fresh sample to a table whose columns have nothing to do with each other.
    """
    if not scores:
        return Answer("plain", "Not measured", "It has only identifiers, so nothing was scored.")
    ours, fresh, unrelated = (
        x.singles if x.pairs is None else x.pairs
        for x in (scores.shared, scores.fresh, scores.unrelated)
    )
    # One fresh sample is itself a matter of chance.
    if ours <= 1.3 * fresh + 0.005:
        sentence = (
            "It is about as close to the original as a fresh sample of real people, or closer."
        )
        return Answer("good", "High", sentence)
    if ours < (fresh + unrelated) / 2:
        sentence = "It keeps most of the original’s patterns, though less well than a real sample."
        return Answer("info", "Fair", sentence)
    return Answer("warn", "Low", "It loses or distorts much of the original’s patterns.")


def summary(audit: Audit) -> list[str]:
    """The page's first screen, as lines of plain text."""
    lines = [headline(audit).sentence, ""]
    for measure, (name, _) in ATTACKS.items():
        verdict = "not-measured"
        if found := audit.leaks.overall(measure):
            value, low, high = (percent(x) for x in (found.value, found.low, found.high))
            verdict = f"{found.verdict:<13}risk added {value} ({low} to {high})"
        lines.append(f"{name:<14}{verdict}")
    useful = grade(audit.usefulness)
    lines.append(f"{'Usefulness':<14}{useful.label.lower():<13}{useful.sentence}")
    if audit.holdout_seen:
        lines.append("\nWarning: the file has rows of the holdout too, so that is no control.")
    if not audit.holdout:
        lines.append("\nThe other attacks need --holdout: real rows that the maker never saw.")
    if audit.drifted:
        lines.append(f"\nWarning: the holdout is unlike the original in {listed(audit.drifted)}.")
    if audit.unexamined:
        lines.append(f"\nIn the file, but not examined: {listed(audit.unexamined)}.")
    return lines
