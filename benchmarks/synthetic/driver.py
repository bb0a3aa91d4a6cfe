"""One run of mbi's MST or AIM, with their own defaults. This runs in the peer's environment."""

import itertools
import json
import math
import resource
import sys
import time
from pathlib import Path

import jax
import numpy as np
from scipy.special import logsumexp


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


def conditionals(model) -> dict:
    """By axis: its chances given later ones, and their axes. Plain odds would underflow."""
    names, logs, found = model.domain.attributes, [], {}
    for clique in model.cliques:
        factor = model.potentials[clique]
        values = np.asarray(factor.values, np.float64)
        values = values.reshape(values.shape + (1,) * (len(names) - values.ndim))
        axes = [names.index(x) for x in factor.domain.attributes]
        logs.append(np.moveaxis(values, range(len(axes)), axes))

    def cells(axis):
        return math.prod(np.broadcast_shapes(*(x.shape for x in logs if x.shape[axis] > 1)))

    while left := [x for x in range(len(names)) if x not in found]:
        axis = min(left, key=cells)
        joint = sum(x for x in logs if x.shape[axis] > 1)
        total = logsumexp(joint, axis, keepdims=True)
        logs = [total, *(x for x in logs if x.shape[axis] == 1)]
        axes = [at for at, size in enumerate(joint.shape) if size > 1]
        found[axis] = np.exp(joint - total).squeeze(), axes
    return found


def without_compiling() -> None:
    """Has NumPy work out the model's marginals, which changes AIM's time and none of its answers.

    mbi would compile a program for each candidate in each round, and never finish in the cap.
    """
    from mbi import Factor, MarkovRandomField, estimation
    from opt_einsum import contract

    def project(model, columns):
        if latest.get("model") is not model:
            latest.update(model=model, chances=conditionals(model))
        wanted = [model.domain.attributes.index(x) for x in columns]
        needed, operands = set(wanted), []
        for axis, (chances, axes) in latest["chances"].items():
            if axis in needed:
                needed.update(axes)
                operands += [chances, axes]
        shares = contract(*operands, wanted, optimize="greedy")
        return Factor(model.domain.project(columns), shares * float(model.total))

    def estimate(*arguments, original=estimation.MirrorDescent.estimate, **keywords):
        # Programs for earlier rounds would otherwise pile up until the process can map no more.
        if next(rounds) % 8 == 0:
            jax.clear_caches()
        return original(*arguments, **keywords)

    rounds, latest = itertools.count(1), {}
    MarkovRandomField.project, estimation.MirrorDescent.estimate = project, estimate


def main(checkout: str, mechanism: str, folder: str) -> None:
    case = json.loads(Path(folder, "case.json").read_text())
    # A soft limit ends the process with a signal that nothing else sends.
    resource.setrlimit(resource.RLIMIT_CPU, (case["cap"], resource.RLIM_INFINITY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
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
