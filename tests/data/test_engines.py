"""PostgreSQL and Spark give the same tables as DuckDB, and fail with a clear message."""

import json
import os
from datetime import date
from hashlib import md5

import duckdb
import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport import limits
from dpreport.data.checks.preflight import preflight
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling import table as profiling
from dpreport.data.profiling.table import read_table
from dpreport.data.selection import open_table
from dpreport.data.sql import counting
from dpreport.errors import InputError
from dpreport.privacy.contribution_bounding import Norm
from dpreport.schema.queries import PersonQuery, VoteQuery
from tests.data import linked, servers, totals
from tests.data.tables import configure, everything, people, read, refusal, varied
from tests.statistics.tables import planned, runs

pytestmark = pytest.mark.slow

AWKWARD = 'mum\'s "${x}" %s `y`'


def visits():
    rng = np.random.default_rng(2)
    marks = ["it's \\", "${env:HOME}", "100%", " Ünï ", "ÜNÏ", "", None]
    return people(300).assign(
        who=rng.choice(["Émile", "émile", "ΟΔΟΣ", "οδος", "İpek", "ipek", *range(90)], 300),
        seen=pd.Timestamp("2024-01-01 23:30", tz="UTC") + pd.to_timedelta(range(300), "h"),
        dose=rng.choice([0.0005, 1e-5, 2.0, 12_345_678.9, 1 / 3, np.nan], 300),
        **{AWKWARD: rng.choice(marks, 300)},
    )


