"""Linked and derived tables that every engine is held to, with their figures by pandas."""

import numpy as np
import pandas as pd

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.data.engines.source import names
from dpreport.data.selection import open_source
from dpreport.products.base import Request
from dpreport.products.statistics.planning import plan
from tests.statistics.tables import runs

ZONE = "America/New_York"
FORMULAS = {
    "total": "price × `how many` − 1",
    "each": "price ÷ `how many`",
    "stay": "left - came",
    "scaled": "-(total + 2) * (left - came) / 4",
    "tiny": "price" + " * 1e-30" * 12,
    "huge": "price" + " * 1e15" * 22,
}


def sales():
    """Cells that trouble an engine, beside the values that they stand for."""
    rows = [
        ("2.5", 2.5, "4", "2024-02-28", "2024-03-01"),
        ("0.1", 0.1, "3", "2024-02-29", "2024-02-20"),
        ("$1,200.50", 1200.5, "0", "2023-12-31T23:59", "2024-01-01 00:01:00"),
        (" 7 ", 7, "", "2023-02-29", "2024-01-01"),
        ("-9", np.nan, "2", "", "2024-01-01"),
        ("1e-3", 0.001, "7", "1850-01-01", "1850-01-31"),
    ]
    return pd.DataFrame(rows, columns=["price", "value", "how many", "came", "left"]).assign(
        n=range(6)
    )


def instants():
    """Hours on both sides of each change of the clocks and of a leap day, in several spellings."""
    starts = pd.to_datetime(["2024-02-29 02:10", "2024-03-10 04:10", "2024-11-03 02:10"], utc=True)
    times = pd.DatetimeIndex([x + pd.Timedelta(hours=i) for x in starts for i in range(6)])
    forms = [
        lambda x: x.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda x: x.strftime("%Y-%m-%dT%H:%MZ"),
        lambda x: x.tz_convert("Asia/Kolkata").isoformat(),
        lambda x: x.tz_convert("America/Los_Angeles").strftime("%Y-%m-%d %H:%M:%S.5 %z"),
        lambda x: x.strftime("%Y-%m-%d %H:%M:%S UTC"),
        lambda x: x.tz_convert(ZONE).strftime("%Y-%m-%d %I:%M:%S %p"),
    ]
    every = times.repeat(len(forms))
    texts = [form(x) for x in times for form in forms]
    return pd.DataFrame({"text": texts, "stored": every, "n": range(len(every))})


def cells(config, frame=None):
    """The table as the engine presents it, in the order of any column `n`."""
    with open_source(load_config(config), frame) as source:
        found = source.fetch(
            f"SELECT {names(range(len(source.header)))} FROM ({source.relation}) s"
        )
    found = found.set_axis(source.header, axis="columns")
    return found.sort_values("n", key=pd.to_numeric, ignore_index=True) if "n" in found else found


def check_formulas(data, frame=None):
    attributes = {x: {"formula": y} for x, y in FORMULAS.items()}
    found = cells({"data": {**data, "missing": [-9]}, "attributes": attributes}, frame)
    price, many = sales()["value"], pd.to_numeric(sales()["how many"])
    total, stay = price * many - 1, pd.Series([2, -9, 1, np.nan, np.nan, 30])
    expected = {
        "total": total,
        "each": (price / many).replace(np.inf, np.nan),
        "stay": stay,
        "scaled": -(total + 2) * stay / 4,
        "tiny": price * 0,
        "huge": price * np.nan,
    }
    for name, values in expected.items():
        np.testing.assert_array_equal([float(x or "nan") for x in found[name]], values, name)


def check_times(data, frame=None):
    bins = {
        f"{x}-{y}": {"by": [x], "bins": {x: y}}
        for x in ("text", "stored")
        for y in ("hour", "weekday")
    }
    found = cells({"data": {**data, "timezone": ZONE}, "statistics": bins}, frame)
    local = instants()["stored"].dt.tz_convert(ZONE)
    for name in ("text", "stored"):
        assert found[f"{name} (hour)"].tolist() == local.dt.hour.astype(str).tolist()
        assert found[f"{name} (weekday)"].tolist() == local.dt.day_name().tolist()


