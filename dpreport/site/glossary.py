"""What the metrics and mechanisms are called, and what each means."""

from dataclasses import dataclass

from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.randomized_response import RESPONSE
from dpreport.schema.domain import MISSING, MISSING_OR_OTHER
from dpreport.wording import BLANK, exact, number, percent


@dataclass(frozen=True)
class Metric:
    """A metric's name and meaning. `unit` is "share" for a part of 1, "percent" for one of 100."""

    label: str
    meaning: str
    unit: str = ""

    def show(self, value: float | None, digits: int = 2) -> str:
        if value is None:
            return BLANK
        if self.unit == "share":
            return percent(value, digits)
        return number(value, digits) + "%" if self.unit == "percent" else number(value, digits + 1)

    @property
    def phrase(self) -> str:
        """The label, for the middle of a sentence."""
        proper = self.label.startswith(("Jensen", "Euclidean"))
        return self.label if proper else self.label.lower()

    @property
    def axis_title(self) -> str:
        return self.label + (" (%)" if self.unit == "percent" else "")

    @property
    def axis_format(self) -> str:
        return ".3~p" if self.unit == "share" else ",.3~r"


METRICS = {
    "misplaced": Metric(
        "Histogram error",
        "The share of the histogram that ends up in the wrong bars, after any standard "
        "correction. It is not the share of wrong rows, and it hides harm to small groups.",
        "share",
    ),
    "mape": Metric(
        "Average error of a count",
        "How far a count is off as a percentage of itself, averaged over the groups that hold "
        "anyone (MAPE). Small groups dominate it.",
        "percent",
    ),
    "js_distance": Metric(
        "Jensen–Shannon distance",
        "How different the true and noisy histograms are in shape: 0 if alike, 0.83 at most.",
    ),
    "unchanged": Metric("Values unchanged", "The share of values that stay as they were.", "share"),
    "sse": Metric(
        "Squared error", "The squared differences between true and noisy shares, summed."
    ),
    "avg_sse": Metric("Squared error per bin", "The squared error divided by the number of bins."),
    "rss": Metric("Root squared error", "The square root of the squared error."),
    "privacy_gain": Metric(
        "Privacy gain",
        "The furthest that any one value moves, as a share of the range. It grows with the "
        "number of rows, and says nothing of the typical row.",
    ),
    "nmi": Metric(
        "Shared information",
        "How much a noisy value tells of the true one: 0 is nothing, 1 is everything "
        "(normalised mutual information, NMI).",
    ),
    "interval_width": Metric(
        "Interval width", "How wide a range holds the true value with 95% confidence."
    ),
    "conditional_entropy": Metric(
        "Remaining doubt", "How wide an attacker’s doubt stays after seeing the noisy value."
    ),
    "variance_ratio": Metric("Variance ratio", "The noise’s variance over the column’s own."),
    "mean_difference": Metric("Shift in the mean", "How far the column’s mean moves."),
    "variance_difference": Metric("Shift in the variance", "How far the column’s variance moves."),
    "euclidean": Metric(
        "Euclidean distance", "The square root of the sum of every value’s squared change."
    ),
    "commonest_kept": Metric(
        "Commonest values kept", "How many of the five commonest values are still among them."
    ),
    "uncorrected_misplaced": Metric(
        "Histogram error, uncorrected", "The error of counting the rows as they arrive.", "share"
    ),
    "uncorrected_mean_difference": Metric(
        "Shift in the mean, uncorrected", "How far the mean of the rows moves, as they arrive."
    ),
    "uncorrected_variance_difference": Metric(
        "Shift in the variance, uncorrected", "How far their variance moves, as they arrive."
    ),
}

MECHANISMS = {name: x.summary for kind in (ADDITIVE, RESPONSE) for name, x in kind.items()}

EXTRA_CELLS = (MISSING, MISSING_OR_OTHER)

VERDICTS = {
    "ok": "Within ceiling",
    "conflict": "Conflict",
    "not-computable": "No answer",
    "too-coarse": "Too coarse",
}


def metric(name: str) -> Metric:
    return METRICS[name]


def target(targets: dict[str, float]) -> str:
    """An accuracy target in words: histogram error at most 1%."""
    return " and ".join(
        f"{metric(x).phrase} at most {exact(y, metric(x).show)}" for x, y in targets.items()
    )