TABLES = {
    "visits": visits(),
    "patients": pd.DataFrame(
        {
            "patient_id": ["a", "A", "a", "\xe9", "e\u0301"],
            "city": ["Paris"] * 3 + ["Zürich", "New York"],
        }
    ),
    "varied": varied(),
    "totalled": pd.DataFrame({"ward": ["a", "b", "Total"], "pay": ["1,5", "2", None]}),
    "awkward": totals.awkward(),
    "keys": totals.wide(),
    "huge": totals.huge(),
    "gaps": pd.DataFrame(
        {"x": ["-9.000", "-9e", "-90", "1"], "d": ["2024-01-01"] * 3 + ["9999-09-09 00:00"]}
    ),
    "sales": linked.sales(),
    "instants": linked.instants(),
    "wide": pd.DataFrame({f"q{i}": ["a", "b", f"c{i}"] for i in range(105)}),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name, frame in TABLES.items():
        duckdb.from_df(frame).write_parquet(str(folder / f"{name}.parquet"))
    return folder


@pytest.fixture(scope="module")
def postgres(files):
    with servers.postgres() as url:
        load(url, files, TABLES)
        yield url


def load(url, files, names):
    import psycopg

    with psycopg.connect(url) as connection:
        for name in names:
            rows = duckdb.read_parquet(str(files / f"{name}.parquet"))
            columns = ", ".join(
                f'"{x.replace(chr(34), 2 * chr(34))}" {"FLOAT8" if kind == "DOUBLE" else kind}'
                for x, kind in zip(rows.columns, map(str, rows.types), strict=True)
            )
            connection.execute(
                f"CREATE TABLE {name} ({columns.replace('TIMESTAMP_S', 'TIMESTAMP')})"
            )
            with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in reversed(rows.fetchall()):
                    copy.write_row(row)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with servers.spark(tmp_path_factory.mktemp("spark")) as started:
        yield started


@pytest.fixture(scope="module")
def session(cluster, files):
    """Holding one table open keeps its session, which the others then share."""
    with read_declared(*configure(None, url=cluster[0], table=f"parquet.`{files}/wide.parquet`")):
        from pyspark.sql import SparkSession

        active = SparkSession.getActiveSession()
        active.conf.set("spark.sql.session.timeZone", "America/New_York")
        yield active


@pytest.fixture(params=["postgres", "spark"])
def remote(request, files):
    """From a table's name to the settings that find it on the engine."""
    if request.param == "postgres":
        url = request.getfixturevalue("postgres")
        return lambda name: {"url": url, "table": name}
    context = request.getfixturevalue("session").sparkContext
    assert context._jsc.sc().getExecutorIds().size() == 2
    return lambda name: {"url": context.master, "table": f"parquet.`{files}/{name}.parquet`"}


def test_the_cap_and_the_folding_keep_the_same_rows(remote, files):
    data = {"person": "who", "max_rows_per_person": 2, "missing": ["it's \\", "${env:HOME}"]}
    expected = everything(files / "visits.parquet", **data)
    assert expected["cap"].rows_dropped > 100
    assert everything(None, **remote("visits"), **data) == expected


def test_the_checks_before_a_spend_find_the_same(remote, files, save):
    cities = {"name": "city", "constraints": {"enum": ["Zürich", "Paris", "New York"]}}
    book = save(json.dumps({"fields": [cities]}), "book.json")
    table = remote("patients")
    assert "has 3 rows. A promise" in read(None, **table).profile.warnings[0]
    named = read(None, **table, person="patient_id", codebook=book).profile.warnings
    assert [x.code for x in named] == ["reading.person-encodings", "reading.book-from-rows"]


@pytest.mark.parametrize("sample", [100, 1000])
def test_disclosure_counts_the_same_people(remote, files, sample):
    def table(**data):
        config = {
            "data": {**data, "person": "who", "max_rows_per_person": 3},
            "experiments": {"risk": {"kind": "disclosure", "sample": sample}},
        }
        return dpreport.build(config, out=None).experiments[0].table().to_csv()

    assert table(**remote("visits")) == table(path=files / "visits.parquet")


def test_where_keeps_the_same_rows(remote):
    frame, days = visits(), pd.date_range("2024-01-03", "2024-01-11").date
    where = {"dose": [1e-5, 2], "seen": [days[0], days[-1]], AWKWARD: ["ünï", "it's \\", ""]}
    kept = frame["dose"].between(1e-5, 2) & frame["seen"].dt.date.isin(days)
    kept &= ~frame[AWKWARD].isin(["${env:HOME}", "100%"])
    with read_declared(*configure(None, where=where, **remote("visits"))) as table:
        found = table.labels(["age"])["age"]
    assert found == frame["age"][kept].astype(str).value_counts().to_dict()


def test_a_misread_table_is_refused_before_a_spend(remote):
    def check(**data):
        config = configure(None, {"pay": {"bounds": [0, 9]}}, **remote("totalled"), **data)
        with read_declared(*config) as table:
            preflight(table, ["pay"])

    with pytest.raises(InputError, match="a line of totals"):
        check()
    with pytest.raises(InputError, match="decimal commas"):
        check(all_rows=True)
    check(where={"ward": ["a", "b"]}, decimal=",")


def test_the_site_has_the_same_tables(remote, files, tmp_path):
    def tables(folder, **data):
        dpreport.build({"data": {**data, "drop_incomplete": True}}, out=folder)
        return {x.name: x.read_bytes() for x in folder.rglob("*.csv")}

    expected = tables(tmp_path / "local", path=files / "visits.parquet")
    assert {"recommendations.csv", "profile.csv", "disclosure.csv"} <= set(expected)
    assert tables(tmp_path / "remote", **remote("visits")) == expected


def test_a_release_gets_the_same_counts_and_rows(remote, files):
    def released(source, **data):
        declared = {"pay": {"type": "real"}, "joined": {"type": "date"}, AWKWARD: {}}
        with read_declared(*configure(source, declared, person="who", **data)) as whole:
            table = whole.capped(2)
            counts = table.labels(list(declared))
            return counts, pd.concat(table.rows(list(declared))).sort_values("pay").to_csv(
                index=False
            )

    assert released(None, **remote("visits")) == released(files / "visits.parquet")


# Queries by their places, each with the power of a norm.
BOUNDED = [(2, 2), (4, 1), (5, 2)]


def test_statistics_get_the_same_totals(remote, files):
    data = {"person": "who", "max_rows_per_person": 9}

    def found(source, **more):
        config, frame = configure(source, totals.ATTRIBUTES, **data, **more)
        with read_declared(config, frame) as table:
            asked = totals.queries(config)
            bounded = table.person_totals([PersonQuery(asked[i], asked[i], p) for i, p in BOUNDED])
            scaled = [x.scaled(Norm(p, 3)) for x, (_, p) in zip(bounded, BOUNDED, strict=True)]
            votes = table.votes(VoteQuery("ward", ("South",)))
            return [x.tolist() for x in (*table.totals(asked), *scaled)], votes

    assert found(None, **remote("awkward")) == found(files / "awkward.parquet")


def test_totals_by_more_keys_than_an_engine_takes_at_once(remote):
    with read_declared(*configure(None, **remote("keys"))) as table:
        totals.check_wide(table)


def test_a_sum_beyond_64_bits_is_exact(remote):
    with read_declared(*configure(None, missing=[-9], **remote("huge"))) as table:
        totals.check_huge(table, rest=0)


def test_missing_codes_match_by_value(remote):
    data = {"missing": [-9, "9999-09-09"], "drop_incomplete": True}
    with read_declared(*configure(None, **data, **remote("gaps"))) as table:
        assert table.labels(["x"])["x"] == {"-9e": 1, "-90": 1}


def test_statistics_get_the_same_figures_from_the_same_noise(remote, files):
    declared = {
        "dose": {"type": "real", "bounds": [0, 3]},
        "pay": {"type": "real", "bounds": [0, 90_000]},
        "seen": {"type": "date", "bounds": [date(2024, 1, 1), date(2024, 1, 20)], "bins": "week"},
    }
    statistics = {
        "people": {"by": ["seen"], "unit": "people"},
        "mean": {"statistic": "mean", "of": "pay", "by": ["seen"], "weighted_by": "dose"},
        "share": {"statistic": "share", "of": {"dose": [1, 2]}},
        "median": {"statistic": "median", "of": "pay", "by": ["seen"]},
    }

    def figures(**data):
        data |= {"person": "who", "max_rows_per_person": 3}
        made = planned(statistics, 100, data=data, attributes=declared)
        return [x.to_csv() for x in runs(*made, None)[0].values()]

    assert figures(**remote("visits")) == figures(path=files / "visits.parquet")


def test_the_paths_for_long_tables_agree(remote, files, monkeypatch):
    monkeypatch.setattr(counting, "PILOT_ROWS", 200)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 2000)
    monkeypatch.setattr(profiling, "FETCHED", 10)

    def long(source, **data):
        with read_table(*configure(source, **data)) as table:
            found = table.joint(["heat", "seen"], at_most=100)
            bars = [x.histogram() for x in table.marginals.attributes]
            drawn = table._sampler.combinations([2], 0.01)
            grouped = sorted(pd.concat(drawn).itertuples(index=False))
            return table.marginals.profile, bars, found.values.to_csv(), grouped, table.fingerprint

    assert long(None, **remote("varied")) == long(files / "varied.parquet")


