"""The kinds of experiment. Each has settings in `config` and a module in `report.experiments`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dpreport.experiments import clustering, counts, disclosure, response, synthetic, values
from dpreport.experiments.context import Context
from dpreport.experiments.result import ExperimentResult
from dpreport.experiments.simulator import Simulator


@dataclass(frozen=True)
class Kind:
    """A kind that `needs_rows` cannot run on a snapshot. `simulators` serve the advice."""

    run: Callable[[Any, Context], ExperimentResult]
    result: type[ExperimentResult]
    simulators: Callable[[Any, Context], Sequence[Simulator]] | None = None
    needs_rows: bool = True

    @property
    def name(self) -> str:
        return str(self.result.model_fields["kind"].default)


KINDS = {
    kind.name: kind
    for kind in (
        Kind(counts.run, counts.CountsResult, counts.simulators, needs_rows=False),
        Kind(values.run, values.ValuesResult, values.simulators),
        Kind(response.run, response.ResponseResult, response.simulators, needs_rows=False),
        Kind(clustering.run, clustering.ClusteringResult),
        Kind(disclosure.run, disclosure.DisclosureResult),
        Kind(synthetic.run, synthetic.SyntheticResult),
    )
}
