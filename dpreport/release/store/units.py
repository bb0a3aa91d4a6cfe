"""Spends add up only where they protect the same thing: a row, or a person by one column."""

from pathlib import Path

from dpreport.accounting import Spend
from dpreport.config import Config, column_key
from dpreport.config.writing import toml_value
from dpreport.errors import InputError


class UnitsDiffer(InputError):
    """The config does not say how an earlier unit of privacy relates to its own."""


def in_unit_of(config: Config, spend: Spend, ledger: Path) -> Spend:
    person, policy = config.data.person, config.policy
    if spend.unit == "row":
        if person is None:
            return spend
        if policy.rows_before_person is None:
            raise UnitsDiffer(
                f"{ledger} holds spends made without data.person, and each covered only one row. "
                "Set policy.rows_before_person to the most rows that one person could have had "
                "then; their ε will be multiplied by it."
            )
        return spend.for_person_with(policy.rows_before_person, person)
    # Taking out a unit of today's may take only some rows of an earlier one: a change of values.
    steps = 2 if policy.protects == "presence" and spend.model == "central" else 1
    if spend.person is None or column_key(spend.person) == column_key(person or ""):
        if person:
            return spend.replace(person=person)
        return spend if steps == 1 else spend.for_person_with(steps, None)
    for column, units in policy.units_before.items():
        if column_key(column) == column_key(spend.person):
            return spend.for_person_with(steps * units, person)
    raise UnitsDiffer(
        f'{ledger} holds spends that each protect one "{spend.person}", and the config now '
        f"""protects one {f'"{person}"' if person else "row"}, so they cannot be added up. Put """
        f'data.person = "{spend.person}" back, or give the most of the earlier units that one of '
        f"the new can span, and their ε will be multiplied by it: under [policy], "
        f"units_before = {{ {toml_value(spend.person)} = NUMBER }}."
    )
