"""Lines of TOML, for `init` and for a user to paste."""

import json
import re


def toml_value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def attribute_table(name: str, *lines: str) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)
    return "\n".join([f"[attributes.{key}]", *lines])
