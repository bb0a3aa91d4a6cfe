"""The page, the CSV file, where they may go, and the command."""

import re
import sys

import pandas as pd
import pytest

import dpreport
from dpreport import InputError
from dpreport.commands.cli import main
from dpreport.site.folder import replace_folder
from tests.audit.people import audit, mixed, people, words

ODD = "=1+1 </script> {{7*7}}"
ORIGINAL, HOLDOUT, FRESH = (people(300, x).rename(columns={"job": ODD}) for x in range(3))
ORIGINAL.loc[0, ["town", "pay"]] = "Zanzibar", 987_654


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    leaky = mixed(ORIGINAL, FRESH, 0.5)
    audit(ORIGINAL, leaky, HOLDOUT, out=folder / "leak", single_file=folder / "leak.html")
    audit(ORIGINAL, FRESH, HOLDOUT, out=folder / "fresh")
    audit(ORIGINAL, FRESH.assign(more=1), out=folder / "alone")
    grouped = ORIGINAL.assign(age=[f"{x // 10}*" for x in ORIGINAL["age"]])
    audit(ORIGINAL, grouped, out=folder / "rows", config={"data": {"show_rows": True}})
    return folder


def test_the_page_leads_with_the_verdict_and_never_promises(folder):
    for name, opening in {
        "leak": "Do not share this file: about 50% of its rows are real people’s.",
        "fresh": "Our attacks found no leak. That does not prove that there is none.",
        "alone": "No leak was found, but singling out, linkage and inference "
        "could not be measured.",
    }.items():
        page = folder / name / "index.html"
        assert f"<h1>{opening}</h1>" in page.read_text(encoding="utf-8")
        assert "Confidential" in words(page)
        assert not re.search(r"\bsafe|ε|epsilon", words(page), re.IGNORECASE)
    assert "Get a holdout before you decide" in words(folder / "alone/index.html")
    assert "Have someone look at more." in words(folder / "alone/index.html")


def test_no_real_row_appears_unless_asked_for(folder):
    for path in [*(folder / "leak").iterdir(), folder / "leak.html"]:
        assert not re.search(
            "Zanzibar|987,?654|Leeds", path.read_text(encoding="utf-8"), re.IGNORECASE
        )
    assert "Zanzibar" in words(folder / "rows/index.html")
    assert "Zanzibar" not in (folder / "rows/audit.csv").read_text(encoding="utf-8")
    assert "*" in (folder / "leak/.gitignore").read_text().split()


def test_the_csv_has_one_overall_row_for_each_measure(folder):
    leak, alone = (pd.read_csv(folder / x / "audit.csv") for x in ("leak", "alone"))
    assert list(leak)[:7] == ["measure", "columns", "value", "low", "high", "baseline", "verdict"]
    overall, partial = (x[x["columns"].isna()].set_index("measure") for x in (leak, alone))
    measures = "singles pairs triples model copies singling_out linkage inference"
    assert " ".join(overall.index) == " ".join(partial.index) == measures
    assert overall.loc["copies", ["value", "baseline", "verdict"]].tolist() == [0.5, 0, "leak"]
    assert overall[["value", "baseline"]].notna().all(axis=None)
    assert partial["verdict"][4:].tolist() == ["no-evidence", *["not-measured"] * 3]
    assert partial["value"][5:].isna().all()
    assert f"'{ODD}" in set(leak["columns"])


@pytest.mark.parametrize(
    ("original", "shared", "holdout"),
    [
        (ORIGINAL[:1], ORIGINAL[:1], None),
        (ORIGINAL[:3], FRESH[:2], HOLDOUT[:1]),
        (ORIGINAL, FRESH[["ill"]], HOLDOUT),
        (ORIGINAL.assign(name="x"), FRESH[:5].assign(name="y")[["name"]], HOLDOUT.assign(name="z")),
        (ORIGINAL.assign(pay=None, age=5), FRESH.assign(age=5), HOLDOUT.assign(pay=None, age=5)),
    ],
    ids=["one row", "few rows", "one column", "an identifier", "blank and constant"],
)
@pytest.mark.slow
def test_thin_tables_get_a_page_and_no_alarm(tmp_path, original, shared, holdout):
    assert audit(original, shared, holdout, out=tmp_path).verdict != "leak"
    assert not re.search(r"\b(nan|inf|None)\b(?! (stands|was))", words(tmp_path / "index.html"))


def test_an_audit_and_a_report_never_replace_each_other(folder, tmp_path):
    for audience in ("internal", "public"):
        replace_folder(tmp_path / audience, {"index.html": b"report"}, audience)
    report = tmp_path / "report.html"
    report.write_text('<meta name="generator" content="dpreport internal 0.1.0">')
    for where, message in [
        ({"out": tmp_path / "internal"}, "holds a report, which an audit will not replace"),
        ({"single_file": report}, "holds a report"),
        ({"out": tmp_path / "public"}, "holds a public site"),
        ({"out": tmp_path / "public/audit"}, "holds a public site"),
        ({"single_file": tmp_path / "public/audit.html"}, "holds a public site"),
        ({"out": tmp_path}, "files that dpreport did not write"),
        ({"out": tmp_path / "new", "single_file": tmp_path / "new/a.html"}, "outside it"),
    ]:
        with pytest.raises(InputError, match=message):
            audit(ORIGINAL, FRESH, **where)
    assert (tmp_path / "internal/index.html").read_text() == "report"
    for where in ({"out": folder / "leak"}, {"out": None, "single_file": folder / "leak.html"}):
        with pytest.raises(InputError, match="holds an audit, which a report will not replace"):
            dpreport.build(ORIGINAL, **where)


@pytest.mark.slow
def test_the_command_fails_on_a_leak_or_an_incomplete_audit_only_if_strict(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name, table in {"real": ORIGINAL, "holdout": HOLDOUT, "fresh": FRESH}.items():
        table.to_csv(f"{name}.csv", index=False)
    FRESH.assign(x="p", y="q").to_csv("other.csv", index=False)
    for arguments, status, said in [
        ("real.csv real.csv", 0, "all of its rows are real people’s"),
        ("real.csv real.csv --strict", 1, "Do not share"),
        ("real.csv other.csv", 0, "could not be examined"),
        ("real.csv other.csv --strict", 1, "Hold this file back: 25% of it could not be examined"),
        ("real.csv fresh.csv --holdout holdout.csv --strict", 0, "does not prove"),
        ("real.csv fresh.csv --holdout real.csv --strict", 2, "overlaps the original"),
    ]:
        monkeypatch.setattr(sys, "argv", ["dpreport", "audit", *arguments.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert stopped.value.code == status
        assert said in "".join(capsys.readouterr())
    assert "found no leak" in words(tmp_path / "site/index.html")


@pytest.mark.slow
def test_pages(screen, folder):
    screen.tour([folder / "leak.html", *(folder / x / "index.html" for x in ("alone", "rows"))])
