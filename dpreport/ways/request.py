"""What an export is asked to do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dpreport.accounting import Cost
from dpreport.advice.model import Budget, Recommendation
from dpreport.attributes.declared import Declared, declared_attributes, require_categories
from dpreport.attributes.snapshot import Snapshot
from dpreport.config import Config, column_key
from dpreport.errors import InputError, PolicyError
from dpreport.limits import EPSILON_RANGE
from dpreport.ways.proposal import Proposal


class Public(Protocol):
    """A release's public report. Its internal one is never consulted."""

    @property
    def snapshot(self) -> Snapshot | None: ...

    @property
    def recommendations(self) -> Sequence[Recommendation]: ...

    @property
    def budget(self) -> Budget | None: ...

    @property
    def proposals(self) -> Sequence[Proposal]: ...


@dataclass(frozen=True)
class Request:
    """`options` are those given of the way's own. `header` names the table's columns."""

    config: Config
    release: str = ""
    public: Public | None = None
    epsilon: float | None = None
    total_epsilon: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    header: Callable[[], Iterable[str]] = tuple
    spent: Sequence[Cost] = ()

    def __post_init__(self) -> None:
        check_epsilon("--epsilon", self.epsilon)
        check_epsilon("--total-epsilon", self.total_epsilon)
        if self.epsilon is not None and self.total_epsilon is not None:
            raise InputError("Give --epsilon or --total-epsilon, not both.")

    def attributes(self, wanted: Callable[[str], object] = bool) -> list[Declared]:
        """The declared ones that are wanted, with any categories that the snapshot released."""
        declared = declared_attributes(self.config, "an export", wanted, self.header)
        attributes = list(map(self._with_released_categories, declared))
        require_categories(attributes)
        return attributes

    def budget(self, price: Callable[[float], Cost]) -> Cost | None:
        """For a way that spends one ε in all: `price` at the ε that the flags give, if they do."""
        if self.total_epsilon is not None:
            return price(self.config.policy.terms.most(price, self.total_epsilon, self.spent))
        return None if self.epsilon is None else price(self.epsilon)

    def check_ceiling(self, name: str, epsilon: float, *, typed: bool = True) -> None:
        """A typed ε may overrule the default ceiling, but not one that somebody wrote down."""
        ceiling = self.config.written_ceiling(name) if typed else self.config.ceiling(name)
        if epsilon > ceiling:
            raise PolicyError(
                f"{name} would be exported at ε = {epsilon:g}, over its ceiling (max_epsilon) of "
                f"{ceiling:g}. Nothing was spent. Give it a lower ε, or leave it out."
            )

    def _with_released_categories(self, attribute: Declared) -> Declared:
        snapshot = self.public.snapshot if self.public else None
        for noisy in snapshot.attributes if snapshot and not attribute.domain.declared else ():
            if column_key(noisy.attribute) == column_key(attribute.name):
                return attribute.with_released(noisy.labels[:-1])
        return attribute


def check_epsilon(flag: str, epsilon: object) -> None:
    low, high = EPSILON_RANGE
    if epsilon is not None and not (isinstance(epsilon, int | float) and low <= epsilon <= high):
        raise InputError(f"{flag} must be a number from {low:f} to {high:,.0f}, not {epsilon!r}.")
