"""From a survey's coded table to labelled statistics and synthetic rows, with no editing."""

import json
import shlex

import pandas as pd
import pyreadstat
import pytest
from typer.testing import CliRunner

from dpreport.commands.cli import app
from dpreport.config import load_config
from tests.data.tables import released

pytestmark = pytest.mark.slow
GAP = -99_999


@pytest.fixture(scope="module")
def acs(reference_data):
    book = reference_data / "acs-dictionary.json"
    table = reference_data / "acs-ma2019.csv.gz"
    return table, book, pd.read_csv(table, dtype=str), json.loads(book.read_text())


def archived(text, book, path):
    """As an archive would save it: numbers with labels, and N as a missing code or a blank."""
    values = {x: y["values"] for x, y in book.items() if "min" not in y.get("values", ["min"])}
    areas = {code: str(i) for i, code in enumerate(values["PUMA"], 1)}
    values["PUMA"] = {areas[code]: words for code, words in values["PUMA"].items()}
    labels = {
        x: {GAP if code == "N" else int(code): words for code, words in y.items()}
        for x, y in values.items()
    }
    frame = text.replace({"PUMA": areas}).replace("N", str(GAP)).astype(float)
    if path.suffix == ".sav":
        gaps = {x: [GAP] for x in frame}
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges=gaps)
    else:
        pyreadstat.write_dta(frame.mask(frame == GAP), path, variable_value_labels=labels)
    return path


def run(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("kind", ["csv", "sav", "dta"])
def test_three_commands_give_labelled_tables_and_rows(acs, tmp_path, monkeypatch, kind):
    table, book, text, words = acs
    monkeypatch.chdir(tmp_path)
    if kind == "csv":
        run(f"init '{table}' --codebook '{book}'")
    else:
        run(f"init {archived(text, words, tmp_path / f'acs.{kind}').name}")
    run("export --release v1 --share statistics --epsilon 1 --out tables")
    run("export --release v1 --share synthetic --epsilon 2 --out synthetic.csv")

    named = text.replace({x: words[x]["values"] for x in ("SEX", "MSP")})
    truth = named[text["MSP"] != "N"].value_counts(["SEX", "MSP"])
    found = pd.read_csv("tables/breakdown.csv", index_col=["SEX", "MSP"])
    # A margin is about 3 scales of the noise, so this fails less than once in a million runs.
    found = found.loc[truth.index]
    assert ((found["estimate"] - truth).abs() <= 4 * (found["high"] - found["low"])).all()
    made = pd.read_csv("synthetic.csv")
    married = [(x["MSP"] == "Now married, spouse present").mean() for x in (made, named)]
    assert married[0] == pytest.approx(married[1], abs=0.05)
    assert set(made["PUMA"].dropna()) <= set(words["PUMA"]["values"].values())


def test_every_format_gives_the_same_figures(acs, tmp_path):
    table, book, text, words = acs

    def counts(path, flags=""):
        out = tmp_path / f"{path.name}{len(flags)}.toml"
        run(f"init '{path}' --out '{out}' {flags}")
        config = load_config(out)
        # SPSS cuts a label at 120 bytes.
        found = released(config, None).items()
        return config.statistics, {x: [(k[:120], n) for k, n in y.items()] for x, y in found}

    statistics, expected = counts(table, f"--codebook '{book}'")
    assert set(text) - set(expected) == {"INDP"}
    assert expected["MSP"][0] == ("Now married, spouse present", (text["MSP"] == "1").sum())
    labelled = [x for x in expected if "min" not in words[x]["values"]]
    for name in ("acs.sav", "acs.dta"):
        path = archived(text, words, tmp_path / name)
        (own, alone), both = counts(path), counts(path, f"--codebook '{book}'")
        assert both == (statistics, expected)
        assert own["breakdown"] == statistics["breakdown"]
        assert alone == {x: expected[x] for x in labelled}
