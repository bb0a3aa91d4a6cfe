"""Shared files as they come."""

import numpy as np
import pandas as pd
import pytest

from dpreport import InputError
from dpreport.auditing.columns import read_interval
from dpreport.data.cells import Format
from tests.audit.people import audit, fates, finding, people

ORIGINAL = people(200, 0).assign(
    zip=[f"{x:05}" for x in range(500, 520)] * 10, cover=["1", "2", "?", "3"] * 50
)


def copied(found):
    return finding(found, "exact").success


def test_a_copy_is_seen_through_every_change_of_spelling(tmp_path):
    shared = ORIGINAL.assign(
        age=[f"{x},0" for x in ORIGINAL["age"]],
        pay=[f"{x:,.0f} €".replace(",", ".") for x in ORIGINAL["pay"]],
        town=" " + ORIGINAL["town"].str.upper(),
        joined=ORIGINAL["joined"].dt.strftime("%m/%d/%y"),
        zip=ORIGINAL["zip"].astype(int),
        cover=ORIGINAL["cover"].map({"1": "1.0", "2": "2.0", "3": "3.0"}),
        score=1,
    )
    shared = shared.drop(columns="job").iloc[::-1, ::-1].rename(columns=str.upper)
    shared.rename(columns={"ZIP": "z_ip"}).to_csv(tmp_path / "shared.csv", sep=";", index=False)
    config = {"attributes": {"cover": {"type": "category"}}}
    found = audit(ORIGINAL, tmp_path / "shared.csv", config=config)
    assert copied(found) == 1
    assert found.usefulness.shared.pairs == 0
    assert {x: y for x, y in fates(found).items() if y != "compared"} == {
        "job": "absent",
        "SCORE": "added",
    }


@pytest.mark.slow
def test_day_and_month_are_told_apart_by_the_real_dates():
    days = pd.to_datetime([f"2020-{1 + x % 12}-{1 + x % 5}" for x in range(200)])
    original = ORIGINAL.assign(joined=days)
    for form in ("%d/%m/%Y", "%m/%d/%Y"):
        assert copied(audit(original, original.assign(joined=days.strftime(form)))) == 1


@pytest.mark.parametrize(
    ("kind", "text", "ends"),
    [
        *(("integer", x, (20, 29)) for x in ("20-29", "20 – 29", "20 to 29", "20..29", "2*")),
        *(("integer", x, (20, 29)) for x in ("[20, 30[", "[20,30)", "(19, 29]", "(19.5, 29.5]")),
        ("integer", "-10--5", (-10, -5)),
        ("integer", "[1,000, 2,000]", (1000, 2000)),
        ("integer", "$1,000-$1,999", (1000, 1999)),
        *(("integer", x, (90, np.inf)) for x in ("90+", ">=90", ">89", "90 or over", "[90, inf)")),
        *(("integer", x, (-np.inf, 4)) for x in ("<5", "≤ 4", "under 5", "4 or less")),
        ("real", "0.5-1.5", (0.5, 1.5)),
        *(("date", x, (18262, 18627)) for x in ("2020", "2020-01-01 to 2020-12-31")),
        ("date", "2020-02", (18293, 18321)),
        *(("integer", x, (np.nan, np.nan)) for x in ("old", "30-20", "[", "[]", "+")),
    ],
)
def test_intervals(kind, text, ends):
    np.testing.assert_equal(read_interval(text, Format(kind, frozenset())), ends)


