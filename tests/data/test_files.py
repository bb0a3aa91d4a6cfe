"""Tables as people save them: the clean file's result, or a message that names the cause."""

import gzip
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import duckdb
import pandas as pd
import pytest

from dpreport import limits
from dpreport.data.profiling.table import ProfiledTable, read_table
from dpreport.data.selection import open_table
from tests.data.tables import cells, configure, everything, people, read, refusal

TEXT = people().to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)

SAME = {
    "semicolons and decimal commas": people().to_csv(index=False, sep=";", decimal=","),
    "tabs": people().to_csv(index=False, sep="\t"),
    "bars": people().to_csv(index=False, sep="|"),
    "a space after each comma": TEXT.replace(",", ", "),
    "a byte-order mark": "\ufeff" + TEXT,
    "a byte-order mark and quotes": "\ufeff" + people().to_csv(index=False, quoting=1),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "blank rows": f"\n,,,\n{HEADER}\n\n,,,\n{BODY} , ,,\n\n",
    "a separator at each line's end": TEXT.replace("\n", ",\n"),
    "row labels": people().to_csv(),
    "mixed line endings": TEXT.replace("\n", "\r\n", 30),
    "a line of spaces": f"{HEADER}\n  \n{BODY}",
    "no last line ending": TEXT.rstrip(),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_saved_another_way_reads_the_same(text, save, clean):
    assert everything(save(text)) == clean


@pytest.mark.parametrize(
    ("text", "copied"),
    [
        (TEXT, False),
        (SAME["a byte-order mark and quotes"], False),
        (SAME["mixed line endings"], True),
        (SAME["a line of spaces"], True),
        # DuckDB would take the rows for the rest of this header.
        (TEXT.replace("age", '"a"ge', 1), True),
    ],
    ids=["plain", "quoted", "mixed line endings", "a line of spaces", "an odd quote"],
)
def test_only_a_file_that_needs_decoding_is_copied(text, copied, save, clean):
    path = save(text)
    with open_table(*configure(path)) as table:
        assert (str(path) not in table.source.relation) == copied
    assert everything(path) == clean


@pytest.mark.parametrize(("ending", "passes"), [("", 2), ("\n", 3)])
def test_a_plain_file_is_counted_in_one_pass_and_checked_from_the_counts(ending, passes, save):
    # The other query is for the first rows. A blank line could be within a cell, so takes a look.
    path = save("ward,site\n" + "".join(f"W-{i % 9},S{i % 7}\n" for i in range(99)) + ending)
    with open_table(*configure(path)) as table:
        run = Mock(wraps=table.source.run)
        ProfiledTable(replace(table, source=replace(table.source, run=run)))
    assert run.call_count == passes


def test_every_format_reads_the_same(save, clean, tmp_path):
    frame = people()
    duckdb.from_df(frame).write_parquet(str(tmp_path / "table.parquet"))
    frame.to_excel(tmp_path / "table.xlsx", index=False, startrow=2, startcol=1)
    typed = frame.astype({"age": "Float64", "city": "category", "joined": "datetime64[s]"})
    typed["joined"] = typed["joined"].dt.tz_localize("Asia/Tokyo")
    zipped = save(gzip.compress(TEXT.encode()), "table.csv.gz")
    for source in (zipped, tmp_path / "table.parquet", tmp_path / "table.xlsx", frame, typed):
        assert everything(source) == clean


def test_stored_numbers_are_never_in_doubt(tmp_path):
    frame = pd.DataFrame({"x": [1.234, 2.345]})
    frame.to_excel(tmp_path / "table.xlsx", index=False)
    for source in (frame, tmp_path / "table.xlsx"):
        for data in ({}, {"decimal": ","}):
            (x,) = read(source, open=True, **data).attributes
            assert x.values.points.tolist() == [1.234, 2.345]


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series([Decimal("1.250"), Decimal(3)]),
        pd.Series([1.25, 3], dtype=object),
        pd.Series([1.25, 3], dtype="category"),
        pd.Series([1.25, 3], dtype=">f8"),
    ],
)
def test_a_dataframes_numbers_survive_a_decimal_comma(cells):
    (x,) = read(pd.DataFrame({"x": cells}), open=True, decimal=",").attributes
    assert x.values.points.tolist() == [1.25, 3]


def test_a_url_in_place_of_a_file_is_not_repeated():
    message = refusal(Path("postgresql://me:MARKER@127.0.0.1/db"))
    assert ("data.url" in message, "MARKER" in message) == (True, False)


