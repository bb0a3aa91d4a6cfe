"""A small table with a column of every type, and short ways to read one."""

import numpy as np
import pandas as pd
import pytest

from dpreport.config import Config, load_config
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling.table import read_table
from dpreport.errors import InputError
from dpreport.schema.declared import declared_attributes


def people(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "city": rng.choice(["Zürich", "Paris", "New York", None], rows),
            "pay": rng.uniform(500, 90_000, rows).round(2),
            "joined": days.date,
        }
    )


def configure(source, attributes=None, **data):
    """A config and a frame, for a path, a DataFrame or (with a `url`) nothing."""
    if isinstance(source, Config):
        return source, None
    frame = source if isinstance(source, pd.DataFrame) else None
    if source is not None and frame is None:
        data["path"] = source
    return load_config({"data": data, "attributes": attributes or {}}), frame


def read(source, attributes=None, **data):
    with read_table(*configure(source, attributes, **data)) as table:
        return table.marginals


def column(cells, settings=None, name="x", **data):
    """The profile and the attribute (or None) of one column of text."""
    marginals = read(pd.DataFrame({name: cells}, dtype=object), {name: settings or {}}, **data)
    return marginals.profile.columns[0], next(iter(marginals.attributes), None)


def cells(attribute):
    return dict(zip(attribute.domain.labels, attribute.counts.tolist(), strict=True))


def everything(source, attributes=None, **data):
    """All that the experiments can learn of a table, in a form that compares with ==."""
    with read_table(*configure(source, attributes, **data)) as table:
        found = table.marginals
        names = [x.name for x in found.attributes]
        joint = table.joint(names, at_most=10_000)
        return {
            "profile": [x.model_dump(exclude={"notes"}) for x in found.profile.columns],
            "cap": found.profile.cap,
            "cells": [(x.domain, x.histogram()) for x in found.attributes],
            "values": [x.values.points.tolist() for x in found.attributes if x.values],
            "joint": (joint.values.to_csv(), joint.counts.tolist()),
            "sample": table.sample(names, 10).to_csv(),
        }


def released(source, attributes, **data):
    """What a release counts in each cell of each declared attribute."""
    config, frame = configure(source, attributes, **data)
    domains = {x.name: x.domain for x in declared_attributes(config, "a test")}
    with read_declared(config, frame) as table:
        found = table.histograms(domains)
    return {x: dict(zip(domains[x].labels, found[x].tolist(), strict=True)) for x in domains}


def refusal(source, attributes=None, **data):
    with pytest.raises(InputError) as caught:
        read(source, attributes, **data)
    return str(caught.value)


def varied(rows=3000):
    """An identifier, a measurement and a timestamp, in each of which hardly a value repeats."""
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, rows), "s")
    heat = (rng.integers(-30, 70, rows) * 100 + rng.random(rows) * 0.9).round(6)
    return pd.DataFrame(
        {
            "ref": [f"r{i}" for i in range(rows - 2)] + ["r0", None],
            "heat": np.append(heat[:-1].clip(-2900.5), np.nan),
            "seen": times,
        }
    )
