"""Carrying out the plan, as its ordered stages: plan, check, run, charge and store, render."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ConfigDict, Field

from dpreport.commands.build import Output
from dpreport.commands.export import checked_table, today, totals
from dpreport.config import DEFAULT_CONFIG, Config, ConfigLike, load_inputs
from dpreport.config.gitignore import ignore_private_data
from dpreport.config.periods import check_over, for_release
from dpreport.data.declared.table import read_header
from dpreport.durable import write_whole
from dpreport.errors import InputError, noting
from dpreport.model import Location, Model, Progress, Share, silent
from dpreport.planning.analysis import check_settings
from dpreport.planning.publishing import outlook_of, public_report
from dpreport.privacy.accountant import Accountant, Total
from dpreport.privacy.secure import SecureNoise
from dpreport.privacy.spend import Spend
from dpreport.products import catalogue
from dpreport.products.base import Published, PublishedTable, Request
from dpreport.products.by_products import histogram_tables
from dpreport.products.publication import Outcome, PublicationPlan, publishable
from dpreport.products.statistics.reused import count_tables
from dpreport.release.changes import check_as_published, reading_digest, shows_statistics
from dpreport.release.evidence import evidence
from dpreport.release.manifest import promise
from dpreport.release.store import Store, settled
from dpreport.release.workflow import workflow
from dpreport.results import Report
from dpreport.results.outlook import Outlook
from dpreport.spreadsheet import to_csv
from dpreport.wording import epsilon

WORKFLOW = "_pages.yml"


class Publication(Model):
    """What `publish` did, or on a `dry_run` would do.

    `epsilon` is what this call spends, and `outlook` is None where that is nothing. `before` and
    `after` are the total that the limit holds, and `left` is what can then still be spent. It has
    `reused` an export's statistics, if one had paid for them. `left_out` are the planned products
    that no site shows. `report` is the stored release, and `tables` are its figures by name.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    release: str
    dry_run: bool = False
    epsilon: float = 0
    promise: str = ""
    outlook: Outlook | None = None
    accountant: Accountant
    before: Total
    after: Total
    left: float
    reused: bool = False
    left_out: list[Share] = []
    expected: list[str] = []
    achieved: list[str] = []
    site: Path | None = None
    workflow: Path | None = None
    report: Report | None = Field(None, repr=False)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        published = self.report.published if self.report else []
        return {table.name: table.table for x in published for table in x.tables}


def publish(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    release: str,
    out: Location | None = "public",
    dry_run: bool = False,
    allow_undeclared: bool = False,
    progress: Progress = silent,
) -> Publication:
    """Carry out the plan for one charge, store its results, and write the public site.

    A release that is already published is shown as it was stored, and the table is not read.

    Args:
        source: A config, or a DataFrame that `config` describes.
        config: The settings for a DataFrame.
        release: The release's name. With `data.period`, that of its period, such as "2026-Q1".
        out: The folder for the site. None writes no site.
        dry_run: Make every check and work out the cost, and spend and write nothing.
        allow_undeclared: Go on where much of a column falls outside its declaration.
        progress: Called with a few words as each step begins.

    >>> table = pd.DataFrame({"ward": ["North", "South"] * 500})
    >>> wards = {"ward": {"categories": ["North", "South"]}}
    >>> config = {"attributes": wards, "statistics": {"stays": {"by": ["ward"]}}}
    >>> publish(table, config=config, release="v1", dry_run=True).after.epsilon
    1.0
    """
    settings, frame = load_inputs(source, config)
    check_over(settings := for_release(settings, release))
    store = Store(settings := settled(settings))
    store.check_name(release)
    with nullcontext() if dry_run else store.locked(progress):
        site = Output(store, "public", out, None)
        job = _Publisher(settings, frame, store, release, dry_run, allow_undeclared, progress)
        done = job.finish()
        if dry_run:
            return done
        report, file = store.load(release, "public"), store.folder / WORKFLOW
        assert report
        again = "Running this again writes its pages, and costs nothing."
        with noting(f'Release "{release}" is published. {again}'):
            if not file.exists():
                write_whole(file, workflow(settings.file))
            site.write(report, progress)
    return done.replace(report=report, site=site.site, workflow=file)


