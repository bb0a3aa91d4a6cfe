"""Tables of counts that an earlier export paid for, read back for synthetic rows to agree with."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dpreport.config import Config
from dpreport.config.attribute import AttributeSettings, as_number
from dpreport.config.periods import CalendarPeriod
from dpreport.model import Ints
from dpreport.products.base import PublishedTable
from dpreport.products.plan import CountTable
from dpreport.products.statistics.declaring import declare
from dpreport.schema.domain import MISSING, OTHER, Domain

# Where a bin with an open end is taken to stop.
_FAR = 1e15


def count_tables(config: Config, tables: Iterable[PublishedTable]) -> Iterator[CountTable]:
    """The plain counts of rows among the tables that the config declares as they were made."""
    for table in (x for x in tables if x.name in config.statistics):
        statistic = declare(config, table.name, config.statistics[table.name], lambda _: None)
        if not statistic.counts_rows:
            continue
        # The last row may pool the groups that were not listed, and is then no cell of the table.
        crossed = len(table.estimate) == np.prod([len(set(x)) for x in table.labels])
        pooled = (table.settings.top or not crossed) and all(x[-1] == OTHER for x in table.labels)
        rows = slice(-1 if pooled else None)
        domains, cells = {}, []
        for axis, labels in zip(statistic.axes, (x[rows] for x in table.labels), strict=True):
            if axis.column in statistic.inferred:
                domains[axis.column], at = _found(config.attribute(axis.column), labels)
            else:
                domains[axis.column], at = axis.domain, _cells(axis.domain, labels)
            cells.append(at)
        known = np.all(np.array(cells) >= 0, axis=0) if cells else np.ones(1, bool)
        own, cells = table.table[rows][known], [x[known] for x in cells]
        margin = np.maximum(own["high"] - own["estimate"], own["estimate"] - own["low"])
        shape = [x.size for x in domains.values()]
        estimates, variance = np.full(shape, np.nan), np.full(shape, np.nan)
        at = np.ravel_multi_index(cells, shape) if cells else np.zeros(1, np.int64)
        estimates.flat[at], variance.flat[at] = own["estimate"], (margin / 2) ** 2
        yield CountTable(domains, estimates, variance, statistic.where)


def _cells(domain: Domain, labels: Sequence[str]) -> Ints:
    """Each label's cell, or −1 for one that an earlier version worded otherwise."""
    cells = {label: at for at, label in enumerate(domain.labels)}
    return np.array([cells.get(x, -1) for x in labels], np.int64)


def _found(settings: AttributeSettings, labels: Sequence[str]) -> tuple[Domain, Ints]:
    """The domain that the export found for a column, as far as its labels show, and their cells."""
    named = [x for x in dict.fromkeys(labels) if x != MISSING]
    kind = settings.declared_type or "category"
    if kind == "category":
        domain = Domain.of_labels(named, settings, MISSING).with_other(settings.other or OTHER)
        return domain, _cells(domain, labels)
    spans = {x: _span(x, dated=kind == "date") for x in named}
    *inner, (start, end) = sorted(spans.values()) or [(-_FAR, _FAR)]
    cuts = {start, *(x for x, _ in inner), *(x + (kind != "real") for _, x in inner)}
    domain = Domain(kind, False, MISSING, (*sorted(cuts), end), clamps=False)
    return domain, domain.cells([spans.get(x, [np.nan])[0] for x in labels])


def _span(label: str, *, dated: bool) -> tuple[float, float]:
    """The ends of the bin that `Domain.labels` gives this name.

    >>> _span("-10 to -1", dated=False), _span("1970-02", dated=True)
    ((-10.0, -1.0), (31.0, 58.0))
    """
    if label.startswith("any "):
        return -_FAR, _FAR
    ends = re.split("–| to ", re.sub(r"^under | or \w+$", "", label))
    if dated:
        periods = [x for x in map(CalendarPeriod.named, ends) if x]
        low, high = as_number(periods[0].first), as_number(periods[-1].last)
    else:
        low, high = float(ends[0]), float(ends[-1])
    below, above = re.search("under|before", label), re.search("over|after", label)
    return -_FAR if below else float(low), _FAR if above else float(high)
