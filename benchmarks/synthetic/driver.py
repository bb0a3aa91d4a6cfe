"""One run of mbi's MST or AIM, with their own defaults. This runs in the peer's environment."""

import itertools
import json
import resource
import sys
import time
from pathlib import Path

import jax
import numpy as np


def with_older_names() -> None:
    """Gives mbi 2.0.0 the names and argument types that the scripts of MST and AIM still use."""
    import mbi

    def mirror_descent(*arguments, potentials=None, **keywords):
        return mbi.estimation.MirrorDescent().estimate(
            *arguments, warm_start=potentials, **keywords
        )

    def dataset(rows, domain):
        return mbi.dataset.Dataset(dict(zip(domain, rows.T, strict=True)), domain)

    mbi.estimation.mirror_descent, mbi.Dataset = mirror_descent, dataset
    mbi.Domain.attrs = property(lambda domain: domain.attributes)
    mbi.MarkovRandomField.cliques = property(lambda model: list(model.potentials.cliques))


def without_compiling() -> None:
    """Has NumPy work out the model's marginals, which changes AIM's time and none of its answers.

    mbi would compile a program for each candidate in each round, and never finish in the cap.
    """
    from mbi import Factor, MarkovRandomField, estimation
    from opt_einsum import contract

    def project(model, columns):
        axis = {name: at for at, name in enumerate(model.domain.attributes)}
        operands = []
        for clique in model.cliques:
            factor = model.potentials[clique]
            logs = np.asarray(factor.values, np.float64)
            operands += [np.exp(logs - logs.max()), [axis[x] for x in factor.domain.attributes]]
        odds = contract(*operands, [axis[x] for x in columns], optimize="greedy")
        return Factor(model.domain.project(columns), odds * (float(model.total) / odds.sum()))

    def estimate(*arguments, original=estimation.MirrorDescent.estimate, **keywords):
        # Programs for earlier rounds would otherwise pile up until the process can map no more.
        if next(rounds) % 8 == 0:
            jax.clear_caches()
        return original(*arguments, **keywords)

    rounds = itertools.count(1)
    MarkovRandomField.project, estimation.MirrorDescent.estimate = project, estimate


def main(checkout: str, mechanism: str, folder: str) -> None:
    case = json.loads(Path(folder, "case.json").read_text())
    resource.setrlimit(resource.RLIMIT_CPU, (case["cap"], case["cap"]))
    jax.config.update("jax_enable_compilation_cache", False)
    sys.path.insert(0, str(Path(checkout, "mechanisms")))
    with_older_names()
    from aim import AIM
    from mbi import Dataset, Domain
    from mst import MST

    sizes, rows = case["sizes"], np.load(Path(folder, "real.npy"))
    data = Dataset(rows, Domain.fromdict(sizes))
    start = time.process_time()
    if mechanism == "mst":
        made = MST(data, case["epsilon"], case["delta"])
    else:
        without_compiling()
        workload = [(pair, 1.0) for pair in itertools.combinations(sizes, 2)]
        _, made = AIM(case["epsilon"], case["delta"]).run(data, workload)
    seconds, columns = time.process_time() - start, made.to_dict()
    np.savez(Path(folder, "made"), rows=np.column_stack([columns[x] for x in sizes]), time=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
