"""Paths, numbers and nesting that Python itself refuses each end in one InputError."""

import errno

import pytest

import dpreport
from dpreport.config import load_config
from dpreport.errors import InputError
from tests.data.tables import everything, people

LONG, HUGE = "x" * 300, "9" * 400


@pytest.mark.parametrize(
    "line",
    [
        f'data.path = "{LONG}.csv"',
        'data.path = "~nobody-at-all/t.csv"',
        'data.path = "t\\u0000.csv"',
        *(f'attributes.a.hierarchy = "{x}"' for x in (LONG, "~nobody-at-all/t.csv")),
        *(f"attributes.a.{key} = {HUGE}" for key in ("epsilon", "fill", "weight", "bins")),
        *(f"attributes.a.{key} = [0, {HUGE}]" for key in ("bounds", "bins", "categories")),
        *(f"{key} = {HUGE}" for key in ("data.skip", "policy.max_epsilon", "data.where.a")),
        f"experiments.e = {{ kind = 'counts', epsilon = {{ from = 1, to = {HUGE}, step = 1 }} }}",
        f"seed = {'9' * 5000}",
        f"title = {'[' * 2000}",
        f"title = {'{a=' * 2000}",
        "attributes.a = { type = 'real', bounds = [0, 5e-324] }",
        "attributes.a = { bounds = [2000-01-01, 2024-01-01], bins = 'day' }",
    ],
    ids=lambda x: x[:40],
)
def test_a_config(save, line):
    save("a\n1\n2\n")
    path = "" if line.startswith("data.path") else '\ndata.path = "table.csv"'
    with pytest.raises(InputError) as caught:
        everything(load_config(save(line + path, "c.toml")))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", [f"{LONG}.csv", f"{LONG}.toml", "a\0.csv", None, 3])
def test_what_names_no_file(name, tmp_path):
    with pytest.raises(InputError):
        dpreport.build(name, out=None)
    with pytest.raises(InputError):
        dpreport.init(name, tmp_path / "c.toml")


def test_init_takes_no_dataframe_and_no_endless_name(save, tmp_path):
    with pytest.raises(InputError, match="not this DataFrame"):
        dpreport.init(people(), tmp_path / "c.toml")
    with pytest.raises(InputError, match="too long"):
        dpreport.init(save("a\n1\n"), tmp_path / f"{LONG}.toml")


def test_init_on_a_full_disk_leaves_nothing_to_block_the_next_try(save, tmp_path, monkeypatch):
    table, out = save("a\n1\n"), tmp_path / "c.toml"

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(InputError, match="No space"):
            dpreport.init(table, out)
    assert dpreport.init(table, out).rows == 1
