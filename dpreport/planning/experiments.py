"""Running the config's experiments and finding each attribute's ε, on the cores that are free."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from threadpoolctl import ThreadpoolController

from dpreport import parallel
from dpreport.config import Config
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.model import Progress
from dpreport.notes import Note
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.per_attribute.recommend import Advice, Trial, recommend
from dpreport.results.kinds import KINDS
from dpreport.schema.table import Marginals, Rows
from dpreport.studies.base import Context, ExperimentResult, Skipped, SweepResult


# A sum that BLAS splits among threads is rounded differently on each number of cores. These arrays
# are also too small to gain from threads, which would only spin.
@ThreadpoolController().wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def run_experiments(
    config: Config, marginals: Marginals, rows: Rows | None, progress: Progress
) -> tuple[list[ExperimentResult], list[Skipped], list[Trial], list[Advice]]:
    """The long experiments start first, and run beside the others and the advice."""
    experiments, process = config.experiments or DEFAULT_EXPERIMENTS, os.getpid()

    def running(step: str) -> None:
        if os.getpid() == process:
            progress(f"Running {step}")

    kinds = {name: KINDS[x.kind] for name, x in experiments.items()}
    possible = [x for x in kinds if rows is not None or not kinds[x].needs_rows]
    left_out = [
        Skipped(name=x, reason=Note("advice.needs-rows")) for x in kinds if x not in possible
    ]
    results: dict[str, ExperimentResult] = {}
    started: dict[str, Callable[[], ExperimentResult]] = {}
    trials: list[Trial] = []
    with ExitStack() as stack:
        for name in sorted(possible, key=lambda x: kinds[x].prepare is None):
            running(name)
            context = Context(name, config, marginals, rows, running)
            found = (kinds[name].prepare or kinds[name].run)(experiments[name], context)
            if not isinstance(found, ExperimentResult):
                started[name] = stack.enter_context(parallel.beside(found))
            elif config.experiments or not _suits_nothing(found):
                results[name] = found
                trials += _trials(found, context)
        advice = parallel.each(
            partial(recommend, trials=trials),
            marginals.attributes,
            lambda x: progress(f"Finding ε: {x.name}"),
            shared=[x for trial in trials for x in (trial.context, *trial.simulators)],
        )
        for name, result in started.items():
            running(name)
            # Pydantic cannot write a model until this process has checked one of its class.
            results[name] = result().replace()
    ordered = [results[x] for x in possible if x in results]
    return ordered, left_out, trials, [x for own in advice for x in own]


def _trials(result: ExperimentResult, context: Context) -> Iterator[Trial]:
    """One for each product that this experiment bears on."""
    if (make := KINDS[result.kind].simulators) and isinstance(result, SweepResult):
        settings = (context.config.experiments or DEFAULT_EXPERIMENTS)[context.name]
        simulators = make(settings, context)
        for product in PRODUCTS.values():
            if isinstance(product, PerAttribute) and result.kind in product.experiments:
                yield Trial(product.name, context, result, simulators)


def _suits_nothing(result: ExperimentResult) -> bool:
    return isinstance(result, SweepResult) and not (result.sweeps or result.skipped)
