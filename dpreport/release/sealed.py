"""Files that come into being with a ledger line, in the one step that writes that line.

Noise must not reach the disk before its charge, and a charge must not outlive its results. So the
results are first written enciphered, under a key that is only in memory, and the key is the `id` of
the ledger's line. A kill before that line leaves bytes that no one can read. After it, whoever next
holds the lock opens them.
"""

import hashlib
import io
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from dpreport.durable import replacing, writing
from dpreport.errors import InputError


def seal(folder: Path, files: Mapping[str, bytes]) -> str:
    """Write these files as one, and return the key without which it says nothing."""
    key, archive = secrets.token_hex(16), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as entries:
        for name, content in files.items():
            entries.writestr(name, content)
    with replacing(folder / _name(key)) as partial:
        partial.write_bytes(_ciphered(archive.getvalue(), key))
    return key


def sealed(folder: Path) -> Iterator[Path]:
    return folder.glob("_*.sealed")


def unseal(folder: Path, releases: Mapping[str, str]) -> None:
    """Put the files that each key opens in its release's folder, in order. Delete any others."""
    keys = {_name(key): key for key in releases}
    for path in list(sealed(folder)):
        if key := keys.get(path.name):
            for name, content in _opened(path, key).items():
                with replacing(folder / releases[key] / Path(name).name) as partial:
                    partial.write_bytes(content)
        with writing(path):
            path.unlink()


def _opened(path: Path, key: str) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(_ciphered(path.read_bytes(), key))) as entries:
            return {name: entries.read(name) for name in entries.namelist()}
    except (OSError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged. Restore it from a backup, or delete it.") from None


def _name(key: str) -> str:
    return f"_{hashlib.sha256(key.encode()).hexdigest()[:16]}.sealed"


def _ciphered(content: bytes, key: str) -> bytes:
    """The bytes, exclusive-or a stream from the key. A key is used once, and twice undoes it."""
    stream = hashlib.shake_256(key.encode()).digest(len(content))
    return (np.frombuffer(content, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()
