"""Which columns point at a person, and which are secrets (Rodrigues et al. 2025)."""

import math
import re

from dpreport.attributes.profile import Spread
from dpreport.config import Config, column_key
from dpreport.model import Role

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
_CODE = _ending("zip|post ?code|postal|plz|fips")


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_code(name: str) -> bool:
    """Postcodes look like numbers, but their size means nothing."""
    return bool(_CODE.search(_words(name)))


def stated_role(config: Config, name: str) -> tuple[Role, str] | None:
    """The role, with its reason, where the config or the name settles it. No row is consulted."""
    settings = config.attribute(name)
    if config.data.person is not None and column_key(config.data.person) == column_key(name):
        return "identifier", "The config says that it names the person."
    if not config.includes(name):
        return "ignore", "It is not among data.columns."
    if settings.role:
        return settings.role, "The config says so."
    if settings.lists_values:
        return "quasi-identifier", "The config lists its values, and gives no other role."
    if _SECRET.search(_words(name)):
        return "secret", "Its name says so."
    if _IDENTIFIER.search(_words(name)):
        return "identifier", "Its name says so."
    return None


def is_left_out(config: Config, name: str) -> bool:
    stated = stated_role(config, name)
    return stated is not None and stated[0] in LEFT_OUT


def observed_role(
    name: str, spread: Spread, rows: int, people: Spread | None, *, measurement: bool
) -> tuple[Role, str]:
    """`rows` counts those that have a value. `people` is how the rows fall among persons."""
    if _KEY.search(_words(name)) and spread.distinct > min(ENOUGH_ROWS, rows / 2):
        return "identifier", "Its name says so, and it has many values."
    if people and people.distinct >= ENOUGH_ROWS and not measurement:
        ratio = (spread.entropy or 0) / (people.entropy or 1)
        if IDENTIFYING_ENTROPY < ratio < 1 / IDENTIFYING_ENTROPY:
            return "identifier", "Nearly every person has a value of their own."
    varied = rows > 1 and (spread.entropy or 0) > IDENTIFYING_ENTROPY * math.log(rows)
    if not varied:
        return "quasi-identifier", "With other columns, it could single someone out."
    if measurement:
        return "quasi-identifier", "Nearly every row differs, but it is a measurement."
    if rows < ENOUGH_ROWS:
        return "quasi-identifier", "Nearly every row differs, but there are too few to tell."
    return "identifier", "Nearly every row has a value of its own."