def test_generalised_rows_are_matched_and_score_as_coarse(tmp_path):
    regions = {"Leeds": "North", "York": "North", "Hull": "North"}
    lines = [f"{x};{regions.get(x, 'South')};*" for x in set(ORIGINAL["town"])]
    (tmp_path / "towns.csv").write_text("\n".join(lines))
    shared = ORIGINAL.assign(
        age=[f"{x // 10 * 10}-{x // 10 * 10 + 9}" if x < 60 else "60+" for x in ORIGINAL["age"]],
        pay=pd.qcut(ORIGINAL["pay"], 10).astype(str),
        joined=ORIGINAL["joined"].dt.year,
        town=[regions.get(x, "South") for x in ORIGINAL["town"]],
        zip=ORIGINAL["zip"].str[:4] + "*",
        job=["{job 0, job 1}" if x < "job 2" else x for x in ORIGINAL["job"]],
        ill="*",
    )
    found = audit(
        ORIGINAL, shared, config={"attributes": {"town": {"hierarchy": tmp_path / "towns.csv"}}}
    )
    assert (copied(found), found.verdict, fates(found)["ill"]) == (1, "leak", "empty")
    grouped = {x.name: x.grouped for x in found.columns if x.grouped}
    assert grouped == dict.fromkeys(["age", "town", "pay", "joined", "zip"], 200) | {
        "job": sum(ORIGINAL["job"] < "job 2")
    }
    # The same rows ungrouped would score 0.
    assert found.usefulness.shared.pairs > 0.1


@pytest.mark.slow
def test_overlapping_intervals_still_show_near_copies():
    shared = ORIGINAL.assign(age=[f"[{x - 1}, {x + 2}]" for x in ORIGINAL["age"]])
    assert audit(ORIGINAL, shared).leaks.overall("copies").value > 0.95


@pytest.mark.slow
def test_a_recoded_column_is_listed_and_hides_nothing():
    found = audit(
        ORIGINAL, ORIGINAL.assign(town=np.where(ORIGINAL["town"] < "H", "S", "N"), pay="high")
    )
    assert (copied(found), fates(found)["town"], fates(found)["pay"]) == (1, "recoded", "recoded")


@pytest.mark.slow
def test_numbers_on_another_scale_are_not_taken_as_examined():
    some = ORIGINAL[:150]
    scores = {x: (some[x] - some[x].mean()) / some[x].std() for x in ("age", "pay")}
    found = audit(ORIGINAL, some.assign(**scores))
    assert (copied(found), found.unexamined) == (1, ["age", "pay"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"shared": pd.DataFrame({"v": ["p", "q"]})},
            "No column of the shared table is in the original",
        ),
        ({"shared": ORIGINAL[["town"]].assign(town="?!")}, "no values that can be compared"),
        ({"shared": ORIGINAL[:0]}, "the shared table has no rows"),
        ({"shared": [1, 2]}, "a path or a DataFrame"),
        ({"shared": "nowhere.csv"}, "no such file"),
        ({"holdout": people(50, 1)}, "the holdout lacks zip and cover"),
        ({"holdout": ORIGINAL[:0]}, "the holdout has no rows"),
        ({"predict": "twon"}, 'Did you mean "town"'),
    ],
)
def test_what_cannot_be_audited_names_the_cause(change, message):
    with pytest.raises(InputError, match=message):
        audit(**{"original": ORIGINAL, "shared": ORIGINAL} | change)


def test_first_rows_are_not_shown_as_headers(tmp_path):
    for name, first in (("real", "Female,Kuru"), ("shared", "Female,Gout")):
        (tmp_path / f"{name}.csv").write_text(first + "\nFemale,Flu\nMale,Cold" * 30)
    with pytest.raises(InputError, match="seem to have no header") as refusal:
        audit(tmp_path / "real.csv", tmp_path / "shared.csv")
    assert "Female" not in str(refusal.value)
    ORIGINAL[["town", "job"]].to_csv(tmp_path / "bare.csv", index=False, header=False)
    with pytest.raises(InputError, match=r"bare\.csv seems to have no header"):
        audit(ORIGINAL, tmp_path / "bare.csv")
    innocent = ORIGINAL[["town"]].assign(smoker=["smoker", "non-smoker"] * 100)
    assert fates(audit(innocent, innocent))["smoker"] == "compared"


@pytest.mark.slow
def test_a_shared_file_can_have_its_own_config(tmp_path):
    ORIGINAL.to_csv(tmp_path / "shared.csv", index=False, encoding="utf-16")
    with pytest.raises(InputError, match=r"(?s)data\.encoding.*a config for shared\.csv"):
        audit(ORIGINAL, tmp_path / "shared.csv")
    (tmp_path / "shared.toml").write_text('[data]\npath = "shared.csv"\nencoding = "utf-16"')
    assert copied(audit(ORIGINAL, tmp_path / "shared.toml")) == 1
