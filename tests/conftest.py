import os
from pathlib import Path

import pytest
from hypothesis import settings

import dpreport
from tests.browser import TOUCH, Firefox, Tab, chromium
from tests.papers import paper_config
from tests.support import ADULT, need

# Each core has a test worker already, and a build must not start more.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if {"browser", "gecko", "screen"} & set(getattr(item, "fixturenames", ())):
        item.add_marker("slow")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public tables that data/README.md lists."""
    folder = os.environ.get("DPREPORT_REFERENCE_DATA")
    need(folder, "DPREPORT_REFERENCE_DATA does not name the folder of reference tables")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def paper(reference_data, tmp_path_factory):
    """A function from the name of a config in data/papers/ to a copy that has its table."""
    return lambda name: paper_config(name, reference_data, tmp_path_factory.mktemp(name))


@pytest.fixture(scope="session")
def adult(tmp_path_factory):
    """The shipped example: its report, and the folder that holds `site/` and `report.html`."""
    folder = tmp_path_factory.mktemp("adult")
    return dpreport.build(ADULT, out=folder / "site", single_file=folder / "report.html"), folder


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    with Tab(browser) as opened:
        yield opened


@pytest.fixture
def phone(browser):
    with Tab(browser, **TOUCH) as opened:
        yield opened


@pytest.fixture(scope="session")
def gecko():
    with Firefox() as launched:
        yield launched


@pytest.fixture
def firefox(gecko):
    return gecko.afresh()


@pytest.fixture(params=["tab", "phone", "firefox"])
def screen(request):
    """Each browser in turn."""
    return request.getfixturevalue(request.param)
