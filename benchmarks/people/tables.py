"""The reference tables with many rows a person, and seeded releases from them."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from tests.statistics.tables import planned, runs


@cache
def table(name: str) -> pd.DataFrame:
    """A table whose person is `who`."""
    folder = Path(os.environ["DPREPORT_REFERENCE_DATA"])
    if name == "stays":
        rows = pd.read_csv(folder / "stays.csv.gz", dtype={"diag_1": str})
        return rows.rename(columns={"patient_nbr": "who"}).replace("?", "Unknown")
    if name == "submissions":
        rows = pd.read_csv(folder / "oulad-submissions.csv.gz")
        rows = rows.merge(pd.read_csv(folder / "oulad-assessments.csv"))
        rows = rows[rows.date_submitted.between(0, 269)].rename(columns={"id_student": "who"})
        return rows.assign(period=rows.date_submitted // 30)
    rows = pd.read_csv(folder / "flights.csv.gz").dropna(subset="tailnum")
    month = pd.to_datetime(rows.time_hour).dt.tz_convert("America/New_York").dt.month
    return rows.assign(month=month).rename(columns={"tailnum": "who"})


@dataclass(frozen=True)
class Case:
    table: str
    by: list[str]
    settings: dict

    @property
    def rows(self) -> pd.DataFrame:
        of = self.settings.get("of", ())
        columns = ["who", *self.by, *([of] if isinstance(of, str) else of)]
        return table(self.table)[columns].astype(dict.fromkeys(self.by, str))

    @property
    def groups(self) -> pd.MultiIndex:
        rows = self.rows
        return pd.MultiIndex.from_product([sorted(set(rows[x])) for x in self.by], names=self.by)

    def releases(self, number: int, *, declared: bool = True) -> list[pd.DataFrame]:
        """Seeded releases at ε = 1. Only types are written, and any `declared` labels."""
        rows, attributes = self.rows, {}
        for name in rows.columns[1:]:
            if name == self.settings.get("of"):
                attributes[name] = {"type": "integer" if rows[name].dtype.kind == "i" else "real"}
            else:
                labels = sorted(set(rows[name]))
                listed = {"categories": labels, "fill": labels[0]}
                attributes[name] = listed if declared else {"type": "category"}
        more = {"data": {"person": "who"}, "attributes": attributes}
        made = planned({"x": {"by": self.by, **self.settings}}, 1, {"whole": True}, **more)
        return [x["x"] for x in runs(*made, rows, number)]

    def truth(self) -> np.ndarray:
        """Each group's figure by pandas, on every row."""
        rows, kind, of = self.rows, self.settings.get("statistic", "count"), self.settings.get("of")
        groups, people = rows.groupby(self.by), self.settings.get("unit") == "people"
        if kind == "count":
            found = groups.who.nunique() if people else groups.size()
        elif kind == "share":
            ((column, labels),) = of.items()
            found = rows.assign(x=rows[column].isin(labels)).groupby(self.by).x.mean()
        elif people:
            found = rows.dropna().groupby([*self.by, "who"])[of].sum().groupby(self.by).mean()
        elif kind == "quantile":
            found = groups[of].quantile(self.settings["q"])
        else:
            found = groups[of].agg({"variance": "var", "stdev": "std"}.get(kind, kind))
        found.index = pd.MultiIndex.from_frame(found.index.to_frame())
        empty = 0 if kind in ("count", "sum") else np.nan
        return found.reindex(self.groups, fill_value=empty).to_numpy(float)
