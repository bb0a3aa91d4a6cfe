"""An audit's answers in a sentence each, its page and its CSV file.

The page is whole without scripts, and carries its own styles.
"""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from dpreport.auditing.contest import FALSE_ALARMS, MEASURES, Finding, Leaks, Measure, Rate
from dpreport.auditing.result import MOST_UNEXAMINED, Audit, Grouping
from dpreport.metrics.usefulness import Usefulness
from dpreport.model import significant
from dpreport.site import rendering
from dpreport.site.folder import CONFIDENTIAL, INDEX, replace_folder, replace_single_file
from dpreport.site.rendering import inlined, render
from dpreport.spreadsheet import to_csv
from dpreport.wording import listed, percent, plural

# Each attack's name, and the question that it asks.
ATTACKS: dict[Measure, tuple[str, str]] = {
    "copies": ("Copies", "Are any of its rows a real person’s?"),
    "singling_out": ("Singling out", "Does it help to pick one person out?"),
    "linkage": ("Linkage", "Does it help to join two records of a person?"),
    "inference": ("Inference", "Does it help to guess a person’s values?"),
}
CSV = "audit.csv"
COLUMNS = ["measure", "columns", "value", "low", "high", "baseline", "verdict"]
DETAILS = ["attack", "control", "tries", "success"]
_WORST_PAIRS = 50


@dataclass(frozen=True)
class Answer:
    tone: str
    label: str
    sentence: str


def headline(audit: Audit) -> Answer:
    leaks = audit.leaks
    if audit.grouping:
        return _grouped(audit.grouping, leaks)
    if audit.verdict == "leak":
        found = _leak(audit)
        if audit.drifted and all(x.control == "holdout" for x in _leaking(leaks)):
            return Answer("bad", "Leak, or an unlike holdout", f"Hold this file back: {found}.")
        return Answer("bad", "Leak", f"Do not share this file: {found}.")
    if audit.verdict == "incomplete":
        return Answer("warn", "Incomplete", f"Hold this file back: {_unexamined(audit)}.")
    if audit.verdict == "not-measured":
        return Answer("warn", "Not measured", "These tables cannot show whether the file leaks.")
    if missed := [ATTACKS[x][0].lower() for x in MEASURES if not leaks.overall(x)]:
        sentence = f"No leak was found, but {listed(missed)} could not be measured."
        return Answer("warn", "Partly measured", sentence)
    sentence = "Our attacks found no leak. That does not prove that there is none."
    return Answer("info", "No evidence of a leak", sentence)


def _leaking(leaks: Leaks) -> list[Finding]:
    return [x for x in leaks.findings if x.verdict == "leak"]


def _leak(audit: Audit) -> str:
    leaks = audit.leaks
    found = next(x for x in map(leaks.overall, MEASURES) if x and x.verdict == "leak")
    share = "all" if found.value == 1 else f"about {percent(found.value)}"
    rows = f"{share} of its rows are real people’s"
    columns = listed((x.columns[0] for x in _leaking(leaks) if x.attack == found.attack), 4)
    changed = [
        x.name for x in audit.columns if x.fate == "compared" and x.name not in found.columns
    ]
    unusual = plural(round(found.success * found.tries), "real person", "real people")
    return {
        "exact": rows,
        "near": f"{rows}, or nearly",
        "subset": f"{rows}, apart from {listed(changed, 4) or 'one value in each'}",
        "rare": f"it copies at least {unusual} too unusual to be matched by luck",
        "identifier": f"it identifies real people by {columns}",
        "value": f"it holds real people’s own values of {columns}",
        "combination": "it helps to single out the people in the original",
        "halves": "it helps to link records of the people in the original",
        "nearest": f"it gives away real people’s {columns}",
    }[found.attack]


def _grouped(grouping: Grouping, leaks: Leaks) -> Answer:
    """The answer for real rows in groups, which no holdout changes."""
    named = [x.columns[0] for x in _leaking(leaks) if x.attack == "identifier"]
    facts = [
        "each row is a real person’s" + f", identified by {listed(named, 4)}" * bool(named),
        f"the smallest group has {plural(grouping.k, 'person', 'people')}",
    ]
    if count := grouping.homogeneous_groups:
        gives = "gives" if count == 1 else "give"
        facts.append(f"{plural(count, 'group')} {gives} away {listed(grouping.given_away, 3)}")
    elif grouping.unique > 0.5:
        facts.append(f"the other columns make {percent(grouping.unique)} of the rows unique")
    harmful = named or len(facts) > 2 or grouping.k == 1
    opening = "Do not share this file" if harmful else "Treat this file as personal data"
    sentence = f"{opening}: {', '.join(facts[:-1])}, and {facts[-1]}."
    return Answer("bad", "Real people, in groups", sentence)


def _unexamined(audit: Audit) -> str:
    if audit.unexamined_share >= MOST_UNEXAMINED:
        share, names = percent(audit.unexamined_share), listed(audit.unexamined, 4)
        return f"{share} of it could not be examined ({names})"
    blank = plural(len(audit.blank), "column is", "columns are")
    return f"too little of it could be examined, since {blank} blank"


