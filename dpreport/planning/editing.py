"""A remedy's change to a config: as TOML of its own, and as steps in the config's own text."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Item, Table

from dpreport.config import Config, column_key
from dpreport.config.text import toml_key, toml_value
from dpreport.notes import Note
from dpreport.products.proposal import Step
from dpreport.products.remedies import Edit


def edited(text: str, edit: Edit) -> str:
    r"""The text with these keys set, in whatever style its tables are written.

    >>> edited("[a]\nb = { c = 1 }  # kept\n", {("a", "B"): {"d": 2.0}})
    '[a]\nb = { c = 1, d = 2 }  # kept\n'
    """
    for path, settings in edit.items():
        table: Any = (document := tomlkit.parse(text))
        for depth, name in enumerate(path, 1):
            if (own := _spelt(name, table)) not in table:
                header = ".".join(map(toml_key, path))
                lines = "".join(f"{toml_key(k)} = {toml_value(x)}\n" for k, x in settings.items())
                text = f"{text.rstrip()}\n\n[{header}]\n{lines}".lstrip("\n")
                break
            if isinstance(table[own], InlineTable):
                # It is written afresh, since tomlkit can garble the dotted keys inside one.
                table[own] = _item(_merged(table[own].unwrap(), path[depth:], settings))
                text = tomlkit.dumps(document)
                break
            table = table[own]
        else:
            _update(table, settings)
            text = tomlkit.dumps(document)
    return text


def _update(table: Any, settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if value is None:
            del table[key]
        elif value and isinstance(value, Mapping) and isinstance(inner := table.get(key), Table):
            # It keeps its header or its dotted keys, and the comments among them.
            _update(inner, value)
            for gone in inner.keys() - value.keys():
                del inner[gone]
        else:
            table[key] = _item(value)


def _merged(table: dict[str, Any], path: Sequence[str], settings: Mapping[str, Any]) -> Any:
    if not path:
        return {key: x for key, x in {**table, **settings}.items() if x is not None}
    own = _spelt(path[0], table)
    return {**table, own: _merged(table.get(own, {}), path[1:], settings)}


def _spelt(name: str, table: Mapping[str, Any]) -> str:
    """The name as this table spells it, if it has it."""
    return next((x for x in table if column_key(x) == column_key(name)), name)


def shown(edit: Edit, config: Config, *, public: bool) -> dict[str, Any]:
    """A remedy's `lines` and `steps`. A public site quotes nothing of the config's text."""
    gone = [".".join([*x, key]) for x in edit for key, value in edit[x].items() if value is None]
    written = edited("", {path: x for path, x in edit.items() if None not in x.values()})
    lines, steps = "\n".join([written, *(f"# Delete [{x}]" for x in gone)]).strip(), []
    if config.text and not public:
        steps = _steps(config.text, edited(config.text, edit))
    elif lines and config.file is None and config.model_fields_set <= {"data", "title"}:
        steps = [Step(action=Note("risk.init-then-set"), lines=lines)]
    return {"lines": lines, "steps": steps}


def _steps(before: str, after: str) -> list[Step]:
    """The steps from one text to the other, last first, so that none moves a later one's lines."""
    old, new, steps = before.rstrip().split("\n"), after.rstrip().split("\n"), []
    for kind, i, j, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        lines, replaced = "\n".join(new[start:end]).strip("\n"), "\n".join(old[i:j])
        if kind == "equal" or not (lines or replaced.strip()):
            continue
        if kind != "insert":
            action = Note("risk.replace-lines", first=i + 1, last=j, deleted=not lines)
        elif i == len(old) and lines.startswith("["):
            action = Note("risk.add-table")
        else:
            # A key goes above any comments that end its table, which may hold another's header.
            while i and old[i - 1].lstrip()[:1] in ("", "#"):
                i -= 1
            action = Note("risk.insert-lines", line=i)
        steps.append(Step(action=action, lines=lines, replaced=replaced))
    return steps[::-1]


def _item(value: Any) -> Item:
    return tomlkit.value(toml_value(value))
