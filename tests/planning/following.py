"""A reader who follows a remedy's steps to the letter, and configs in each style of TOML."""

import json
import re


def follow(remedy, text):
    assert remedy.steps
    lines = text.rstrip().split("\n")
    for step in remedy.steps:
        new = step.lines.split("\n") if step.lines else []
        numbers = [int(x) for x in re.findall(r"\d+", step.action)]
        if step.action == "Paste at the end of the config:":
            lines += new
        elif step.action.startswith("Below line"):
            assert not lines[numbers[0] - 1].startswith("#")
            lines[numbers[0] : numbers[0]] = new
        else:
            assert step.action.startswith("Replace line" if new else "Delete line")
            assert lines[numbers[0] - 1 : numbers[-1]] == step.replaced.split("\n")
            lines[numbers[0] - 1 : numbers[-1]] = new
    return "\n".join(lines) + "\n"


# For each style: how deep its headers go, and then how deep its dotted keys go.
STYLES = {"sections": (2, 0), "deep": (3, 0), "inline": (1, 0), "dotted": (1, 3), "flat": (0, 0)}


def written(settings, style):
    headers, dots = STYLES[style]

    def value(x):
        if isinstance(x, dict):
            return "{ " + ", ".join(f"{key} = {value(y)}" for key, y in x.items()) + " }"
        return json.dumps(x)

    def pairs(table, depth):
        for key, x in table.items():
            if isinstance(x, dict) and x and depth:
                yield from (f"{key}.{line}" for line in pairs(x, depth - 1))
            else:
                yield f"{key} = {value(x)}"

    def sections(table, path):
        inner = {k: x for k, x in table.items() if isinstance(x, dict) and len(path) < headers}
        own = {key: x for key, x in table.items() if key not in inner}
        if path and (own or not inner):
            yield f"\n# About {path[-1]}.\n[{'.'.join(path)}]"
        yield from pairs(own, dots)
        for key, x in inner.items():
            yield from sections(x, [*path, key])

    return "\n".join(sections(settings, [])) + "\n"
