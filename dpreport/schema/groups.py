"""What the config says of a statistic's groups: which can exist, and their columns' headings."""

from collections.abc import Sequence

import numpy as np

from dpreport.config import Config, column_key
from dpreport.config.tables import PublicTable
from dpreport.model import Bools
from dpreport.schema.queries import Axis


def possible_groups(config: Config, axes: Sequence[Axis]) -> Bools:
    """Which groups a row can be in, with a dimension for each axis. No private row is consulted.

    Columns of one public table come only in its combinations, so no town is in the wrong county.
    A row with no match has blanks there, beside whatever key it has.
    """
    possible = np.ones([x.size for x in axes], np.bool_)
    for table in config.public_tables:
        own = [_is_of(x, table) for x in axes]
        if sum(own) > 1:
            found = _combinations(table, [x for x, mine in zip(axes, own, strict=True) if mine])
            possible &= np.expand_dims(found, [i for i, mine in enumerate(own) if not mine])
    return possible


def _is_of(axis: Axis, table: PublicTable) -> bool:
    values = table.values.get(column_key(axis.column))
    return values is not None and axis.domain.numeric == (values.dtype.kind == "f")


def _combinations(table: PublicTable, axes: Sequence[Axis]) -> Bools:
    # Each axis has one place more, at −1, for the values that it shows in no group.
    found = np.zeros([x.size + 1 for x in axes], np.bool_)
    groups = [x.groups(table.values[column_key(x.column)]) for x in axes]
    found[tuple(groups)] = True
    unmatched = []
    for axis, held in zip(axes, groups, strict=True):
        domain = axis.domain
        places = axis.groups([np.nan] if domain.numeric else np.array([None], object))
        if column_key(axis.column) in table.keys:
            # Only a whole key's own label is sure to match.
            exact = len(table.keys) == 1 and not (domain.numeric or domain.generalised)
            unlisted = axis.groups(np.array(["\0"], object)) if exact else places
            free = np.setdiff1d(np.arange(axis.size), held if exact else [])
            places = np.concatenate([places, unlisted, free])
        unmatched.append(places)
    found[np.ix_(*unmatched)] = True
    return found[(slice(-1),) * len(axes)]


def level_heading(config: Config, column: str, level: int | None) -> str:
    """A column's heading at this level of its hierarchy, or else at its attribute's level."""
    settings = config.attribute(column)
    level = settings.level if level is None else level
    named = [column, *(settings.level_names or ())]
    return named[level] if level < len(named) else f"{column}_level_{level}"
