"""An export gives the clean file's figures, or refuses before it spends and names the setting."""

import datetime
import gzip

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport import limits
from dpreport.data.sql import counting
from dpreport.errors import InputError

YEAR = [datetime.date(2024, 1, 1), datetime.date(2024, 12, 31)]
WARDS = ["Nord", "Süd", "West End"]
ATTRIBUTES = {
    "ward": {"categories": WARDS},
    "pay": {"type": "real", "bounds": [0, 4000]},
    "seen": {"type": "date", "bounds": YEAR, "bins": "quarter"},
}
STATISTICS = {
    "wards": {"by": ["ward"], "margin": 0.01},
    "quarters": {"by": ["seen"], "margin": 0.01},
    "pay": {"statistic": "sum", "of": "pay", "margin": 20},
}
_RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": [f"p{i}" for i in range(100)],
        "ward": _RNG.choice(WARDS, 100),
        "pay": _RNG.integers(400, 3000, 100) + 0.25,
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(_RNG.integers(0, 366, 100), "D"),
    }
)
TEXT = TABLE.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)


def changed(name, spell, rows=100):
    """The table's text, with the first rows of one column written another way."""
    cells = [*map(spell, TABLE[name][:rows]), *TABLE[name][rows:].astype(str)]
    return TABLE.assign(**{name: cells}).to_csv(index=False)


def comma(x):
    return str(x).replace(".", ",")


@pytest.fixture
def configured(tmp_path, monkeypatch):
    """From a file's content to its config. The ledger lies in the current folder."""
    monkeypatch.chdir(tmp_path)

    def configure(content, attributes=None, statistics=STATISTICS, **data):
        content = content if isinstance(content, bytes) else content.encode()
        path = tmp_path / ("t.csv.gz" if content.startswith(b"\x1f\x8b") else "t.csv")
        path.write_bytes(content)
        more = attributes or {}
        return {
            "data": {"path": path, **data},
            "policy": {"total_epsilon": 10_000, "protects": "presence", "delta": 1e-6},
            "attributes": {x: y | more.get(x, {}) for x, y in ATTRIBUTES.items()},
            "statistics": statistics,
            "experiments": {"counts": {"kind": "counts", "epsilon": 1, "trials": 2}},
        }

    return configure


def export(source, share="statistics", **options):
    options = {"release": "v1", "epsilon": 10_000, "out": "out", **options}
    return dpreport.export(source, share=share, **options).tables


def assert_figures(config, truth=TABLE):
    """Each tolerance is over 7 standard deviations of its noise, and under one row's part."""
    found = export(config)
    wards, quarters = (found[x]["estimate"].round().tolist() for x in ("wards", "quarters"))
    # A filter that lists the wards leaves no group for those that are missing.
    missing = [truth["ward"].isna().sum()] * ("where" not in config["data"])
    assert wards == [*truth["ward"].value_counts()[WARDS], *missing]
    assert quarters == [*truth["seen"].dt.quarter.value_counts().sort_index(), 0]
    assert found["pay"]["estimate"][0] == pytest.approx(truth["pay"].sum(), abs=300)


def refusal(config, run=export):
    with pytest.raises(InputError) as caught:
        run(config)
    folder = config["data"]["path"].parent
    assert not [*folder.glob("out*"), *folder.glob("releases/**/*.json*")]
    return str(caught.value)


