"""Made-up published tables, in releases that have nothing else."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

import dpreport
from dpreport.config import load_config
from dpreport.config.statistics import StatisticSettings
from dpreport.privacy.spend import Spend
from dpreport.products.base import Published, PublishedTable
from dpreport.schema.profile import Profile
from dpreport.site.history import Account
from dpreport.site.writing import write_site

Z = 1.959964
HOSTILE = ["</script>", "<!--<script>", "{{7*7}}", "constructor", "__proto__", "=1+1", "a&b?c#d"]


def table(name, groups, estimate, se, *, codes=None, reliable=True, **settings):
    """`groups` are each column's labels, and every combination of them gets a row."""
    rows = pd.DataFrame(product(*groups.values()), columns=list(groups))
    estimate = np.asarray(estimate, float)
    low, high = estimate - Z * np.asarray(se), estimate + Z * np.asarray(se)
    if settings.get("statistic", "count") == "count":
        estimate, low = np.maximum(estimate, 0).round(), np.ceil(np.maximum(low, 0))
        high = np.maximum(np.floor(high), estimate)
    rows = rows.assign(estimate=estimate, low=low, high=high, reliable=reliable, se=se)
    for column, own in (codes or {}).items():
        rows[f"{column}_code"] = rows[column].map(own)
    return PublishedTable.of(name, StatisticSettings(by=list(groups), **settings), rows)


def export(*tables, **changes):
    terms = {"date": "2026-04-02", "epsilon": 1, "delta": 0, "confidence": 0.95, "unit": "row"}
    return Published(**terms | changes, rows_per_person=1, promise="A promise.", tables=tables)


@cache
def _bare():
    config = {"title": "Clinic", "experiments": {"counts": {"kind": "counts", "trials": 5}}}
    report = dpreport.build(pd.DataFrame({"ward": ["A", "B"] * 50}), config=config, out=None)
    empty = {x: [] for x in ("histograms", "experiments", "recommendations", "proposals")}
    return report.replace(
        **empty, profile=Profile(rows=0, columns=[]), budget=None, audience="public"
    )


def release(name, *exports):
    return _bare().replace(release=name, date="2026-04-02", published=exports)


def spend(name, epsilon=1, **more):
    terms = {"what": "export", "share": "statistics", "model": "central"}
    return Spend(release=name, epsilon=epsilon, **terms | more)


def account(*ledger, config=None):
    return Account.under(config or load_config({}), ledger)


def write(out, *releases, ledger=None, config=None):
    ledger = [spend(x.release) for x in releases] if ledger is None else ledger
    write_site(out, None, releases, account(*ledger, config=config))
    return out


def quarters():
    """Two releases. Stays of North's women rose, those of its men fell, and the rest are level."""
    groups = {"ward": ["North", "South", "East", "(missing)"], "sex": ["Female", "Male"]}
    codes = {"ward": {"North": "01", "South": "02", "East": "03", "(missing)": ""}}
    towns = {"town": [f"Town {i}" for i in range(60)], "month": [f"M{i}" for i in range(1, 15)]}
    rng, found = np.random.default_rng(0), []
    for name, north, gone in (("2025-Q4", [1200, 900], "Gout"), ("2026-Q1", [1300, 800], "Acne")):
        born = {"statistic": "mean", "of": "born", "reliable": [True, False, False]}
        causes = {"cause": ["Flu", gone, "(other)"], "sex": groups["sex"]}
        late = {"statistic": "share", "of": {"late": ["yes"]}}
        tables = [
            table("stays", groups, [*north, 500, 400, 3, -4, 1, -2], 5, codes=codes),
            table("born", {"ward": groups["ward"][:3]}, [1978.3141, 1981, np.nan], 0.2, **born),
            table("causes", causes, [*north, 50, 50, *north], 5),
            table("towns", towns, rng.normal(100, 60, 840), rng.uniform(5, 6, 840)),
            table("odd", {"=2+2": HOSTILE}, np.arange(7) / 10 + north[0] / 1e4, 0.002, **late),
            table("pay", {}, [1780304.0156910452], 6000, statistic="sum", of="pay"),
        ]
        found.append(release(name, export(*tables, unit="person")))
    return found
