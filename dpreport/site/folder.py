"""Writing a site so that a failure leaves the last one whole, and nobody's files are lost."""

import json
import shutil
from collections.abc import Iterator, Mapping, Set
from contextlib import ExitStack
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import ValidationError

from dpreport.durable import ASIDE, set_aside, writing
from dpreport.errors import InputError
from dpreport.model import Audience, Model
from dpreport.wording import listed

MANIFEST = ".dpreport-site.json"
INDEX = "index.html"
IGNORE = ".gitignore"
CONFIDENTIAL = {IGNORE: b"# Confidential: computed from the true data.\n*\n"}
KEPT = frozenset({".git", ".gitkeep", "CNAME"})
# A file manager leaves these wherever someone has looked.
LITTER = frozenset({".DS_Store", "Thumbs.db"})

# A report for one of its audiences, or an audit, which is always confidential.
Edition = Audience | Literal["audit"]


class SiteIndex(Model):
    """The files that a build wrote, which the next one may replace."""

    audience: Edition
    files: list[str]


def check_destination(out: Path, audience: Edition) -> None:
    """Refuse a folder that a site for this audience may not replace."""
    with writing(out):
        check_not_in_public_site(out, audience)
        if not (nearest := _nearest(out)).is_dir():
            raise InputError(f"{nearest} is not a folder. Choose another --out.")
        check_writable(out)
        if nearest != out:
            return
        manifest = _manifest(out)
        if manifest:
            check_same_kind(out, audience, audited=manifest.audience == "audit", flag="--out")
        ours = {MANIFEST, *(manifest.files if manifest else ())}
        found = set(_contents(out))
        if foreign := sorted(found - ours):
            raise InputError(
                f"{out} holds files that dpreport did not write ({listed(foreign, 4)}), so it "
                "will not be replaced. Move them, or choose another --out."
            )
        for folder in {out / parent for name in found for parent in Path(name).parents}:
            check_writable(folder)


def check_same_kind(path: Path, audience: Edition, *, audited: bool, flag: str) -> None:
    """Refuse to replace an audit with a report, or the reverse. By default they share a place."""
    if audited != (audience == "audit"):
        old, new = ("an audit", "a report") if audited else ("a report", "an audit")
        raise InputError(
            f"{path} holds {old}, which {new} will not replace. Choose another {flag}."
        )


def check_writable(folder: Path) -> None:
    """Raise the OSError that writing there would, so that it comes before any charge."""
    nearest = _nearest(folder.resolve())
    with set_aside(nearest) as trial:
        (trial / folder.resolve().relative_to(nearest)).mkdir(parents=True, exist_ok=True)


def check_not_in_public_site(path: Path, audience: Edition) -> None:
    for folder in (path.resolve(), *path.resolve().parents) if audience != "public" else ():
        if folder.is_dir() and (site := _manifest(folder)) and site.audience == "public":
            remedy = "" if audience == "audit" else ", or add --audience public"
            raise InputError(
                f"{folder} holds a public site, and a confidential page there could be published "
                f"by mistake. Write it elsewhere{remedy}."
            )


def replace_folder(out: Path, files: Mapping[str, bytes], audience: Edition) -> None:
    """Write `files` aside, then swap them in.

    The folder itself stays put, as it may be a mount, a link or a git checkout.
    """
    check_destination(out, audience)
    manifest = SiteIndex(audience=audience, files=sorted(files))
    with writing(out), set_aside(out) as aside:
        _write(aside / "new", {**files, MANIFEST: _json(manifest)})
        _swap(out, aside, manifest)


def _write(root: Path, files: Mapping[str, bytes]) -> None:
    for folder in sorted({parent for name in files for parent in PurePosixPath(name).parents}):
        (root / folder).mkdir()
    for name, content in files.items():
        (root / name).write_bytes(content)


def _swap(out: Path, aside: Path, new: SiteIndex) -> None:
    """Swap the sites by renames, all undone if one fails. What killed builds left goes out too.

    A kill undoes nothing, so a page that both sites have is never absent, and whatever marks the
    site as confidential is the first to come and the last to go.
    """
    old, fresh = _manifest(out), aside / "new"
    spares = (aside / f"old-{n}" for n in count())
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            if target.exists():
                spare = shutil.copy2(target, next(spares), follow_symlinks=False)
                undo.callback(Path(spare).replace, target)
                source.replace(target)
            else:
                source.replace(target)
                undo.callback(target.replace, source)

        def merge(source: Path, target: Path, skip: Set[str] = frozenset()) -> None:
            coming = {x.name: x.is_dir() for x in source.iterdir() if x.name not in skip}
            for entry in [x for x in target.iterdir() if x.name not in skip]:
                if entry.is_symlink() or coming.get(entry.name) != entry.is_dir():
                    move(entry, next(spares))
            for name in sorted(coming, key=lambda x: x == INDEX):
                (merge if (target / name).is_dir() else move)(source / name, target / name)

        # Until the last rename the manifest owns both sites' files, so a kill strands none.
        both = old.replace(files=[*new.files, *old.files]) if old else new
        (aside / "both").write_bytes(_json(both))
        move(aside / "both", out / MANIFEST)
        if IGNORE in new.files:
            move(fresh / IGNORE, out / IGNORE)
        merge(fresh, out, KEPT | {aside.name, MANIFEST, IGNORE})
        if IGNORE not in new.files and (out / IGNORE).exists():
            move(out / IGNORE, next(spares))
        (fresh / MANIFEST).replace(out / MANIFEST)
        undo.pop_all()


def _nearest(path: Path) -> Path:
    return next(x for x in (path, *path.absolute().parents) if x.exists() or x.is_symlink())


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    for entry in folder.iterdir():
        ours = not prefix and (entry.name in KEPT or entry.name.startswith(ASIDE))
        if ours or entry.name in LITTER:
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _contents(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def _manifest(out: Path) -> SiteIndex | None:
    try:
        return SiteIndex.model_validate_json((out / MANIFEST).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def _json(manifest: SiteIndex) -> bytes:
    return json.dumps(manifest.model_dump(), indent=0).encode()
