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
from dpreport.studies.disclosure.experiment import DisclosureResult
from dpreport.studies.response import experiment as response
from dpreport.studies.response import runs
from dpreport.studies.response.experiment import ResponseResult
from dpreport.studies.values import experiment as values
from dpreport.studies.values.experiment import ValuesResult


@dataclass(frozen=True)
class Kind:
    """How one kind is run and stored. One that `needs_rows` cannot run on a snapshot.

    The `run` of a `long` kind may only read its rows, and return the rest as a job for any core.
    """

    run: Callable[[Any, Context], ExperimentResult | Callable[[], ExperimentResult]]
    result: type[ExperimentResult]
    simulators: Callable[[Any, Context], Sequence[Simulator]] | None = None
    needs_rows: bool = True
    long: bool = False


KINDS = {
    "counts": Kind(counts.run, counts.CountsResult, counts.simulators, needs_rows=False),
    "values": Kind(values.run, ValuesResult, values.simulators),
    "response": Kind(response.run, ResponseResult, runs.simulators, needs_rows=False),
    "clustering": Kind(clustering.run, clustering.ClusteringResult),
    "disclosure": Kind(disclosure.run, DisclosureResult),
    "synthetic": Kind(synthetic.run, SyntheticResult, long=True),
}
