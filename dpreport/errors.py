"""The failures that a user can put right. Each message names the cause and the remedy."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class DpreportError(Exception):
    """Shown as one message, with no traceback."""

    exit_status = 2


class InputError(DpreportError):
    """Bad data, config or usage."""


class ReadingError(InputError):
    """A table that cannot be read unless one of these `keys` of `[data]` is set or changed."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class PolicyError(DpreportError):
    """The policy forbids what was asked."""

    exit_status = 1


@contextmanager
def noting(note: str, holds: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Whatever stops the block, add a note of what stands all the same, if it then `holds`."""
    try:
        yield
    except BaseException as error:
        if holds():
            if isinstance(error, InputError):
                raise InputError(f"{error} {note}") from None
            error.add_note(note)
        raise


def missing_extra(needer: str, extra: str) -> InputError:
    """The package is not on PyPI, where its name could install a stranger's code."""
    return InputError(
        f'{needer} needs an extra. In a clone of dpreport, run: pip install ".[{extra}]"'
    )


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a mistyped word to what may have been meant."""
    known = list(choices)
    if close := get_close_matches(word, known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(known[:30])}{', …' if len(known) > 30 else ''}."