def usefulness_of(audit: Audit) -> Answer:
    """The grade, unless the columns that were scored are too few to speak for the file."""
    found = grade(audit.usefulness)
    if audit.unexamined_share >= MOST_UNEXAMINED and found.label in ("High", "Fair"):
        return Answer("plain", "Not measured", "Too little of it could be compared for a grade.")
    return found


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
            if found.verdict != "leak" and audit.incomplete:
                verdict = f"{'incomplete':<13}none found in what was examined"
        lines.append(f"{name:<14}{verdict}")
    useful = usefulness_of(audit)
    lines.append(f"{'Usefulness':<14}{useful.label.lower():<13}{useful.sentence}")
    if audit.grouping:
        lines.append(f"\nIts groups are by {listed(audit.grouping.columns)}.")
        for x in audit.grouping.described[:3]:
            who = ", ".join(f"{name} {value}" for name, value in x.values.items())
            lines.append(f"All {plural(x.rows, 'row')} with {who} have {x.column} {x.value}.")
    if audit.holdout_seen:
        lines.append("\nWarning: the file has rows of the holdout too, so that is no control.")
    if not audit.holdout:
        lines.append("\nThe other attacks need --holdout: real rows that the maker never saw.")
    if audit.drifted:
        lines.append(f"\nWarning: the holdout is unlike the original in {listed(audit.drifted)}.")
    if audit.unexamined:
        lines.append(f"\nIn the file, but not examined: {listed(audit.unexamined)}.")
    if audit.blank:
        lines.append(f"\nBlank in the file: {listed(audit.blank)}.")
    return lines


def write_audit(audit: Audit, site: Path | None, single_file: Path | None) -> None:
    if site is None and single_file is None:
        return
    table = to_csv(audit_table(audit))
    if site is not None:
        files = {INDEX: _page(audit, CSV).encode(), CSV: table}
        replace_folder(site, files | CONFIDENTIAL, "audit")
    if single_file is not None:
        page = _page(audit, f"data:text/csv;base64,{b64encode(table).decode()}")
        replace_single_file(single_file, page, "audit", confidential=True)


def audit_table(audit: Audit) -> pd.DataFrame:
    """Each measure's overall row, with `columns` blank, and then its parts."""
    rows = [*_usefulness_rows(audit.usefulness)]
    for measure in MEASURES:
        overall = audit.leaks.overall(measure)
        blank = {"measure": measure, "verdict": "not-measured"}
        rows.append(_row(overall) | {"columns": ""} if overall else blank)
        if overall and overall.verdict != "leak" and audit.incomplete:
            rows[-1]["verdict"] = "incomplete"
        rows += map(_row, audit.leaks.of(measure))
    if grouping := audit.grouping:
        rows += [
            {"measure": "k", "columns": x, "value": grouping.k}
            for x in ("", "; ".join(grouping.columns))
        ]
        shares = [("", grouping.homogeneous), *grouping.by_column.items()]
        rows += [{"measure": "homogeneous", "columns": x, "value": y} for x, y in shares]
    return pd.DataFrame(rows, columns=COLUMNS + DETAILS).astype({"tries": "Int64"})


def _row(finding: Finding) -> dict[str, Any]:
    unknown = ("value", "low", "high") if finding.verdict == "not-measured" else ()
    return finding.model_dump(exclude=set(unknown)) | {"columns": "; ".join(finding.columns)}


def _usefulness_rows(scores: Usefulness | None) -> Iterator[dict[str, Any]]:
    for measure in ("singles", "pairs", "triples"):
        row: dict[str, Any] = {"measure": measure}
        if not scores or getattr(scores.shared, measure) is None:
            yield row | {"verdict": "not-measured"}
            continue
        value, baseline = (getattr(x, measure) for x in (scores.shared, scores.fresh))
        yield row | {"value": value, "baseline": baseline}
        for names, value, baseline in _worst(scores, measure):
            yield row | {"columns": "; ".join(names), "value": value, "baseline": baseline}
    if not (model := scores.prediction if scores else None):
        yield {"measure": "model", "verdict": "not-measured"}
        return
    low, high = significant(Rate(model.shared, model.tested).limits(0.025))
    row = {"measure": "model", "value": model.shared, "baseline": model.real}
    row |= {"low": low, "high": high}
    yield from (row, row | {"columns": model.target})


def _worst(scores: Usefulness, measure: str) -> list[tuple[list[str], float, float]]:
    """Columns or pairs with their distance and a fresh sample's, furthest beyond that first."""
    names, ours, fresh = scores.shared.names, scores.shared.by_pair, scores.fresh.by_pair
    places = range(len(names))
    cells = {"singles": [(x, x) for x in places], "pairs": [*combinations(places, 2)]}
    ranked = sorted(cells.get(measure, []), key=lambda x: fresh[x[0]][x[1]] - ours[x[0]][x[1]])
    kept = ranked[:_WORST_PAIRS] if measure == "pairs" else ranked
    return [([names[x] for x in sorted({a, b})], ours[a][b], fresh[a][b]) for a, b in kept]


def _page(audit: Audit, csv: str) -> str:
    scores = audit.usefulness
    return render(
        "audit/page.html",
        audit=audit,
        leaks=audit.leaks,
        headline=headline(audit),
        grade=usefulness_of(audit),
        attacks=ATTACKS,
        false_alarms=FALSE_ALARMS,
        worst={x: _worst(scores, x) if scores else [] for x in ("singles", "pairs")},
        csv=csv,
        **inlined(rendering.SCRIPTS, [*rendering.STYLES, "audit/page.css"]),
    )
