"""Writing the protected data, as its ordered stages: plan, check, perturb, charge, write."""

import datetime
import os
from pathlib import Path

import pandas as pd

from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_inputs
from dpreport.errors import InputError
from dpreport.model import Progress, Share, silent
from dpreport.reading.declared import read_declared
from dpreport.release.files import replacing, write_whole
from dpreport.release.manifest import Manifest
from dpreport.release.protected import plan_export
from dpreport.release.request import Request
from dpreport.release.store import Store
from dpreport.sources.writing import SUFFIXES, write_table


def export(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    release: str,
    share: Share,
    out: str | os.PathLike[str],
    epsilon: float | None = None,
    split: bool = False,
    mechanism: str | None = None,
    clusters: int | None = None,
    allow_no_guarantee: bool = False,
    progress: Progress = silent,
) -> Manifest:
    """Write noisy counts or records to a CSV or Parquet file, and a manifest beside it.

    `source` and `config` are as for `build`.
    Each attribute gets its own `epsilon` from the config, or else this `epsilon`, or else what
    the release's public snapshot recommends (with `split`, its part of the best split). Every ε
    is the guaranteed one for one person.
    """
    (config, frame), out = load_inputs(source, config), Path(out)
    store = Store(config)
    public = store.load(release, "public")
    if public:
        store.check_publishable([public])
    request = Request(config, release, share, public, epsilon, split, mechanism, clusters, frame)
    plan = plan_export(request, datetime.date.today().isoformat())
    manifest = plan.manifest
    if manifest.guarantee == "none" and not allow_no_guarantee:
        names = dict.fromkeys(x.mechanism for x in manifest.attributes if x.guarantee == "none")
        raise InputError(
            f"{' and '.join(names)} guarantees nothing, and would make the ledger's total "
            "unbounded. Choose another mechanism, or add --allow-no-guarantee."
        )

    with store.locked(progress):
        _check_destination(out)
        store.check_affordable(manifest.spend)
        progress("Reading the table")
        with read_declared(config, frame) as table:
            protected = plan.protect(table, progress)
        progress(f"Writing {out.name}")
        # The manifest holds no noise. Going first, it shows that the folder can be written to.
        write_whole(manifest_path(out), manifest.model_dump_json(indent=2) + "\n")
        try:
            with store.charged(manifest.spend), replacing(out) as partial:
                write_table(protected, partial, out.suffix.lower())
        finally:
            if not out.exists():
                manifest_path(out).unlink()
    return manifest


def manifest_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.manifest.json")


def _check_destination(out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out {out} must end in {' or '.join(SUFFIXES)}.")
    if os.path.lexists(out):
        raise InputError(
            f"{out} exists, and an export never replaces a file: each one costs budget. "
            "Move it, or choose another --out."
        )
