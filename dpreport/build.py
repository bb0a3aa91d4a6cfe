"""The main job, as its ordered stages: check, read, analyse, store, render."""

from os import PathLike
from pathlib import Path

import pandas as pd

from dpreport.analysis import analyse, check_settings
from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_config
from dpreport.model import Audience, Progress, silent
from dpreport.reading import read_table
from dpreport.report import check_destination, write_single_file, write_site
from dpreport.results import Report


def build(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    out: str | PathLike[str] | None = "site",
    release: str | None = None,
    audience: Audience = "internal",
    confirm_open: bool = False,
    single_file: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Report:
    """Run the experiments on a table and write the site."""
    if release or audience != "internal":
        raise NotImplementedError
    frame = source if isinstance(source, pd.DataFrame) else None
    settings = load_config(config or {} if isinstance(source, pd.DataFrame) else source)
    check_settings(settings)
    if out is not None:
        check_destination(Path(out), audience)
    with read_table(settings, frame, progress) as table:
        report = analyse(settings, table.marginals, table, progress=progress)
    if out is not None:
        progress("Writing the site")
        write_site(Path(out), draft=report, releases=[], ledger=[])
    if single_file is not None:
        write_single_file(Path(single_file), report, None)
    return report
