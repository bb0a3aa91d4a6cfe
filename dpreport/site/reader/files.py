"""Published figures as files: CSV, a workbook, a data package, and a CSV file for each series."""

import datetime
import hashlib
import io
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpreport.config import column_key
from dpreport.errors import InputError
from dpreport.model import significant
from dpreport.results import Report
from dpreport.site.products.statistics.published import ShownTable, current, every
from dpreport.spreadsheet import as_text, to_csv, write_workbook
from dpreport.wording import percent

SYNTHETIC, WORKBOOK, PACKAGE = "data/synthetic.csv", "data/tables.xlsx", "data/datapackage.json"
# A workbook of more rows would take most of a minute to write, at every rendering of the site.
MOST_IN_WORKBOOK = 200_000
_MADE_UP = "Made-up rows, drawn from a model of noisy counts. None is a real person's."


def frame(shown: ShownTable) -> pd.DataFrame:
    """The `by` columns, the figures with no idle digits, and then any codes."""
    table, decimals = shown.table, shown.decimals(3, 3)
    figures: dict[str, Any] = {}
    for name, units in zip(("estimate", "low", "high"), shown.units(decimals), strict=True):
        whole = not decimals and not (np.abs(units) >= 2**63).any()
        figures[name] = pd.Series(units / 10.0**decimals, dtype="Int64" if whole else float)
    se = np.array(table.se or [None] * len(table.reliable), float)
    known = ~np.isnan(se) & figures["estimate"].notna().to_numpy()
    figures["reliable"] = np.where(table.reliable, "true", "false")
    figures["se"] = np.where(known, significant(np.where(known, se, 0), 3), np.nan)
    # A column of the steward's gives way to one of ours.
    names = {x: x + "_" * (x in figures) for x in table.by}
    codes = {f"{names[x]}_code": shown.codes[x] for x in table.by if x in shown.codes}
    return pd.DataFrame(dict(zip(names.values(), table.labels, strict=True)) | figures | codes)


def series_file(tables: Sequence[ShownTable]) -> bytes:
    """One table in every release that has it, the oldest first."""
    frames = [frame(x).rename(columns={"release": "release_"}) for x in reversed(tables)]
    joined = pd.concat(frames, keys=[x.release for x in reversed(tables)], names=["release", None])
    return to_csv(joined.reset_index(level=0))


def release_files(report: Report) -> dict[str, bytes]:
    """The files of a release's published figures, by their paths within its folder."""
    written = {True: "true", False: "false"}
    files = {
        x.as_exported: to_csv(x.table.table.assign(reliable=[written[y] for y in x.table.reliable]))
        for x in every(report)
    }
    tables = current(report)
    frames = {x.table.name: frame(x) for x in tables}
    resources = []
    for shown, own in zip(tables, frames.values(), strict=True):
        files[shown.file] = content = to_csv(own)
        fields = _fields(shown, own)
        about = {"title": shown.title, "description": shown.export.promise}
        resources.append(_resource(shown.file, content, fields) | about)
    if path := next((x.synthetic for x in reversed(report.published) if x.synthetic), None):
        try:
            files[SYNTHETIC] = content = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        about = {"title": "Synthetic rows", "description": _MADE_UP}
        resources.append(_resource(SYNTHETIC, content, _synthetic_fields(content, report)) | about)
    if resources:
        files[PACKAGE] = _package(report, resources)
    if has_workbook(report):
        book = io.BytesIO()
        day = datetime.datetime.fromisoformat(report.published[-1].date)
        write_workbook(frames, book, created=day)
        files[WORKBOOK] = book.getvalue()
    return files


def has_workbook(report: Report) -> bool:
    return 0 < sum(len(x.table.estimate) for x in current(report)) <= MOST_IN_WORKBOOK


def _package(report: Report, resources: list[dict[str, Any]]) -> bytes:
    package = {
        "profile": "tabular-data-package",
        "name": re.sub(r"[^a-z0-9]+", "-", f"{report.title} {report.release}".lower()).strip("-"),
        "title": f"{report.title}, {report.release}",
        "description": "Every figure has noise in it, for differential privacy. An apostrophe "
        "comes before any text that a spreadsheet would run as a formula.",
        "created": f"{report.published[-1].date[:10]}T00:00:00Z",
        "resources": resources,
    }
    return json.dumps(package, ensure_ascii=False, indent=2).encode() + b"\n"


def _resource(path: str, content: bytes, fields: list[dict[str, str]]) -> dict[str, Any]:
    file = path.removeprefix("data/")
    return {
        "profile": "tabular-data-resource",
        "name": file.removesuffix(".csv").lower().replace("~", "."),
        "path": file,
        "format": "csv",
        "mediatype": "text/csv",
        "encoding": "utf-8",
        "bytes": len(content),
        "hash": f"sha256:{hashlib.sha256(content).hexdigest()}",
        "schema": {"fields": fields, "missingValues": [""]},
    }


def _fields(shown: ShownTable, table: pd.DataFrame) -> list[dict[str, str]]:
    kind = "integer" if table["estimate"].dtype == "Int64" else "number"
    chance = percent(shown.export.confidence, 4)
    figures = {
        "estimate": (kind, "The figure. It is blank where its interval says next to nothing."),
        "low": (kind, f"The lower end of its {chance} interval."),
        "high": (kind, f"The upper end of its {chance} interval."),
        "reliable": ("boolean", "Whether the interval is as narrow as the publisher asked for."),
        "se": ("number", "Its standard error."),
    }
    groups = table.columns[: len(shown.table.by)]
    return [
        {"name": as_text(name), "type": kind, "description": meaning}
        for name in table.columns
        for other in ["The group's label." if name in groups else "The code behind that label."]
        for kind, meaning in [figures.get(name, ("string", other))]
    ]


def _synthetic_fields(content: bytes, report: Report) -> list[dict[str, str]]:
    """A column is a number if the config or the profile says so, and all its cells are."""
    declared = {x: y.get("type") for x, y in report.settings.get("attributes", {}).items()}
    known = declared | {x.name: x.type for x in report.profile.columns}
    numeric = {column_key(x): y for x, y in known.items() if y in ("integer", "real")}
    table = pd.read_csv(
        io.BytesIO(content), keep_default_na=False, na_values=[""], dtype_backend="numpy_nullable"
    )
    kinds = {"i": "integer", "f": "number"}
    return [
        {"name": str(name), "type": kinds.get(x.dtype.kind, "string") if number else "string"}
        for name, x in table.items()
        for number in [column_key(str(name)) in numeric]
    ]
