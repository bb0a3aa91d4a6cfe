"""Whether a config and its files still say what they said when a release was made."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dpreport.config import Config
from dpreport.config.data import LOCATION
from dpreport.errors import InputError
from dpreport.products import catalogue
from dpreport.products.base import Published
from dpreport.release.archive import Archive, Stored
from dpreport.results import Report
from dpreport.wording import listed


def reading_digest(config: Config) -> str:
    """A digest of the written settings that choose the rows and say what their cells mean."""
    written = config.model_dump(
        include={"data", "tables", "attributes"}, mode="json", exclude_defaults=True
    )
    for settings in (written.get("data", {}), *written.get("tables", {}).values()):
        for key in LOCATION:
            settings.pop(key, None)
    for settings in written.get("attributes", {}).values():
        settings.pop("hierarchy", None)
    return hashlib.sha256(json.dumps(written, sort_keys=True).encode()).hexdigest()


def inputs_digest(config: Config) -> str:
    """A digest of the files that the config names, but for the table, which has a fingerprint."""
    paths: list[Path | None] = [config.notes, *(x.hierarchy for x in config.attributes.values())]
    for experiment in config.experiments.values():
        paths += getattr(experiment, "protected", ())
    digest = hashlib.sha256()
    for path in filter(None, paths):
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if config.codebook:
        digest.update(json.dumps(config.codebook, default=str, sort_keys=True).encode())
    return digest.hexdigest()


def check_unchanged(stored: Stored, config: Config, fingerprint: str) -> None:
    report = stored.report
    if keys := list(changed_settings(report, config)):
        change = f"other settings ({', '.join(keys[:5])}{', …' if len(keys) > 5 else ''})"
    elif report.fingerprint != fingerprint:
        change = "other data"
    elif stored.inputs != inputs_digest(config):
        change = "other notes, labels, hierarchies or protected tables"
    else:
        return
    raise InputError(
        f'Release "{report.release}" was built from {change}, and a release never changes. '
        "Give --release a new name, or use `dpreport render` to rebuild its pages."
    )


def check_as_published(store: Archive, name: str) -> None:
    """Refuse to publish under a name whose public report or figures had other settings."""
    config, stored, shown = store.config, store.stored(name, "public"), store.published(name)
    keys = list(changed_settings(stored.report, config)) if stored else []
    if keys or (shown and not shows_statistics(shown, config)):
        other = "publish the next period" if config.data.period else "give it a new name"
        raise InputError(
            f'Release "{name}" was published with other settings '
            f"({listed(keys or ['statistics'], 5)}), and a release never changes. Nothing was "
            f"spent. For the new settings, {other}. `dpreport render --audience public --out "
            "public` rebuilds the site as it is."
        )


def shows_statistics(figures: Sequence[Published], config: Config) -> bool:
    """Whether these hold every statistic of the config's plan, as the config now has it."""
    tables = [(y.name, y.settings.model_dump(mode="json")) for x in figures for y in x.tables]
    wanted = config.statistics if "statistics" in catalogue.planned(config) else {}
    same = all(x.reading in (None, reading_digest(config)) for x in figures)
    return same and all((name, x.model_dump(mode="json")) in tables for name, x in wanted.items())


def changed_settings(report: Report, config: Config) -> Iterator[str]:
    """The keys that the config now sets otherwise than it did for this release."""
    stored, now = report.settings, config.resolved()
    if report.plan_from is None:
        # Formats 1 and 2 stored "values", and a cap of 1, whether or not they were written.
        policy = {"protects": "values", "delta": None} | stored["policy"]
        if (policy["protects"], now["policy"]["protects"]) == ("values", None):
            policy["protects"] = None
        stored = stored | {"policy": policy}
        if (stored["data"].get(key := "max_rows_per_person"), now["data"][key]) == (1, None):
            stored = stored | {"data": stored["data"] | {key: None}}
    return _differences(stored, now, config.model_dump(exclude_defaults=True))


def _differences(old: Any, new: Any, written: Any, key: str = "") -> Iterator[str]:
    """A key that a later version added differs only once somebody has `written` it."""
    if isinstance(old, dict) and isinstance(new, dict):
        written = written if isinstance(written, dict) else {}
        for name in (x for x in {**old, **new} if x in old or x in written):
            inner = f"{key}.{name}".lstrip(".")
            yield from _differences(old.get(name), new.get(name), written.get(name), inner)
    elif old != new:
        yield key
