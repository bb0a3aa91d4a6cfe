"""Writing the protected data, as its ordered stages: plan, check, perturb, charge, write."""

import datetime
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ConfigDict, Field

from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_inputs
from dpreport.config.gitignore import ignore_private_data
from dpreport.config.periods import check_over, for_release, worst_span
from dpreport.data.checks.preflight import preflight
from dpreport.data.declared.table import DeclaredTable, read_declared, read_header
from dpreport.data.periods import check_rows
from dpreport.errors import InputError
from dpreport.model import Location, Progress, Share, silent
from dpreport.notes import Note
from dpreport.planning.publishing import public_report
from dpreport.privacy.accountant import Accountant, Total
from dpreport.privacy.secure import SecureNoise
from dpreport.privacy.spend import Spend, spendable, total_of
from dpreport.products import catalogue
from dpreport.products.base import Product, Published, Request
from dpreport.products.plan import StagedPlan
from dpreport.release.changes import reading_digest
from dpreport.release.destination import Destination
from dpreport.release.manifest import Manifest
from dpreport.release.store import Store, settled
from dpreport.schema.table import Answers


class Export(Manifest):
    """The manifest, and what is for the steward alone and is not written with it.

    `before` and `after` are the ledger's totals under `accountant`, and `left` what can then still
    be spent. `expected` is the error to expect, and `achieved` how it turned out. `tables` are the
    noisy tables by name, less any too long to hold in memory.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    accountant: Accountant = Field(Accountant(), exclude=True)
    before: Total = Field(Total(), exclude=True)
    after: Total = Field(Total(), exclude=True)
    left: float = Field(0, exclude=True)
    expected: list[str] = Field([], exclude=True)
    achieved: list[str] = Field([], exclude=True)
    written: list[Path] = Field([], exclude=True)
    tables: dict[str, pd.DataFrame] = Field({}, exclude=True, repr=False)


def export(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    release: str,
    share: Share,
    out: Location | None = None,
    epsilon: float | None = None,
    total_epsilon: float | None = None,
    dry_run: bool = False,
    allow_no_guarantee: bool = False,
    allow_undeclared: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Export:
    """Charge the ledger, and write the protected data with a manifest beside it.

    Args:
        source: A config, or a DataFrame that `config` describes.
        config: The settings for a DataFrame.
        release: The release to charge. It must be of this same table.
        share: The way to share, such as "counts".
        out: A new .csv or .parquet file, or for several tables a folder or an .xlsx file.
        epsilon: The guaranteed ε: for each attribute that has none of its own in a way that
            protects each alone, and otherwise in all. Left out, the public snapshot advises.
        total_epsilon: What the ledger's total should rise by, in place of `epsilon`.
        dry_run: Work out the cost and the error to expect, and spend and write nothing.
        allow_no_guarantee: Allow a mechanism that promises nothing.
        allow_undeclared: Go on where much of a column falls outside its declaration, or where a
            few people lie far beyond the rest.
        progress: Called with a few words as each step begins.
        **options: The way's own, named as the command's flags are: `mechanism`, `split`, ….

    >>> table = pd.DataFrame({"ward": ["North", "South"]})
    >>> config = {"attributes": {"ward": {"categories": ["North", "South"]}}}
    >>> planned = export(
    ...     table, config=config, release="v1", share="counts", total_epsilon=1, dry_run=True
    ... )
    >>> planned.epsilon, planned.after.epsilon
    (1.0, 1.0)
    """
    settings, frame = load_inputs(source, config)
    check_over(settings := for_release(settings, release))
    product, store = catalogue.product(share), Store(settings := settled(settings, share))
    if out is None and not dry_run:
        raise InputError("An export needs --out, the place to write it. --dry-run needs none.")
    public = store.load(release, "public")
    store.check_publishable([public] if public else [])
    header = partial(read_header, settings, frame)
    given, spent = (
        _given(product, options),
        max(store.spent(), key=settings.policy.accountant.gravity),
    )
    request = Request(settings, release, public, epsilon, total_epsilon, given, header, spent)
    plan = product.plan(request)
    result = Export.of(plan, settings, share=share, release=release, date=today())
    if result.epsilon is None and not allow_no_guarantee:
        names = dict.fromkeys(x.mechanism for x in result.attributes if x.guarantee == "none")
        raise InputError(
            f"{' and '.join(names)} guarantees nothing, and would make the ledger's total "
            "unbounded. Choose another mechanism, or add --allow-no-guarantee."
        )
    if result.epsilon is None:
        # The flag overrules the default terms, but not one that somebody wrote down.
        store = Store(settings.with_defaults(total_epsilon=None, delta=None))

    destination = None if out is None else Destination(Path(out), product.several)
    with nullcontext() if dry_run else store.locked(progress):
        if destination:
            destination.check()
        if given.get("publish") and store.is_published(release):
            raise InputError(
                f'Release "{release}" is published, and never changes. Nothing was spent. Leave '
                "--publish out."
            )
        store.check_affordable(result.spend)
        result = result.replace(**totals(store, result.spend), expected=plan.expected())
        progress("Reading the table")
        columns = [x.name for x in plan.columns]
        checked = checked_table(store, frame, release, plan, columns, allow=allow_undeclared)
        with checked as (table, answers, fingerprint, losses):
            result = result.replace(expected=[*result.expected, *losses])
            if dry_run or not destination:
                return result
            tables = plan.execute(table, SecureNoise(), progress, answers)
        planned = result
        if found := plan.found(tables):
            result = result.replace(details=result.details | {"found": found})
        held = {name: x for name, x in tables.items() if isinstance(x, pd.DataFrame)}
        shown, publish = product.to_publish(request, held), bool(given.get("publish"))
        cover = (
            public_report(settings, [result.spend], store.spent(result.spend)) if publish else None
        )
        progress(f"Writing {destination.path.name}")
        with destination.described(planned):
            ignore_private_data(settings)
            store.bind(release, fingerprint)
            with store.charged(result.spend):
                if shown:
                    terms = result.model_dump(include=set(Published.model_fields) - {"tables"})
                    figures = Published(**terms, tables=shown, reading=reading_digest(settings))
                    store.keep(release, figures, published=publish)
                if cover:
                    store.cover(cover)
                destination.write(tables, result)
    written = [destination.path, destination.manifest]
    return result.replace(written=written, tables=held, achieved=plan.achieved(held))


def _given(product: Product, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: x for name, x in options.items() if x is not None}
    for name in sorted(x for x in given.keys() - product.options if given[x] is not False):
        takers = " or ".join(x.name for x in catalogue.PRODUCTS.values() if name in x.options)
        raise InputError(
            f"--{name.replace('_', '-')} "
            + (f"goes with --share {takers}." if takers else "is no option of an export.")
        )
    return given


@contextmanager
def checked_table(
    store: Store,
    frame: pd.DataFrame | None,
    release: str,
    plan: StagedPlan[Any],
    names: list[str],
    *,
    allow: bool = False,
) -> Iterator[tuple[DeclaredTable, Answers, str, list[Note]]]:
    """A table that passed every check before a spend, its totals, its fingerprint and warnings."""
    check_rows(store.config, frame)
    with read_declared(store.config, frame) as table:
        store.check_table(release, fingerprint := table.fingerprint())
        losses = preflight(table, names, allow_undeclared=allow)
        plan.check(answers := Answers(table), allow_outliers=allow)
        yield table, answers, fingerprint, losses


def today() -> str:
    return datetime.date.today().isoformat()


def totals(store: Store, *spends: Spend) -> dict[str, Any]:
    """The total that the limit holds, `before` and `after` these spends, and what is `left`."""
    accountant, population = store.config.policy.accountant, store.config.data.population
    after = worst_span(accounts := store.accounts(*spends), population, accountant)
    return {
        "accountant": accountant,
        "before": total_of(after[: len(after) - len(spends)], accountant),
        "after": total_of(after, accountant),
        "left": min(spendable(x, population, accountant) for x in accounts.values()),
    }
