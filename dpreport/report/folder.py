"""Writing a site so that a failure leaves the last one whole, and nobody's files are lost."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from dpreport.errors import InputError
from dpreport.model import Audience, Model
from dpreport.wording import listed

MANIFEST = ".dpreport-site.json"
ASIDE = ".dpreport-building-"
KEPT = frozenset({".git", ".gitkeep", "CNAME"})
# A file manager leaves these wherever someone has looked.
LITTER = frozenset({".DS_Store", "Thumbs.db"})


class Manifest(Model):
    audience: Audience
    files: list[str]


def check_destination(out: Path, audience: Audience) -> None:
    """Refuse a folder that a site for this audience may not replace."""
    with writing(out):
        check_not_in_public_site(out, audience)
        nearest = next(x for x in (out, *out.absolute().parents) if x.exists() or x.is_symlink())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is not a folder. Choose another --out.")
        if nearest != out:
            return
        manifest = _manifest(out)
        ours = {MANIFEST, *(manifest.files if manifest else ())}
        if foreign := sorted(set(_contents(out)) - ours):
            raise InputError(
                f"{out} holds files that dpreport did not write ({listed(foreign, 4)}), so it "
                "will not be replaced. Move them, or choose another --out."
            )


def check_not_in_public_site(path: Path, audience: Audience) -> None:
    for folder in (path.resolve(), *path.resolve().parents) if audience != "public" else ():
        if folder.is_dir() and (site := _manifest(folder)) and site.audience == "public":
            raise InputError(
                f"{folder} holds a public site, and an internal report there could be published "
                "by mistake. Write it elsewhere, or add --audience public."
            )


def replace_folder(out: Path, files: Mapping[str, bytes], audience: Audience) -> None:
    """Write `files` aside, then swap them in.

    The folder itself stays put, as it may be a mount, a link or a git checkout.
    """
    check_destination(out, audience)
    manifest = Manifest(audience=audience, files=sorted(files))
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        aside = Path(tempfile.mkdtemp(prefix=ASIDE, dir=out))
        try:
            # Should this process be killed, git must not pick up what it leaves.
            (aside / ".gitignore").write_text("*\n")
            _write(aside / "new", {**files, MANIFEST: _json(manifest)})
            _swap(out, aside, manifest)
        finally:
            shutil.rmtree(aside, ignore_errors=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. What was there is unchanged. "
            "Put that right, or choose another place."
        ) from error


def _write(root: Path, files: Mapping[str, bytes]) -> None:
    for folder in sorted({parent for name in files for parent in PurePosixPath(name).parents}):
        (root / folder).mkdir()
    for name, content in files.items():
        (root / name).write_bytes(content)


def _swap(out: Path, aside: Path, new: Manifest) -> None:
    """A handful of renames, undone if any fails. What killed builds left goes out too."""
    (aside / "old").mkdir()
    old = _manifest(out)
    stay = KEPT | {aside.name, MANIFEST}
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            source.replace(target)
            undo.callback(target.replace, source)

        # Until the last rename the manifest owns both sites' files, so a kill strands none.
        both = new.replace(files=[*new.files, *(old.files if old else ())])
        (aside / "both").write_bytes(_json(both))
        if old:
            (aside / "before").write_bytes(_json(old))
            undo.callback((aside / "before").replace, out / MANIFEST)
        (aside / "both").replace(out / MANIFEST)
        if not old:
            undo.callback((out / MANIFEST).unlink)
        for entry in [x for x in out.iterdir() if x.name not in stay]:
            move(entry, aside / "old" / entry.name)
        for entry in [x for x in (aside / "new").iterdir() if x.name != MANIFEST]:
            move(entry, out / entry.name)
        (aside / "new" / MANIFEST).replace(out / MANIFEST)
        undo.pop_all()


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    for entry in folder.iterdir():
        ours = not prefix and (entry.name in KEPT or entry.name.startswith(ASIDE))
        if ours or entry.name in LITTER:
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _contents(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def _manifest(out: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((out / MANIFEST).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def _json(manifest: Manifest) -> bytes:
    return json.dumps(manifest.model_dump(), indent=0).encode()
