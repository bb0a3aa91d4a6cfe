"""The scripts and styles that pages load, the chart library among them."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

# No release can have this name, since theirs start with a letter or a digit.
FOLDER = "_static"
LIBRARY = "static/vega.js"
LICENCES = "static/licences.txt"
SCRIPTS = ("static/charts.js", "static/site.js")
STYLES = ("static/site.css", "static/brief.css", "static/print.css")


def location(asset: str) -> str:
    """Where in a site a path under templates/ is written."""
    return f"{FOLDER}/{asset.removeprefix('static/')}"


def text(asset: str) -> str:
    if asset == LIBRARY:
        return _library()
    return files("dpreport.templates").joinpath(asset).read_text(encoding="utf-8")


def cache_folder() -> Path | None:
    """Where to keep what is slow to make and holds no data. None if the user has no such place."""
    with suppress(OSError, RuntimeError):
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = home / "dpreport" / version("dpreport")
        folder.mkdir(parents=True, exist_ok=True)
        return folder if os.access(folder, os.W_OK) else None
    return None


@cache
def _library() -> str:
    """Vega, Vega-Lite and vega-embed. Bundling takes seconds, so the user's cache keeps it."""
    folder, name = cache_folder(), f"vega-{version('vl-convert-python')}.js"
    if folder and (folder / name).exists():
        return (folder / name).read_bytes().decode()
    import vl_convert  # Slow to load, and needed once.

    # The bundle's top-level names would otherwise become globals.
    bundle = f"(() => {{\n{vl_convert.javascript_bundle()}\n}})();\n"  # type: ignore[call-arg]
    if folder:
        with suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as aside:
            Path(aside, name).write_bytes(bundle.encode())
            Path(aside, name).replace(folder / name)
    return bundle