def test_text_among_a_sheets_numbers_is_still_in_doubt(tmp_path):
    pd.DataFrame({"x": [950, "1.234"]}).to_excel(tmp_path / "table.xlsx", index=False)
    assert "data.decimal" in refusal(tmp_path / "table.xlsx")


def test_a_workbook_with_several_sheets_needs_a_choice(tmp_path, clean):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        people(5).to_excel(book, sheet_name="Notes", index=False)
        people().to_excel(book, sheet_name="People", index=False)
    assert "data.sheet to one of: Notes, People" in refusal(path)
    assert 'Did you mean "People"?' in refusal(path, sheet="Peple")
    assert everything(path, sheet="People") == clean


@pytest.mark.parametrize("title", ["Staff list", "Staff list,,,", "Staff, 2024,,", ",Staff,,"])
def test_a_title_is_refused_until_it_is_skipped(title, save, clean):
    path = save(f"{title}\n\n{TEXT}")
    message = refusal(path)
    assert "data.skip" in message
    assert "line 1" in message
    assert everything(path, skip=1) == clean


def test_a_title_of_several_lines_costs_no_row(save, clean):
    assert everything(save(f'"Staff\nlist",,,\n{TEXT}'), skip=2) == clean


def test_a_title_on_a_sheet_is_refused_until_it_is_skipped(tmp_path, clean):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        people().to_excel(book, index=False, startrow=1)
        book.sheets["Sheet1"]["A1"] = "Staff list"
    assert "data.skip" in refusal(path)
    assert everything(path, skip=1) == clean


@pytest.mark.parametrize(
    ("text", "line", "span"),
    [
        (TEXT + "\nTotal,,,\n", 63, [1, 60]),
        (TEXT + ",TOTAL,12,\n", 62, [1, 60]),
        (TEXT + f",,{people()['pay'].sum():.2f},\n", 62, [1, 60]),
        (f"{HEADER}\nyears,,EUR,\n{BODY}", 2, [2, 61]),
        (f"{HEADER}\n-,,-,\n{BODY}", 2, [2, 61]),
        (TEXT + HEADER + "\n", 62, [1, 60]),
    ],
    ids=["total", "labelled total", "bare sum", "units", "no units", "header again"],
)
def test_a_line_that_is_no_row_is_never_data(text, line, span, save, clean):
    message = refusal(save(text))
    assert f"line {line} " in message
    assert f"data.rows = {span}" in message
    assert everything(save(text), rows=span) == clean


def test_total_can_be_a_label(save):
    rows = ["Partial,1", "Total,2", *["Partial,3"] * 4]
    assert read(save("\n".join(["surgery,days", *rows]))).profile.rows == 6


def test_a_units_line_is_found_in_a_short_table(save):
    assert "line 2 looks like a line of units" in refusal(save("h,w\ncm,kg\n170,60\n180,80\n175,7"))


@pytest.mark.parametrize("text", [BODY, "Ann,98765\nBo,1200\n", "ann@example.org,flu\nbo,cold\n"])
def test_a_first_row_that_is_not_a_header_is_refused(text, save):
    assert "Add a header line" in refusal(save(text))


def test_years_and_numbered_questions_can_name_columns(save):
    assert read(save("town,2023,1\nEly,5,2\nRye,7,3\n")).profile.rows == 2


def test_rows_that_stray_quotation_marks_swallow_are_refused(save):
    path = save('n,note\n1,"big\n' + "2,x\n" * 8 + '3,6ft2"\n4,x\n')
    assert "line 11 ends a cell of several lines" in refusal(path)
    assert read(path, multiline=True).profile.rows == 2
    assert read(save('n,note\n1,"two\nlines"\n4,x\n')).profile.rows == 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "windows-1252"])
def test_another_encoding_must_be_named(encoding, save, clean):
    path = save(TEXT.encode(encoding))
    assert "data.encoding" in refusal(path)
    assert everything(path, encoding=encoding) == clean


def test_a_bad_byte_far_down_the_file_names_the_encoding(save):
    assert "data.encoding" in refusal(save(b"a,b\n" + b"1,x\n" * 9000 + b"2,caf\xe9\n"))


def test_a_nul_is_padding_and_joins_no_two_labels(save):
    found = read(save("x\na\0b\na\0\0\na\n"), open=True).attributes[0]
    assert cells(found) == {"a": 2, "a b": 1}


@pytest.mark.parametrize(
    "row", ["MARKER", "MARKER,1,2", "MARKER,1,", '"MARKER,1', "MARKER not utf-8 encoded"]
)
def test_a_ragged_row_gives_its_line_and_none_of_its_cells(row, save):
    message = refusal(save("a,b\n" + "x,1\n" * 30_000 + f"{row}\nx,1\n"))
    assert "line 30002" in message
    assert "MARKER" not in message


