"""Figures as a reader wants them. Those in `FILTERS` are template filters too."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import combinations, pairwise

from dpreport.model import round_up

BLANK = "–"
# Any further digit of a float is the residue of arithmetic.
FULL = 12

# Writes a figure to a number of significant digits, which has a default.
Show = Callable[..., str]


def number(value: float | None, digits: int = 3) -> str:
    """A few significant digits, though never fewer than the whole part has: 0.0123, 32,561."""
    if value is None or math.isnan(value):
        return BLANK
    if math.isinf(value):
        return "unbounded"
    if value and not 1e-6 <= abs(value) < 1e15:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        power = str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
        return f"{float(mantissa):g} × 10{power}".replace("-", "−")
    rounded = round(value) if abs(value) >= 10**digits else Decimal(f"{value + 0.0:.{digits}g}")
    return f"{Decimal(rounded):,f}".replace("-", "−")


def ungrouped(value: float | None, digits: int = 3) -> str:
    """A `number` that may be a year, so four digits take no comma: 1978, but 12,500."""
    text = number(value, digits)
    return text.replace(",", "") if value is not None and abs(value) < 9999.5 else text


def shortened(labels: Sequence[str], most: int) -> list[str]:
    """Labels of at most so many letters, which keep the part that tells each from the others.

    >>> shortened(["income_before_tax_in_euros", "income_before_tax_in_pounds", "age"], 16)
    ['income_b…n_euros', 'income_…n_pounds', 'age']
    """
    ordered = sorted(set(labels))
    shared = [0, *(_shared(*pair) for pair in pairwise(ordered)), 0]
    short = {x: _cut(x, max(shared[i : i + 2]), most) for i, x in enumerate(ordered)}
    # Labels that differ in several distant places can still read alike, and are then left whole.
    uses = Counter(short.values())
    return [short[x] if uses[short[x]] == 1 else x for x in labels]


def _shared(a: str, b: str) -> int:
    """How many letters two labels start with in common."""
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(a))


def _cut(label: str, shared: int, most: int) -> str:
    """The label's start, and if its first `shared` letters are another's too, what follows them."""
    if len(label) <= most:
        return label
    if shared < most - 3:
        return label[: most - 1] + "…"
    rest = label[shared - 2 :]
    rest = rest if len(rest) <= most // 2 else rest[: most // 2 - 1] + "…"
    return f"{label[: most - 1 - len(rest)]}…{rest}"


def epsilon(value: float | None, digits: int = 3) -> str:
    """A guaranteed ε, which is only ever rounded up. None is no guarantee."""
    if value is None:
        return "none"
    return number(value if math.isinf(value) else _rounded_up(float(value), digits), digits)


@lru_cache(maxsize=4096)
def _rounded_up(value: float, digits: int) -> float:
    """`round_up`, remembered: NumPy is slow for one figure, and pages repeat the same few ε."""
    return float(round_up(value, digits))


def percent(share: float | None, digits: int = 2) -> str:
    """A share of 1 as a percentage. Only the whole is 100%."""
    if share is None:
        return BLANK
    text = number(100 * share, digits)
    if text == "100" and share < 1:
        return "over 99.9%" if share > 0.999 else f"{100 * share:.1f}%"
    return "under 0.001%" if 0 < share < 1e-5 and digits < 4 else f"{text}%"


def apart(values: Iterable[float | None], show: Show = number) -> list[str]:
    """Figures to be compared, with enough digits that those which differ read differently."""
    figures = list(values)
    known = [x for x in figures if x is not None and math.isfinite(x)]
    differing = [x for x in combinations(known, 2) if not math.isclose(*x, rel_tol=1e-9)]
    if all(show(a) != show(b) for a, b in differing):
        return [show(x) for x in figures]
    enough = (n for n in range(3, FULL) if all(show(a, n) != show(b, n) for a, b in differing))
    digits = next(enough, FULL)
    return [show(x, digits) for x in figures]


def against(value: float | None, limit: float | None, show: Show = number) -> str:
    """A figure that is plainly on its own side of a limit: 15.02%, against 15%."""
    return apart([value, limit], show)[0]


def exact(limit: float | None, show: Show = number) -> str:
    """A limit or a target, which is never rounded: 12.5%."""
    return show(limit, FULL)


def interval(
    value: float, low: float, high: float, show: Show = number, limit: float | None = None
) -> list[str]:
    """A figure and its interval's ends. If all three read alike, the interval can be left out."""
    figures = [value, low, high]
    middle, start, end = plain = [show(x) for x in figures]
    blurred = start == end or (middle in (start, end) and not low <= value <= high)
    at_limit = limit is not None and show(limit) in plain
    if at_limit or (blurred and len(set(plain)) > 1):
        return apart(figures if limit is None else [*figures, limit], show)[:3]
    return plain


def certainty(epsilon: float) -> float:
    """The most that someone who was 50% sure can become."""
    return 1 / (1 + math.exp(-epsilon))


def advantage(epsilon: float, delta: float = 0) -> float:
    """The most by which any test's true-positive rate can exceed its false-positive rate."""
    return 1 - 2 * (1 - delta) * (1 - certainty(epsilon))


def odds(value: float | None) -> str:
    """How sure, at most, someone who was 50% sure can become at this ε. Rounded up."""
    if value is None or math.isinf(value):
        return "100%"
    sure = 100 * certainty(value)
    if sure > 99.9:
        return "over 99.9%"
    return f"{math.ceil(sure)}%" if 52 < sure <= 99 else f"{math.ceil(sure * 10) / 10:g}%"


def sure(value: float | None) -> str:
    """The same, to follow "could become": at most 73% sure."""
    most = odds(value)
    if most == "100%":
        return "certain"
    return f"{most} sure" if most.startswith("over") else f"at most {most} sure"


def aligned(figure: str, column: Iterable[str]) -> str:
    """Padded with digit-wide spaces, so that a right-aligned column's decimal points line up."""
    most = max(len(x.partition(".")[2]) for x in (figure, *column))
    _, point, decimals = figure.partition(".")
    return figure + "\u2008" * (most > 0 and not point) + "\u2007" * (most - len(decimals))


def plural(count: float, one: str, many: str | None = None) -> str:
    """1 row, 1,200 rows."""
    return f"{number(count)} {one if count == 1 else many or one + 's'}"


def listed(names: Iterable[str], most: int = 6) -> str:
    """a, b and c; past `most`, a, b and 12 more."""
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


_FIGURES = (number, epsilon, percent, apart, against, exact, interval, odds, sure, aligned)
FILTERS = {x.__name__: x for x in (*_FIGURES, plural, listed)}
