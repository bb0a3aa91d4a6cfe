"""The kinds of experiment. Each has settings in `config` and a module in `site.studies`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dpreport.products.synthetic import forecast as synthetic
from dpreport.products.synthetic.result import SyntheticResult
from dpreport.studies import counts
from dpreport.studies.base import Context, ExperimentResult, Simulator
from dpreport.studies.clustering import experiment as clustering
from dpreport.studies.disclosure import experiment as disclosure
from dpreport.studies.disclosure.result import DisclosureResult
from dpreport.studies.response import experiment as response
from dpreport.studies.response import runs
from dpreport.studies.response.result import ResponseResult
from dpreport.studies.values import experiment as values
from dpreport.studies.values.result import ValuesResult


@dataclass(frozen=True)
class Kind:
    """How one kind is run and stored. One that `needs_rows` cannot run on a snapshot."""

    run: Callable[[Any, Context], ExperimentResult]
    result: type[ExperimentResult]
    simulators: Callable[[Any, Context], Sequence[Simulator]] | None = None
    needs_rows: bool = True
    # A long kind reads its rows, and leaves the rest of `run` as a job for another core.
    prepare: Callable[[Any, Context], ExperimentResult | Callable[[], Any]] | None = None

    @property
    def name(self) -> str:
        return str(self.result.model_fields["kind"].default)


KINDS = {
    kind.name: kind
    for kind in (
        Kind(counts.run, counts.CountsResult, counts.simulators, needs_rows=False),
        Kind(values.run, ValuesResult, values.simulators),
        Kind(response.run, ResponseResult, runs.simulators, needs_rows=False),
        Kind(clustering.run, clustering.ClusteringResult),
        Kind(disclosure.run, DisclosureResult),
        Kind(synthetic.run, SyntheticResult, prepare=synthetic.prepare),
    )
}
