"""Which columns point at a person or are secrets (Rodrigues et al. 2025), and what names say."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum

from dpreport.config import Config, column_key
from dpreport.model import Ints, Role
from dpreport.notes import Note
from dpreport.schema.profile import Spread

LEFT_OUT: tuple[Role, ...] = ("identifier", "secret", "ignore")

# Among fewer rows than this, an ordinary column may have no repeat by chance.
ENOUGH_ROWS = 50
IDENTIFYING_ENTROPY = 0.99


def _ending(words: str) -> re.Pattern[str]:
    """The last word says what a column holds: `home_phone` can be rung, `phone_bill` cannot."""
    return re.compile(rf"(^| )({words})( ?(number|num|nbr|no|nr|line|code|hash|date|\d+))*$")


_SECRET = _ending(
    "user ?name|login|pass ?(word|phrase|code)|passwd|pwd|pin|secret|token|api key|iban|cv[vc]"
    "|security code|(credit |debit )?card ?(number|num|no)|expiry|expiration"
)
_PEOPLE = (
    "person|pers|patient|pat|customer|cust|client|user|member|employee|emp|staff|worker|student"
    "|pupil|learner|child|u?subj(ect)?|respondent|resp|participant|individual|citizen|resident"
    "|voter|donor|visitor|guest|passenger|driver|rider|player|subscriber|applicant|claimant"
    "|beneficiary|borrower|buyer|patienten|kunden|personen|paciente|paziente|cliente|usuario"
)
_ID = "id|identifier|[ug]uid|number|nummer|num|nbr|no|nr|key|ref|serial"
# As in id_student, PatientNbr and patient_id_hashed.
_PERSON_ID = (
    f"({_PEOPLE}) ?({_ID})( hash(ed)?| anon)?|({_PEOPLE}) hash|^(id|nr) ?({_PEOPLE})"
    "|ssn|social security|passport|(nhs|insurance|licen[cs]e) (number|no)|mrn"
)
# Censuses and surveys number a person's or a household's form, as in SERIALNO and CBSERIAL.
_FORM = "hh|household|fam|family|case|rec|record"
_CONTACT = (
    "e ?mail|(tele|cell)?phone|mobile|account (number|no)|[ug]uid|^id|^identifier"
    f"|(^|cb|({_FORM}) ?)serial( ?id)?|^ser ?no"
)
_IDENTIFIER = _ending(
    "(first|last|full|sur|fore|nick|middle|given|family|f|l)?name|name (first|last)|address|ip"
    f"|{_PERSON_ID}|{_CONTACT}"
)
_KEY = _ending("id|identifier|^(person|patient|customer|client|user|employee|student|respondent)")
_NAME_PART = re.compile("first|last|middle|given|family")
# A key of any kind: a number that stands for something, and is no amount.
_ANY_KEY = re.compile(r"(.* )?(id|identifier|key|ref|code|no|\w*(number|nummer|num|nbr|nr))|id .*")
# What a key or a name often stands for that is no person.
_THING = re.compile(
    r"\b(product|item|sku|article|part|model|brand|category|type|status|source|group|class|course"
    r"|module|assessment|question|school|hospital|clinic|ward|site|store|shop|branch|company"
    r"|employer|department|dept|team|station|stop|route|flight|airport|room|house|street|city|town"
    r"|county|state|country|region|district|area|tract|location|diag(nosis)?|icd|procedure|drug"
    r"|job|occupation|industry|movie|film|book|song|track|page|file|line|version|batch)"
    rf"({_ID}|name)?\d*\b"
)
_TIMELY = _ending("date|day|dob|born|birth|datum|fecha|at|on|[a-z]{3,}ed")
_CODE = _ending("zip|post ?code|postal|plz|fips")
# What people are commonly counted by, and what is commonly averaged over them.
_TRAITS = "sex|gender|race|ethnic(ity)?|marital|marriage|education|region"
_OUTCOMES = (
    "p?incp|income|earnings|salary|wages?|cost|price|spend|amount|amt|score|rating"
    "|hours|minutes|days|duration|time in|length of"
)
_TRAIT, _OUTCOME = _ending(f"{_TRAITS}|marital status"), re.compile(rf"\b({_OUTCOMES})\d*\b")
_CLASSIFICATION = _ending(
    "id|code|type|cat|category|class|group|band|status|flag|sex|gender|race|ethnicity|region"
    "|(dec|quint|quart)ile"
)
_QUANTITY = re.compile(
    rf"^(n|nb|no|nr) |^num(?!er)|\b({_OUTCOMES}|number of|count|cnt|total|qty|quantity|size|age"
    r"|years|months|weeks|nights|times|visits|attempts|children|kids|siblings|dependents|people"
    r"|persons|\w*rooms|cars|items|units|delay|points|stars|satisfaction)\d*\b"
)
# As in PWGTP, fnlwgt, perwt, WTMEC2YR and sample_weight, but not in birthwt or weight_kg.
_WEIGHT = re.compile(r"weight|wgt|wght|wt\d*\b|\bwt|gewicht")
_WEIGHED = re.compile(r"birth|body|baby|over|under|gain|loss|gross|\b([bl]wt|net|k?g|lbs?|grams)\b")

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
_PERSONAL_NAME = re.compile(r"[^\W\d_]+([ .'’-]+[^\W\d_]+)*\.?")
# Tokens, and long numbers that are neither dates nor seconds since 1970.
_TOKEN = re.compile(r"[0-9a-f]{16,}|(?!(19|20)\d\d[01]\d[0-3]\d|1\d{9}(\d{3})?$)\d{8,}", re.I)


class Sign(IntEnum):
    """How surely a column says whose each row is, from the weakest sign to the strongest."""

    KEY = 1
    NAME = 2
    CONTACT = 3
    PERSON = 4
    PERSON_ID = 5


_SIGNS = {
    Sign.PERSON_ID: _ending(_PERSON_ID),
    Sign.PERSON: re.compile(f"^({_PEOPLE}|pidp?|user ?name|login)$"),
    Sign.CONTACT: _ending(f"{_CONTACT}|iban|card ?(number|num|no)"),
    Sign.NAME: re.compile(f"^((full|{_PEOPLE}) ?)?name$"),
    Sign.KEY: _ending(f"ip|ip address|({_FORM})(id|no)|household|device|account"),
}


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_code(name: str) -> bool:
    """Whether it names a postcode, which looks like a number but whose size means nothing."""
    return bool(_CODE.search(_words(name)))


def is_key(name: str) -> bool:
    """Whether the name says that its numbers stand for something, so that they have no mean."""
    return bool(_ANY_KEY.fullmatch(_words(name)))


def is_classification(name: str) -> bool:
    """Whether the name says that its numbers are codes for categories."""
    return bool(_CLASSIFICATION.search(_words(name)))


def is_quantity(name: str) -> bool:
    """Whether the name says that its numbers count or measure something."""
    return bool(_QUANTITY.search(_words(name))) and not is_classification(name)


def is_trait(name: str) -> bool:
    """Whether it names something that people are commonly counted by, such as their sex."""
    return bool(_TRAIT.search(_words(name)))


def is_outcome(name: str) -> bool:
    """Whether it names something that is commonly averaged, such as an income."""
    return bool(_OUTCOME.search(_words(name)))


def is_weight(name: str) -> bool:
    """Whether it may name a survey's weight: a weight, and not plainly that of a body or a load."""
    return bool(_WEIGHT.search(_words(name))) and not _WEIGHED.search(_words(name))


