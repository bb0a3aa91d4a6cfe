"""Which columns point at a person, and which are secrets (Rodrigues et al. 2025)."""

import math
import re
from collections.abc import Sequence

from dpreport.attributes.profile import Spread
from dpreport.config import Config, column_key
from dpreport.model import Ints, Role
from dpreport.notes import Note

LEFT_OUT: tuple[Role, ...] = ("identifier", "secret", "ignore")

# Among fewer rows than this, an ordinary column may have no repeat by chance.
ENOUGH_ROWS = 50
IDENTIFYING_ENTROPY = 0.99


def _ending(words: str) -> re.Pattern[str]:
    """The last word says what a column holds: `home_phone` can be rung, `phone_bill` cannot."""
    return re.compile(rf"(^| )({words})( ?(number|num|no|nr|line|code|hash|date|\d+))*$")


_SECRET = _ending(
    "user ?name|login|pass ?(word|phrase|code)|passwd|pwd|pin|secret|token|api key|iban|cv[vc]"
    "|security code|(credit |debit )?card ?(number|num|no)|expiry|expiration"
)
_IDENTIFIER = _ending(
    "(first|last|full|sur|fore|nick|middle|given|family)?name|e ?mail|(tele|cell)?phone|mobile"
    "|address|ip|ssn|social security|passport|(nhs|insurance|account|licen[cs]e) (number|no)|mrn"
    "|(person|patient|customer|client|user|member|employee|student|subject|respondent)"
    " ?(id|number|no)"
    "|[ug]uid|^id|^identifier"
)
_KEY = _ending("id|identifier|^(person|patient|customer|client|user|employee|student|respondent)")
_TIMELY = _ending("date|day|dob|born|birth|datum|fecha|at|on|[a-z]{3,}ed")
_CODE = _ending("zip|post ?code|postal|plz|fips")

EMAIL = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+")
_CONTENTS = {
    "e-mail addresses": EMAIL,
    # Nine digits or more, set out as no amount or date is.
    "phone or ID numbers": re.compile(
        r"(?=(\D*\d){9,15}\D*$)(\+[\d ()./-]{9,}|\(\d+\)[\d ./-]+|0\d+[ /-][\d -]+"
        r"|\d{3}([ .-])\d{2,4}\3\d{4})"
    ),
    "network addresses": re.compile(r"(\d{1,3}\.){3}\d{1,3}|([0-9a-f]{2}:){5}[0-9a-f]{2}", re.I),
    "bank accounts": re.compile(r"[A-Z]{2}\d\d( ?[A-Z\d]{4}){2,7} ?[A-Z\d]{1,4}"),
    "UUIDs": re.compile(r"\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?", re.I),
}
_SERIAL = re.compile(r"(?=.*\d)[\w/#-]{4,40}")
_TEXTS_TRIED = 500


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_code(name: str) -> bool:
    """Postcodes look like numbers, but their size means nothing."""
    return bool(_CODE.search(_words(name)))


def stated_role(config: Config, name: str) -> tuple[Role, Note] | None:
    """The role, with its reason, where the config or the name settles it. No row is consulted."""
    settings, written = config.attribute(name), config.written(name)
    if config.data.person is not None and column_key(config.data.person) == column_key(name):
        return "identifier", Note("reading.role-person")
    if not config.includes(name):
        return "ignore", Note("reading.role-unselected")
    if settings.role:
        return settings.role, Note("reading.role-stated")
    if written and written.lists_values:
        return "quasi-identifier", Note("reading.role-listed")
    if _SECRET.search(_words(name)):
        return "secret", Note("reading.role-name")
    if _IDENTIFIER.search(_words(name)):
        return "identifier", Note("reading.role-name")
    if settings.lists_values and (written or config.data.columns):
        return "quasi-identifier", Note("reading.role-listed")
    return None


def is_left_out(config: Config, name: str) -> bool:
    stated = stated_role(config, name)
    return stated is not None and stated[0] in LEFT_OUT


def content_role(name: str, labels: Sequence[str], counts: Ints) -> tuple[Role, Note] | None:
    """An identifier in any language, known by the form of most of its distinct labels."""
    tried = labels[:: len(labels) // _TEXTS_TRIED + 1]

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(len(x) < 300 and bool(pattern.fullmatch(x)) for x in tried) > len(tried)

    for what, pattern in _CONTENTS.items():
        if mostly(pattern):
            return "identifier", Note("reading.role-content", what=what)
    scarce = len(labels) >= max(ENOUGH_ROWS, counts.sum() / 2)
    if scarce and not is_code(name) and mostly(_SERIAL):
        return "identifier", Note("reading.role-code")
    return None


def is_timely(name: str) -> bool:
    return bool(_TIMELY.search(_words(name)))


def observed_role(
    name: str, spread: Spread, rows: int, people: Spread | None, *, measurement: bool
) -> tuple[Role, Note]:
    """`rows` counts those that have a value. `people` is how the rows fall among persons."""
    if _KEY.search(_words(name)) and spread.distinct > min(ENOUGH_ROWS, rows / 2):
        return "identifier", Note("reading.role-key")
    if people and people.distinct >= ENOUGH_ROWS and not measurement:
        ratio = (spread.entropy or 0) / (people.entropy or 1)
        if IDENTIFYING_ENTROPY < ratio < 1 / IDENTIFYING_ENTROPY:
            return "identifier", Note("reading.role-per-person")
    varied = rows > 1 and (spread.entropy or 0) > IDENTIFYING_ENTROPY * math.log(rows)
    if not varied:
        return "quasi-identifier", Note("reading.role-combined")
    if measurement:
        return "quasi-identifier", Note("reading.role-measurement")
    if rows < ENOUGH_ROWS:
        return "quasi-identifier", Note("reading.role-too-few")
    return "identifier", Note("reading.role-per-row")
