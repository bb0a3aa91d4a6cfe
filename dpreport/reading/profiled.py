"""Reading for the internal site, which may infer whatever the config leaves open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from dpreport.attributes.labels import label_key
from dpreport.attributes.table import Joint
from dpreport.config import Config, column_key
from dpreport.config.data import Data
from dpreport.errors import InputError
from dpreport.model import Progress, silent
from dpreport.reading.cells import Format
from dpreport.reading.declared import DeclaredTable
from dpreport.reading.details import detail_parser, held
from dpreport.reading.joint import JointReader, Parser
from dpreport.reading.selection import checked_table
from dpreport.reading.survey import surveyed
from dpreport.sources import open_source
from dpreport.sources.table import Table


class ProfiledTable:
    """A table that has been counted, and stays open as `Rows`."""

    def __init__(self, table: Table) -> None:
        self._survey, self.marginals = surveyed(table)
        self._table = self._survey.table

    @cached_property
    def fingerprint(self) -> str:
        """It takes a pass over the table, so ask while the table is open."""
        return self._table.fingerprint()

    @property
    def formats(self) -> dict[str, Format]:
        """How each attribute's cells were read."""
        return {x.profile.name: x.format for x in self._survey.columns.values() if x.attribute}

    @property
    def decimal_mark(self) -> str | None:
        return self._survey.inspection.decimal_mark

    def check_declared(self) -> None:
        """Refuse, as a release would, if the config misreads a column that it declares."""
        self._survey.inspection.refuse()

    @property
    def cells(self) -> DeclaredTable:
        return DeclaredTable(self._table, {i: x.format for i, x in self._survey.columns.items()})

    def joint(self, names: Sequence[str], *, at_most: int) -> Joint:
        return self._reader(names).joint(at_most)

    def held(self, names: Sequence[str], *, at_most: int, detailed: Sequence[str] = ()) -> Joint:
        columns = {x.profile.name: x for x in self._survey.columns.values()}
        details = {x: detail_parser(columns[x].format, set(columns[x].labels)) for x in detailed}
        return held(self._reader(names), details, at_most)

    def sample(self, names: Sequence[str], size: int) -> pd.DataFrame:
        return self._reader(names).sample(size)

    def protected(self, path: Path, names: Sequence[str], *, at_most: int) -> Joint:
        config = self._table.config
        data = Data(path=path, missing=config.data.missing)
        with open_source(data) as source:
            table = Table(source, Config(seed=config.seed, data=data))
            missing = {"", *(x.strip() for x in data.missing)}

            def trimmed(cells: "pd.Series[str]") -> "pd.Series[str]":
                texts = cells.str.strip()
                return texts.mask(texts.isin(missing))

            person = config.data.person
            if person and column_key(person) in map(column_key, source.header):
                names = [*names, person]
            columns = {name: (source.column(name, "protected"), trimmed) for name in names}
            if not (rows := table.size(table.kept)):
                raise InputError(f"{path} has no rows.")
            return JointReader(table, columns, rows).joint(at_most)

    def _reader(self, names: Sequence[str]) -> JointReader:
        positions = {name: self._table.source.column(name, "attributes") for name in names}
        columns = {name: (i, self._parser(i)) for name, i in positions.items()}
        return JointReader(self._table, columns, self.marginals.profile.rows)

    def _parser(self, position: int) -> Parser:
        column = self._survey.columns[position]
        form = column.format
        if form.type != "category":
            return lambda cells: pd.Series(form.parse(cells), dtype=np.float64)
        # The config's spelling of a label comes before the table's.
        listed = self._table.config.attribute(column.profile.name).declared_categories
        spelling = {label_key(x, match_case=form.match_case): x for x in [*column.labels, *listed]}

        def labels(cells: "pd.Series[str]") -> "pd.Series[str]":
            keys = pd.Categorical(form.parse(cells))
            spelt = np.array([*(spelling.get(x, x) for x in keys.categories), None], dtype=object)
            return pd.Series(spelt[keys.codes], dtype="str")

        return labels


@contextmanager
def read_table(
    config: Config, frame: pd.DataFrame | None = None, progress: Progress = silent
) -> Iterator[ProfiledTable]:
    """Count the config's table, or `frame` in its place."""
    progress("Reading the table")
    with open_source(config.data, frame) as source:
        yield ProfiledTable(checked_table(source, config))
