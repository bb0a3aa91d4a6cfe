"""Writing a site or a single file so that a failure leaves the last whole, and no file is lost."""

import shutil
from collections.abc import Iterator, Mapping, Set
from contextlib import ExitStack
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import ValidationError

from dpreport.config.gitignore import ignore
from dpreport.durable import ASIDE, replacing, set_aside, writing
from dpreport.errors import InputError
from dpreport.model import Audience, Location, Model
from dpreport.wording import listed

MANIFEST = ".dpreport-site.json"
INDEX = "index.html"
IGNORE = ".gitignore"
CONFIDENTIAL = {IGNORE: b"# Confidential: computed from the true data.\n*\n"}
GENERATOR = b'<meta name="generator" content="dpreport'
KEPT = frozenset({".git", ".gitkeep", "CNAME"})
# A file manager leaves these wherever someone has looked.
LITTER = frozenset({".DS_Store", "Thumbs.db"})

# A report for one of its audiences, or an audit, which is always confidential.
Edition = Audience | Literal["audit"]


class SiteIndex(Model):
    """The files that a build wrote, which the next one may replace."""

    audience: Edition
    files: list[str]


def checked_outputs(
    out: Location | None, single_file: Location | None, audience: Edition
) -> tuple[Path | None, Path | None]:
    """Both places as paths. One that could not be written is refused before any work or charge."""
    site, single = (None if x is None else Path(x) for x in (out, single_file))
    if site:
        if single and single.resolve().is_relative_to(site.resolve()):
            command = "audit" if audience == "audit" else "build"
            raise InputError(f"Each {command} replaces {site}. Put --single-file outside it.")
        check_destination(site, audience)
    if single:
        check_single_file(single, audience)
    return site, single


def check_destination(out: Path, audience: Edition) -> None:
    """Refuse a folder that a site for this audience may not replace."""
    with writing(out):
        _check_not_in_public_site(out, audience)
        if not (nearest := _nearest(out)).is_dir():
            raise InputError(f"{nearest} is not a folder. Choose another --out.")
        _check_writable(out)
        if nearest != out:
            return
        manifest = _manifest(out)
        if manifest:
            _check_same_kind(out, audience, audited=manifest.audience == "audit", flag="--out")
        ours = {MANIFEST, *(manifest.files if manifest else ())}
        found = set(_contents(out))
        if foreign := sorted(found - ours):
            raise InputError(
                f"{out} holds files that dpreport did not write ({listed(foreign, 4)}), so it "
                "will not be replaced. Move them, or choose another --out."
            )
        for folder in {out / parent for name in found for parent in Path(name).parents}:
            _check_writable(folder)


def check_single_file(path: Path, audience: Edition) -> None:
    """Refuse to replace anything but an earlier report, or a public one with an internal one."""
    with writing(path):
        head = _head(path) if path.is_file() else b""
        _check_not_in_public_site(path, audience)
        _check_writable(path.parent)
        if audience != "public" and (rules := path.parent / IGNORE).exists():
            with writing(rules):
                rules.open("ab").close()
    if path.is_dir() or (head and GENERATOR not in head):
        raise InputError(
            f"{path} exists and is not a dpreport report, so it will not be replaced. "
            "Give --single-file a new name, such as report.html."
        )
    if head:
        audited = GENERATOR + b" audit" in head
        _check_same_kind(path, audience, audited=audited, flag="--single-file")
    if audience != "public" and GENERATOR + b" public" in head:
        raise InputError(
            f"{path} is a public report, and an internal one in its place could be sent out by "
            "mistake. Give --single-file another name, or add --audience public."
        )


def _check_same_kind(path: Path, audience: Edition, *, audited: bool, flag: str) -> None:
    """Refuse to replace an audit with a report, or the reverse. By default they share a place."""
    if audited != (audience == "audit"):
        old, new = ("an audit", "a report") if audited else ("a report", "an audit")
        raise InputError(
            f"{path} holds {old}, which {new} will not replace. Choose another {flag}."
        )


def _check_writable(folder: Path) -> None:
    """Raise the OSError that writing there would, so that it comes before any charge."""
    nearest = _nearest(folder.resolve())
    with set_aside(nearest) as trial:
        (trial / folder.resolve().relative_to(nearest)).mkdir(parents=True, exist_ok=True)


def _check_not_in_public_site(path: Path, audience: Edition) -> None:
    for folder in (path.resolve(), *path.resolve().parents) if audience != "public" else ():
        if folder.is_dir() and (site := _manifest(folder)) and site.audience == "public":
            remedy = "" if audience == "audit" else ", or add --audience public"
            raise InputError(
                f"{folder} holds a public site, and a confidential page there could be published "
                f"by mistake. Write it elsewhere{remedy}."
            )


def replace_single_file(path: Path, html: str, audience: Edition, *, confidential: bool) -> None:
    """Write the file whole. A confidential one is first named in the .gitignore beside it."""
    check_single_file(path, audience)
    with replacing(path) as partial:
        partial.write_bytes(html.encode())
        if confidential:
            ignore(path, path.parent)


def replace_folder(out: Path, files: Mapping[str, bytes], audience: Edition) -> None:
    """Write `files` aside, then swap them in.

    The folder itself stays put, as it may be a mount, a link or a git checkout.
    """
    check_destination(out, audience)
    manifest = SiteIndex(audience=audience, files=sorted(files))
    with writing(out), set_aside(out) as aside:
        _write(aside / "new", {**files, MANIFEST: manifest.model_dump_json(indent=0).encode()})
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
        (aside / "both").write_bytes(both.model_dump_json(indent=0).encode())
        move(aside / "both", out / MANIFEST)
        if IGNORE in new.files:
            move(fresh / IGNORE, out / IGNORE)
        merge(fresh, out, KEPT | {aside.name, MANIFEST, IGNORE})
        if IGNORE not in new.files and (out / IGNORE).exists():
            move(out / IGNORE, next(spares))
        (fresh / MANIFEST).replace(out / MANIFEST)
        undo.pop_all()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(500)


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
