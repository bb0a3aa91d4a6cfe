"""A `response` result arranged as the explorer reads it: by mechanism, column and step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.schema.labels import format_value
from dpreport.studies.base import Band, Sweep
from dpreport.studies.response.result import Original, Protected, ResponseOverall, ResponseResult
from dpreport.wording import number


class PanelFigure(NamedTuple):
    mean: float
    low: float
    high: float


# By name, a figure for each step of the slider.
Figures = dict[str, list[PanelFigure]]


@dataclass(frozen=True)
class ColumnPanel:
    index: int
    original: Original
    histogram: Histogram

    @property
    def name(self) -> str:
        return self.histogram.name

    @property
    def numeric(self) -> bool:
        return bool(self.original.statistics)

    @property
    def bars(self) -> int:
        return len(self.histogram.labels)

    def show(self, value: float, digits: int = 3) -> str:
        """A value of this column, with digits enough to show a hundredth of its spread."""
        if self.histogram.type == "date":
            # A word joiner keeps a line from breaking inside the date.
            return format_value(value, "date").replace("-", "-\u2060")
        size, spread = abs(self.original.statistics["mean"]), self.original.statistics["deviation"]
        return number(
            value, digits + (min(int(math.log10(size / spread)), 7) if size > spread > 0 else 0)
        )


@dataclass(frozen=True)
class PanelLine:
    """One column under one mechanism. The histograms have a band for each step."""

    column: ColumnPanel
    figures: Figures
    corrected: list[Band]
    uncorrected: list[Band]


@dataclass(frozen=True)
class Panel:
    """One mechanism. `figures` are those of the whole table."""

    index: int
    overall: ResponseOverall
    guaranteed: list[float] | None
    figures: Figures
    lines: list[PanelLine]

    @property
    def name(self) -> str:
        return self.overall.mechanism

    @property
    def needs_correction(self) -> bool:
        """Whether there are rows, and they mislead as they stand."""
        return self.overall.gives_rows and self.overall.corrected

    def across(self, name: str, step: int) -> tuple[float, float] | None:
        """The least and the greatest of the columns' means."""
        means = [x.figures[name][step].mean for x in self.lines if name in x.figures]
        return (min(means), max(means)) if means else None


def columns_of(result: ResponseResult, report: Report) -> list[ColumnPanel]:
    histograms = {x.name: x for x in report.histograms}
    return [ColumnPanel(i, x, histograms[x.attribute]) for i, x in enumerate(result.originals)]


def panels_of(
    result: ResponseResult, columns: Sequence[ColumnPanel], steps: list[int]
) -> list[Panel]:
    by_name = {x.name: x for x in columns}
    return [
        Panel(
            index,
            overall,
            overall.guaranteed_epsilon and [overall.guaranteed_epsilon[step] for step in steps],
            _table_figures(overall, columns, steps),
            [
                _line(by_name[sweep.attribute], sweep, protected, steps)
                for sweep, protected in zip(result.sweeps, result.protected, strict=True)
                if sweep.mechanism == overall.mechanism
            ],
        )
        for index, overall in enumerate(result.overall)
    ]


def _table_figures(
    overall: ResponseOverall, columns: Sequence[ColumnPanel], steps: list[int]
) -> Figures:
    figures = _figures(overall.metrics, steps)
    # A column with under five values has fewer to keep, so a share reads better than a count.
    places = sum(x.original.commonest for x in columns) / len(columns)
    return figures | {"commonest_share": _divided(figures["commonest_kept"], places)}


def _divided(figures: list[PanelFigure], unit: float) -> list[PanelFigure]:
    return [PanelFigure(*(float(f"{x / unit:.5g}") for x in figure)) for figure in figures]


def _line(column: ColumnPanel, sweep: Sweep, protected: Protected, steps: list[int]) -> PanelLine:
    figures = _figures(sweep.metrics | protected.statistics, steps)
    figures["commonest_share"] = _divided(figures["commonest_kept"], column.original.commonest or 1)
    # Columns of different scale compare once each is put in units of its own spread.
    if spread := column.original.statistics.get("deviation"):
        units = {
            "mean_difference": spread,
            "variance_difference": spread**2,
            "uncorrected_mean_difference": spread,
            "uncorrected_variance_difference": spread**2,
            "euclidean": spread * math.sqrt(column.original.statistics["rows"]),
        }
        figures |= {
            f"scaled_{name}": _divided(figures[name], unit)
            for name, unit in units.items()
            if name in figures
        }
    uncorrected = [protected.bars[step] for step in steps] if protected.bars else []
    return PanelLine(column, figures, [sweep.previews[step].band for step in steps], uncorrected)


def _figures(bands: Mapping[str, Band], steps: list[int]) -> Figures:
    figures = {
        name: [PanelFigure(x.mean[step], x.low[step], x.high[step]) for step in steps]
        for name, x in bands.items()
    }
    if "unchanged" in figures:
        figures["changed"] = [
            PanelFigure(1 - x.mean, 1 - x.high, 1 - x.low) for x in figures["unchanged"]
        ]
    return figures
