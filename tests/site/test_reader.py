"""The public site of published figures: its arithmetic, its files, and what its pages say."""

import hashlib
import html
import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.site.products.statistics.published import current
from dpreport.site.reader.crosstab import Cube
from dpreport.site.writing import write_single_file
from tests.release.project import files
from tests.site.published import HOSTILE, account, export, quarters, release, spend, table, write


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    ledger = [spend("2025-Q4"), spend("for-the-police", 0.25), spend("2026-Q1")]
    return write(tmp_path_factory.mktemp("reader"), *quarters(), ledger=ledger)


def words(page):
    text = re.sub(r"<script.*?</script>|<li [^>]* hidden>.*?</li>", "", page.read_text("utf-8"))
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def cube(*tables, unit="row"):
    return Cube([current(release(f"r{i}", export(x, unit=unit)))[0] for i, x in enumerate(tables)])


def test_the_front_page_gives_each_figure_its_margin_and_its_change(site):
    text = words(site / "index.html")
    assert "North 01 1,300 ±9 rose 100 800 ±9 fell 100 2,100 ±14 no clear change" in text
    assert "2026-Q1, compared with 2025-Q4" in text
    assert "North 1978.31 ±0.40 no clear change South 1981.00 [u] ±0.40" in text
    assert "East [x] [u] Use with care" in text
    assert "[x] Not shown" in text
    assert "1,780,304 ±11,760" in text
    assert "(missing)" not in text
    assert "What needs deciding" not in text
    assert all(x in text for x in HOSTILE)


def test_groups_that_changed_between_releases_are_not_compared(site):
    text = words(site / "2026-Q1/statistics/causes.html")
    assert "Flu 1,300 ±9 rose 100 800 ±9 fell 100 2,100 ±14 no clear change" in text
    assert "Acne 50 ±9 not compared 50 ±9 not compared 100 ±14 not compared" in text
    assert "(other) 1,300 ±9 not compared" in text
    assert "Total 2,650 ±17 rose 200 1,650 ±17 fell 200 4,300 ±25 no clear change" in text
    assert "Gout Male [n] [z] 50 ±9" in words(site / "series/causes.html")


def test_a_table_of_something_else_starts_a_new_series(tmp_path):
    def pay(name, kind):
        return release(name, export(table("pay", {}, [5], 0.1, statistic=kind, of="pay")))

    write(tmp_path, pay("v1", "mean"), pay("v2", "median"), pay("v3", "mean"))
    assert "v3, compared with v1" in words(tmp_path / "index.html")
    assert "compared with" not in words(tmp_path / "v2/index.html")
    assert pd.read_csv(tmp_path / "series/pay.csv")["release"].tolist() == ["v1", "v3"]


def test_the_epsilon_is_the_ledgers_and_an_unpublished_export_has_no_name(site):
    for page in ("index", "releases", "2025-Q4/index", "2025-Q4/budget"):
        assert "ε = 2.25" in words(site / f"{page}.html")
    assert not [name for name, x in files(site).items() if b"police" in x]


def test_a_limit_for_each_year_stands_beside_the_total_over_all_periods(tmp_path):
    terms = {"total_epsilon": 2, "per": "year"}
    config = load_config({"data": {"period": {"of": "day", "every": "quarter"}}, "policy": terms})
    names = ("2025-Q3", "2025-Q4", "2026-Q1")
    releases = [release(x, export(table("n", {}, [5], 1))) for x in names]
    write(tmp_path, *releases, ledger=[spend(x, period_of="day") for x in names], config=config)
    text = words(tmp_path / "index.html")
    assert "any one year comes to at most ε = 2 , against the publisher’s limit of 2" in text
    assert "in every period, it comes to ε = 3" in text
    ledger = words(tmp_path / "releases.html")
    assert re.findall(r"totals 1 0 (\d)", ledger) == ["1", "2", "1"]
    # The odds are those of ε = 3, which is over all periods, and not those of one year's 2.
    assert "could become at most 96% sure" in ledger


