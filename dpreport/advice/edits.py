"""How to make a change in the config at hand. TOML refuses a table or a key that comes twice."""

from dpreport.advice.model import Step
from dpreport.config import Config, column_key
from dpreport.config.writing import attribute_table
from dpreport.notes import Note


def attribute_steps(config: Config, name: str, lines: dict[str, str]) -> list[Step]:
    """`lines` holds the line of TOML for each key to set on this attribute."""
    written = next((x for x in config.attributes if column_key(x) == column_key(name)), None)
    table, text = attribute_table(written or name), "\n".join(lines.values())
    if config.file is None and config.model_fields_set <= {"data", "title"}:
        return [Step(action=Note("risk.init-first", table=table), lines=text)]
    if written is None:
        return [Step(action=Note("risk.add-table"), lines=attribute_table(name, text))]
    present = config.attributes[written].model_fields_set
    steps = [
        Step(action=Note("risk.change-line", table=table, key=key), lines=line)
        for key, line in lines.items()
        if key in present
    ]
    if new := "\n".join(line for key, line in lines.items() if key not in present):
        steps.append(Step(action=Note("risk.add-line", table=table), lines=new))
    return steps


def experiment_step(config: Config, name: str, kind: str) -> Step:
    """A new experiment, under a name that none has yet."""
    while name in map(column_key, config.experiments):
        name += "-2"
    return Step(action=Note("risk.add-table"), lines=f'[experiments.{name}]\nkind = "{kind}"')
