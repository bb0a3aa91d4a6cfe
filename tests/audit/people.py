"""Made-up people, and the ways that a vendor might hand them over."""

import re

import numpy as np
import pandas as pd

import dpreport

TOWNS = ["Leeds", "York", "Hull", "Bath", "Ely", "Derby"]


def people(rows, seed):
    """Pay goes with age and job, so much of it can be guessed for anyone."""
    rng = np.random.default_rng(seed)
    age, job = rng.integers(18, 80, rows), rng.integers(8, size=rows)
    return pd.DataFrame(
        {
            "age": age,
            "town": rng.choice(TOWNS, rows),
            "job": [f"job {x}" for x in job],
            "pay": (300 * age + 4000 * job + rng.normal(20_000, 3000, rows)).round(),
            "joined": pd.Timestamp("2015-01-01")
            + pd.to_timedelta(rng.integers(3000, size=rows), "D"),
            "ill": np.where(rng.random(rows) < age / 100, "yes", "no"),
        }
    )


def mixed(original, fresh, share):
    copied = round(share * len(original))
    return pd.concat([original[:copied], fresh[copied:]], ignore_index=True)


def audit(original, shared, holdout=None, **settings):
    return dpreport.audit(original, shared, holdout=holdout, **{"out": None, **settings})


def finding(found, attack, column=None):
    chosen = (x for x in found.leaks.findings if x.attack == attack)
    return next(x for x in chosen if column is None or x.columns == [column])


def fates(found):
    return {x.name: x.fate for x in found.columns}


def words(path):
    html = re.sub(r"(?s)<(style|script)>.*?</\1>", "", path.read_text(encoding="utf-8"))
    return " ".join(re.sub(r"<[^>]*>", "", html).split())
