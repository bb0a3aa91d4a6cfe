import pytest

from tests.data.tables import everything, people


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """What the plainest CSV of `people()` gives."""
    path = tmp_path_factory.mktemp("clean") / "table.csv"
    people().to_csv(path, index=False)
    return everything(path)
