"""The papers' configs, put together with the reference tables that they read."""

import shutil
import tomllib
from pathlib import Path

PAPERS = Path(__file__).parent.parent / "data" / "papers"


def paper_config(name, tables, folder):
    """Copy a paper's config into `folder`, with its table from `tables`, and return its path."""
    config = Path(shutil.copy(PAPERS / f"{name}.toml", folder))
    table = tomllib.loads(config.read_text(encoding="utf-8"))["data"]["path"]
    shutil.copyfile(Path(tables, table), config.with_name(table))
    return config
