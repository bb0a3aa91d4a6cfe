import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.commands import cli
from dpreport.commands.cli import main
from dpreport.config import DEFAULT_CONFIG
from dpreport.products.catalogue import PRODUCTS

QUICK = """
[data]
path = "people.csv"
[attributes]
"[bold]sex" = { categories = ["F", "M"] }
age = { type = "integer", bounds = [0, 99], bins = 5 }
[experiments]
counts = { kind = "counts", epsilon = 1, trials = 5 }
response = { kind = "response", epsilon = 1, trials = 5 }
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder with a table and a config; give its status and all it printed."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    people = {"[bold]sex": rng.choice(["F", "M"], 3000), "age": rng.binomial(99, 0.4, 3000)}
    pd.DataFrame(people).to_csv("people.csv", index=False)

    def run(command, policy=""):
        (tmp_path / "dpreport.toml").write_text(f"{QUICK}[policy]\n{policy}", encoding="utf-8")
        monkeypatch.setattr(sys, "argv", ["dpreport", *command.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        return stopped.value.code, printed.out if "--json" in command else printed.out + printed.err

    return run


def test_a_build_ends_with_the_recommendations_and_the_site(run, tmp_path):
    status, printed = run("build", "max_epsilon = 0.001")
    assert status == 0
    assert "Read 3,000 rows and 2 columns: [bold]sex, age" in printed
    assert [x.count("conflict") for x in printed.split("Way to share")] == [4, 2]
    assert printed.rstrip().endswith("Site (confidential: do not publish): site/index.html")
    assert (tmp_path / "site" / "index.html").is_file()


def test_init_writes_a_config_that_builds(run):
    status, printed = run("init people.csv --out new.toml")
    assert (status, "Read 3,000 rows" in printed) == (0, True)
    assert run("build new.toml")[0] == 0


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("build absent.csv", "absent.csv"),
        ("build absent.toml", "dpreport init"),
        ("build --audience public", "--release"),
        ("build --release draft", "reserved"),
        ("build --out .", "--out"),
        ("build --single-file site/report.html", "outside"),
        ("build --audience nobody", "nobody"),
        ("init people.csv", "dpreport.toml"),
        ("render", "release"),
        ("check --release v9", "v9"),
        ("export --release v1 --share counts --out x.csv --epsilon nan", "epsilon"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(run, command, words):
    status, printed = run(command)
    assert status == 2
    assert words in printed
    assert "Traceback" not in printed


def test_bad_input_leaves_the_last_site_whole(run, tmp_path):
    def site():
        return {x: x.read_bytes() for x in (tmp_path / "site").rglob("*") if x.is_file()}

    run("build")
    before = site()
    with (tmp_path / "people.csv").open("a") as table:
        table.write("F,1,2\n")
    status, printed = run("build")
    assert (status, "3,002" in printed or "3002" in printed) == (2, True)
    assert site() == before


@pytest.mark.parametrize(
    ("policy", "kinds"),
    [
        ("", []),
        ('max_epsilon = 1\nplan = ["records"]', ["conflict"]),
        ("max_epsilon = 1\nrecords = false", []),
        ('total_epsilon = 1\nplan = ["records"]', ["total"]),
    ],
)
@pytest.mark.slow
def test_check_says_what_broke(run, policy, kinds):
    status, printed = run("check --json", policy)
    result = json.loads(printed)
    assert [x["kind"] for x in result["breaches"]] == kinds
    assert (status, result["ok"]) == (1 if kinds else 0, not kinds)
    status, printed = run("check", policy)
    assert status == (1 if kinds else 0)
    assert all(x["message"] in printed for x in result["breaches"])


@pytest.mark.slow
def test_a_release_from_export_to_a_refused_spend(run, tmp_path):
    export = "export --release v1 --share counts --epsilon 2 --out "
    assert run("build --release v1", "total_epsilon = 5")[0] == 0
    status, printed = run(export + "first.csv", "total_epsilon = 5")
    assert (status, "first.csv.manifest.json" in printed) == (0, True)
    assert "(4 of it already spent)" in run("build")[1]
    assert run(export + "second.csv", "total_epsilon = 5")[0] == 1
    assert not (tmp_path / "second.csv").exists()

    (tmp_path / "people.csv").unlink()
    assert run("render")[0] == 0
    assert run("check --release v1", "total_epsilon = 5")[0] == 0
    status, printed = run("check --release v1", "total_epsilon = 3")
    assert (status, "The ledger totals ε = 4" in printed) == (1, True)


def test_nothing_is_printed_as_the_process_ends():
    command = [sys.executable, "-m", "dpreport", "--version"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("arguments", ["--help", "export --help"])
def test_help_loads_none_of_the_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "dpreport", *arguments.split()]
    done = subprocess.run(command, capture_output=True, check=True, encoding="utf-8")
    loaded = {x.rpartition("|")[2].strip() for x in done.stderr.splitlines()}
    ours = {"dpreport", "dpreport.commands", "dpreport.commands.cli", "dpreport.errors"}
    assert "Usage: dpreport" in done.stdout
    assert {x for x in loaded if x.startswith("dpreport")} == ours
    assert not loaded & {"altair", "duckdb", "numpy", "pandas", "scipy"}


def test_what_help_repeats_is_what_the_library_has():
    assert (tuple(PRODUCTS), DEFAULT_CONFIG) == (cli.PRODUCTS, cli.DEFAULT_CONFIG)


def test_every_public_name_loads_and_is_listed():
    assert [getattr(dpreport, x).__name__ for x in dpreport.__all__] == dpreport.__all__
    assert set(dpreport.__all__) <= set(dir(dpreport))
    assert not hasattr(dpreport, "cli")


@pytest.mark.slow
def test_jupyter_can_show_a_report_that_was_loaded_and_not_built():
    script = (
        "from dpreport import Report; from dpreport.model import displayed\n"
        "assert Report in displayed.registry"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_a_pipe_whose_code_page_has_no_epsilon(run, tmp_path):
    run("--version")
    command = [sys.executable, "-m", "dpreport", "build"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Total per row: ε" in printed.decode()


@pytest.mark.parametrize("command", ["build", "init --out new.toml"])
def test_a_bare_file_that_needs_a_setting_is_told_where_it_goes(run, tmp_path, command):
    (tmp_path / "old.csv").write_bytes(b"town\nK\xf6ln\n")
    status, printed = run(f"{command} old.csv")
    assert (status, "takes it as --encoding" in printed) == (2, True)


def test_a_build_reads_all_of_a_persons_rows_and_claims_no_total_without_advice(run, tmp_path):
    (tmp_path / "other.toml").write_text(
        '[data]\npath = "people.csv"\nperson = "age"\n'
        '[experiments]\nx = { kind = "response", mechanisms = ["two-coin"] }'
    )
    printed = run("build other.toml")[1]
    assert "Read 3,000 rows" in printed
    assert ("No ε is recommended" in printed, "Total" in printed) == (True, False)
