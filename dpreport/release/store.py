"""The one way to spend: the lock, the checks before a charge, and the charge itself."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dpreport.config import Config, read_text
from dpreport.config.periods import by_span, check_per, dating, period_of
from dpreport.durable import PARTIAL, write_whole, writing
from dpreport.errors import InputError, PolicyError, noting
from dpreport.model import Progress, Share, silent
from dpreport.notes import Note
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend, check_affordable, check_apart, name_key, populations
from dpreport.products import catalogue
from dpreport.products.base import Published
from dpreport.release.archive import Archive
from dpreport.release.formats import encode
from dpreport.release.ledger import LEDGER, Ledger, UnitsDiffer, in_unit_of
from dpreport.release.sealed import seal, sealed, unseal
from dpreport.results import Report

LOCK = ".lock"
GIT_RULES = {
    # The stars cover copies, such as "internal (1).json".
    ".gitignore": (
        "*internal*.json*",
        "*table*.json*",
        "*unpublished-*.json*",
        LOCK,
        f"*{PARTIAL}",
    ),
    ".gitattributes": (f"{LEDGER} merge=union", "*.csv -text", "*.sealed binary"),
}


class Store(Archive):
    """One `releases/` folder. Change it only inside `locked`; files appear whole to readers."""

    def is_published(self, name: str) -> bool:
        """Whether the ledger has charged for a publication under this name."""
        return any((x.what, x.release) == ("publication", name) for x in self._ledger.read())

    def unpublished(self, name: str) -> list[Published]:
        """The figures of a release's other exports, oldest first, once all are known to be paid."""
        self._check_figures()
        return self._figures(name, "unpublished")

    def ledger(self) -> list[Spend]:
        """Every spend, in the config's unit."""
        return [in_unit_of(self.config, x, self._ledger.path) for x in self._spends()]

    def unconfirmed(self) -> str | None:
        """Which populations' spends are counted together, if any are, and how to part them."""
        groups = (x for x in self._ledger.budgets(self.config.data) if x[1:])
        return " ".join(Note("publishing.unconfirmed", names=x) for x in groups) or None

    def accounts(self, *more: Spend) -> dict[str | None, list[Spend]]:
        """The ledger and these spends, by each span of `policy.per` that holds these rows."""
        config, spends = self.config, [*self.ledger(), *map(self._dated, more)]
        return by_span(spends, config.policy.per, dating(config), period_of(config))

    def spent(self, *more: Spend) -> list[list[PrivacyLoss]]:
        """The costs in each total that a spend would add to: one for each span and population."""
        population, accounts = self.config.data.population, self.accounts(*more).values()
        return [[x.cost for x in own] for y in accounts for own in populations(y, population)]

    def _dated(self, spend: Spend) -> Spend:
        """The spend, with the column that held its rows to a period if one did."""
        held = (period := period_of(self.config)) and period.name == spend.release
        return spend.replace(period_of=dating(self.config)) if held else spend

    def history(self) -> list[Spend]:
        """Every spend, for showing: those that cannot be put in one unit stay in their own."""
        try:
            return self.ledger()
        except UnitsDiffer:
            return self._spends()

    def _spends(self) -> list[Spend]:
        """The spends, each under the name of its budget, and with its `person`.

        In format 1 only their releases recorded that.
        """
        spends = self._ledger.read()
        for first, *others in self._ledger.budgets(self.config.data):
            keys = set(map(name_key, others))
            spends = [
                x.replace(population=first) if name_key(x.population) in keys else x for x in spends
            ]
        unnamed = {x.release for x in spends if x.unit == "person" and x.person is None}
        known = unnamed & set(self._names()) if self.config.data.person else ()
        people = {x: self.require(x).person for x in known}
        return [
            x.replace(person=x.person or people.get(x.release)) if x.unit == "person" else x
            for x in spends
        ]

    @contextmanager
    def locked(self, progress: Progress = silent) -> Iterator[None]:
        """Hold the one writer's lock, which the system frees if its holder is killed."""
        # Beside the real ledger, so that folders which link to one ledger share its lock.
        lock = FileLock(Path(os.path.realpath(self._ledger.path)).with_name(LOCK))
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                progress("Waiting for another build or export to finish")
                lock.acquire()
        try:
            self._write_git_rules()
            self._unseal()
            yield
        finally:
            lock.release()

    def recover(self) -> None:
        """Finish storing any publication that was stopped after its charge."""
        if any(sealed(self.folder)):
            with self.locked():
                pass

    def _unseal(self) -> None:
        if any(sealed(self.folder)):
            releases = self._ledger.releases_by_id()
            self._ledger.keep_receipts()
            unseal(self.folder, releases)

    def check_affordable(self, spend: Spend) -> None:
        self.check_ledger(spend.release)
        self.check_limit(spend)

    def check_ledger(self, name: str) -> None:
        """Refuse any spend under this name while the ledger's total cannot be trusted for it."""
        self.check_name(name)
        charged = {x.release for x in self.ledger() if x.what == "snapshot"}
        for report in self.reports("public"):
            bought = report.snapshot and any(x.epsilon for x in report.snapshot.attributes)
            if bought and report.release not in charged:
                raise self._lacking("snapshot", report.release)
        self._check_figures()
        check_apart(self._ledger.read(), self.config.data.population, self.config.data.apart_from)

    def _check_figures(self) -> None:
        """Refuse a ledger that has fewer charges for a release than it has stored figures.

        Git can take a line away together with its receipt, and leave the figures that it ignores.
        """
        # Read first, since figures are written after their line and a dry run takes no lock.
        stored = {
            name: set(map(encode, [*self.published(name), *self._figures(name, "unpublished")]))
            for name in self._holding("*published-*.json")
        }
        spends = self._ledger.read()
        charges = Counter(
            x.release for x in spends if x.what == "publication" or x.share == "statistics"
        )
        seen = set[str]()
        # Charged names come first, so that a copied folder such as "v1 (1)" holds nothing new.
        for name in sorted(stored, key=lambda x: (x not in charges, x)):
            if len(stored[name] - seen) > charges[name]:
                raise self._lacking("figures", name)
            seen |= stored[name]

    def _lacking(self, what: str, name: str) -> InputError:
        return InputError(
            f'{self._ledger.path} lacks the {what} of release "{name}", so its total is too low. '
            "Restore it from version control or a backup."
        )

    def check_limit(self, spend: Spend) -> None:
        """Pass each span's own privacy filter. No other span's spends have seen its rows."""
        for span, spends in self.accounts().items():
            try:
                check_affordable(spends, spend, self.config.policy.accountant)
            except PolicyError as error:
                words = [f"For the rows of {span}:"] * bool(span) + [str(error)]
                words += ["Its ε is policy.release_epsilon."] * (spend.what == "publication")
                raise PolicyError(" ".join([*words, self.unconfirmed() or ""]).strip()) from None

    @contextmanager
    def charged(self, spend: Spend) -> Iterator[None]:
        """Charge a spend for good. Inside, it is on the disk and its output may be written."""
        before = self.ledger()
        self.check_limit(spend)
        kept = (
            f"The ledger keeps the charge for this {spend.what}, since some of its output may "
            "have reached the disk."
        )
        with noting(kept, lambda: len(self._ledger.read()) != len(before)):
            self._ledger.add(self._dated(spend), self.config.data.apart_from)
            self._ledger.keep_receipts()
            yield

    def publish(
        self, spend: Spend, figures: Sequence[Published], rows: bytes | None, report: Report | None
    ) -> None:
        """Charge a publication and store it, both or neither. `rows` go with the last figures."""
        self.check_limit(spend)
        named = [self._figures_file(spend.release, x, "published") for x in figures]
        files = {named[-1][0].replace(".json", ".csv"): rows} if rows else {}
        files |= {name: text.encode() for name, text in named}
        files |= {"public.json": self._encoded(report).encode()} if report else {}
        key = seal(self.folder, files)
        kept = "It is charged and stored. Running this again finishes it, and costs nothing."
        with noting(kept, lambda: key in self._ledger.releases_by_id()):
            self._ledger.add(self._dated(spend), self.config.data.apart_from, key)
            self._unseal()

    def _write_git_rules(self) -> None:
        for name, rules in GIT_RULES.items():
            path = self.folder / name
            lines = read_text(path).splitlines() if path.exists() else []
            if lacking := [x for x in rules if x not in lines]:
                write_whole(path, "\n".join([*lines, *lacking, ""]))


def settled(config: Config, *exporting: Share) -> Config:
    """The config under the terms that hold for its plan, its ledger and any export at hand.

    Lines of formats 1 and 2 are from before the policy had defaults, and keep their totals. They
    are totalled for values, and where the default δ would change that, ε and δ go on being added.
    """
    check_per(config)
    store = Store(config)
    spent = [x.share for x in store.history()]
    config = catalogue.sharing(config, [*catalogue.planned(config), *spent, *exporting])
    if not (earlier := [x.cost for x in Ledger(store.folder / LEDGER).early()]):
        return config
    config = config.with_defaults(protects="values")
    accountant = config.policy.accountant
    added = Accountant(protects=accountant.protects).total(earlier)
    kept = not added.delta and accountant.total(earlier) == added
    return config if kept else config.with_defaults(delta=None)
