"""Where an export goes: one file, a folder of them or a workbook. Nothing is replaced."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from dpreport.config import read_text
from dpreport.data.engines.embedded import SUFFIXES, write_table
from dpreport.durable import PARTIAL, move, replacing, write_whole, writing
from dpreport.errors import InputError
from dpreport.products.plan import Tables
from dpreport.release.manifest import Manifest
from dpreport.spreadsheet import write_workbook


class Destination:
    """The place of one export. `several` is whether its product gives more than one table.

    A folder is filled under a hidden name, and takes its own in one step. A file and its manifest
    take two steps, so the manifest goes first: no file is ever without one.
    """

    def __init__(self, path: Path, several: bool) -> None:
        self.path, self.several = path, several
        self._suffix = path.suffix.lower()
        self._folder = several and self._suffix != ".xlsx"
        self._token = secrets.token_hex(8)
        # Not `resolve`, which raises at a loop of links before `check` can refuse it.
        self._place = Path(os.path.realpath(path))
        self._hidden = self._place.parent / f".{self._token}{PARTIAL}"
        beside = path.parent / f"{path.name}.manifest.json"
        self.manifest = path / "manifest.json" if self._folder else beside

    def check(self) -> None:
        with writing(self.path):
            there = self._folder and self.path.is_dir()
            empty = there and all(x == self.manifest for x in self.path.iterdir())
        # An ending such as .xls asks for a kind of file. One such as .2 or .q1 does not.
        if self._folder and not there and sum(map(str.isalpha, self._suffix)) > 1:
            raise InputError(
                f"--out {self.path} must be a folder, for a CSV file for each table, or end in "
                f".xlsx. For a folder whose name ends in {self.path.suffix}, make it first."
            )
        if not self.several and self._suffix not in SUFFIXES:
            raise InputError(f"--out {self.path} must end in {' or '.join(SUFFIXES)}.")
        if os.path.lexists(self.path) and not empty:
            raise InputError(
                f"{self.path} exists, and an export never replaces a file: each one costs budget. "
                "Move it, or choose another --out."
            )
        if os.path.lexists(self.manifest) and not _is_manifest(self.manifest):
            raise InputError(
                f"{self.manifest} exists, and the manifest would replace it. Move it, or choose "
                "another --out."
            )

    @contextmanager
    def described(self, manifest: Manifest) -> Iterator[None]:
        """Write a manifest that holds no noise yet. That shows that the place is writable."""
        text = _text(manifest)
        self.check()
        with writing(self.path):
            # A lone manifest is from a killed run, or is of an export that was moved without it.
            if self.manifest.exists() and read_text(self.manifest) != text:
                self.manifest.rename(f"{self._place}.manifest.{self._token}.json")
            # The steward's own empty folder is the one that gets filled, so it keeps its rights.
            if self._folder and self.path.exists():
                self._place.rename(self._hidden)
        try:
            write_whole(self._manifest_meanwhile, text)
            yield
        except BaseException:
            with suppress(OSError):
                if self._folder:
                    shutil.rmtree(self._hidden)
                elif not self.path.exists():
                    self.manifest.unlink()
            raise

    @property
    def _manifest_meanwhile(self) -> Path:
        return self._hidden / self.manifest.name if self._folder else self.manifest

    def write(self, tables: Tables, manifest: Manifest) -> None:
        """Write the tables and their whole manifest. Call it inside `described`, once charged."""
        write_whole(self._manifest_meanwhile, _text(manifest))
        if self.several and not self._folder:
            frames = {
                x: y if isinstance(y, pd.DataFrame) else pd.concat(y) for x, y in tables.items()
            }
            with replacing(self.path) as partial:
                write_workbook(frames, partial, partial.parent)
            return
        for name, table in tables.items():
            path = self._hidden / f"{name}.csv" if self._folder else self.path
            with replacing(path) as partial:
                write_table(table, partial, path.suffix.lower(), partial.parent)
        if self._folder:
            with writing(self.path):
                move(self._hidden, self._place)


def _text(manifest: Manifest) -> str:
    return manifest.model_dump_json(indent=2) + "\n"


def _is_manifest(path: Path) -> bool:
    try:
        Manifest.model_validate_json(path.read_bytes())
    except (OSError, ValueError):
        return False
    return True
