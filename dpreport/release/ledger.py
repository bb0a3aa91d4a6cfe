"""The record of every spend: a line of JSON each, oldest first."""

from collections.abc import Sequence
from pathlib import Path

from dpreport.accounting import Spend, total_of
from dpreport.config import read_text
from dpreport.errors import PolicyError
from dpreport.release.files import decode, encode, write_whole


def read_ledger(path: Path) -> list[Spend]:
    """A line that cannot be read is an error: skipping it would understate the total."""
    lines = enumerate(_text(path).split("\n"), 1)
    return [decode(line, Spend, f"{path}, line {n},") for n, line in lines if line.strip()]


def add_to_ledger(path: Path, spend: Spend) -> None:
    """The file is replaced and not appended to, so that a crash cannot tear its last line."""
    before = _text(path).rstrip()
    write_whole(path.resolve(), before + ("\n" if before else "") + encode(spend))


def check_affordable(spends: Sequence[Spend], spend: Spend, limit: float | None) -> None:
    before, after = total_of(spends).epsilon, total_of([*spends, spend]).epsilon
    if limit is None or after <= limit:
        return
    if spend.epsilon is None:
        cost = "has no guarantee, so it would make the total unbounded"
    elif total_of(spends).unbounded:
        cost = "cannot be bounded, since an earlier export had no guarantee"
    else:
        double = " (counts weigh double)" if spend.share == "counts" else ""
        cost = f"at ε = {spend.epsilon:g} would take the total from {before:g} to {after:g}{double}"
    raise PolicyError(
        f"This {spend.what} {cost}, and policy.total_epsilon is {limit:g}. Nothing was spent. "
        "Spend less, or agree a higher limit."
    )


def _text(path: Path) -> str:
    return read_text(path) if path.exists() else ""
