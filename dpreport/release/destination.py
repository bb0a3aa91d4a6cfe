"""Where an export goes: one file, a folder of them or a workbook. Nothing is replaced."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dpreport.errors import InputError
from dpreport.mechanisms.plan import Tables
from dpreport.release import workbook
from dpreport.release.durable import PARTIAL, replacing, write_whole, writing
from dpreport.release.manifest import Manifest
from dpreport.sources.writing import SUFFIXES, write_table


@dataclass(frozen=True)
class Destination:
    """`several` is whether the way gives more than one table."""

    path: Path
    several: bool = False

    @property
    def manifest(self) -> Path:
        if self._folder:
            return self.path / "manifest.json"
        return self.path.with_name(f"{self.path.name}.manifest.json")

    def check(self) -> None:
        if self.several and self._suffix in SUFFIXES:
            raise InputError(
                f"--out {self.path} must be a folder, for a file for each table, or end in .xlsx."
            )
        if not self.several and self._suffix not in SUFFIXES:
            raise InputError(f"--out {self.path} must end in {' or '.join(SUFFIXES)}.")
        with writing(self.path):
            empty = self._folder and self.path.is_dir() and not any(self.path.iterdir())
        if os.path.lexists(self.path) and not empty:
            raise InputError(
                f"{self.path} exists, and an export never replaces a file: each one costs budget. "
                "Move it, or choose another --out."
            )
        if os.path.lexists(self.manifest):
            raise InputError(
                f"{self.manifest} exists, and the manifest would replace it. Move it, or choose "
                "another --out."
            )

    @contextmanager
    def described(self, manifest: Manifest) -> Iterator[None]:
        """The manifest holds no noise. Going first, it shows that the folder can be written to."""
        write_whole(self.manifest, manifest.model_dump_json(indent=2) + "\n")
        try:
            yield
        except BaseException:
            if not (any(self.path.glob("*.csv")) if self._folder else self.path.exists()):
                self.manifest.unlink()
            raise

    def write(self, tables: Tables) -> None:
        if self.several and not self._folder:
            frames = {
                x: y if isinstance(y, pd.DataFrame) else pd.concat(y) for x, y in tables.items()
            }
            with replacing(self.path) as partial, _scratch(self.path) as scratch:
                workbook.write_workbook(frames, partial, scratch)
            return
        for name, table in tables.items():
            path = self.path / f"{name}.csv" if self._folder else self.path
            with replacing(path) as partial, _scratch(path) as scratch:
                write_table(table, partial, path.suffix.lower(), scratch)

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def _folder(self) -> bool:
        return self.several and self._suffix != workbook.SUFFIX


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(PARTIAL, ".", beside.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
