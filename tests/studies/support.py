"""Run a study on a small table, through the real reader."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

from dpreport.config import load_config
from dpreport.data.profiling.table import read_table
from dpreport.results.kinds import KINDS
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import MISSING, Domain
from dpreport.schema.labels import load_hierarchy
from dpreport.studies.base import Context

JOBS = "nurse;care;*\ndoctor;care;*\nporter;care;*\nclerk;office;*\ntypist;office;*\n"
JOB_NAMES = [line.split(";")[0] for line in JOBS.splitlines()]
AGES = "".join(f"{age};{age // 10}0s;*\n" for age in range(20, 60))


def people(rows=400, seed=1):
    """Job depends on age, and illness on job, so that there are rules to find."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 60, rows)
    job = np.where(rng.random(rows) < 0.6, (age - 20) // 8, rng.integers(5, size=rows))
    ill = rng.random(rows) < np.where(job < 2, 0.8, 0.15)
    return pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["F", "M"], rows),
            "job": np.array(JOB_NAMES)[job],
            "ill": np.where(ill, "yes", "no"),
        }
    )


def declared(folder):
    """The `[attributes]` of `people`, with hierarchies written into this folder."""
    (folder / "ages.csv").write_text(AGES)
    (folder / "jobs.csv").write_text(JOBS)
    return {
        "age": {"type": "integer", "bounds": [20, 59], "hierarchy": folder / "ages.csv"},
        "sex": {"categories": ["F", "M"]},
        "job": {"categories": JOB_NAMES, "hierarchy": folder / "jobs.csv"},
        "ill": {"categories": ["yes", "no"], "role": "sensitive"},
    }


@contextmanager
def opened(config, name, frame=None):
    with read_table(config, frame) as table:
        yield Context(name, config, table.marginals, table)


def run(config, name, frame=None):
    settings = config.experiments[name]
    with opened(config, name, frame) as context:
        return KINDS[settings.kind].run(settings, context)


def study(frame, settings, **config):
    return run(load_config({**config, "experiments": {"x": settings}}), "x", frame)


def attributes(folder=None):
    """Age, job and sex with no counts, as an export declares them."""
    hierarchy = None
    if folder:
        (folder / "jobs.csv").write_text(JOBS)
        hierarchy = load_hierarchy(folder / "jobs.csv")
    domains = {
        "age": Domain("integer", True, MISSING, (20, 59)),
        "job": Domain("category", True, MISSING, categories=tuple(JOB_NAMES)),
        "sex": Domain("category", True, None, categories=("F", "M")),
    }
    return [
        Attribute(
            name,
            "quasi-identifier",
            domain,
            np.zeros(domain.size, dtype=np.int64),
            hierarchy=hierarchy if name == "job" else None,
        )
        for name, domain in domains.items()
    ]
