"""Rules that keep confidential files out of git."""

import os
import re
from pathlib import Path

from dpreport.config.codebook.labelled import is_package
from dpreport.config.root import Config
from dpreport.errors import InputError

_RULES = ".gitignore"


def ignore(path: Path, folder: Path) -> None:
    """Add a rule for this very file to the .gitignore of a folder above it."""
    name = path.relative_to(folder).as_posix()
    pattern = re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", name))
    rules, rule = folder / _RULES, os.fsencode(f"/{pattern}")
    if rule not in (before := rules.read_bytes() if rules.exists() else b"").splitlines():
        with rules.open("ab") as file:
            comment = b"# Confidential, so dpreport keeps it out of git.\n"
            file.write(b"\n" * bool(before) + comment + rule + b"\n")


def ignore_private_data(config: Config, project: Path | None = None) -> None:
    """Have git ignore the table, any private one joined to it, and a code book with rows in it.

    A file in the `project`, the config's folder or the working folder gets its rule outside a
    repository too, since `git init` may come later.
    """
    data = config.data
    homes = {x.resolve() for x in (Path(), project, config.file and config.folder) if x}
    linked = (x.path for x in config.tables.values() if not x.public)
    book = data.codebook if is_package(data.codebook) else None
    files = () if data.open else (data.path, book, *linked)
    for path in (x.resolve() for x in files if x and os.path.isfile(x)):  # noqa: PTH113
        repository = next((x for x in path.parents if os.path.lexists(x / ".git")), None)
        if top := repository or next((x for x in path.parents if x in homes), None):
            _ignore_below(top, path)


def _ignore_below(top: Path, path: Path) -> None:
    """In the nearest folder that takes the rule: data is often kept in a read-only one."""
    for folder in (x for x in path.parents if x.is_relative_to(top)):
        try:
            return ignore(path, folder)
        except OSError as error:
            if folder == top and os.access(top / ".git", os.W_OK):
                raise InputError(
                    f"{top / _RULES} cannot be written: {error.strerror}. It must name {path}, "
                    "so that the private table is never committed."
                ) from None
