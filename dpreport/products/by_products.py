"""What follows for free from a publication's noisy results: tables of counts, and a snapshot."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dpreport.config import Config, column_key
from dpreport.config.statistics import StatisticSettings
from dpreport.errors import InputError
from dpreport.model import Floats
from dpreport.privacy.filter import Measurement
from dpreport.products.base import PublishedTable
from dpreport.products.counts.product import whole_counts
from dpreport.products.statistics.statistic import OF_ITSELF
from dpreport.schema.declared import Declared, declared_attributes
from dpreport.schema.domain import MISSING, OTHER
from dpreport.schema.snapshot import NoisyCounts
from dpreport.schema.table import HistogramQuery

# A column's name, its labels, their noisy counts, and the widest margin among those.
_Counted = tuple[str, list[str], Floats, float]


def histogram_tables(counts: pd.DataFrame, config: Config) -> list[PublishedTable]:
    """A table for each attribute in an export of counts: whole, not negative, with one total."""
    columns = {str(name): x for name, x in counts.groupby("attribute", sort=False)}
    estimates, names, tables = whole_counts([*columns.values()]), [*config.statistics], []
    for (column, own), estimate in zip(columns.items(), estimates, strict=True):
        name = f"counts-{re.sub('[^a-z0-9]+', '-', column.lower())[:50]}".rstrip("-")
        while name in map(str.lower, names):
            name += f"-{len(names)}"
        names.append(name)
        low = np.minimum(np.floor(own["low"].clip(0).to_numpy()), estimate).astype(np.int64)
        high = np.maximum(np.ceil(own["high"].to_numpy()), estimate)
        errors = (own["high"] - own["low"]) / 2 / ndtri((1 + config.policy.confidence) / 2)
        table = PublishedTable(
            name=name,
            settings=StatisticSettings(by=[column], margin=f"{OF_ITSELF:.0%}"),
            by=[column],
            labels=[own["value"].tolist()],
            estimate=estimate.tolist(),
            low=low.tolist(),
            high=[None if math.isnan(x) else int(x) for x in high],
            reliable=(np.maximum(high - estimate, estimate - low) <= OF_ITSELF * estimate).tolist(),
            se=[None if math.isnan(x) else float(f"{x:.3g}") for x in errors],
        )
        tables.append(table.coded(lambda name: config.attribute(name).labels))
    return tables


def one_column_counts(
    config: Config, tables: Sequence[PublishedTable], measurements: Sequence[Measurement]
) -> list[tuple[Declared, NoisyCounts]]:
    """The best noisy histogram of each attribute that the run counted in its declared cells."""
    confidence = config.policy.confidence
    found = [x for table in tables for x in _summed(table, bounded=bool(config.data.person))]
    # Where a person has many rows, these are of only some of them.
    for x in measurements if not config.data.person else ():
        if isinstance(x.query, HistogramQuery):
            margin = max(float(ndtri((1 + confidence) / 2)), -math.log(1 - confidence) / 2**0.5)
            margin *= math.sqrt(x.variance.max())
            found.append((x.query.column, list(x.query.domain.labels), x.counts, margin))
    best = []
    for attribute in _declared(config):
        own = (x for x in found if column_key(x[0]) == column_key(attribute.name))
        for _, labels, counts, margin in sorted(own, key=lambda x: x[3]):
            known, by_label = attribute, pd.Series(counts, labels)
            if not attribute.domain.declared:
                # A table may keep apart the blanks and the other labels, which share a cell here.
                known = attribute.with_released([x for x in labels if x not in (OTHER, MISSING)])
                rest = dict.fromkeys({OTHER, MISSING} - {*known.domain.labels}, known.domain.extra)
                by_label = by_label.rename(rest).groupby(level=0).sum()
                margin *= math.sqrt(1 + len(labels) - len(by_label))
            if sorted(cells := known.domain.labels) == sorted(by_label.index):
                noisy = NoisyCounts(
                    attribute=attribute.name,
                    labels=list(cells),
                    counts=by_label[cells].round().astype(np.int64).tolist(),
                    epsilon=0,
                    delta=0,
                    # A snapshot's noise is geometric, so this is the scale with as wide a margin.
                    scale=(margin + 0.5) / -math.log(1 - confidence),
                )
                best.append((known, noisy))
                break
    return best


def _declared(config: Config) -> Iterator[Declared]:
    for name in config.attributes:
        with suppress(InputError):
            yield from declared_attributes(config, "a public site", name.__eq__)


def _summed(table: PublishedTable, *, bounded: bool) -> Iterator[_Counted]:
    """A count of all rows, added up over all of its columns but each one."""
    settings = table.settings
    plain = settings.statistic == "count" and settings.unit == "rows"
    if not plain or settings.where or settings.weighted_by:
        return
    # The last row may pool cells that were not listed, whose rows no one column can claim.
    whole = len(table.estimate) == math.prod(len(set(x)) for x in table.labels)
    if not whole and all(x[-1] == OTHER for x in table.labels):
        return
    estimate, low, high = (np.array(x, np.float64) for x in (table.estimate, table.low, table.high))
    if np.isnan(margins := np.maximum(high - estimate, estimate - low)).any():
        return
    # Noise partly cancels out, but what bounding a person's rows removed adds up.
    power = 1 if bounded else 2
    for column, labels in zip(table.by, table.labels, strict=True):
        groups, names = pd.factorize(np.array(labels, dtype=object))
        margin = np.bincount(groups, margins**power).max() ** (1 / power)
        yield (
            column,
            names.tolist(),
            np.bincount(groups, estimate).astype(np.float64),
            float(margin),
        )
