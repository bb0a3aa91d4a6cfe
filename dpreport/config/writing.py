"""Lines of TOML, for `init` and for a user to paste."""

import datetime
import json
import re
from collections.abc import Mapping

from dpreport.config.fields import Numeral


def toml_value(value: object) -> str:
    """JSON's strings and numbers are TOML's too, but for one control character."""
    if isinstance(value, Mapping):
        pairs = (f"{toml_key(key)} = {toml_value(x)}" for key, x in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, datetime.date | Numeral):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(str(name))


def attribute_table(name: str, *lines: str) -> str:
    return "\n".join([f"[attributes.{toml_key(name)}]", *lines])
