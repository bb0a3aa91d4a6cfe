"""The `releases/` folder beside a config: reports that are written once, the ledger, and a lock."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dpreport.config import Config, read_text
from dpreport.config.periods import CalendarPeriod, by_span, check_per, dating, period_of
from dpreport.config.root import check_name
from dpreport.durable import PARTIAL, write_whole, writing
from dpreport.errors import InputError, PolicyError, noting, suggest
from dpreport.model import Audience, Model, Progress, Share, silent
from dpreport.notes import Note
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend, check_affordable, check_apart, name_key, populations
from dpreport.products import catalogue
from dpreport.products.base import Published
from dpreport.release.formats import RELEASE_STEPS, Record, Steps, decode, encode
from dpreport.release.ledger import MARKERS, Ledger, UnitsDiffer, in_unit_of
from dpreport.release.sealed import seal, sealed, unseal
from dpreport.results import Report

LEDGER, LOCK, TABLE = "ledger.jsonl", ".lock", "table.json"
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
# The digest keeps two clones' files apart. Earlier versions wrote none.
_PUBLISHED = re.compile(r"published-(\d+)(-[0-9a-f]{16})?\.json")
# The public report of a release whose exports were published before it had one of its own.
_COVERS = f"cover-{'[0-9a-f]' * 16}.json"


class Binding(Model):
    """Which table a release is of. Confidential: it would confirm a guess at the rows."""

    fingerprint: str


class Stored(Model):
    """A release's file. `sequence` orders them, and `inputs` is a digest of the config's files."""

    sequence: int
    inputs: str | None = None
    report: Report


class Store:
    """One `releases/` folder. Change it only inside `locked`; files appear whole to readers."""

    def __init__(self, config: Config) -> None:
        self.config, self.folder = config, config.folder / "releases"
        self._ledger = Ledger(self.folder / LEDGER)

    def taken(self) -> set[str]:
        """The name of every release that is stored or charged."""
        return {*self._names(), *(x.release for x in self._ledger.read())}

    def check_name(self, name: str) -> None:
        try:
            check_name(name)
        except ValueError as error:
            raise InputError(f"--release: {error}.") from None
        known = self.taken()
        for other in sorted(known) if name not in known else ():
            if other.lower() == name.lower():
                raise InputError(f'--release: "{name}" and "{other}" differ only in case.')

    def stored(self, name: str, audience: Audience) -> Stored | None:
        held = self._held(name, audience) if self._path(name, audience).exists() else None
        return self._checked(held, name, audience) if held else None

    def _held(self, name: str, audience: Audience) -> Stored | None:
        paths = [self._path(name, audience)]
        paths += sorted((self.folder / name).glob(_COVERS)) if audience == "public" else []
        return next((_read(x, Stored, RELEASE_STEPS) for x in paths if x.exists()), None)

    def _checked(self, stored: Stored, name: str, audience: Audience) -> Stored:
        report, path = stored.report, self._path(name, audience)
        # An internal file that was copied over a public one must never reach a public site.
        if (report.release, report.audience) != (name, audience):
            raise InputError(
                f'{path} holds the {report.audience} release "{report.release}". Move it back.'
            )
        if published := self.published(name):
            return stored.replace(report=report.replace(published=published))
        return stored

    def published(self, name: str) -> list[Published]:
        """A release's published figures, oldest first: by number, and then by date."""
        found = []
        for path, number in self._published(name).items():
            rows = path.with_suffix(".csv")
            figures = _read(path, Published).replace(synthetic=rows if rows.exists() else None)
            found.append((number, figures))
        return [x for _, x in sorted(found, key=lambda x: (x[0], x[1].date))]

    def is_published(self, name: str) -> bool:
        """Whether the ledger has charged for a publication under this name."""
        return any((x.what, x.release) == ("publication", name) for x in self._ledger.read())

    def unpublished(self, name: str) -> list[Published]:
        """The figures of a release's other exports, oldest first, which git never sees."""
        return [_read(x, Published) for x in self._published(name, "un")]

    def keep(self, name: str, figures: Published, *, published: bool) -> None:
        """Store an export's figures, for the release's pages to show now or later."""
        file, text = self._figures_file(name, figures, "" if published else "un")
        write_whole(self.folder / name / file, text)

    def cover(self, report: Report) -> None:
        """Store a public report for a release's figures to be shown in, unless it has one."""
        if not self._held(report.release, "public"):
            text = self._encoded(report)
            write_whole(self.folder / report.release / f"cover-{_digest(text)}.json", text)

    def _figures_file(self, name: str, figures: Published, un: str = "") -> tuple[str, str]:
        number, text = 1 + max(self._published(name, un).values(), default=0), encode(figures)
        return f"{un}published-{number}-{_digest(text)}.json", text

    def _published(self, name: str, un: str = "") -> dict[Path, int]:
        """Each file's number. Any that the store did not name, such as a copy, is left out."""
        files = sorted((self.folder / name).glob(f"{un}published-*"))
        named = ((x, _PUBLISHED.fullmatch(x.name.removeprefix(un))) for x in files)
        return dict(sorted(((x, int(y[1])) for x, y in named if y), key=lambda x: x[1]))

    def load(self, name: str, audience: Audience) -> Report | None:
        self.check_name(name)
        stored = self.stored(name, audience)
        return stored.report if stored else None

    def require(self, name: str) -> Report:
        """The release's internal report, or its public one where that alone is at hand."""
        if report := self.load(name, "internal") or self.load(name, "public"):
            return report
        if cover := self._held(name, "public"):
            return self._checked(cover, name, "public").report
        hint = suggest(name, names) if (names := self._names()) else "Build it with --release."
        raise InputError(f'{self.folder} holds no release "{name}". {hint}')

    def reports(self, audience: Audience) -> list[Report]:
        """The releases, oldest first. Internal ones turn confidential if the data is not open."""
        closed = {"open": False} if audience == "internal" and not self.config.data.open else {}
        return [x.report.replace(**closed) for x in self._all(audience)]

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

    def fingerprint(self, name: str) -> str | None:
        """That of the table of the first build or export under this name, where it is at hand."""
        if (path := self.folder / name / TABLE).exists():
            return _read(path, Binding).fingerprint
        return self.require(name).fingerprint if name in self._names() else None

    def check_table(self, name: str, fingerprint: str) -> None:
        """Refuse another table than the release's own."""
        if self.fingerprint(name) in (None, fingerprint):
            return
        instead = "give --release a new name"
        if self.config.data.period:
            unspent = all(x.release != name for x in self._ledger.read())
            instead = f"move {self.folder / name} away" if unspent else "leave it as it was made"
        raise InputError(
            f'Release "{name}" is of other data than the config now points at, and a release '
            f"never changes. Nothing was spent. Point the config back at that table, or {instead}."
        )

    def bind(self, name: str, fingerprint: str) -> None:
        self.check_table(name, fingerprint)
        if not (path := self.folder / name / TABLE).exists():
            write_whole(path, encode(Binding(fingerprint=fingerprint)))

    @contextmanager
    def locked(self, progress: Progress = silent) -> Iterator[None]:
        """Hold the one writer's lock, which the system frees if its holder is killed."""
        lock = FileLock(self.folder / LOCK)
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
        spends = self.ledger()
        charged = {x.release for x in spends if x.what == "snapshot"}
        for report in self.reports("public"):
            bought = report.snapshot and any(x.epsilon for x in report.snapshot.attributes)
            paid = charged if bought else {x.release for x in spends}
            if (bought or report.published) and report.release not in paid:
                what = "snapshot" if bought else "figures"
                raise InputError(
                    f'{self.folder / LEDGER} lacks the {what} of release "{report.release}", '
                    "so its total is too low. Restore it from version control or a backup."
                )
        check_apart(self._ledger.read(), self.config.data.population, self.config.data.apart_from)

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
        named = [self._figures_file(spend.release, x) for x in figures]
        files = {named[-1][0].replace(".json", ".csv"): rows} if rows else {}
        files |= {name: text.encode() for name, text in named}
        files |= {"public.json": self._encoded(report).encode()} if report else {}
        key = seal(self.folder, files)
        kept = "It is charged and stored. Running this again finishes it, and costs nothing."
        with noting(kept, lambda: key in self._ledger.releases_by_id()):
            self._ledger.add(self._dated(spend), self.config.data.apart_from, key)
            self._unseal()

    def check_publishable(self, reports: Iterable[Report]) -> None:
        """Refuse to publish true counts, as after `open = true` is taken out of a config."""
        for report in reports:
            counts = report.open or report.profile.rows or report.histograms
            if counts and report.snapshot is None and not (report.open and self.config.data.open):
                raise InputError(
                    f"{self._path(report.release, 'public')} holds true counts, and the config "
                    "does not say that the data is open. If the table is private, delete that "
                    "file, and treat whatever was published from it as disclosed."
                )

    def save(self, report: Report, inputs: str | None = None) -> None:
        path = self._path(report.release, report.audience)
        if path.exists():
            raise InputError(f"{path} exists, and a release never changes. Choose a new name.")
        write_whole(path, self._encoded(report, inputs))

    def _encoded(self, report: Report, inputs: str | None = None) -> str:
        """A release's file. It comes after all the others, or takes the place of its cover."""
        places = {x.report.release: x.sequence for x in self._all(report.audience)}
        sequence = places.get(report.release, 1 + max(places.values(), default=0))
        return encode(Stored(sequence=sequence, inputs=inputs, report=report))

    def _all(self, audience: Audience) -> list[Stored]:
        held = {x: y for x in self._names() if (y := self._held(x, audience))}
        in_place = {x for x, y in held.items() if y.report.release == x}
        # A copied folder, such as "v1 (1)", holds a release that is also in its own.
        copies = {x for x, y in held.items() if y.report.release in in_place} - in_place
        copies -= {x.release for x in self._ledger.read()} if copies else set()
        found = (self._checked(y, x, audience) for x, y in held.items() if x not in copies)
        return sorted(found, key=_place)

    def _names(self) -> list[str]:
        names = "internal.json", "public.json", _COVERS
        files = (x for name in names for x in self.folder.glob(f"*/{name}"))
        return sorted({x.parent.name for x in files})

    def _path(self, name: str, audience: Audience) -> Path:
        return self.folder / name / f"{audience}.json"

    def _write_git_rules(self) -> None:
        for name, rules in GIT_RULES.items():
            path = self.folder / name
            lines = read_text(path).splitlines() if path.exists() else []
            if lacking := [x for x in rules if x not in lines]:
                write_whole(path, "\n".join([*lines, *lacking, ""]))


