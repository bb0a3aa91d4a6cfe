"""Grouped totals from the engine equal those worked out a row at a time."""

from dataclasses import replace

import pytest

from dpreport.config import load_config
from dpreport.reading.declared import DeclaredTable, read_declared
from tests.reading.totals import ATTRIBUTES, awkward, queries, slowly


def configured(**data):
    return load_config({"data": data, "attributes": ATTRIBUTES})


@pytest.mark.parametrize("decimal", [".", ","])
def test_awkward_cells_are_read_as_elsewhere(decimal):
    config = configured(decimal=decimal)
    frame = awkward(200)
    if decimal == ",":
        frame = frame.map(lambda x: x.translate(str.maketrans(".,", ",.")))
    with read_declared(config, frame) as table:
        found = [x.tolist() for x in table.totals(queries(config))]
        assert found == slowly(table, queries(config))
    assert found[0] == 200


def test_a_person_counts_once_in_a_group_across_spellings_and_chunks():
    config = configured(person="who", max_rows_per_person=1000)
    with read_declared(config, awkward(300)) as table:
        run, inner = table._table.source.run, table._table

        def in_pieces(sql):
            return (x[i : i + 70] for x in run(sql) for i in range(0, len(x), 70))

        chunked = DeclaredTable(replace(inner, source=replace(inner.source, run=in_pieces)))
        asked = queries(config)[-2:]
        assert [x.tolist() for x in chunked.totals(asked)] == slowly(table, asked, "who")


def test_all_queries_take_one_scan():
    config, asked = configured(), []
    with read_declared(config, awkward(20)) as table:
        run, inner = table._table.source.run, table._table
        spy = replace(inner.source, run=lambda sql: asked.append(sql) or run(sql))
        DeclaredTable(replace(inner, source=spy)).totals(queries(config))
    assert [x.count(inner.source.relation) for x in asked] == [1]


def test_no_rows_give_zeros():
    config = configured()
    with read_declared(config, awkward(0)) as table:
        assert not any(x.any() for x in table.totals(queries(config)))
        assert table.totals(queries(config)[:1])[0] == 0
