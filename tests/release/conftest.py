import pytest

from tests.release.project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
