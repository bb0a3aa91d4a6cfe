"""Auditing a table that someone else made, as its stages: check, match, attack, score, render."""

import datetime
from dataclasses import replace
from importlib.metadata import version
from os import PathLike

import numpy as np
import pandas as pd

from dpreport.auditing.attacks import measure_leaks
from dpreport.auditing.comparison import Comparison
from dpreport.auditing.contest import Leaks
from dpreport.auditing.holdout import drifted, was_seen
from dpreport.auditing.matching import Given, compare
from dpreport.auditing.result import Audit, ColumnMatch, CopiedRow, Described, Grouping
from dpreport.config import Config, ConfigLike, column_key, load_config, load_inputs
from dpreport.config.gitignore import ignore_private_data
from dpreport.errors import InputError, suggest
from dpreport.metrics.usefulness import usefulness
from dpreport.model import RARE, Location, Progress, silent
from dpreport.site.audit import write_audit
from dpreport.site.folder import checked_outputs


def audit(
    original: ConfigLike | pd.DataFrame,
    shared: Location | pd.DataFrame,
    *,
    holdout: Location | pd.DataFrame | None = None,
    config: ConfigLike | None = None,
    out: Location | None = "site",
    single_file: Location | None = None,
    predict: str | None = None,
    show_rows: bool = False,
    progress: Progress = silent,
) -> Audit:
    """Measure how useful a shared table is and whether it leaks, and write a confidential page.

    Args:
        original: The real table: a config, a data file or a DataFrame.
        shared: The table to judge, with some of the original's columns: a data file, a DataFrame,
            or a config whose `[data]` says how to read it.
        holdout: Real rows that the shared table's maker never saw, given in the same ways.
            Without them only copies are looked for.
        config: Describes `original` where that is a DataFrame.
        out: The folder for `index.html` and `audit.csv`, or None to write no site.
        single_file: Where to write the page as one HTML file too.
        predict: The column for the model to predict. Unset, it is a sensitive one if there is one.
        show_rows: Show a few copied rows beside the real ones, as `data.show_rows` does.
        progress: Is told of each step as it begins.

    Returns:
        What the page shows. Its `verdict` is `leak`, `incomplete`, `no-evidence` or
        `not-measured`.

    Raises:
        InputError: No column can be compared, or the holdout overlaps the original.

    >>> rng = np.random.default_rng(0)
    >>> rows = pd.DataFrame(rng.integers(100, size=(600, 4)), columns=["a", "b", "c", "d"])
    >>> original, holdout, fresh = rows[:200], rows[200:400], rows[400:]
    >>> audit(original, fresh, holdout=holdout, out=None).verdict
    'no-evidence'
    >>> mixed = pd.concat([original[:50], fresh[50:]])
    >>> found = audit(original, mixed, holdout=holdout, out=None)
    >>> found.verdict, found.leaks.overall("copies").value
    ('leak', 0.25)
    """
    config, frame = load_inputs(original, config)
    site, single = checked_outputs(out, single_file, "audit")
    real = Given(_name(config, frame, "the original"), config, frame, config.file is not None)
    made = _given(shared, config.for_shared(), "the shared table")
    control = None if holdout is None else _given(holdout, config, "the holdout")

    for private in filter(None, (real, control) if site or single else ()):
        ignore_private_data(private.config)

    rng = np.random.default_rng(config.seed)
    found = compare(real, made, control, rng, progress)
    tables, target = found.tables, _target(found, predict)

    def attacked() -> Leaks:
        # A generator of their own makes the attacks that need no holdout the same with one.
        own = np.random.default_rng(config.seed)
        return measure_leaks(tables, own, generalised=found.generalised, progress=progress)

    leaks = attacked()
    if seen := found.holdout_seen or (not found.generalised and was_seen(tables, leaks, rng)):
        # Its people are then as exposed as the original's, and there is no control.
        tables = replace(tables, members=len(tables.people))
        leaks = attacked()
    show_rows = show_rows or config.data.show_rows
    progress("Scoring usefulness")
    scores = (
        usefulness(found.real, tables.members, found.shared, target, rng) if tables.names else None
    )
    result = Audit(
        version=version("dpreport"),
        date=datetime.date.today().isoformat(),
        seed=config.seed,
        original=Described(name=real.name, rows=found.tables.members),
        shared=Described(name=made.name, rows=tables.shared.shape[1]),
        holdout=Described(name=control.name, rows=found.tables.outsiders) if control else None,
        holdout_seen=seen,
        columns=[_settled(x, leaks) for x in found.columns],
        drifted=drifted(found.real, tables),
        usefulness=scores,
        leaks=leaks,
        examples=[_example(found, *x) for x in leaks.examples if show_rows],
        grouping=found.grouping if show_rows else _without_rows(found.grouping),
    )
    progress("Writing the page")
    write_audit(result, site, single)
    return result


def _name(config: Config, frame: pd.DataFrame | None, otherwise: str) -> str:
    if frame is not None:
        return otherwise
    return config.data.path.name if config.data.path else config.data.table or otherwise


def _given(table: Location | pd.DataFrame, like: Config, role: str) -> Given:
    """A file or DataFrame is read as `like` reads its own. A config speaks for itself."""
    elsewhere = dict.fromkeys(("path", "url", "table", "sheet", "rows"))
    if isinstance(table, pd.DataFrame):
        return Given(role, like.replace(data=like.data.replace(**elsewhere)), table)
    if not isinstance(table, str | PathLike):
        raise InputError(f"Give {role} as a path or a DataFrame, not a {type(table).__name__}.")
    config = load_config(table)
    if not (configured := config.file is not None):
        config = like.replace(data=like.data.replace(**elsewhere | {"path": config.data.path}))
    return Given(_name(config, None, role), config, None, configured)


def _target(found: Comparison, predict: str | None) -> str | None:
    compared = [x for x in found.columns if x.fate == "compared"]
    if predict is None:
        return next((x.name for x in compared if x.role == "sensitive"), None)
    for column in compared:
        if column_key(column.name) == column_key(predict):
            return column.name
    hint = suggest(predict, [x.name for x in compared])
    raise InputError(f'--predict: "{predict}" is not among the columns compared. {hint}')


def _settled(column: ColumnMatch, leaks: Leaks) -> ColumnMatch:
    """Numbers that count up are identifiers after all, if they lead to their owners' values."""
    real = any(x.attack == "identifier" and x.columns == [column.name] for x in leaks.findings)
    return column.replace(fate="identifier") if real else column


def _without_rows(grouping: Grouping | None) -> Grouping | None:
    """To describe a group of very few people is to show their rows."""
    return grouping and grouping.replace(
        described=[x for x in grouping.described if x.people >= RARE]
    )


def _example(found: Comparison, shared: int, original: int) -> CopiedRow:
    return CopiedRow(
        shared={name: x.at(shared) for name, (_, x) in found.texts.items()},
        original={name: x.at(original) for name, (x, _) in found.texts.items()},
    )
