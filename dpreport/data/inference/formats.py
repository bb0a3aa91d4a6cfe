"""A column's type and format, where the config leaves them open. It shapes no release."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from dpreport.config.attribute import AttributeSettings
from dpreport.data.cells import CURRENCY, Format, parse_dates, parse_numbers, without_time
from dpreport.errors import ReadingError
from dpreport.model import AttributeType, Bools, Floats, Ints
from dpreport.schema.roles import is_code

# A column is still numbers or dates with this share of unreadable cells, or with just one.
UNREADABLE_SHARE = 0.05
LARGEST = 1e15
# Or with any share in a few short codes, such as N or 90+, among too many numbers to be labels.
_FEW_CODES, _CODE_LENGTH, _MANY_NUMBERS = 5, 30, 8
_PACKED_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\.0)?")

# What people write for no value. Among labels these stay labels: NA is Namibia.
NO_VALUE = re.compile(
    r"[-+]?(inf(inity)?|nan)|n[/.]?[ad]\.?|nat|null|nil|none|unknown|missing|<na>|\\n|#.{3,6}"
    r"|[-–—?.*]+|not (available|applicable|known|stated)",
    re.IGNORECASE,
)
_CODE = re.compile(r"0\d+|\d{16,}")
# As in ICD-9, where V57 and E909.1 stand among 428 and 250.83.
_LETTERED = re.compile(r"[A-Z]{1,2}\d{2,}(\.\d+)?")
_DATE_SHAPE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}"
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2},? \d{4}"
)
DATE_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(f"%{a}{mark}%{b}{mark}%{year}" for mark in "/.-" for a, b in ("dm", "md") for year in "Yy"),
    *(f"%d{mark}%{month}{mark}%{year}" for mark in " -" for month in "bB" for year in "Yy"),
    *(f"%{month} %d{comma} %Y" for month in "bB" for comma in (",", "")),
]


class UnclearMark(ReadingError):
    """A decimal mark that one column leaves open, though another may yet settle it."""


def infer_format(
    name: str,
    texts: list[str],
    counts: Ints,
    given: Format,
    settings: AttributeSettings,
    mark: str | None,
    used_as: AttributeType | None = None,
) -> tuple[Format, str | None]:
    """The format, and the decimal mark if this column proves one.

    `mark` is the one known, and `used_as` the type that a statistic or a filter takes it for.
    """
    kind = settings.declared_type or (used_as if used_as == "date" else None)
    numeric = kind in ("integer", "real") or (
        not kind and (settings.declared_bounds or settings.bins != "auto" or used_as == "real")
    )
    if kind == "category" or (not kind and not numeric and is_code(name)):
        return given, None
    texts = given.trim(texts)
    telling = [bool(x) and (x[-1].isdigit() or not NO_VALUE.fullmatch(x)) for x in texts]
    texts, counts = [x for x, keep in zip(texts, telling, strict=True) if keep], counts[telling]

    if kind != "date" and not settings.date_format:
        readings = _readings(texts, given.decimal if settings.decimal else mark)
        readable = np.any([np.abs(x) <= LARGEST for x in readings.values()], axis=0)
        numbers_here = _mostly(readable, counts) or _few_codes(texts, readable)
        unread = (texts[i] for i in np.flatnonzero(~readable))
        numbers_here = numbers_here and not any(_LETTERED.fullmatch(x) for x in unread if x != name)
        if not numeric and not given.date_format and _packed_dates(texts):
            return replace(given, type="date"), None
        if numeric or (numbers_here and one_scale(texts)):
            shown = _proven_mark(name, readings, counts)
            chosen = shown or next(iter(readings))
            numbers = np.nan_to_num([*readings[chosen], *(settings.declared_bounds or ())])
            fill = settings.fill if isinstance(settings.fill, float) else 0
            found = "real" if (numbers % 1).any() or fill % 1 else "integer"
            return replace(given, type=kind or found, decimal=chosen), shown  # type: ignore[arg-type]

    dated = replace(given, type="date")
    if given.date_format:
        fits = not kind and not settings.date_format and _is_dated(texts, counts, given.date_format)
        return (dated if kind or settings.date_format or fits else given), None
    return _infer_dates(name, texts, counts, dated) or (dated if kind else given), None


def fitted_format(form: Format, texts: list[str], known: Floats) -> Format:
    """The format of another tool's copy of a column that holds the `known` values.

    It has the decimal mark or date format that puts the most cells within their range.
    """
    some = texts[:: len(texts) // 200 + 1]
    forms = [replace(form, decimal=x) for x in ".,"]
    if form.type == "date":
        unusual = [x for x, day in zip(some, parse_dates(some, None), strict=True) if np.isnan(day)]
        likely = [x for x in DATE_FORMATS if not np.isnan(parse_dates(unusual[:12], x)).all()]
        forms = [replace(form, date_format=x) for x in likely]
    least, most = np.fmin.reduce(known), np.fmax.reduce(known)

    def score(candidate: Format) -> tuple[int, ...]:
        """Where day and month could be either way round, the reading that finds real dates wins."""
        values = candidate.numbers(some)
        found = ((least <= values) & (values <= most), ~np.isnan(values), np.isin(values, known))
        return tuple(int(x.sum()) for x in found)

    return max([form, *(x for x in forms if x != form)], key=score)


def _mostly(passes: Bools, counts: Ints) -> bool:
    return bool(passes.any() and counts[~passes].sum() <= _unreadable_allowed(counts))


def _few_codes(texts: list[str], readable: Bools) -> bool:
    if (~readable).sum() > _FEW_CODES or readable.sum() < _MANY_NUMBERS:
        return False
    return all(len(texts[i]) <= _CODE_LENGTH for i in np.flatnonzero(~readable))


def _packed_dates(texts: list[str]) -> bool:
    """Whether all spell a day, as 20240131 does. So many numbers do not do that by chance."""
    shaped = len(texts) >= 3 and all(map(_PACKED_DATE.fullmatch, texts))
    return shaped and not np.isnan(parse_dates(texts, None)).any()


def _unreadable_allowed(counts: Ints) -> float:
    return max(UNREADABLE_SHARE * float(counts.sum()), int(counts.sum() > 3))


def one_scale(texts: list[str]) -> bool:
    """Whether they are amounts in one unit. Codes keep leading zeros, and $ do not add to €."""
    written = "".join(texts)
    return sum(x in written for x in f"{CURRENCY}%") < 2 and not any(map(_CODE.fullmatch, texts))


def _readings(texts: list[str], mark: str | None) -> dict[str, Floats]:
    """The numbers under each decimal mark that is still possible."""
    if mark:
        return {mark: parse_numbers(texts, mark)}
    point = parse_numbers(texts, ".")
    # Without a comma, only a text such as 1.234 can be read another way.
    doubtful = [i for i, x in enumerate(texts) if "," in x or x[-4:-3] == "." or x[-1] > "9"]
    comma = np.where(["." in x for x in texts], np.nan, point) if texts else point.copy()
    comma[doubtful] = parse_numbers([texts[i] for i in doubtful], ",")
    return {".": point, ",": comma}


def _proven_mark(name: str, readings: dict[str, Floats], counts: Ints) -> str | None:
    if len(readings) == 1:
        return None
    point, comma = readings["."], readings[","]
    only_point = counts[~np.isnan(point) & np.isnan(comma)].sum()
    only_comma = counts[np.isnan(point) & ~np.isnan(comma)].sum()
    remedy = 'Set data.decimal to "." or ",", or set its type to "category".'
    if min(only_point, only_comma) > UNREADABLE_SHARE * max(only_point, only_comma):
        raise ReadingError(
            f'The column "{name}" mixes decimal points and commas. {remedy}', "decimal"
        )
    if only_point or only_comma:
        return "." if only_point > only_comma else ","
    if not np.array_equal(point, comma, equal_nan=True):
        raise UnclearMark(
            f'The column "{name}" has numbers written like 1,234 or 1.234, and nothing shows '
            f"whether the mark sets off thousands or decimals. {remedy}",
            "decimal",
        )
    return None


def _is_dated(texts: list[str], counts: Ints, date_format: str) -> bool:
    # Trying a format is slow, so a long column must first pass on its commonest texts.
    top = np.argsort(-counts, kind="stable")[:1000]
    if np.isnan(parse_dates([texts[i] for i in top], date_format)).all():
        return False
    return _mostly(~np.isnan(parse_dates(texts, date_format)), counts)


def _infer_dates(name: str, texts: list[str], counts: Ints, dated: Format) -> Format | None:
    if dated.any_date:
        # Only the cells that do not spell one day by themselves need a format.
        unread = np.isnan(dated.numbers(texts))
        texts, counts = [x for x, keep in zip(texts, unread, strict=True) if keep], counts[unread]
    days = Counter[str]()
    for text, rows in zip(texts, counts.tolist(), strict=True):
        if _DATE_SHAPE.match(text):
            days[without_time(text)] += rows
    least = counts.sum() - _unreadable_allowed(counts)
    if not days or days.total() < least:
        return None
    written, held = list(days), np.array(list(days.values()))
    iso = parse_dates(written, None)
    if not np.isnan(iso).any():
        return dated
    few = sorted(x for x, day in zip(written, iso, strict=True) if np.isnan(day))
    few = few[:: len(few) // 100 + 1]
    likely = [x for x in DATE_FORMATS if not np.isnan(parse_dates(few, x)).all()]
    readings = {x: parse_dates(written, x) for x in (None, *likely)}
    read = {x: held[~np.isnan(values)].sum() for x, values in readings.items()}
    best, *rivals = [x for x in readings if read[x] == max(read.values())]
    if not read[best]:
        return None
    differ = any(not np.array_equal(readings[x], readings[best], equal_nan=True) for x in rivals)
    if differ or read[best] < least or "%y" in (best or ""):
        raise ReadingError(
            f'The column "{name}" has dates written like 03/04/2024, and nothing settles the order '
            'of their parts. Set data.date_format, such as "%d/%m/%Y" or "%m/%d/%y", or set its '
            'type to "category".',
            "date_format",
        )
    return replace(dated, date_format=best)
