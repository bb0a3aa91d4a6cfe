"""The main job, as its ordered stages: check, read, analyse, store, render."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from os import PathLike
from pathlib import Path
from typing import get_args

import pandas as pd

from dpreport.commands.drafting import DraftPeriod
from dpreport.commands.export import checked_table, today
from dpreport.config import DEFAULT_CONFIG, Config, ConfigLike, load_config, load_inputs
from dpreport.config.gitignore import ignore_private_data
from dpreport.config.periods import check_over, for_release, period_of
from dpreport.data.checks.preflight import preflight
from dpreport.data.declared.table import read_header
from dpreport.data.periods import check_rows
from dpreport.data.profiling.table import ProfiledTable, read_table
from dpreport.errors import InputError, noting
from dpreport.model import Audience, Location, Progress, silent
from dpreport.planning.analysis import analyse, check_settings
from dpreport.planning.publishing import with_outlook
from dpreport.privacy.secure import SecureNoise
from dpreport.privacy.spend import Spend
from dpreport.products.counts.snapshot import SnapshotPlan, estimate_marginals, snapshot_cost
from dpreport.products.publication import PublicationPlan
from dpreport.release.changes import (
    changed_settings,
    check_as_published,
    check_unchanged,
    inputs_digest,
    shows_statistics,
)
from dpreport.release.evidence import evidence
from dpreport.release.store import Store, settled
from dpreport.results import DRAFT, Report
from dpreport.schema.table import Answers
from dpreport.site.folder import checked_outputs
from dpreport.site.history import Account
from dpreport.site.writing import write_single_file, write_site

# The settings that say what a release publishes.
_PLAN = (
    "data",
    "attributes",
    "statistics",
    "policy.plan",
    "policy.release_epsilon",
    "policy.release_weights",
)


def build(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    out: Location | None = "site",
    release: str | None = None,
    audience: Audience = "internal",
    confirm_open: bool = False,
    allow_undeclared: bool = False,
    single_file: Location | None = None,
    progress: Progress = silent,
) -> Report:
    """Run the experiments on a table, write the site, and return what it shows.

    Args:
        source: A config, a data file, or a DataFrame.
        config: The settings for a DataFrame: a path, or a dictionary.
        out: The folder for the site. None writes no site.
        release: Store the results beside the config under this name. They never change.
        audience: "internal", or "public", which charges the ledger for a noisy snapshot.
        confirm_open: Confirm that a table with `data.open` really is public.
        allow_undeclared: Take a snapshot where much of a column falls outside its declaration, or
            where a few people would put a count far off.
        single_file: Also write the report as one HTML file here.
        progress: Called with a few words as each step begins.

    >>> table = pd.DataFrame({"ward": ["North", "South"] * 500})
    >>> report = build(table, config={"experiments": {"counts": {"kind": "counts"}}}, out=None)
    >>> [(x.attribute, x.share, x.verdict) for x in report.recommendations]
    [('ward', 'counts', 'ok')]
    """
    config, frame = load_inputs(source, config)
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() != ".toml":
        # A bare data file declares nothing, so this title can never reach a public site.
        config = config.replace(title=f"{config.title}: {Path(source).name}")
    drafted = None
    if release is not None:
        check_over(config := for_release(config, release))
    elif config.data.period:
        drafted = DraftPeriod.of(config, frame)
        config = for_release(config, drafted.period.name)
    store = Store(config := settled(config))
    if audience == "public":
        _check_public(config, release, confirm_open)
    site = Output(store, audience, out, single_file)
    check_settings(config)
    if (out, single_file, release) != (None, None, None):
        ignore_private_data(config)
    job = _Builder(config, frame, store, audience, allow_undeclared, progress)
    if release is None:
        report = drafted.noted(job.draft()) if drafted else job.draft()
        site.write(report, progress)
        return report
    store.check_name(release)
    with store.locked(progress):
        private = audience == "public" and not config.data.open
        report = job.from_snapshot(release) if private else job.from_rows(release)
        report = report.replace(published=store.published(release))
        charged = ", and the ledger keeps the charge for its snapshot" if report.snapshot else ""
        again = "Running this again writes its pages, and costs nothing."
        with noting(f'Release "{release}" is stored{charged}. {again}'):
            site.write(report, progress)
    return report


def render(
    config: ConfigLike = DEFAULT_CONFIG,
    *,
    out: Location = "site",
    audience: Audience = "internal",
    single_file: Location | None = None,
) -> list[Report]:
    """Rebuild the site from the stored releases alone, and return them, oldest first.

    Args:
        config: The config beside which the releases are stored. Its data is not read.
        out: The folder for the site.
        audience: Whose releases to show: "internal" or "public".
        single_file: Also write the newest as one HTML file here.

    >>> render({}, out="site")
    Traceback (most recent call last):
    dpreport.errors.InputError: releases holds no internal release. ...
    """
    store = Store(settled(load_config(config)))
    store.recover()
    site = Output(store, audience, out, single_file)
    if not (reports := store.reports(audience)):
        raise InputError(
            f"{store.folder} holds no {audience} release. Check --audience, or make one with "
            f"`dpreport {'publish' if audience == 'public' else 'build'} --release NAME`."
        )
    site.write(reports[-1], silent)
    return reports


@dataclass(frozen=True)
class _Builder:
    """The three ways to a report."""

    config: Config
    frame: pd.DataFrame | None
    store: Store
    audience: Audience
    allow_undeclared: bool
    progress: Progress

    def draft(self) -> Report:
        with read_table(self.config, self.frame, self.progress) as table:
            return self._analyse(table, DRAFT).replace(audience=self.audience)

    def from_rows(self, release: str) -> Report:
        """A release of the true counts: an internal one, or any of open data."""
        check_rows(self.config, self.frame)
        with read_table(self.config, self.frame, self.progress) as table:
            if stored := self.store.stored(release, self.audience):
                check_unchanged(stored, self.config, table.fingerprint)
                return stored.report
            self.store.check_table(release, table.fingerprint)
            report = self._analyse(table, release)
            report = self._named(report, release, fingerprint=table.fingerprint)
        self.progress("Storing the release")
        self.store.save(report, inputs_digest(self.config))
        return report

    def from_snapshot(self, release: str) -> Report:
        """A public release of private data. The rows reach it through its plan alone."""
        if report := self.store.load(release, "public"):
            return report
        plan = SnapshotPlan.of(self.config, partial(read_header, self.config, self.frame))
        spend = plan.spend(release, today(), self.config)
        self.store.check_affordable(spend)
        self.progress("Taking the noisy snapshot")
        allow = self.allow_undeclared
        checked = checked_table(self.store, self.frame, release, plan, plan.names, allow=allow)
        with checked as (table, _, fingerprint, _):
            snapshot = plan.execute(table, SecureNoise())
        # Until it is charged the noise stays in memory and shows in no message. So a build that
        # is stopped during the experiments has released nothing, and costs nothing.
        self.progress("Running the experiments on the snapshot")
        marginals = estimate_marginals(plan.attributes, snapshot)
        spent, exported = self.store.spent(spend), self._exported(release)
        report = analyse(self.config, marginals, None, spent=spent, exported=exported)
        report = self._named(report, release, snapshot=snapshot)
        self.progress("Storing the release")
        self.store.bind(release, fingerprint)
        with self.store.charged(spend):
            self.store.save(report)
        return report

    def _analyse(self, table: ProfiledTable, release: str) -> Report:
        table.check_declared()
        config, ledger = self.config, self.store.ledger()
        done = self._published_as(table, release)
        paid = any((x.what, x.release) == ("snapshot", release) for x in ledger)
        spent, exported = self.store.spent(), self._exported(done or release)
        # Each takes a pass over the table, and refuses only what the profile has warned of.
        warned = table.marginals.profile.warnings
        checked = cache(lambda names: warned and preflight(table.cells, names))
        written = config.file or config.attributes or config.statistics or config.data.open
        bare = None if written or config.policy.model_fields_set else config.data.path
        # A public report needs a config, so a bare data file has no price for one.
        priced = not (paid or done or bare or config.data.open)
        report = analyse(
            config,
            table.marginals,
            table,
            spent=spent,
            exported=exported,
            publishing=snapshot_cost(config) if priced else None,
            preflight=checked,
            progress=self.progress,
        )
        if self.audience == "internal":
            store, name = self.store, done or self._next(release)

            def rehearse(plan: PublicationPlan | None) -> None:
                check_over(config)
                store.check_ledger(name)
                if store.fingerprint(name):
                    store.check_table(name, table.fingerprint)
                if plan:
                    store.check_publishable(store.reports("public"))
                    check_as_published(store, name)
                    store.check_limit(plan.spend(config, name, ""))
                if plan and not any(x.pending and x.refusal for x in report.proposals):
                    checked(frozenset(plan.names))
                    plan.check(Answers(table.cells))

            report = with_outlook(report, config, name, spent, ledger, rehearse, done)
        return report.replace(config_file=_shown_path(config.file), data_file=_shown_path(bare))

    def _next(self, release: str) -> str:
        """The name to publish under: the release's own, its period's, or the first that is free."""
        if period := period_of(self.config):
            return period.name
        taken = {x.lower() for x in self.store.taken()}
        free = (f"v{x}" for x in count(1) if f"v{x}" not in taken)
        return next(free) if release == DRAFT else release

    def _exported(self, release: str) -> list[Spend]:
        return [y for x in self.store.ledger() if x.release == release for y in x.exports]

    def _published_as(self, table: ProfiledTable, release: str) -> str | None:
        """The release that has carried out this plan: the one named, or any of these very rows."""
        config, period = self.config, period_of(self.config)
        named = period.name if period else None if release == DRAFT else release
        for report in reversed(self.store.reports("public")):
            if not report.published or named not in (None, report.release):
                continue
            changed = any(x.startswith(_PLAN) for x in changed_settings(report, config))
            same = not changed and shows_statistics(report.published, config)
            if named or (same and self.store.fingerprint(report.release) == table.fingerprint):
                return report.release
        return None

    def _named(self, report: Report, release: str, **fields: object) -> Report:
        self.progress("Attacking the samplers")
        fields |= {"release": release, "audience": self.audience, "date": today()}
        return report.replace(**fields, evidence=list(evidence()))


class Output:
    """Where the pages go, checked at once. They show one report and the audience's releases."""

    def __init__(
        self, store: Store, audience: Audience, out: Location | None, single_file: Location | None
    ) -> None:
        if audience not in get_args(Audience):
            raise InputError(f"--audience must be internal or public, not {audience!r}.")
        if any(x is not None and _within(x, store.folder) for x in (out, single_file)):
            raise InputError(f"{store.folder} is for stored releases. Write elsewhere.")
        self.store, self.audience = store, audience
        self.site, self.single_file = checked_outputs(out, single_file, audience)
        if audience == "public":
            store.check_publishable(store.reports("public"))

    def write(self, report: Report, progress: Progress) -> None:
        releases = self.store.reports(self.audience)
        account = Account.under(self.store.config, self.store.history())
        if self.site:
            progress("Writing the site")
            draft = report if report.release == DRAFT else None
            write_site(self.site, draft, releases, account)
        if self.single_file:
            progress("Writing the single file")
            write_single_file(self.single_file, report, releases, account)


def _shown_path(file: Path | None) -> str | None:
    """As it would be typed from here, naming no folder above this one."""
    if file is None or not _within(file, "."):
        return file.name if file else None
    return file.resolve().relative_to(Path.cwd()).as_posix()


def _within(path: Location, folder: Location) -> bool:
    return Path(path).resolve().is_relative_to(Path(folder).resolve())


def _check_public(config: Config, release: str | None, confirm_open: bool) -> None:
    if config.data.open and not confirm_open:
        raise InputError(
            "The config sets data.open = true, so a public site would show the true counts and "
            "sample rows. If the table really is public, add --confirm-open. If not, remove "
            "that line."
        )
    if not config.data.open and release is None:
        raise InputError(
            "A public site needs --release NAME: its snapshot is charged once and then reused, "
            "so that readers cannot average the noise away."
        )
