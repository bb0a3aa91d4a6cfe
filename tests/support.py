"""Helpers that several test modules share."""

import os
from pathlib import Path

import numpy as np
import pytest

from dpreport.config import load_config
from dpreport.planning.analysis import analyse
from dpreport.schema.attribute import Attribute, Values
from dpreport.schema.domain import MISSING, Domain, bin_edges
from dpreport.schema.profile import Profile
from dpreport.schema.table import Marginals
from dpreport.studies.base import Context

ROOT = Path(__file__).parent.parent
ADULT = ROOT / "data" / "adult.toml"


def need(present, reason):
    """Skip a test whose tool is missing on a user's machine. In CI, fail it."""
    if not present:
        (pytest.fail if os.environ.get("DPREPORT_REQUIRE_TOOLS") else pytest.skip)(reason)


def category(counts, name="colour", declared=True):
    labels = tuple(f"c{i}" for i in range(len(counts)))
    domain = Domain("category", declared, None, categories=labels)
    return Attribute(name, "quasi-identifier", domain, np.asarray(counts, dtype=np.int64))


def numeric(rows, bounds, kind="integer", bins="auto", name="size"):
    """An attribute from one number per row; NaN is missing."""
    rows = np.asarray(rows, dtype=float)
    blank = np.isnan(rows)
    edges = bin_edges(bins, bounds, whole=kind != "real", rows=len(rows))
    domain = Domain(kind, True, MISSING if blank.any() else None, tuple(edges))
    values = Values(*np.unique(domain.clamp(rows[~blank]), return_counts=True))
    counts = domain.tally(rows, np.ones(len(rows)))
    return Attribute(name, "quasi-identifier", domain, counts, values)


def context(*attributes, rows=None, **config):
    profile = Profile(rows=attributes[0].rows, columns=[])
    return Context("trial", load_config(config), Marginals(profile, list(attributes)), rows)


def advise(*attributes, spent=(), **config):
    """The report on counts made up in a test, by the three one-attribute experiments."""
    kinds = ["counts", "values", "response"]
    config.setdefault("experiments", {x: {"kind": x, "epsilon": 1, "trials": 5} for x in kinds})
    made = context(*attributes, **config)
    return analyse(made.config, made.marginals, _NoRows(), spent=[spent])


class _NoRows:
    """Stands for a table whose rows the experiments may have but do not ask for."""