SAME = {
    "plain": TEXT,
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "padding": TEXT.replace(",", ", "),
    "Windows": "\ufeff" + TABLE.to_csv(index=False, quoting=1, lineterminator="\r\n"),
    "blank rows": f"\n{HEADER}\n,,,\n{BODY}\n\n",
    "sep=": f"sep=,\n{TEXT}",
    "row labels": TABLE.to_csv(),
    "gzip": gzip.compress(TEXT.encode()),
    "capitals": TEXT.upper(),
    "currency": changed("pay", "${:,}".format),
    "another zone": changed("seen", lambda x: f"{x - pd.Timedelta('1h'):%FT%T}-08:00"),
}
DAY_FIRST = "{:%d/%m/%Y}".format
# The file, words of the refusal, and the settings that give the clean file's figures.
SETTABLE = {
    "decimal commas": (changed("pay", comma), 'data.decimal = ","', {"decimal": ","}),
    "day first": (changed("seen", DAY_FIRST), '= "%d/%m/%Y"', {"date_format": "%d/%m/%Y"}),
    "some day first": (changed("seen", DAY_FIRST, 5), "date_format", {"date_format": "%d/%m/%Y"}),
    "day numbers": (
        changed("seen", lambda x: (x - pd.Timestamp("1899-12-30")).days),
        '"spreadsheet"',
        {"date_format": "spreadsheet"},
    ),
    "Windows-1252": (TEXT.encode("cp1252"), "data.encoding", {"encoding": "windows-1252"}),
    "UTF-16": (TEXT.encode("utf-16"), "data.encoding", {"encoding": "utf-16"}),
    "a title": (f"Staff\n{TEXT}", "data.skip", {"skip": 1}),
    "totals": (f"{TEXT}Total,,,\n", "line 102 looks like", {"where": {"ward": WARDS}}),
    "subtotals": (TEXT + "Subtotal,,9,\n" * 2, "line 102 looks like", {"where": {"ward": WARDS}}),
    "a bare sum": (f"{TEXT},,{TABLE['pay'].sum()},\n", "data.where", {"where": {"ward": WARDS}}),
    "units": (f"{HEADER}\n,,EUR,\n{BODY}", "line 2 looks like", {"where": {"ward": WARDS}}),
    "header twice": (f"{TEXT}{HEADER}\n", "header again", {"where": {"ward": WARDS}}),
    "a label cut short": (
        TEXT.replace("Süd", "Sud"),
        'labels = { Sud = "Süd" }',
        {"attributes": {"ward": {"labels": {"Sud": "Süd"}}}},
    ),
    "another word": (
        TEXT.replace("Süd", "South"),
        'not among its categories, such as "South"',
        {"attributes": {"ward": {"labels": {"South": "Süd"}}}},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_saved_another_way_gives_the_same_figures(content, configured):
    assert_figures(configured(content))


@pytest.mark.parametrize(("content", "words", "settings"), SETTABLE.values(), ids=SETTABLE)
def test_or_is_refused_until_a_setting_gives_them(content, words, settings, configured):
    assert words in refusal(configured(content))
    assert_figures(configured(content, **settings))


REFUSED = {
    "1.200": (changed("pay", lambda x: "1.200" if x > 1000 else "800"), {}, "data.decimal"),
    "40% commas": (changed("pay", comma, 40), {}, "mixes decimal points and commas"),
    "3% commas": (changed("pay", comma, 3), {"decimal": "."}, "3 cells that cannot be read"),
    "#VALUE!": (changed("pay", lambda _: "#VALUE!", 30), {}, 'missing = ["#VALUE!"]'),
    "90+": (changed("pay", lambda _: "3000+", 5), {}, "Write a number"),
    "a code for none": (changed("pay", lambda _: 9999, 10), {}, "missing = [9999]"),
    "fractions": (TEXT, {"attributes": {"pay": {"type": "integer"}}}, 'type = "real"'),
    "two units": (changed("pay", "{}%".format, 5), {}, "5 cells in another unit"),
    "wrong bounds": (TEXT, {"attributes": {"pay": {"bounds": [0, 4]}}}, "`bounds`"),
    "UTF-8 as 1252": (TEXT, {"encoding": "windows-1252"}, "Remove data.encoding"),
    "a header alone": (HEADER, {}, "has no rows"),
    "no row passes": (TEXT, {"where": {"pay": [1, 2]}}, "data.where: no row"),
    "a misread filter": (changed("pay", comma), {"where": {"pay": [1, 900]}}, "data.decimal"),
    "a quoted range": (TEXT, {"where": {"pay": ["400", "900"]}}, "Is a range meant?"),
    "nobody named": (changed("id", lambda _: ""), {"person": "id"}, "missing in every row"),
    "some not named": (changed("id", lambda _: "", 9), {"person": "id"}, "data.drop_unnamed"),
    "stray quotes": (TEXT.replace("p3,", '"p3,').replace("p9,", 'p9",'), {}, "data.multiline"),
}


@pytest.mark.parametrize(("content", "settings", "words"), REFUSED.values(), ids=REFUSED)
def test_what_would_be_misread_is_refused(content, settings, words, configured):
    assert words in refusal(configured(content, **settings))


def test_the_last_rows_of_a_long_and_varied_table_are_checked(configured, monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 100)
    monkeypatch.setattr(counting, "PILOT_ROWS", 20)
    monkeypatch.setattr(counting, "SAMPLED_ROWS", 20)
    pay = 1000 + np.arange(300) / 10_000
    text = pd.concat([TABLE] * 3).assign(pay=pay).to_csv(index=False)
    assert "1 cell that cannot" in refusal(configured(f'{text}p,Nord,"2,5",2024-01-01\n'))
    assert "line 302 looks like" in refusal(configured(f"{text}Total,,,\n"))


def test_a_workbooks_failed_formulas_are_not_blanks(configured, tmp_path):
    path = tmp_path / "t.xlsx"
    TABLE.assign(pay=["#VALUE!"] * 30 + [*TABLE["pay"][30:]]).to_excel(path, index=False)
    assert 'missing = ["#VALUE!"]' in refusal(configured("") | {"data": {"path": path}})


def test_cells_that_are_honestly_missing_stop_nothing(configured):
    marks = ["", "NA", "n/a", "#N/A", "?", "unknown", "-9", "refused"] * 3
    truth = TABLE.assign(pay=TABLE["pay"][24:], ward=TABLE["ward"][12:])
    written = truth.assign(pay=[*marks, *TABLE["pay"][24:]]).fillna({"ward": "NA"})
    assert_figures(configured(written.to_csv(index=False), missing=[-9, "refused"]), truth)


def test_a_rare_cell_is_placed_but_never_quoted_and_can_be_let_through(configured):
    content = changed("pay", lambda _: "MARKER", 1)
    message = refusal(configured(content))
    assert ("line 2" in message, "MARKER" in message) == (True, False)
    assert "data.max_misread = 0.01" in message
    assert_figures(configured(content, max_misread=0.01), TABLE.assign(pay=TABLE["pay"][1:]))


def test_nor_is_one_that_fills_many_rows_of_one_person(configured):
    rows = pd.concat([TABLE, TABLE[:9].assign(id="p0", pay="MARKER")])
    message = refusal(configured(rows.to_csv(index=False), person="id"))
    assert ("9 cells" in message, "MARKER" in message) == (True, False)


def test_rows_can_be_vouched_for_or_dropped(configured):
    content = changed("id", lambda x: {"p0": "Total", "p1": ""}.get(x, x))
    assert "data.all_rows" in refusal(configured(content))
    settings = {"all_rows": True, "person": "id", "drop_unnamed": True}
    assert_figures(configured(content, **settings), TABLE.drop(1))


def test_a_column_that_only_a_statistic_declares_is_checked(configured):
    statistics = {"pay": {"statistic": "mean", "of": "pay", "bounds": {"pay": [0, 4000]}}}
    config = configured(changed("pay", comma), statistics=statistics)
    config["attributes"] = {"pay": {"role": "sensitive"}}
    assert "data.decimal" in refusal(config)


def test_a_column_that_is_not_exported_stops_nothing(configured):
    config = configured(changed("pay", comma, 40), statistics={"wards": STATISTICS["wards"]})
    assert export(config)["wards"]["estimate"].round().sum() == 100


@pytest.mark.parametrize(
    "run",
    [
        lambda x: export(x, "counts", epsilon=1, out="out.csv"),
        lambda x: export(x, "synthetic", epsilon=1, out="out.csv"),
        lambda x: export(x | {"policy": {"total_epsilon": 9}}, "records", epsilon=1, out="out.csv"),
        lambda x: export(x, dry_run=True),
        lambda x: export(pd.read_csv(x["data"]["path"]), config=x | {"data": {}}),
        lambda x: dpreport.build(x, out=None, audience="public", release="v1"),
        lambda x: dpreport.build(x, out=None),
    ],
    ids=["counts", "synthetic", "records", "dry run", "DataFrame", "snapshot", "build"],
)
def test_every_way_and_every_build_says_the_same(run, configured):
    message = refusal(configured(changed("pay", comma)), run)
    assert message.startswith('The column "pay" has decimal commas. Set data.decimal = ",".')


def test_a_build_warns_of_the_cells_that_stop_an_export(configured):
    config = configured(changed("pay", lambda x: "#VALUE!", 30))
    report = dpreport.build(config | {"experiments": {"counts": {"kind": "counts"}}}, out=None)
    (warning,) = report.profile.warnings
    assert warning.startswith(refusal(config).removesuffix(" Nothing was spent."))
    assert next(x.missing for x in report.profile.columns if x.name == "pay") == 30


def filtering(configured, tmp_path, data="", statistic="", ward='role = "sensitive"', text=TEXT):
    """An export that counts rows, from a config whose lines 3 and 5 hold these filters."""
    (tmp_path / "c.toml").write_text(
        f'[data]\npath = "t.csv"\n{data}\n[statistics.n]\n{statistic}\nmargin = 0.01\n'
        f"[attributes.ward]\n{ward}\n[policy]\ntotal_epsilon = 10_000",
        encoding="utf-8",
    )
    return configured(text), lambda _=None: export(tmp_path / "c.toml")["n"]["estimate"].round()[0]


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"data": 'where.ward = ["Süd", "Nrod"]'}, "line 3: data.where.ward"),
        ({"data": 'where.ward = ["Nrod"]'}, "line 3: data.where.ward"),
        ({"statistic": 'where.ward = ["Nrod"]'}, "line 5: statistics.n.where.ward"),
        ({"statistic": 'where.ward = ["", "Süd", "Nrod"]'}, "line 5: statistics.n.where.ward"),
        ({"statistic": 'of.ward = "Nrod"\nstatistic = "share"'}, "line 5: statistics.n.of.ward"),
        ({"data": 'where.ward = ["Süd", "Nrod"]', "ward": 'role = "ignore"'}, "data.where.ward"),
        ({"data": 'where.ward = ["S", "Nrod"]', "ward": 'labels = { S = "Süd" }'}, "where.ward"),
    ],
)
def test_a_mistyped_label_in_a_filter_is_refused(settings, start, configured, tmp_path):
    message = refusal(*filtering(configured, tmp_path, **settings))
    assert f'{start}: no row has the label "Nrod". Did you mean "Nord"?' in message
    assert message.count("no row has") == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"statistic": 'where.ward = [" NORD", ""]'},
        {"statistic": 'where.ward = ["Nord", "Süd"]', "data": 'where.ward = ["Nord"]'},
        {"statistic": 'where.ward = ["Nord", "Ost"]', "ward": f"categories = {[*WARDS, 'Ost']}"},
        {"data": 'where.ward = ["Nord", "Ost"]', "ward": f"categories = {[*WARDS, 'Ost']}"},
        {"data": 'where.ward = ["Nord", "O"]', "ward": 'labels = { O = "Ost" }'},
    ],
)
def test_a_label_that_is_declared_or_held_by_any_row_is_not(settings, configured, tmp_path):
    _, count = filtering(configured, tmp_path, **settings)
    assert count() == TEXT.count(",Nord,")


