import json
import tomllib

import pytest

from dpreport.commands.init import init
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling.table import read_table
from dpreport.errors import InputError
from tests.data.tables import people, read


def test_the_config_reads_as_the_bare_file_does_and_holds_no_value(save, tmp_path):
    frame = people().assign(email="MARKER", kind="MARKER", pay=987_654.5)
    frame = frame.rename(columns={"age": 'mum\'s "age"\\ {x}', "city": "a.b\x7f"})
    path = save("Title\n" + frame.to_csv(index=False, sep=";", decimal=","), "it's.csv")
    out = tmp_path / "configs" / "dpreport.toml"
    profile = init(path, out, skip=1, decimal=",")
    with read_table(load_config(out)) as table:
        found = table.marginals
    assert [(x.name, x.type, x.role) for x in found.profile.columns] == [
        (x.name, x.type, x.role) for x in profile.columns
    ]
    assert [x.domain for x in found.attributes] == [x.domain for x in read(path, skip=1).attributes]
    for value in ("MARKER", "987", "Paris", "2020", str(tmp_path)):
        assert value not in out.read_text(encoding="utf-8")


def test_it_never_overwrites_and_leaves_nothing_after_an_error(save, tmp_path):
    mine = save("mine", "dpreport.toml")
    with pytest.raises(InputError, match="exists already"):
        init(save("a\n1\n"), mine)
    assert mine.read_text() == "mine"
    with pytest.raises(InputError, match="no rows"):
        init(save("a,b\n"), tmp_path / "new.toml")
    assert not (tmp_path / "new.toml").exists()


def test_a_release_reads_the_table_as_init_did(save, tmp_path):
    init(save("day;cost\n" + "31/12/2024;2,5\n" * 9), tmp_path / "dpreport.toml")
    with read_declared(load_config(tmp_path / "dpreport.toml")) as table:
        found = table.labels(["day", "cost"])
    assert [found[x] for x in ("day", "cost")] == [{20_088: 9}, {2.5: 9}]


@pytest.mark.parametrize("booked", [False, True])
def test_one_policy_and_live_formats_whatever_the_source(save, tmp_path, booked):
    costs = [f"{2 ** (x / 10):.2f}".replace(".", ",") for x in range(120)] + ["NA"]
    table = save("day;cost\n" + "".join(f"31/12/2024;{x}\n" for x in costs))
    fields = [
        {
            "name": "day",
            "type": "date",
            "constraints": {"minimum": "2024-01-01", "maximum": "2025-01-01"},
        },
        {"name": "cost", "type": "number", "constraints": {"minimum": 0, "maximum": 4000}},
    ]
    book = save(json.dumps({"fields": fields}), "book.json") if booked else None
    init(table, tmp_path / "c.toml", codebook=book)
    config = tomllib.loads((tmp_path / "c.toml").read_text())
    assert config["policy"] == {"total_epsilon": 3, "delta": 1e-6}
    day, cost = config["attributes"].values()
    assert (config["data"]["decimal"], day["date_format"]) == (",", "%d/%m/%Y")
    assert (cost["bins"], cost["missing"], "bounds" in cost) == ("log", ["NA"], booked)


def test_a_first_row_of_words_is_not_written_down_as_a_header(save, tmp_path):
    with pytest.raises(InputError, match="start with a person's row"):
        init(save("Ann Lee,Leeds,Flu\nBo Li,York,Flu\nCy Fox,Leeds,Gout\n"), tmp_path / "c.toml")
    assert not (tmp_path / "c.toml").exists()
