"""A column's `formula`, parsed into a tree. Its text is never run, nor passed to an engine."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from dpreport.model import AttributeType

MOST_TOKENS = 100
_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))"
    r"|(?P<name>[^\W\d][\w.]*)|`(?P<ticked>[^`]+)`|\"(?P<quoted>[^\"]+)\"|(?P<sign>[-+*/()−×÷]))"
)
_PLAIN_SIGNS = str.maketrans("−×÷", "-*/")
_GRAMMAR = (
    "A formula has columns, numbers, + - * / and brackets. Put a name with spaces or signs "
    "between backticks, as in `net pay` * 12"
)


@dataclass(frozen=True)
class Operation:
    sign: str
    left: "Expression"
    right: "Expression"


# A text is a column's name.
Expression: TypeAlias = Operation | str | float
TypeOf = Callable[[str], AttributeType | None]
# How an operand is read. Where the config does not say, each row's own cells do.
Operand = Literal["number", "date", "either"]


def parse(formula: str) -> Expression:
    """The tree of a formula, or a ValueError that says what is wrong with it.

    >>> parse("`net pay` × 12 − tax")
    Operation(sign='-', left=Operation(sign='*', left='net pay', right=12.0), right='tax')
    """
    tokens = [*_tokens(formula.strip())][::-1]
    if len(tokens) > MOST_TOKENS:
        raise ValueError(f"has over {MOST_TOKENS} parts. Split it between two attributes")

    def taken(*signs: str) -> str:
        return str(tokens.pop()[0]) if tokens and tokens[-1][0] in signs else ""

    def chain(operand: Callable[[], Expression], *signs: str) -> Expression:
        found = operand()
        while sign := taken(*signs):
            found = Operation(sign, found, operand())
        return found

    def total() -> Expression:
        return chain(lambda: chain(factor, "*", "/"), "+", "-")

    def factor() -> Expression:
        if sign := taken("-", "+"):
            return Operation(sign, 0.0, factor())
        if taken("("):
            inner = total()
            if not taken(")"):
                raise ValueError(f"a bracket is not closed. {_GRAMMAR}")
            return inner
        if not tokens or tokens[-1][0]:
            raise ValueError(f"a column or a number is missing. {_GRAMMAR}")
        return tokens.pop()[1]

    found = total()
    if tokens:
        raise ValueError(f'"{tokens[-1][0] or tokens[-1][1]}" is out of place. {_GRAMMAR}')
    if not any(columns_of(found)):
        raise ValueError(f"names no column. {_GRAMMAR}")
    return found


def _tokens(formula: str) -> Iterator[tuple[str, str | float]]:
    """Each sign, or else no sign and an operand."""
    at = 0
    while at < len(formula):
        if not (found := _TOKEN.match(formula, at)):
            raise ValueError(f'"{formula[at:].strip()[:20]}" cannot be read. {_GRAMMAR}')
        at, text = found.end(), found[str(found.lastgroup)]
        if found["number"] and float(text) and not 1e-30 <= float(text) <= 1e15:
            raise ValueError(f"its numbers must be 0, or from 1e-30 to 1e15, and {text:.20} is not")
        operand = float(text) if found["number"] else text
        yield (text.translate(_PLAIN_SIGNS) if found["sign"] else ""), operand


def columns_of(expression: Expression) -> Iterator[str]:
    return (name for name, _ in operands(expression, lambda _: "real"))


def subtracted(operation: Operation, type_of: TypeOf) -> Operand:
    """How its two operands are read. Only one column less another can be a matter of dates."""
    left, right = operation.left, operation.right
    if operation.sign == "-" and isinstance(left, str) and isinstance(right, str):
        kinds = {type_of(left), type_of(right)} - {None}
        return "either" if not kinds else "date" if kinds == {"date"} else "number"
    return "number"


def operands(expression: Expression, type_of: TypeOf) -> Iterator[tuple[str, Operand]]:
    """Each column that it names, and how that is read."""
    if isinstance(expression, str):
        yield expression, "number"
    elif isinstance(expression, Operation):
        read = subtracted(expression, type_of)
        for side in (expression.left, expression.right):
            yield from operands(side, type_of) if read == "number" else [(str(side), read)]


def is_whole(expression: Expression, type_of: TypeOf) -> bool:
    """Whether it can give whole numbers alone."""
    if isinstance(expression, Operation):
        sides = (is_whole(x, type_of) for x in (expression.left, expression.right))
        return subtracted(expression, type_of) == "date" or (expression.sign != "/" and all(sides))
    return type_of(expression) == "integer" if isinstance(expression, str) else not expression % 1