def _place(stored: Stored) -> tuple[list[CalendarPeriod], int, str]:
    """A sort key: periods in their own order, after the releases of none in the order made."""
    report = stored.report
    period = report.settings["data"].get("period") and CalendarPeriod.named(report.release)
    # Two clones can give out the same number.
    return [period] if period else [], stored.sequence, report.date or ""


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read(path: Path, kind: type[Record], steps: Steps | None = None) -> Record:
    if MARKERS.match(text := read_text(path)):
        raise InputError(
            f"{path} holds git's conflict markers: two clones each made it. Keep the one that was "
            "published, with `git checkout --ours` or `--theirs`. The ledger keeps both charges."
        )
    return decode(text, kind, str(path), steps)


def settled(config: Config, *exporting: Share) -> Config:
    """The config under the terms that hold for its plan, its ledger and any export at hand.

    Lines of formats 1 and 2 are from before the policy had defaults, and keep their totals. They
    are totalled for values, and where the default δ would change that, ε and δ go on being added.
    """
    check_per(config)
    store = Store(config)
    spent = [x.share for x in store.history()]
    config = catalogue.sharing(config, [*catalogue.planned(config), *spent, *exporting])
    if not (earlier := [x.cost for x in Ledger(store.folder / LEDGER).before_format(3)]):
        return config
    config = config.with_defaults(protects="values")
    accountant = config.policy.accountant
    added = Accountant(protects=accountant.protects).total(earlier)
    kept = not added.delta and accountant.total(earlier) == added
    return config if kept else config.with_defaults(delta=None)
