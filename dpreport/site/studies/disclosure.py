"""The page of a `disclosure` experiment (Abdelhameed et al. 2024)."""

from itertools import groupby
from typing import Any, get_args

from dpreport.model import RARE
from dpreport.results import Report
from dpreport.site import charts
from dpreport.site.charts import BAD, TRUE, Chart, Expr, Layer, chart, quantity, tooltip
from dpreport.site.figures import Level, banded, levels
from dpreport.site.view import Headline, View
from dpreport.studies.disclosure.columns import Detail
from dpreport.studies.disclosure.experiment import DisclosureResult, SizeBand
from dpreport.studies.disclosure.versions import Version
from dpreport.wording import listed, number, percent, plural

QUESTION = "Who can be singled out, and what can an attacker learn?"


class _Whole:
    """Whom the original's figures count. Older releases counted rows, whoever held them."""

    def __init__(self, result: DisclosureResult, report: Report) -> None:
        original, self.most = result.versions[0], result.rows_per_person or report.rows_per_person
        alone = result.rows_per_person or self.most == 1
        people = "people" in original.metrics or (report.person and alone)
        self.size = original.metrics.get("people", original.metrics["rows"]).mean
        self.one, self.many = ("person", "people") if people else ("row", "rows")


def page(result: DisclosureResult, report: Report) -> View:
    context: dict[str, Any] = {"result": result}
    if result.versions:
        original = result.versions[0]
        whole = _Whole(result, report)
        noisy = [x for x in result.versions if x.origin == "mechanism"]
        by_mechanism = [list(x) for _, x in groupby(noisy, lambda x: x.mechanism)]
        sizes = [
            (_span(x), (x.rows if x.people is None else x.people) / whole.size, x.least < RARE)
            for x in result.sizes
        ]
        steps = [
            (("+ " if i else "") + x.attribute, x.unique / whole.size, True)
            for i, x in enumerate(result.steps)
        ]
        protected = [x for x in result.versions if x.origin not in ("original", "cut")]
        # A table that counts rows cannot be set against one that counts people.
        needed = {"unique", "people"} & original.metrics.keys()
        plain = [x for x in protected if not x.mechanism and needed <= x.metrics.keys()]
        context |= {
            "original": original,
            "whole": whole,
            "dropped": {x: _holding(result, x) for x in get_args(Detail)},
            "cuts": [x for x in result.versions if x.origin == "cut"],
            "protected": protected,
            "plain": sorted(plain, key=lambda x: x.metrics["unique"].mean),
            "known": _known(result),
            "small": sum(share for _, share, exposed in sizes if exposed),
            "rare": RARE,
            "sizes": _shares(
                f"Share of {whole.many}", f"{whole.many.capitalize()} in the group", sizes
            ),
            "steps": _shares(f"Share of {whole.many} left alone", None, steps),
            "noisy": noisy,
            "levels": [x.table for x in result.versions if x.origin == "levels"],
            "curves": [
                (name, versions[0].mechanism, _gains(original, versions, name))
                for name in result.sensitive
                for versions in by_mechanism
            ],
        }
    return View("studies/disclosure.html", context)


def headline(result: DisclosureResult, report: Report) -> Headline | None:
    if not result.versions:
        return None
    original = result.versions[0]
    whole, unique = _Whole(result, report), original.metrics["unique"].mean
    whose = f"sampled {whole.many}" if original.sampled_from else whole.many
    if unique:
        sentence = (
            f"of {whose} ({number(unique)}) stand alone before any protection: "
            f"no other has the same {_known(result)}."
        )
    else:
        sentence = (
            f"of {whose} stand alone: each has the same {_known(result)} as at least "
            f"{plural(original.metrics['k'].mean - 1, 'other')}."
        )
    if original.sampled_from:
        sentence += " A sample overstates this risk."
    if whole.one == "row" and whole.most > 1:
        sentence += " This counts rows, so more people may stand alone."
    for cut in (x for x in result.versions if x.table == "cut to the day" and unique):
        left = percent(cut.metrics["unique"].mean / whole.size)
        sentence += f" With times cut to the day, {left} would."
    return Headline(percent(unique / whole.size), sentence)


def _holding(result: DisclosureResult, detail: Detail) -> list[str]:
    return [name for name, details in (result.details or {}).items() if detail in details]


def _known(result: DisclosureResult) -> str:
    names = result.quasi_identifiers
    return listed(names) if len(names) <= 5 else f"values in all {len(names)} columns studied"


def _span(band: SizeBand) -> str:
    if band.most is None:
        return f"{band.least} or more"
    return str(band.least) if band.least == band.most else f"{band.least}–{band.most}"


def _shares(title: str, side: str | None, bars: list[tuple[str, float, bool]]) -> Chart:
    rows = [
        {"bar": i, "share": share, "text": percent(share), "exposed": exposed}
        for i, (_, share, exposed) in enumerate(bars)
    ]
    # The room past the longest bar is for its label, and no share is over 100%.
    ticks = "datum.value > 1 ? '' : datum.label"
    shares = Layer("bars", rows).encode(
        x=quantity("share", title, ".3~p", charts.up_to(), tickCount=4, labelExpr=ticks),
        y=charts.labelled("bar", 0.25, title=side, labelPadding=7),
    )
    return chart(
        shares.mark("bar", color=Expr(f"datum.exposed ? '{BAD}' : '{TRUE}'")),
        shares.mark("text", align="left", dx=5).encode(text="text:N"),
        height=30 * len(bars),
        labels=[x[0] for x in bars],
        top=1.2 * max(x[1] for x in bars) or 1,
    )


def _gains(original: Version, versions: list[Version], name: str) -> Chart:
    """What an attacker gains at each ε, between a blind guess and the unprotected table."""
    rows = [
        {"epsilon": x.guaranteed_epsilon or x.epsilon}
        | x.sensitive[name]["accuracy_gain"].model_dump()
        for x in versions
    ]
    nominal = versions[0].guaranteed_epsilon is None
    title = "ε setting (no guarantee)" if nominal else "Guaranteed ε, over all columns"
    points = Layer("points", rows).encode(
        x=charts.logarithmic("epsilon", title),
        y=quantity("mean", "Extra correct guesses", ".3~p", {"padding": 16}),
    )
    most = original.sensitive[name]["accuracy_gain"].mean
    ends = [Level(0, "A blind guess", drop=9), Level(most, "With no protection", side="left")]
    tip = tooltip(epsilon=("ε", ".3~r"), mean=("Gain", ".1%"))
    return chart(*levels(ends), *banded(points, tip), height=260)
