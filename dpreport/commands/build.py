"""The main job, as its ordered stages: check, read, analyse, store, render."""

import datetime
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import get_args

import pandas as pd

from dpreport.config import DEFAULT_CONFIG, Config, ConfigLike, load_config, load_inputs
from dpreport.config.gitignore import ignore_private_data
from dpreport.data.checks.preflight import preflight
from dpreport.data.declared.table import read_declared, read_header
from dpreport.data.profiling.table import ProfiledTable, read_table
from dpreport.errors import InputError, noting
from dpreport.model import Audience, Location, Progress, silent
from dpreport.planning.analysis import analyse, check_settings
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.secure import SecureNoise
from dpreport.privacy.spend import Spend, populations
from dpreport.products import catalogue
from dpreport.products.counts.snapshot import SnapshotPlan, estimate_marginals, snapshot_cost
from dpreport.release.evidence import evidence
from dpreport.release.store import Store, check_unchanged, inputs_digest, settled
from dpreport.results import DRAFT, Report
from dpreport.schema.table import Answers
from dpreport.site.folder import checked_outputs
from dpreport.site.writing import write_single_file, write_site


def build(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    out: Location | None = "site",
    release: str | None = None,
    audience: Audience = "internal",
    confirm_open: bool = False,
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
    store = Store(config := settled(config))
    if audience == "public":
        _check_public(config, release, confirm_open)
    site = _Output(store, audience, out, single_file)
    check_settings(config)
    if (out, single_file, release) != (None, None, None):
        ignore_private_data(config)
    job = _Job(config, frame, store, audience, progress)
    if release is None:
        report = job.draft()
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
    site = _Output(store, audience, out, single_file)
    if not (reports := store.reports(audience)):
        raise InputError(
            f"{store.folder} holds no {audience} release. Check --audience, or make one with "
            f"`dpreport build --audience {audience} --release NAME`."
        )
    site.write(reports[-1], silent)
    return reports


@dataclass(frozen=True)
class _Job:
    """The three ways to a report."""

    config: Config
    frame: pd.DataFrame | None
    store: Store
    audience: Audience
    progress: Progress

    def draft(self) -> Report:
        with read_table(self.config, self.frame, self.progress) as table:
            return self._analyse(table, DRAFT).replace(audience=self.audience)

    def from_rows(self, release: str) -> Report:
        """A release of the true counts: an internal one, or any of open data."""
        with read_table(self.config, self.frame, self.progress) as table:
            if stored := self.store.stored(release, self.audience):
                check_unchanged(stored, self.config, table.fingerprint)
                return stored.report
            self.store.check_table(release, table.fingerprint)
            report = self._analyse(table, release)
            report = self._named(report, release, fingerprint=table.fingerprint)
        self.store.save(report, inputs_digest(self.config))
        return report

    def from_snapshot(self, release: str) -> Report:
        """A public release of private data. The rows reach it through its plan alone."""
        if report := self.store.load(release, "public"):
            return report
        plan = SnapshotPlan.of(self.config, partial(read_header, self.config, self.frame))
        spend = plan.spend(release, _today(), self.config)
        self.store.check_affordable(spend)
        self.progress("Taking the noisy snapshot")
        with read_declared(self.config, self.frame) as table:
            self.store.check_table(release, fingerprint := table.fingerprint())
            preflight(table, plan.names)
            plan.check(Answers(table))
            snapshot = plan.execute(table, SecureNoise())
        # Until it is charged the noise stays in memory and shows in no message. So a build that
        # is stopped during the experiments has released nothing, and costs nothing.
        self.progress("Running the experiments on the snapshot")
        marginals = estimate_marginals(plan.attributes, snapshot)
        spent, exported = self._charges([*self.store.ledger(), spend], release)
        report = analyse(self.config, marginals, None, spent=spent, exported=exported)
        report = self._named(report, release, snapshot=snapshot)
        self.store.bind(release, fingerprint)
        with self.store.charged(spend):
            self.store.save(report)
        return report

    def _analyse(self, table: ProfiledTable, release: str) -> Report:
        table.check_declared()
        config, ledger = self.config, self.store.ledger()
        paid = config.data.open or any((x.what, x.release) == ("snapshot", release) for x in ledger)
        spent, exported = self._charges(ledger, release)
        report = analyse(
            config,
            table.marginals,
            table,
            spent=spent,
            exported=exported,
            publishing=None if paid else snapshot_cost(config),
            preflight=partial(preflight, table.cells),
            progress=self.progress,
        )
        header = [x.name for x in report.profile.columns]
        proposals = [
            x.replace(blocked=catalogue.PRODUCTS[x.share].rehearse(x, config, header))
            if x.pending and x.cost and self.audience == "internal" and not report.judgement.broken
            else x
            for x in report.proposals
        ]
        return report.replace(proposals=proposals, config_file=_shown_path(config.file))

    def _charges(
        self, ledger: list[Spend], release: str
    ) -> tuple[list[list[PrivacyLoss]], list[Spend]]:
        """The costs to each population that this one may be, and the release's own exports."""
        costs = [[x.cost for x in own] for own in populations(ledger, self.config.data.population)]
        return costs, [x for x in ledger if (x.what, x.release) == ("export", release)]

    def _named(self, report: Report, release: str, **fields: object) -> Report:
        self.progress("Attacking the samplers")
        fields |= {"release": release, "audience": self.audience, "date": _today()}
        return report.replace(**fields, evidence=list(evidence()))


class _Output:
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
        if self.site:
            progress("Writing the site")
            draft = report if report.release == DRAFT else None
            write_site(self.site, draft=draft, releases=releases, ledger=self.store.history())
        if self.single_file:
            progress("Writing the single file")
            earlier = list(takewhile(lambda x: x.release != report.release, releases))
            previous = earlier[-1] if earlier else None
            write_single_file(self.single_file, report, previous, self.store.history())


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


def _today() -> str:
    return datetime.date.today().isoformat()
