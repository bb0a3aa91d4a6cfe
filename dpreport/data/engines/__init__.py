"""Tables in, grouped counts out. Nothing else in the package touches the data."""

from contextlib import AbstractContextManager

import pandas as pd

from dpreport.config import Config
from dpreport.data.engines.source import Source
from dpreport.errors import InputError, missing_extra


def open_source(
    config: Config, frame: pd.DataFrame | None = None
) -> AbstractContextManager[Source]:
    """The table that `[data]` names, or `frame` in its place."""
    data = config.data
    # Each engine is imported on first use: two are optional, and all are slow to load.
    if frame is not None or data.path:
        from dpreport.data.engines.local import open_local

        return open_local(config, frame)
    if not data.url:
        raise InputError('No table is named. Set data.path, such as path = "table.csv".')
    extra = "spark" if data.url.startswith("spark:") else "postgres"
    try:
        if extra == "spark":
            from dpreport.data.engines.spark import open_spark as open_remote
        else:
            from dpreport.data.engines.postgres import open_postgres as open_remote
    except ImportError:
        raise missing_extra("This data.url", extra) from None
    return open_remote(data)
