"""A table's exact answers to queries, fetched together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from dpreport.attributes.totals import Query
from dpreport.model import Ints


class Totals(Protocol):
    def totals(self, queries: list[Query], *, capped: bool = True) -> list[Ints]: ...


@dataclass(frozen=True)
class Answers:
    """Each `fetch` is one scan, unless it asks nothing new."""

    table: Totals
    capped: bool = True
    _asked: list[Query] = field(default_factory=list)
    _found: list[Ints] = field(default_factory=list)

    def fetch(self, queries: Iterable[Query]) -> "Answers":
        new: list[Query] = []
        for query in queries:
            new += [query] * (query not in new and query not in self._asked)
        if new:
            self._found.extend(self.table.totals(new, capped=self.capped))
            self._asked.extend(new)
        return self

    def __call__(self, query: Query) -> Ints:
        return self._found[self._asked.index(query)]
