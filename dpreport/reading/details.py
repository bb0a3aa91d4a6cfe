"""What a cell's text holds beyond its parsed value. It can still single somebody out."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dpreport.attributes.labels import label_key
from dpreport.attributes.table import Joint
from dpreport.model import Bools
from dpreport.reading.cells import Format, without_time
from dpreport.reading.joint import JointReader, Parser


def detail_parser(form: Format, labels: Collection[str]) -> Parser:
    """0 where reading drops nothing, and else a hash of the text. `labels` are as usually spelt."""

    def details(cells: "pd.Series[str]") -> "pd.Series[float]":
        codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
        texts = form.trim(distinct.tolist())
        # A float holds 52 bits exactly.
        hashes = 1.0 + (pd.util.hash_array(np.array(texts, dtype=object)) >> np.uint64(12))
        return pd.Series((hashes * _drops(form, texts, labels))[codes])

    return details


def _drops(form: Format, texts: Sequence[str], labels: Collection[str]) -> Bools:
    written = np.array([bool(x) for x in texts], dtype=bool)
    if form.type == "category":
        # A code book's word for a code is no other spelling of it.
        own = [label_key(x, match_case=form.match_case) for x in texts]
        same = zip(texts, own, form.keys(texts), strict=True)
        return np.array([x not in labels and key == read for x, key, read in same], dtype=bool)
    numbers = form.numbers(texts)
    if form.type != "date":
        return np.asarray(written & (numbers != replace(form, type="real").numbers(texts)))
    # A time can be written with no colon only where the format says so. Midnight adds nothing.
    bare = bool(re.search("%[HI](?!:)", form.date_format or ""))
    timed = [bare or bool(re.search("[1-9]", x[len(without_time(x)) :])) for x in texts]
    return np.asarray(written & (np.isnan(numbers) | np.array(timed, dtype=bool)))


def held(reader: JointReader, details: dict[str, Parser], at_most: int) -> Joint:
    """The reader's columns with these details, by person where one may have several rows."""
    # No column's name starts with a space.
    more = {f" {name}": (reader.columns[name][0], parse) for name, parse in details.items()}
    both = replace(reader, columns={**reader.columns, **more})
    several = reader.table.person is not None and reader.table.config.data.max_rows_per_person > 1
    joint = both.by_person(at_most) if several else both.joint(at_most)
    dropped = joint.values[list(more)].set_axis(list(details), axis="columns")
    return replace(joint, values=joint.values[list(reader.columns)], details=dropped)
