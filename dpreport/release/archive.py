"""The stored releases: each one's reports, figures and fingerprint, in files written once."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from dpreport.config import Config, read_text
from dpreport.config.periods import CalendarPeriod
from dpreport.config.root import check_name
from dpreport.durable import write_whole
from dpreport.errors import InputError, suggest
from dpreport.model import Audience, Model
from dpreport.products.base import Published
from dpreport.release.formats import RELEASE_STEPS, Record, Steps, decode, encode
from dpreport.release.ledger import LEDGER, MARKERS, Ledger
from dpreport.results import Report

TABLE = "table.json"
# The digest keeps two clones' files apart. Earlier versions wrote none.
_FIGURES = re.compile(r"(?:un)?published-(\d+)(-[0-9a-f]{16})?\.json")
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


class Archive:
    """The releases in the `releases/` folder beside a config. It reads the ledger for names alone.

    `Store` adds the lock and the charges.
    """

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
        """The file in a release's folder, unchecked. A cover stands in for a public one."""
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
        """A release's published figures, oldest first."""
        return self._figures(name, "published")

    def _figures(self, name: str, prefix: str) -> list[Published]:
        """The figures in the files that begin with this word, by number and then by date."""
        found = []
        for path, number in self._numbered(name, prefix).items():
            rows = path.with_suffix(".csv")
            figures = _read(path, Published).replace(synthetic=rows if rows.exists() else None)
            found.append((number, figures))
        return [x for _, x in sorted(found, key=lambda x: (x[0], x[1].date))]

    def keep(self, name: str, figures: Published, *, published: bool) -> None:
        """Store an export's figures, for the release's pages to show now or later."""
        file, text = self._figures_file(name, figures, "published" if published else "unpublished")
        write_whole(self.folder / name / file, text)

    def cover(self, report: Report) -> None:
        """Store a public report for a release's figures to be shown in, unless it has one."""
        if not self._held(report.release, "public"):
            text = self._encoded(report)
            write_whole(self.folder / report.release / f"cover-{_digest(text)}.json", text)

    def _figures_file(self, name: str, figures: Published, prefix: str) -> tuple[str, str]:
        """The name and the text of the next file of figures."""
        number, text = 1 + max(self._numbered(name, prefix).values(), default=0), encode(figures)
        return f"{prefix}-{number}-{_digest(text)}.json", text

    def _numbered(self, name: str, prefix: str) -> dict[Path, int]:
        """Each file's number. Any that the store did not name, such as a copy, is left out."""
        files = sorted((self.folder / name).glob(f"{prefix}-*"))
        return {x: int(named[1]) for x in files if (named := _FIGURES.fullmatch(x.name))}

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

    def fingerprint(self, name: str) -> str | None:
        """The fingerprint of the table that this release is of, where it is at hand."""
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
        return self._holding("internal.json", "public.json", _COVERS)

    def _holding(self, *patterns: str) -> list[str]:
        """The folders with such a file. A hidden one is a writer's, and may go at any moment."""
        return sorted({x.parent.name for y in patterns for x in self.folder.glob(f"[!.]*/{y}")})

    def _path(self, name: str, audience: Audience) -> Path:
        return self.folder / name / f"{audience}.json"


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