@dataclass(frozen=True)
class _Publisher:
    """What is still to be done for one release."""

    config: Config
    frame: pd.DataFrame | None
    store: Store
    release: str
    dry_run: bool
    allow_undeclared: bool
    progress: Progress

    def finish(self) -> Publication:
        config, store, release = self.config, self.store, self.release
        planned, stored = catalogue.planned(config), store.stored(release, "public")
        shares, own = publishable(planned), [x for x in store.ledger() if x.release == release]
        paid, shown = store.is_published(release), store.published(release)
        if paid and not (stored and shown) and not self.dry_run:
            raise InputError(
                f'The ledger has charged for release "{release}", and {store.folder / release} '
                "lacks its results. Nothing was spent. Restore them from version control."
            )
        check_as_published(store, release)
        done = Publication(
            release=release,
            dry_run=self.dry_run,
            left_out=[x for x in planned if x not in shares],
            **totals(store),
        )
        if paid:
            return done
        if not shares:
            raise InputError(
                f"{config.at('policy', 'plan')}: the config asks for nothing that a site can show, "
                "and a release goes by the config alone. Declare a statistic, or under [policy] "
                'write plan = ["synthetic"] or ["counts"]. For records, use `dpreport export`.'
            )
        check_settings(config)
        kept = [x for x in store.unpublished(release) if shows_statistics([x], config)]
        kept = kept[-1:] if "statistics" in shares and not shown else []
        if "statistics" in shares and (shown or kept):
            shares.remove("statistics")
            done = done.replace(reused=not stored or bool(kept))
        exports = [x for x in own if x.share == "statistics"] if shown or kept else []
        if shares:
            return done.replace(**self._run(shares, exports, [*shown, *kept], kept))
        if not self.dry_run:
            tables = [y for x in (*shown, *kept) for y in x.tables]
            report = None if stored else self._report(exports, tables)
            for figures in kept:
                store.keep(release, figures, published=True)
            if report:
                store.save(report)
        return done

    def _run(
        self,
        shares: Sequence[Share],
        exports: Sequence[Spend],
        free: Sequence[Published],
        kept: Sequence[Published],
    ) -> dict[str, Any]:
        """Run these products, and store them with the figures that were `kept` from an export."""
        config, store, release = self.config, self.store, self.release
        plan = PublicationPlan.of(config, shares, cache(partial(read_header, config, self.frame)))
        if "synthetic" in shares:
            earlier = count_tables(config, (y for x in free for y in x.tables))
            plan = replace(plan, earlier=list(earlier))
        spend = plan.spend(config, release, today())
        store.check_affordable(spend)
        outlook = outlook_of(plan, config, release, store.spent(spend), [*store.ledger(), spend])
        words = promise(plan.loss, config.data.unit)
        found = {"epsilon": plan.epsilon, "promise": words, "outlook": outlook}
        found |= totals(store, spend)
        self.progress("Reading the table")
        allow = self.allow_undeclared
        checked = checked_table(store, self.frame, release, plan, plan.names, allow=allow)
        with checked as (table, answers, fingerprint, losses):
            if self.dry_run:
                return found | {"expected": [*_expected(plan, plan.parts), *losses]}
            self.progress("Attacking the samplers")
            evidence()
            outcome = plan.execute(table, SecureNoise(), self.progress, answers)
        # Until it is charged the noise stays in memory and shows in no message.
        tables, rows, achieved = self._results(plan, outcome)
        figures = Published(
            **spend.model_dump(include={"date", "epsilon", "delta", "unit"}),
            confidence=config.policy.confidence,
            rows_per_person=config.data.cap,
            promise=words,
            tables=tables,
            reading=reading_digest(config),
        )
        report = None
        if not store.stored(release, "public"):
            tables = [y for x in (*free, figures) for y in x.tables]
            report = self._report([*exports, spend], tables, outcome).replace(outlook=outlook)
        self.progress("Storing the release")
        ignore_private_data(config)
        store.bind(release, fingerprint)
        store.publish(spend, [*kept, figures], rows, report)
        # No noisy result says how good synthetic rows are, so what was expected of them stands.
        synthetic = _expected(plan, {"synthetic"} & {*plan.parts})
        return found | {"expected": synthetic, "achieved": [*achieved, *losses]}

    def _results(
        self, plan: PublicationPlan, outcome: Outcome
    ) -> tuple[list[PublishedTable], bytes | None, list[str]]:
        """A run's tables, its synthetic rows as CSV, and lines on how it turned out."""
        tables, rows, achieved = list[PublishedTable](), None, []
        for share, found in outcome.tables.items():
            held = {k: x if isinstance(x, pd.DataFrame) else pd.concat(x) for k, x in found.items()}
            achieved += plan.parts[share].achieved(held)
            if share == "synthetic":
                rows = to_csv(held[share])
            elif share == "counts":
                tables += histogram_tables(held[share], self.config)
            else:
                tables += catalogue.PRODUCTS[share].to_publish(Request(self.config), held)
        return tables, rows, achieved

    def _report(
        self, own: Sequence[Spend], tables: Sequence[PublishedTable], outcome: Outcome | None = None
    ) -> Report:
        if not own:
            raise InputError(
                f'The ledger lacks the export of release "{self.release}", so its total is too '
                "low. Restore it from version control or a backup."
            )
        self.progress("Running the experiments on the noisy counts")
        spent = self.store.spent(*own[-1:]) if outcome else self.store.spent()
        report = public_report(self.config, own, spent, tables, outcome)
        return report.replace(evidence=list(evidence()))


def _expected(plan: PublicationPlan, shares: Iterable[Share]) -> list[str]:
    """The error to expect of these products, from the config alone."""
    lines = []
    for share in shares:
        if share == "synthetic":
            lines.append(
                f"Synthetic rows get ε = {epsilon(plan.parts[share].cost.epsilon)}. Their page in "
                "`dpreport build`'s report says how close they come at that ε."
            )
        lines += plan.parts[share].expected()
    return lines