def test_a_table_from_before_margins_allowed_for_the_cap_says_so(site, tmp_path):
    old = table("n", {}, [5], 1).replace(se=[])
    write(tmp_path, release("v1", export(old, unit="person")))
    warning = "Each person counts for at most 1 row."
    assert all(warning in words(tmp_path / x) for x in ("index.html", "v1/statistics/n.html"))
    assert warning not in words(site / "index.html")


def test_a_single_file_compares_with_the_last_release_that_has_the_table(tmp_path):
    names = {"v1": "n", "v2": "other", "v3": "n"}
    releases = [release(x, export(table(name, {}, [5], 1))) for x, name in names.items()]
    write_single_file(tmp_path / "one.html", releases[-1], releases, account(*map(spend, names)))
    assert "v3, compared with v1" in words(tmp_path / "one.html")


def test_the_csv_files_have_the_documented_columns_and_no_idle_digits(site):
    def lines(path):
        return (site / path).read_text("utf-8").splitlines()

    assert lines("2026-Q1/data/stays.csv")[:2] == [
        "ward,sex,estimate,low,high,reliable,se,ward_code",
        "North,Female,1300,1291,1309,true,5.0,01",
    ]
    assert lines("2026-Q1/data/pay.csv")[1] == "1780304,1768544,1792064,true,6000.0"
    assert lines("2026-Q1/data/born.csv")[1::2] == [
        "North,1978.314,1977.922,1978.707,true,0.2",
        "East,,,,false,",
    ]
    assert lines("series/stays.csv")[:2] == [
        "release,ward,sex,estimate,low,high,reliable,se,ward_code",
        "2025-Q4,North,Female,1200,1191,1209,true,5.0,01",
    ]
    odd = lines("latest/data/odd.csv")
    assert (odd[0][:5], odd[6][:5]) == ("'=2+2", "'=1+1")


def test_codes_and_descriptions_come_from_the_releases_settings(tmp_path):
    report = release("v1", export(table("n", {"SEX": ["Male", "Unsaid", "(missing)"]}, [9] * 3, 1)))
    sex = {"labels": {"1": "Male", "8": "Unsaid", "9": "Unsaid"}, "description": "As recorded"}
    write(tmp_path, report.replace(settings=report.settings | {"attributes": {"sex": sex}}))
    found = pd.read_csv(tmp_path / "v1/data/n.csv", dtype=str, keep_default_na=False)
    assert found["SEX_code"].tolist() == ["1", "8 9", ""]
    assert "SEX: As recorded" in words(tmp_path / "index.html")


def test_the_workbook_holds_the_same_figures_and_text(site):
    book = openpyxl.load_workbook(site / "2026-Q1/data/tables.xlsx")
    assert [x.value for x in book["stays"][2]][:5] == ["North", "Female", 1300, 1291, 1309]
    assert (book["odd"]["A7"].value, book["odd"]["A7"].data_type) == ("=1+1", "s")
    assert book["born"]["B4"].value is None
    # The hour of rendering would make each rendering differ.
    assert book.properties.created.isoformat() == "2026-04-02T00:00:00"


def test_the_data_package_describes_every_file_truly(tmp_path):
    (rows := tmp_path / "rows.csv").write_bytes(b"postcode,age\r\n00501,30\r\n501,\r\n")
    tables = [*quarters()[0].published[0].tables, table("Synthetic", {"release": ["a"]}, [9], 1)]
    report = release("V1", export(*tables, synthetic=rows))
    report = report.replace(settings=report.settings | {"attributes": {"age": {"type": "integer"}}})
    data = write(tmp_path / "site", report) / "V1/data"
    package = json.loads((data / "datapackage.json").read_bytes())
    resources = package["resources"]
    assert (data / "synthetic.csv").read_bytes() == rows.read_bytes()
    assert sorted(x["path"] for x in resources) == sorted(x.name for x in data.glob("*.csv"))
    names = [x["name"] for x in (package, *resources)]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9._-]+", x) for x in names)
    forms = {"integer": r"-?\d+", "number": r"-?\d+\.?\d*", "boolean": "true|false", "string": ".*"}
    for resource in resources:
        path, fields = data / resource["path"], resource["schema"]["fields"]
        assert resource["hash"] == f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        found = pd.read_csv(path, dtype=str, keep_default_na=False)
        assert list(found) == [x["name"] for x in fields]
        assert all(found[x["name"]].str.fullmatch(f"(?:{forms[x['type']]})?").all() for x in fields)
    assert [x["type"] for x in fields] == ["string", "integer"]