def reference(folder, whole=False):
    """The OULAD and flight tables, or small extracts of them."""
    files = ["oulad-submissions.csv.gz", "oulad-students.csv.gz", "oulad-assessments.csv"]
    files += ["flights.csv.gz", "flights-airports.csv"]
    found = {x.split(".")[0].split("-")[-1]: pd.read_csv(folder / x, na_values="?") for x in files}
    if not whole:
        found |= {
            x: found[x][found[x]["id_student"] % 40 == 0] for x in ("submissions", "students")
        }
        found["flights"] = found["flights"][::150]
    return found


def _released(settings, statistic, people):
    """One statistic at a huge ε, with seeded noise, under a cap that drops none of their rows."""
    settings["data"] |= {"max_rows_per_person": int(people.value_counts().max())}
    policy = {"total_epsilon": 1e4, "max_epsilon": 1e4}
    config = load_config({**settings, "policy": policy, "statistics": {"s": statistic}})
    (found,) = runs(
        plan(Request(config, epsilon=1e4, options={"mechanism": "geometric"})), config, None
    )
    return found["s"].set_index(statistic["by"])["estimate"]


def score_errors(tables, data, place):
    """How far each mean score by module and region is from pandas', and the rows behind it."""
    keys = ["id_student", "code_module", "code_presentation"]
    settings = {
        "data": {**data, **place("submissions"), "person": "id_student"},
        "tables": {
            "assessments": {**place("assessments"), "on": ["id_assessment"], "public": True},
            "students": {**place("students"), "on": keys},
        },
        "attributes": {
            "code_module": {},
            "score": {"type": "integer", "bounds": [0, 100]},
            "region": {"categories": sorted(set(tables["students"]["region"]))},
        },
    }
    by = ["code_module", "region"]
    found = _released(
        settings,
        {"statistic": "mean", "of": "score", "by": by},
        tables["submissions"]["id_student"],
    )
    rows = tables["submissions"].merge(tables["assessments"]).merge(tables["students"], on=keys)
    truth = rows.groupby(by)["score"].agg(["mean", "count"])
    return (found.loc[truth.index] - truth["mean"]).abs(), truth["count"]


def flight_errors(tables, data, place):
    """How far each count by airport and local hour is from pandas', empty groups too."""
    settings = {
        "data": {**data, **place("flights"), "person": "tailnum", "timezone": ZONE},
        "tables": {"airports": {**place("airports"), "on": ["dest"], "public": True}},
        "attributes": {"airport": {}, "time_hour": {"type": "date"}},
    }
    by = ["airport", "time_hour"]
    found = _released(
        settings, {"by": by, "bins": {"time_hour": "hour"}}, tables["flights"]["tailnum"]
    )
    rows = tables["flights"].dropna(subset="tailnum").merge(tables["airports"], how="left")
    hours = pd.to_datetime(rows["time_hour"]).dt.tz_convert(ZONE).dt.hour.astype(str)
    truth = rows.groupby([rows["airport"].fillna("(missing or other)"), hours]).size()
    assert truth.index.isin(found.index).all()
    return (found - truth.reindex(found.index, fill_value=0)).abs()


def check_reference(tables, data, place):
    """On the extracts, noise has a scale under 0.6 on a sum of scores, and 0.01 on a count.

    Reaching 12 on one of 91 sums, or 1 on one of 37,000 counts, has a chance under 1 in a million.
    """
    errors, rows = score_errors(tables, data, place)
    assert len(errors) > 60
    assert (errors * rows).max() < 12
    assert flight_errors(tables, data, place).max() < 0.5


def fingerprint(config):
    with read_declared(load_config(config)) as table:
        return table.fingerprint()
