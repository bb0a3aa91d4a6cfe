"""Any small table with any settings is counted in full, or refused with a message."""

import csv
import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpreport.data.cells import Format
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling.table import read_table
from dpreport.errors import InputError
from tests.data.tables import configure

AWKWARD = ["", " ", "NA", "?", "1,234", "1.234", "03/04/2024", "007", "Total", "1e999", '"', "a\nb"]
KINDS = [
    st.integers(-(10**16), 10**16).map(str),
    st.integers(0, 5).map(str),
    st.floats().map(repr),
    st.dates().map(str),
    st.text(st.characters(exclude_categories=["Cs"]), max_size=4),
]
CELLS = st.one_of(st.sampled_from(AWKWARD), *KINDS)
SETTINGS = st.sampled_from(
    [
        *({"type": x} for x in ("integer", "real", "date", "category")),
        *({}, {}, {"role": "ignore"}, {"bounds": [0, 3]}, {"bins": 3}, {"bins": "sturges"}),
        *({"categories": ["1", "na"]}, {"keep_commonest": 1}, {"fill": 2}, {"fill": "x"}),
        *({"match_case": True}, {"date_format": "%d/%m/%Y"}),
    ]
)
DATA = st.fixed_dictionaries(
    {"open": st.booleans()},
    optional={
        "missing": st.just(["?"]),
        "decimal": st.sampled_from(".,"),
        "drop_incomplete": st.just(True),
        "person": st.just("b"),
    },
)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 14))
    kinds = [draw(st.sampled_from([CELLS, *KINDS])) for _ in "ab"]
    return list(zip(*(draw(st.lists(x, min_size=rows, max_size=rows)) for x in kinds), strict=True))


@pytest.mark.slow
@settings(max_examples=40)
@given(tables(), SETTINGS, DATA)
def test_every_row_lands_in_one_cell_or_the_table_is_refused(tmp_path_factory, rows, a, data):
    text = io.StringIO()
    csv.writer(text).writerows([("a", "b"), *rows])
    path = tmp_path_factory.getbasetemp() / "property.csv"
    path.write_bytes(text.getvalue().encode())
    try:
        with read_table(*configure(path, {"a": a}, **data)) as table:
            found = table.marginals
            names = [x.name for x in found.attributes]
            joint = table.joint(names, at_most=100) if names else None
    except InputError:
        return
    assert "NaN" not in found.profile.model_dump_json()
    if not {"person", "drop_incomplete"} & set(data):
        assert found.profile.rows == sum(any(x.strip() for x in row) for row in rows)
    for x in found.attributes:
        assert sum(x.histogram().counts) == x.rows == found.profile.rows
        assert x.domain.tally(joint.values[x.name], joint.counts).tolist() == x.counts.tolist()


@settings(max_examples=15)
@given(st.lists(CELLS, min_size=1), st.sampled_from(["integer", "real", "date", "category"]))
def test_declared_counts_equal_those_of_each_cell_read_alone(texts, kind):
    alone = [np.asarray(Format(kind, frozenset()).parse(pd.Series([x])))[0] for x in texts]
    with read_declared(*configure(pd.DataFrame({"a": texts}), {"a": {"type": kind}})) as table:
        found = table.labels(["a"])["a"]
    plain = Counter(None if pd.isna(x) else x for x in alone)
    assert found == plain
