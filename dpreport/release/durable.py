"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dpreport.errors import InputError

PARTIAL = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{path} cannot be written: {reason}. Put that right and retry.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file to fill, which takes the place of `path` once all of it is on the disk."""
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch(exist_ok=False)
        try:
            yield partial
            _sync(partial, os.O_RDWR)
            move(partial, path)
        finally:
            partial.unlink(missing_ok=True)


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


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())
