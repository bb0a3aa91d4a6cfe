"""The `releases/` folder beside a config: reports that are written once, the ledger, and a lock."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dpreport.config import Config, read_text
from dpreport.config.root import check_name
from dpreport.durable import PARTIAL, write_whole, writing
from dpreport.errors import InputError, noting, suggest
from dpreport.model import Audience, Model, Progress, Share, silent
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.spend import Spend, check_affordable, check_apart
from dpreport.products import catalogue
from dpreport.products.base import Published
from dpreport.release.formats import RELEASE_STEPS, Record, Steps, decode, encode
from dpreport.release.ledger import MARKERS, Ledger, UnitsDiffer, in_unit_of
from dpreport.results import Report

LEDGER, LOCK, TABLE = "ledger.jsonl", ".lock", "table.json"
GIT_RULES = {
    # The stars cover copies, such as "internal (1).json".
    ".gitignore": ("*internal*.json*", "*table*.json*", LOCK, f"*{PARTIAL}"),
    ".gitattributes": (f"{LEDGER} merge=union",),
}
# The digest keeps two clones' files apart. Earlier versions wrote none.
_PUBLISHED = re.compile(r"published-(\d+)(-[0-9a-f]{16})?\.json")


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

    def check_name(self, name: str) -> None:
        try:
            check_name(name)
        except ValueError as error:
            raise InputError(f"--release: {error}.") from None
        known = {*self._names(), *(x.release for x in self._ledger.read())}
        for other in sorted(known) if name not in known else ():
            if other.lower() == name.lower():
                raise InputError(f'--release: "{name}" and "{other}" differ only in case.')

    def stored(self, name: str, audience: Audience) -> Stored | None:
        held = self._held(name, audience)
        return self._checked(held, name, audience) if held else None

    def _held(self, name: str, audience: Audience) -> Stored | None:
        path = self._path(name, audience)
        return _read(path, Stored, RELEASE_STEPS) if path.exists() else None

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
        found = [(number, _read(x, Published)) for x, number in self._published(name).items()]
        return [x for _, x in sorted(found, key=lambda x: (x[0], x[1].date))]

    def publish(self, name: str, figures: Published) -> None:
        """Store an export's figures, which the release's pages then show."""
        number, text = 1 + max(self._published(name).values(), default=0), encode(figures)
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        write_whole(self.folder / name / f"published-{number}-{digest}.json", text)

    def _published(self, name: str) -> dict[Path, int]:
        """Each file's number. Any that the store did not name, such as a copy, is left out."""
        files = sorted((self.folder / name).glob("published-*"))
        return {x: int(named[1]) for x in files if (named := _PUBLISHED.fullmatch(x.name))}

    def load(self, name: str, audience: Audience) -> Report | None:
        self.check_name(name)
        stored = self.stored(name, audience)
        return stored.report if stored else None

    def require(self, name: str) -> Report:
        """The release's internal report, or its public one where that alone is at hand."""
        if report := self.load(name, "internal") or self.load(name, "public"):
            return report
        hint = suggest(name, names) if (names := self._names()) else "Build it with --release."
        raise InputError(f'{self.folder} holds no release "{name}". {hint}')

    def reports(self, audience: Audience) -> list[Report]:
        """The releases, oldest first. Internal ones turn confidential if the data is not open."""
        closed = {"open": False} if audience == "internal" and not self.config.data.open else {}
        return [x.report.replace(**closed) for x in self._all(audience)]

    def ledger(self) -> list[Spend]:
        """Every spend, in the config's unit."""
        return [in_unit_of(self.config, x, self._ledger.path) for x in self._spends()]

    def history(self) -> list[Spend]:
        """Every spend, for showing: those that cannot be put in one unit stay in their own."""
        try:
            return self.ledger()
        except UnitsDiffer:
            return self._spends()

    def _spends(self) -> list[Spend]:
        """The spends with their `person`, which in format 1 only their releases recorded."""
        spends = self._ledger.read()
        unnamed = {x.release for x in spends if x.unit == "person" and x.person is None}
        known = unnamed & set(self._names()) if self.config.data.person else ()
        people = {x: self.require(x).person for x in known}
        return [
            x.replace(person=x.person or people.get(x.release)) if x.unit == "person" else x
            for x in spends
        ]

    def check_table(self, name: str, fingerprint: str) -> None:
        """Refuse another table than that of the first build or export under this name."""
        if (path := self.folder / name / TABLE).exists():
            known: str | None = _read(path, Binding).fingerprint
        else:
            known = self.require(name).fingerprint if name in self._names() else None
        if known not in (None, fingerprint):
            raise InputError(
                f'Release "{name}" is of other data than the config now points at, and a release '
                "never changes. Nothing was spent. Point the config back at that table, or give "
                "--release a new name."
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
            yield
        finally:
            lock.release()

    def check_affordable(self, spend: Spend) -> None:
        self.check_name(spend.release)
        spends = self.ledger()
        charged = {x.release for x in spends if x.what == "snapshot"}
        for report in self.reports("public"):
            if report.snapshot and report.release not in charged:
                raise InputError(
                    f'{self.folder / LEDGER} lacks the snapshot of release "{report.release}", '
                    "so its total is too low. Restore it from version control or a backup."
                )
        check_apart(spends, spend.population, self.config.data.apart_from)
        check_affordable(spends, spend, self.config.policy.accountant)

    @contextmanager
    def charged(self, spend: Spend) -> Iterator[None]:
        """Charge a spend for good. Inside, it is on the disk and its output may be written."""
        before = self.ledger()
        check_affordable(before, spend, self.config.policy.accountant)
        kept = (
            f"The ledger keeps the charge for this {spend.what}, since some of its output may "
            "have reached the disk."
        )
        with noting(kept, lambda: len(self._ledger.read()) != len(before)):
            self._ledger.add(spend)
            self._ledger.keep_receipts()
            yield

    def check_publishable(self, reports: Iterable[Report]) -> None:
        """Refuse to publish true counts, as after `open = true` is taken out of a config."""
        for report in reports:
            if report.snapshot is None and not (report.open and self.config.data.open):
                raise InputError(
                    f"{self._path(report.release, 'public')} holds true counts, and the config "
                    "does not say that the data is open. If the table is private, delete that "
                    "file, and treat whatever was published from it as disclosed."
                )

    def save(self, report: Report, inputs: str | None = None) -> None:
        path = self._path(report.release, report.audience)
        if path.exists():
            raise InputError(f"{path} exists, and a release never changes. Choose a new name.")
        sequence = 1 + max((x.sequence for x in self._all(report.audience)), default=0)
        write_whole(path, encode(Stored(sequence=sequence, inputs=inputs, report=report)))

    def _all(self, audience: Audience) -> list[Stored]:
        held = {x: y for x in self._names() if (y := self._held(x, audience))}
        in_place = {x for x, y in held.items() if y.report.release == x}
        # A copied folder, such as "v1 (1)", holds a release that is also in its own.
        copies = {x for x, y in held.items() if y.report.release in in_place} - in_place
        copies -= {x.release for x in self._ledger.read()} if copies else set()
        found = (self._checked(y, x, audience) for x, y in held.items() if x not in copies)
        # Two clones can give out the same number.
        return sorted(found, key=lambda x: (x.sequence, x.report.date or ""))

    def _names(self) -> list[str]:
        files = (x for name in ("internal", "public") for x in self.folder.glob(f"*/{name}.json"))
        return sorted({x.parent.name for x in files})

    def _path(self, name: str, audience: Audience) -> Path:
        return self.folder / name / f"{audience}.json"

    def _write_git_rules(self) -> None:
        for name, rules in GIT_RULES.items():
            path = self.folder / name
            lines = read_text(path).splitlines() if path.exists() else []
            if lacking := [x for x in rules if x not in lines]:
                write_whole(path, "\n".join([*lines, *lacking, ""]))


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


def inputs_digest(config: Config) -> str:
    """A digest of the files that the config names, but for the table, which has a fingerprint."""
    paths: list[Path | None] = [config.notes, *(x.hierarchy for x in config.attributes.values())]
    for experiment in config.experiments.values():
        paths += getattr(experiment, "protected", ())
    digest = hashlib.sha256()
    for path in filter(None, paths):
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if config.codebook:
        digest.update(json.dumps(config.codebook, default=str, sort_keys=True).encode())
    return digest.hexdigest()


def check_unchanged(stored: Stored, config: Config, fingerprint: str) -> None:
    report = stored.report
    if keys := list(changed_settings(report, config)):
        change = f"other settings ({', '.join(keys[:5])}{', …' if len(keys) > 5 else ''})"
    elif report.fingerprint != fingerprint:
        change = "other data"
    elif stored.inputs != inputs_digest(config):
        change = "other notes, labels, hierarchies or protected tables"
    else:
        return
    raise InputError(
        f'Release "{report.release}" was built from {change}, and a release never changes. '
        "Give --release a new name, or use `dpreport render` to rebuild its pages."
    )


def changed_settings(report: Report, config: Config) -> Iterator[str]:
    """The keys that the config now sets otherwise than it did for this release."""
    stored, now = report.settings, config.resolved()
    if report.plan_from is None:
        # Formats 1 and 2 stored "values" whether or not it was written.
        policy = {"protects": "values", "delta": None} | stored["policy"]
        if (policy["protects"], now["policy"]["protects"]) == ("values", None):
            policy["protects"] = None
        stored = stored | {"policy": policy}
    if (stored["data"].get(key := "max_rows_per_person"), now["data"][key]) == (1, None):
        # Earlier versions stored 1 whether or not it was written.
        stored = stored | {"data": stored["data"] | {key: None}}
    return _differences(stored, now, config.model_dump(exclude_defaults=True))


def _differences(old: Any, new: Any, written: Any, key: str = "") -> Iterator[str]:
    """A key that a later version added differs only once somebody has `written` it."""
    if isinstance(old, dict) and isinstance(new, dict):
        written = written if isinstance(written, dict) else {}
        for name in (x for x in {**old, **new} if x in old or x in written):
            inner = f"{key}.{name}".lstrip(".")
            yield from _differences(old.get(name), new.get(name), written.get(name), inner)
    elif old != new:
        yield key
