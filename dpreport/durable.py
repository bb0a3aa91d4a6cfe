"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dpreport.errors import InputError

# The two ends of the name of anything that is not yet whole.
ASIDE, PARTIAL = ".dpreport-building-", ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path} cannot be written: {reason}. Put that right and retry.") from None


@contextmanager
def set_aside(folder: Path) -> Iterator[Path]:
    """A hidden folder within `folder`, for what is not yet whole. It is removed afterwards."""
    # Not `tempfile`: on Windows, a file made in its folders stays closed to other users.
    aside = folder / f"{ASIDE}{secrets.token_hex(4)}{PARTIAL}"
    aside.mkdir(parents=True)
    try:
        # Should this process be killed, git must not pick up what it leaves.
        (aside / ".gitignore").write_text("*\n")
        yield aside
    finally:
        shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once all of it is on the disk.

    It lies in a folder of its own, which may hold scratch files too.
    """
    with writing(path), set_aside(path.parent) as aside:
        yield (partial := aside / "new")
        _sync(partial, os.O_RDWR)
        if not overwrite and os.path.lexists(path):
            raise FileExistsError("it exists already")
        move(partial, path)


def write_whole(path: Path, text: str, *, overwrite: bool = True) -> None:
    with replacing(path, overwrite=overwrite) as partial:
        partial.write_bytes(text.encode())


def move(source: Path, path: Path) -> None:
    """Rename a file or a folder in one step, which a power cut cannot undo."""
    source.replace(path)
    # That takes a sync of the folder that holds it, which Windows cannot do.
    if os.name == "posix":
        _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