def test_a_rare_label_is_never_suggested(configured, tmp_path):
    text = TEXT + "p0,Huntington,1,2024-01-01\n" * 9
    data = 'person = "id"\nwhere.ward = ["Nord", "Huntingdon"]'
    message = refusal(*filtering(configured, tmp_path, data, text=text))
    assert ("Huntingdon" in message, "Huntington" in message) == (True, False)


def paying(configured, pay, **settings):
    """A config for the sum of these values, which are declared to lie from 0 to 4,000."""
    text = pd.DataFrame({"ward": "Nord", "pay": pay, "seen": "2024-01-01"}).to_csv(index=False)
    return configured(text, {"pay": settings}, {"pay": {"statistic": "sum", "of": "pay"}})


USUAL = _RNG.integers(400, 3000, 2000)
# A sixth of these pass the bounds, and the largest pass 100,000.
TAIL = np.exp(np.linspace(0, 1, 2000) ** 6 * 6 + 6.5).round()


@pytest.mark.parametrize(
    ("pay", "code", "cells"),
    [
        (USUAL, 999999, 10),
        (USUAL, 999999, 1),
        (USUAL, 9999.99, 5),
        (USUAL, -999, 2),
        (USUAL, -9, 10),
        (TAIL, 99999, 10),
    ],
)
def test_a_scarce_code_beyond_the_bounds_is_refused(pay, code, cells, configured):
    written = [*pay, *[code] * cells]
    message = refusal(paying(configured, written))
    assert f"has {cells} cell" in message
    if cells >= 5:
        assert f"missing = [{code}]" in message
    else:
        assert ("missing = " in message, "line 2002" in message) == (True, True)
        assert f"of {code}" not in message
    found = export(paying(configured, written, missing=[code]))["pay"]["estimate"][0]
    assert found == pytest.approx(np.minimum(pay, 4000).sum(), abs=100)


@pytest.mark.parametrize("code", [999999, -999999])
def test_so_is_one_in_a_column_too_varied_to_fetch(code, configured, monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 100)
    monkeypatch.setattr(counting, "PILOT_ROWS", 20)
    pay = [*(1000 + np.arange(2000) / 10_000), *[code] * 6]
    assert f"missing = [{code}]" in refusal(paying(configured, pay))


@pytest.mark.parametrize(
    "pay",
    [
        [*TAIL, 9999, 88888],
        [*TAIL[TAIL < 99_999], 99_999],
        [*USUAL, 2_500_000],
        [*USUAL, *[5999, 7999, 9999] * 6, *[12_000] * 3],
        [*USUAL, *[0] * 9, *[-1, -2, -3] * 5],
    ],
    ids=["codes by chance", "ending on one", "an outlier", "prices", "below zero"],
)
def test_a_long_tail_is_clamped_and_not_refused(pay, configured):
    found = export(paying(configured, pay))["pay"]["estimate"][0]
    assert found == pytest.approx(np.clip(pay, 0, 4000).sum(), abs=100)
