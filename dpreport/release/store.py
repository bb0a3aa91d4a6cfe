"""The `releases/` folder beside a config: reports that are written once, and the ledger."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dpreport.accounting import Spend
from dpreport.config import Config, read_text
from dpreport.config.root import check_name
from dpreport.errors import InputError, suggest
from dpreport.model import Audience, Model, Progress, silent
from dpreport.release.files import PARTIAL, decode, encode, write_whole, writing
from dpreport.release.ledger import add_to_ledger, check_affordable, read_ledger
from dpreport.results import Report

LEDGER, LOCK = "ledger.jsonl", ".lock"
IGNORED = ("internal.json", LOCK, f"*{PARTIAL}")


class Stored(Model):
    """`sequence` orders an audience's releases. `inputs` is a digest of the config's own files."""

    sequence: int
    inputs: str | None = None
    report: Report


class Store:
    """Reading needs no lock, since files appear whole. Change it only inside `locked`."""

    def __init__(self, config: Config) -> None:
        self.config, self.folder = config, config.folder / "releases"

    def check_name(self, name: str) -> None:
        try:
            check_name(name)
        except ValueError as error:
            raise InputError(f"--release: {error}.") from None
        for other in self._names():
            if other != name and other.lower() == name.lower():
                raise InputError(f'--release: "{name}" and "{other}" differ only in case.')

    def stored(self, name: str, audience: Audience) -> Stored | None:
        path = self._path(name, audience)
        if not path.exists():
            return None
        stored = decode(read_text(path), Stored, str(path))
        report = stored.report
        # An internal file that was copied over a public one must never reach a public site.
        if (report.release, report.audience) != (name, audience):
            raise InputError(
                f'{path} holds the {report.audience} release "{report.release}". Move it back.'
            )
        return stored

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
        """Oldest first. An internal one turns confidential once the data is no longer open."""
        closed = {"open": False} if audience == "internal" and not self.config.data.open else {}
        return [x.report.replace(**closed) for x in self._all(audience)]

    def ledger(self) -> list[Spend]:
        """Every spend, in the config's unit."""
        spends, rows = read_ledger(self.folder / LEDGER), self.config.policy.rows_before_person
        if self.config.data.person and not rows and any(x.unit == "row" for x in spends):
            raise InputError(
                f"{self.folder / LEDGER} holds spends made without data.person, and each covered "
                "only one row. Set policy.rows_before_person to the most rows that one person "
                "could have had then; their ε will be multiplied by it."
            )
        return [x.for_person_with(rows) for x in spends] if rows else spends

    @contextmanager
    def locked(self, progress: Progress = silent) -> Iterator[None]:
        """One writer at a time. The system frees the lock if its holder is killed."""
        lock = FileLock(self.folder / LOCK)
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                progress("Waiting for another build or export to finish")
                lock.acquire()
        try:
            self._keep_private_files_out_of_git()
            yield
        finally:
            lock.release()

    def check_affordable(self, spend: Spend) -> None:
        spends = self.ledger()
        charged = {x.release for x in spends if x.what == "snapshot"}
        for report in self.reports("public"):
            if report.snapshot and report.release not in charged:
                raise InputError(
                    f'{self.folder / LEDGER} lacks the snapshot of release "{report.release}", '
                    "so its total is too low. Restore it from version control or a backup."
                )
        check_affordable(spends, spend, self.config.policy.total_epsilon)

    @contextmanager
    def charged(self, spend: Spend) -> Iterator[None]:
        """Inside, the spend is on the disk and its noisy output may be written. No refunds."""
        check_affordable(self.ledger(), spend, self.config.policy.total_epsilon)
        add_to_ledger(self.folder / LEDGER, spend)
        try:
            yield
        except InputError as error:
            raise InputError(
                f"{error} The ledger keeps the charge for this {spend.what}, since some of its "
                "output may have reached the disk."
            ) from None

    def check_publishable(self, reports: Iterable[Report]) -> None:
        """Taking `open = true` out of a config must not leave the true counts on its site."""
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
        found = filter(None, (self.stored(name, audience) for name in self._names()))
        # Two clones can give out the same number.
        return sorted(found, key=lambda x: (x.sequence, x.report.date or ""))

    def _names(self) -> list[str]:
        files = (x for name in ("internal", "public") for x in self.folder.glob(f"*/{name}.json"))
        return sorted({x.parent.name for x in files})

    def _path(self, name: str, audience: Audience) -> Path:
        return self.folder / name / f"{audience}.json"

    def _keep_private_files_out_of_git(self) -> None:
        path = self.folder / ".gitignore"
        lines = read_text(path).splitlines() if path.exists() else []
        if lacking := [x for x in IGNORED if x not in lines]:
            write_whole(path, "\n".join([*lines, *lacking, ""]))