def test_a_mark_for_no_value_is_no_id(remote):
    with open_table(*configure(None, **remote("varied"))) as table:
        rows = "(SELECT CASE WHEN c0 = 'r0' THEN ' N/A' ELSE c0 END AS c0 FROM {}) s"
        [(_, found)] = counting.frequencies(table, [0], rows.format(table.filled), 3000)
    assert (found.values.to_dict(), found.ids.to_dict()) == ({1: 2997, 2: 1}, {1: 2997})


def test_a_cells_hash_is_the_first_60_bits_of_its_md5(remote):
    with read_table(*configure(None, **remote("wide"))) as profiled:
        table = profiled._table
        found = table.source.fetch(
            f"SELECT {table.source.dialect.hash(['c0'], 15)} AS h FROM {table.bounded}"
        )["h"]
    assert set(found) == {int(md5(x).hexdigest()[:15], 16) for x in (b"a", b"b", b"c0")}


def test_more_columns_than_an_engine_takes_at_once(remote, files):
    def wide(source, **data):
        with read_table(*configure(source, **data)) as table:
            return table.marginals.profile, table.fingerprint

    assert wide(None, **remote("wide")) == wide(files / "wide.parquet")


def test_formulas_and_local_times_are_the_same(remote):
    linked.check_formulas(remote("sales"))
    linked.check_times(remote("instants"))


def test_the_linked_reference_tables_agree_with_pandas(remote, files, reference_data):
    tables, url = linked.reference(reference_data), remote("")["url"]
    for name, frame in tables.items():
        duckdb.from_df(frame).write_parquet(str(files / f"{name}.parquet"))
    if url.startswith("postgres"):
        load(url, files, tables)
    linked.check_reference(tables, {"url": url}, lambda x: {"table": remote(x)["table"]})


def test_an_unknown_table_is_named(remote):
    assert "data.table" in refusal(None, **remote("absent"))


def test_a_wrong_password_reaches_no_message(postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "MARKER")
    message = refusal(None, url=postgres, table="visits")
    assert "password authentication failed" in message
    assert "MARKER" not in message


def test_the_servers_message_is_not_passed_on(postgres):
    import psycopg

    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE VIEW broken AS SELECT CAST(city AS INTEGER) FROM visits")
    message = refusal(None, url=postgres, table="broken")
    assert "InvalidTextRepresentation" in message
    assert not any(x in message for x in ("Paris", "Zürich", "York", os.environ["PGPASSWORD"]))


def test_postgres_dropping_the_connection_is_a_clear_error(postgres):
    import psycopg

    with read_table(*configure(None, url=postgres, table="visits")) as table:
        with psycopg.connect(postgres) as other:
            other.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            )
        with pytest.raises(InputError, match="connection was lost"):
            table.sample(["age"], 5)


def test_a_server_that_is_down_is_a_clear_error():
    with servers.postgres() as url:
        pass
    assert "gave no connection" in refusal(None, url=url, table="visits")


def test_a_columns_collation_lets_no_row_respell_another(postgres):
    import psycopg

    with psycopg.connect(postgres) as connection:
        connection.execute(
            "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', "
            "deterministic = false); CREATE TABLE towns (town TEXT COLLATE loose); "
            "INSERT INTO towns VALUES ('Côte'), ('Cote'), ('Cote')"
        )
    with read_declared(*configure(None, url=postgres, table="towns")) as table:
        assert table.labels(["town"])["town"] == {"cote": 2, "côte": 1}


# Last, because it stops the cluster that the others share.
def test_spark_going_down_is_a_clear_error(cluster, session, files):
    url, stop = cluster
    data = {"url": url, "table": f"parquet.`{files}/visits.parquet`"}
    with read_declared(*configure(None, **data)) as table:
        stop()
        with pytest.raises(InputError, match="Spark stopped while reading"):
            table.labels(["city"])
    session.stop()
    assert "No Spark master answers" in refusal(None, **data)
