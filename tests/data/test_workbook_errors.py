"""A failed formula is never read as a blank. Each sample has ten rows with a pay of 100, of which
the last three are #VALUE! in those named `errors`."""

import gzip
from pathlib import Path

import pytest

import dpreport
from dpreport.errors import InputError

SAMPLES = Path(__file__).parent / "samples"


def total(name, folder):
    (path := folder / name).write_bytes(gzip.decompress((SAMPLES / f"{name}.gz").read_bytes()))
    config = {
        "data": {"path": path},
        "policy": {"total_epsilon": 1e6},
        "attributes": {"pay": {"type": "integer", "bounds": [0, 100]}},
        "statistics": {"pay": {"statistic": "sum", "of": "pay"}},
    }
    done = dpreport.export(config, release="v1", share="statistics", epsilon=1e4, out="out")
    return done.tables["pay"]["estimate"][0]


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("xls", "3 cells left blank, .* cannot tell from an error"),
        ("xlsb", "3 cells left blank, .* cannot tell from an error"),
        ("ods", "3 cells that cannot be read"),
    ],
)
def test_errors_are_refused_and_a_sound_sheet_is_read(kind, reason, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=reason):
        pytest.fail(f"The sum was {total(f'errors.{kind}', tmp_path)}")
    assert total(f"sound.{kind}", tmp_path) == pytest.approx(1000, abs=1)


def test_a_sheet_that_may_hide_errors_still_gets_its_report(tmp_path):
    (path := tmp_path / "t.xls").write_bytes(
        gzip.decompress((SAMPLES / "errors.xls.gz").read_bytes())
    )
    assert dpreport.build(path, out=None).profile.rows == 10