def person_sign(name: str, texts: Sequence[str]) -> Sign | None:
    """What suggests that a column tells people apart: its name, or else some of its values."""
    words = _words(name)
    if sign := next((x for x, pattern in _SIGNS.items() if pattern.search(words)), None):
        return sign
    if is_code(name) or _THING.search(words):
        return None
    if any(_mostly(x, texts) for x in _CONTENTS.values()):
        return Sign.CONTACT if _mostly(EMAIL, texts) else Sign.KEY
    if is_key(name) or not texts:
        return Sign.KEY if texts else None
    # Ids that a program issues have one length, or one prefix as P17 and P1234 do.
    middle = texts[len(texts) // 2]
    prefix = re.match(r"[^\W\d_]+[-_]?(?=\d)", middle)
    serial = prefix and _mostly(re.compile(rf"{prefix[0]}\d[^\W_]*"), texts)
    issued = len(set(map(len, texts))) == 1 and _mostly(_TOKEN, texts)
    return Sign.KEY if serial or issued else None


def _mostly(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    tried = labels[:: len(labels) // _TEXTS_TRIED + 1]
    return 2 * sum(len(x) < 300 and bool(pattern.fullmatch(x)) for x in tried) > len(tried)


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
    for what, pattern in _CONTENTS.items():
        if _mostly(pattern, labels):
            return "identifier", Note("reading.role-content", what=what)
    # A column called `first` may also hold a yes or a no.
    if _NAME_PART.fullmatch(_words(name)) and len(labels) > 3 and _mostly(_PERSONAL_NAME, labels):
        return "identifier", Note("reading.role-content", what="names")
    scarce = len(labels) >= max(ENOUGH_ROWS, counts.sum() / 2)
    if scarce and not is_code(name) and _mostly(_SERIAL, labels):
        return "identifier", Note("reading.role-code")
    return None


def is_timely(name: str) -> bool:
    return bool(_TIMELY.search(_words(name)))


def observed_role(
    name: str, spread: Spread, rows: int, people: Spread | None, *, measurement: bool
) -> tuple[Role, Note]:
    """The role that the spread of its filled `rows` suggests, beside that of the `people`."""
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
