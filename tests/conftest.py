import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import need

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public tables that the papers used, with `examples/` beside it."""
    folder = os.environ.get("DPREPORT_REFERENCE_DATA")
    need(folder, "DPREPORT_REFERENCE_DATA does not name the folder of reference tables")
    return Path(folder).resolve()