def test_repeated_and_blank_headers_are_named(save):
    message = refusal(save("age,Age,\n1,2,3\n"))
    assert '"age" names 2 columns' in message
    assert "column 3 has no name" in message


def test_a_path_means_that_very_file(save):
    save("x\nwrong\n", "data1.csv")
    for name in ("data[1].csv", "data?.csv", "d*.csv", "it's.csv", "age=99/data.csv"):
        (found,) = read(save("x\nright\n", name), open=True).attributes
        assert cells(found) == {"right": 1}


def test_a_parquet_file_gains_no_column_from_its_folder(tmp_path):
    (tmp_path / "age=99").mkdir()
    path = tmp_path / "age=99" / "data[1].parquet"
    duckdb.sql("SELECT 1 AS age").write_parquet(str(path))
    assert read(path, open=True).attributes[0].values.points.tolist() == [1]


def test_a_line_that_starts_with_a_hash_is_a_row(save):
    assert read(save("a,b\n#1,x\n2,y\n")).profile.rows == 2


@pytest.mark.parametrize("text", ["", "\n\n", "a,b\n", "a,b\n,\n\n"])
def test_no_rows_is_an_error(text, save):
    assert "has no rows" in refusal(save(text))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz"])
def test_a_damaged_file_is_refused(name, save):
    assert name in refusal(save(TEXT, name))


def test_a_gzip_file_that_is_cut_short_is_refused(save):
    packed = gzip.compress(people(20_000).to_csv(index=False).encode())
    assert "t.csv.gz" in refusal(save(packed[: len(packed) // 2], "t.csv.gz"))


def test_users_names_stay_text(save, clean):
    for names in (["bmi.v2", "pay [€]", "mum's age", 'a"b'], ["q1:score", "العمر", "a;b", "x\ny"]):
        found = everything(save(people().set_axis(names, axis=1).to_csv(index=False)))
        assert [x["name"] for x in found["profile"]] == names
        assert found["values"] == clean["values"]


def test_a_header_matches_the_config_in_any_case(save):
    found = read(save(TEXT), {" AGE": {"bounds": [0, 100]}})
    assert (found.attributes[0].name, found.attributes[0].domain.bounds) == ("age", (0, 100))
    assert 'Did you mean "city"?' in refusal(save(TEXT), {"cty": {}})


def test_the_fingerprint_follows_the_rows_and_not_their_order(save):
    def fingerprint(text):
        with read_table(*configure(save(text))) as table:
            return table.fingerprint

    assert fingerprint("a,b\n1,x\n2,y\n") == fingerprint("a;b\n2;y\n1;x\n")
    assert fingerprint("a,b\n1,x\n2,y\n") != fingerprint("a,b\n1,y\n2,x\n")


def test_input_past_a_limit_is_refused(save, tmp_path, monkeypatch):
    wide = ",".join(f"c{i}" for i in range(limits.COLUMNS + 1))
    assert "the limit is 1,000" in refusal(save(f"{wide}\n{wide}\n"))
    essay = save(f"a,b\n1,{'x' * (limits.CELL_LENGTH + 1)}\n")
    assert "10,000 characters" in refusal(essay)
    assert read(essay, {"b": {"role": "ignore"}}).profile.rows == 1
    assert "2,000,000 bytes" in refusal(save(f"a,b\n1,{'x' * (limits.LINE_BYTES + 1)}\n2,y\n"))
    people().to_excel(tmp_path / "book.xlsx", index=False)
    for limit in ("WORKBOOK_CELLS", "WORKBOOK_UNPACKED_BYTES", "WORKBOOK_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 100)
            assert "Save the sheet as CSV" in refusal(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"encoding": "rot13"}, "data.encoding"),
        ({"separator": ";;"}, "data.separator"),
        ({"date_format": "dd/mm/yyyy"}, "data.date_format"),
        ({"url": "mysql://localhost/db", "table": "t"}, "postgresql://"),
        ({"url": "postgresql://u:MARKER@localhost/db", "table": "t"}, "PGPASSWORD"),
        ({"url": "postgresql://localhost/db?password=MARKER", "table": "t"}, "PGPASSWORD"),
        ({"url": "postgresql://localhost/db", "table": "t", "rows": [1, 2]}, "local files"),
    ],
)
def test_a_bad_setting_is_named(data, words):
    with pytest.raises(Exception, match=words) as caught:
        configure(None, **data)
    assert "MARKER" not in str(caught.value)
