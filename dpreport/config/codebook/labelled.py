"""The labels in the head of a Stata, SPSS or SAS file."""

import math
import mmap
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dpreport import limits
from dpreport.config.codebook.entries import Entry, coded, inapplicable
from dpreport.config.fields import as_label
from dpreport.errors import InputError, ReadingError, missing_extra

_READERS = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e-?\d+)?", re.ASCII)
# A SAS transport file is in records of 80 bytes, and each of its tables starts with one of these.
_RECORD, _MEMBER = 80, re.compile(rb"HEADER RECORD\*{7}(MEMBER|MEMBV8)  HEADER RECORD!{7}")
# What surveys write for no answer: -1 to -9, 9, 97 to 99, 888, -999 and so on.
SENTINEL = re.compile(r"-[1-9]|9|-?(9+[6-9]|77+|88+)")
# So many labels are not in alphabetical order by chance, and so many name more than a scale's ends.
_SORTED_LABELS, _SPARSE_LABELS = 12, 5


def is_package(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in _READERS


def read_package(path: Path, encoding: str | None, **options: Any) -> tuple[dict[str, Any], Any]:
    """Columns and metadata. Only a source asks for rows."""
    try:
        import pyreadstat
    except ImportError:
        raise missing_extra(str(path), "survey") from None
    # Unlike `Path.is_file`, this answers for a name that is too long or out of reach.
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{path}: no such file. A path in a config starts from its folder.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Copy or save it again.")
    suffix = path.suffix.lower()
    read = getattr(pyreadstat, f"read_{_READERS.get(suffix, 'sas7bcat')}")
    # A portable file carries its own table of characters.
    options |= {} if suffix == ".por" else {"encoding": encoding}
    try:
        found: tuple[dict[str, Any], Any] = read(path.absolute(), output_format="dict", **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        # Their messages can quote a cell.
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise ReadingError(
                f"{path} has text in another encoding than it is read in. Set data.encoding to "
                'the one that it was saved in, such as "windows-1252".',
                "encoding",
            ) from None
        raise _damaged(path) from None
    if suffix == ".xpt":
        _check_transport(path)
    return found


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} cannot be read as a {path.suffix.lower()} file: it is cut short or damaged, or "
        "is of another kind. Copy or save it again."
    )


def _check_transport(path: Path) -> None:
    """pyreadstat takes a second table for more rows of the first, and a cut for the end."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        tables = sum(x.start() % _RECORD == 0 for x in _MEMBER.finditer(content))
    if tables > 1:
        raise InputError(f"{path} holds {tables} tables. Save the one you mean in a file alone.")
    if path.stat().st_size % _RECORD:
        raise _damaged(path)


def value_labels(path: Path, encoding: str | None, meta: Any) -> dict[str, dict[Any, str]]:
    """Each column's labels, but for missing codes such as Stata's `.a`. SAS has a catalogue."""
    sets, keys = meta.value_labels, meta.variable_to_label
    if path.suffix.lower() in (".sas7bdat", ".xpt"):
        beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        catalogue = next(filter(os.path.isfile, beside), None)
        sets = read_package(catalogue, encoding)[1].value_labels if catalogue else {}
        sets = {_format_name(x): labels for x, labels in sets.items()}
        keys = {name: _format_name(x) for name, x in keys.items()}
    found = {}
    for name, key in keys.items():
        labels, textual = sets.get(key, {}), meta.readstat_variable_types[name] == "string"
        kept = [
            x for x in labels if isinstance(x, str) == textual and (textual or math.isfinite(x))
        ]
        found[name] = {x: labels[x] for x in sorted(kept)}
    return found


def _format_name(written: str) -> str:
    """A SAS format is used with a width, as in `SEXFMT6.`."""
    return written.rstrip("0123456789.").upper()


def is_encoded(labels: Mapping[Any, str]) -> bool:
    """Whether the codes number the labels in sorted order, as Stata's `encode` and its like do."""
    words = list(labels.values())
    orders = [sorted(words), sorted(words, key=str.casefold)]
    if all(map(PLAIN_NUMBER.fullmatch, words)):
        orders.append(sorted(words, key=float))
    numbered = list(labels) in ([*range(x, x + len(labels))] for x in (0, 1))
    return numbered and (words in orders or len(labels) > limits.VALUE_LABELS)


def made_from_rows(labels: Mapping[Any, str]) -> bool:
    """Whether there are too many labels, or too many in order, for a questionnaire's."""
    many = len(labels) > limits.VALUE_LABELS
    return many or (is_encoded(labels) and len(labels) >= _SORTED_LABELS)


def package_entries(path: Path, encoding: str | None, *, itself: bool) -> dict[str, Entry]:
    """Each column's entry. In the table `itself`, codes that can shift give way to their words."""
    spss = {"user_missing": True} if _READERS[path.suffix.lower()] == "sav" else {}
    _, meta = read_package(path, encoding, metadataonly=True, **spss)
    labels, found = value_labels(path, encoding, meta), {}
    for name, description in meta.column_names_to_labels.items():
        own, gaps = labels.get(name, {}), meta.missing_ranges.get(name, ())
        missing = [x for x in own if any(gap["lo"] <= x <= gap["hi"] for gap in gaps)]
        entry = {} if made_from_rows(own) else _entry({x: own[x] for x in own if x not in missing})
        missing += [gap["lo"] for gap in gaps if gap["lo"] == gap["hi"]]
        if itself and is_encoded(own) and "categories" in entry:
            words = [" ".join(own[x].split()) for x in own if x not in missing]
            entry = coded(dict(zip(words, words, strict=True)))
            missing = [x for x in missing if x not in own]
        entry["missing"] = [*entry.get("missing", ()), *map(as_label, missing)]
        found[name] = entry | {"description": description}
    return found


def _entry(labels: Mapping[Any, str]) -> Entry:
    """Numbers are often labelled only at the ends of a scale, or where nobody answered."""
    words = {as_label(x): text for x, text in labels.items()}
    missing = inapplicable(words)
    answers = {x for x in labels if as_label(x) not in missing}
    if not any(isinstance(x, str) for x in answers):
        answers = {x for x in answers if x >= 0 and not SENTINEL.fullmatch(as_label(x))}
        if len(answers) < _SPARSE_LABELS and not any(x + 1 in answers for x in answers):
            answers = set()
    return coded(words) if len(answers) > 1 else {"missing": missing}