def test_a_later_export_of_a_table_takes_its_address(tmp_path):
    first, second = (export(table("n", {}, [x], 1)) for x in (111, 222))
    folder = write(tmp_path, release("v1", first, second)) / "v1"
    for path, figure in (("data/n", 222), ("published/n", 111), ("published/2/n", 222)):
        assert pd.read_csv(folder / f"{path}.csv")["estimate"].tolist() == [figure]
    assert "222" in words(folder / "statistics/n.html")
    assert "newer version" in words(folder / "statistics/1/n.html")


@pytest.mark.parametrize("by", [{"unit": "people"}, {"statistic": "mean", "of": "pay"}])
def test_figures_that_do_not_add_up_have_no_total(by):
    assert cube(table("x", {"a": ["p", "q"]}, [50, 60], 1, **by)).table().total is None


def test_a_few_listed_pairs_are_a_list_and_their_total_says_so():
    full = table("top", {"a": list("pqrs"), "b": list("wxyz")}, np.arange(16) + 50, 1)
    few = full.of("top", full.settings, full.table.iloc[::5])
    grid = cube(few).table()
    assert (grid.across, grid.height, grid.total[0]) == (None, 4, "Total of those listed")


RUNS, CELLS = 400, 30


@pytest.mark.parametrize(
    ("truth", "lean", "widest"),
    [
        (np.full(CELLS, 500), 0, 1.1),
        (np.repeat([500, 0], CELLS // 2), 0, 1.7),
        (np.linspace(30, 3000, CELLS).round(), 0.01, 1.1),
    ],
    ids=["large", "half-empty", "biased"],
)
@pytest.mark.parametrize("law", ["normal", "laplace"])
def test_totals_and_changes_cover_the_truth(truth, lean, widest, law):
    """Of 400 intervals that each miss one time in 20, over 35 miss less than once in 1,000.

    Every biased figure is low by the part `lean` of itself, which its interval allows for.
    """
    rng, margin = np.random.default_rng(3), {"normal": 1.96, "laplace": 3}[law] * 5
    groups = {"run": list(map(str, range(RUNS))), "cell": list(map(str, range(CELLS)))}
    every = np.tile(truth, RUNS)
    se = np.hypot(margin, lean * every) / 1.96
    noisy = (every * (1 - lean) + getattr(rng, law)(0, 5, len(every)) for _ in range(2))
    both = cube(*(table("n", groups, x, se) for x in noisy), unit="person")
    runs, (new, old) = np.arange(len(every)).reshape(RUNS, CELLS), both.layers
    _, low, high = np.array([both.figure(new, x) for x in runs]).T
    assert ((truth.sum() < low) | (high < truth.sum())).sum() <= 35
    assert (high - low).mean() / 2 < widest * margin * CELLS**0.5 + lean * truth.sum()
    for cells in (runs, runs[:, :1]):
        _, low, high = np.array([both.change(old, new, x) for x in cells]).T
        assert ((low > 0) | (high < 0)).sum() <= 35


@pytest.mark.parametrize(("margin", "marks"), [(None, ["", "u", ""]), ("1%", ["u", "u", "u"])])
def test_a_total_is_marked_where_its_own_margin_is_too_wide(margin, marks):
    groups, reliable = {"ward": ["North", "South"], "sex": ["F", "M"]}, [True, False, False, False]
    counts = table("n", groups, [2000, 10, 30, 5], 10, reliable=reliable, margin=margin)
    grid = cube(counts).table()
    assert [*(line[-1].mark for _, line in grid.rows), grid.total[1][-1].mark] == marks


def test_a_table_of_counts_says_what_it_counts(site):
    said = "Count by ward and sex Each figure counts rows of the data, not people"
    assert all(said in words(site / x) for x in ("index.html", "2026-Q1/statistics/stays.html"))
    assert "one person" in cube(table("n", {}, [5], 1)).shown.counted
    assert "counts people" in cube(table("n", {}, [5], 1, unit="people")).shown.counted
