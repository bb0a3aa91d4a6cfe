"""What a code book declares of each column. No row is read for any of it."""

from pydantic import ValidationError

from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.entries import Entry
from dpreport.config.codebook.labelled import is_package, package_entries
from dpreport.config.codebook.published import published_entries
from dpreport.config.data import Data
from dpreport.config.fields import column_key
from dpreport.errors import InputError

_VALUES = {"type", "categories", "labels", "match_case", "bounds", "bins", "date_format"}


def read_codebook(data: Data) -> dict[str, Entry]:
    """The entries by `column_key`. A table's own labels may be from its rows, so must be named."""
    if not (path := data.codebook):
        return {}
    if is_package(path):
        itself = path == data.path
        found = package_entries(path, data.encoding if itself else None, itself=itself)
    else:
        found = published_entries(path, data.path)
    return {column_key(name): entry for name, entry in found.items()}


def _without(entry: Entry, keys: set[str]) -> Entry:
    return {key: x for key, x in entry.items() if key not in keys}


def completed(name: str, written: AttributeSettings, entry: Entry) -> AttributeSettings:
    """The config's keys, and the book's wherever they are still open and do not clash."""
    own = {key: x for key, x in written if key in written.model_fields_set and x is not None}
    numeric = written.declared_bounds or written.bins != "auto"
    kinds = written.declared_type or ("real" if numeric else entry.get("type")), entry.get("type")
    if kinds[0] != kinds[1] and set(kinds) != {"integer", "real"}:
        entry = _without(entry, _VALUES)
    if written.declared_bounds:
        entry = _without(entry, {"bounds", "bins"})
    if written.keep_commonest or written.level:
        entry = _without(entry, {"categories"})
    words, listed = entry.get("labels", {}), written.categories
    words = {x: y for x, y in words.items() if not listed or x in listed or y in listed}
    missing = [x for x in entry.get("missing", ()) if x not in (listed or ())]
    both = {
        "labels": words | (written.labels or {}) or None,
        "missing": list(dict.fromkeys([*missing, *(written.missing or ())])) or None,
    }
    try:
        return AttributeSettings.model_validate(entry | own | both)
    except ValidationError as error:
        fault = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(
            f'The code book cannot declare "{name}": {fault}. Mend it there, or declare that '
            "column in the config."
        ) from None
