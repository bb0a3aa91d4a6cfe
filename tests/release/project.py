"""A small made-up table with its config, in a folder of its own."""

import json

import numpy as np
import pandas as pd

from dpreport.commands.build import build, render
from dpreport.commands.export import export
from dpreport.commands.publish import publish
from dpreport.config import load_config
from dpreport.release.store import Store

DECLARED = """
[attributes.age]
type = "integer"
bounds = [0, 100]
bins = 4

[attributes.ward]
categories = ["North", "South", "East"]
"""
# For the tests that spend so much that the noise is nothing.
ROOMY = "[policy]\ntotal_epsilon = 1e6\n"
# Few points and few trials, since these tests are not about the experiments.
QUICK = """
[experiments.counts]
kind = "counts"
epsilon = [0.1, 1]
trials = 20
"""
RESPONSE = """
[experiments.response]
kind = "response"
epsilon = [1, 2]
trials = 20
"""


def visits(rows=2000):
    rng = np.random.default_rng(6)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "ward": rng.choice(["North", "South", "East"], rows, p=[0.6, 0.3, 0.1]),
        }
    )


def files(folder):
    found = (x for x in sorted(folder.rglob("*")) if x.is_file())
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in found}


class Project:
    def __init__(self, folder, *, new=True):
        self.folder = folder
        self.config, self.data = folder / "dpreport.toml", folder / "table.csv"
        self.site = folder / "site"
        if new:
            self.write(visits())
            self.configure()

    @property
    def store(self):
        return Store(load_config(self.config))

    def write(self, table):
        pd.DataFrame(table).to_csv(self.data, index=False)

    def configure(self, attributes=DECLARED, more="", *, data="", top="", experiments=QUICK):
        parts = [top, "[data]", f'path = "{self.data.name}"', data, attributes, more, experiments]
        self.config.write_text("\n".join(parts), encoding="utf-8")

    def build(self, release="v1", **options):
        """No site is written unless `out` says so."""
        return build(self.config, release=release, **{"out": None, **options})

    def publish(self, release="v1", **options):
        return self.build(release, audience="public", **options)

    def release(self, release="v1", **options):
        """`dpreport publish`, where the method of that name buys a snapshot."""
        return publish(self.config, release=release, **{"out": None, **options})

    def render(self, **options):
        return render(self.config, **{"out": self.site, **options})

    def export(self, share, out=None, **options):
        """The manifest as it was written, and the table as a recipient reads it."""
        path = self.folder / (out or f"export{len(self.store.ledger())}.csv")
        export(self.config, share=share, out=path, **{"release": "v1", **options})
        manifest = json.loads(path.with_name(f"{path.name}.manifest.json").read_bytes())
        return manifest, pd.read_csv(path, keep_default_na=False) if path.suffix == ".csv" else path
