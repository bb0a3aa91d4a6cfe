"""Error at ε = 1 and δ = 1e-6, beside tuned bounds and beside PipelineDP and Tumult."""

import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import ROOT, run, show
from benchmarks.people.tables import Case
from dpreport.privacy.loss import rho_of

DAYS = {"statistic": "sum", "of": "time_in_hospital"}
CASES = {
    "Stays by age and admission type": Case("stays", ["age", "admission_type_id"], {}),
    "Days in hospital by specialty": Case("stays", ["medical_specialty"], DAYS),
    "Submissions by module and 30 days": Case("submissions", ["code_module", "period"], {}),
    "Flights by origin and month": Case("flights", ["origin", "month"], {}),
    "Flights by destination and month": Case("flights", ["dest", "month"], {}),
}
RUNS, PEER_RUNS, RHO = 200, 3, rho_of(1, 1e-6)
_BOUNDS = np.unique(np.rint(2 ** np.arange(0, 10.5, 0.25))).astype(int).tolist()


def _rms(found: object, true: np.ndarray) -> float:
    return float(np.sqrt(np.mean((np.asarray(found, float) - true) ** 2)))


def _coded(case: Case) -> pd.DataFrame:
    """The rows as a person `who`, a group's number `g` and an amount `x`."""
    rows, of = case.rows, case.settings.get("of")
    groups = case.groups.get_indexer(pd.MultiIndex.from_frame(rows[case.by]))
    return pd.DataFrame({"who": pd.factorize(rows.who)[0], "g": groups, "x": rows[of] if of else 1})


def tuned(case: Case, share: float = 1) -> dict[str, dict]:
    """The best bounds and noise of each kind, chosen for free on the true data.

    One kind caps a person's rows. The other caps their groups, and their total in each. Both drop
    at random, so the error is worked out from its mean and variance.
    """
    rows, true, best = _coded(case), case.truth(), {}
    pairs = rows.groupby(["who", "g"], as_index=False).x.sum()
    laplace, gaussian = 2**0.5 / share, (2 * RHO * share**2) ** -0.5

    def consider(
        kind: str, kept: pd.DataFrame, chance: pd.Series, norms: tuple, **bounds: int
    ) -> None:
        mean = np.bincount(kept.g, kept.x * chance, len(true))
        spread = float((kept.x**2 * chance * (1 - chance)).sum()) / len(true)
        noise = min((laplace * norms[0], "laplace"), (gaussian * norms[1], "gaussian"))
        error = (_rms(mean, true) ** 2 + spread + noise[0] ** 2) ** 0.5
        if error < best.get(kind, {"error": np.inf})["error"]:
            best[kind] = {"error": error, "noise": noise[1], **bounds}

    held, within = (x.groupby("who").x.transform("size") for x in (rows, pairs))
    for cap in _BOUNDS:
        consider("rows", rows, (cap / held).clip(upper=1), (cap * rows.x.max(),) * 2, rows=cap)
    enough = [[x for x in _BOUNDS if x < 1.2 * most] for most in (within.max(), pairs.x.max())]
    for groups, total in product(*enough):
        kept, norms = (
            pairs.assign(x=pairs.x.clip(upper=total)),
            (groups * total, groups**0.5 * total),
        )
        consider("groups", kept, (groups / within).clip(upper=1), norms, groups=groups, total=total)
    return best


def against_tuned() -> None:
    print(f"Root mean square error over {RUNS} runs, as a multiple of that with tuned bounds")
    ratios = []
    for name, case in CASES.items():
        best = min(x["error"] for x in tuned(case).values())
        ours = _rms([x.estimate for x in case.releases(RUNS)], case.truth())
        ratios.append(ours / best)
        show(f"  {name}: {ours:.3g} against {best:.3g}", ratios[-1], under=1.6)
    show("  Geometric mean", float(np.exp(np.mean(np.log(ratios)))), under=1.2)


def _peer(tool: str, jobs: list[dict], folder: Path) -> list:
    python = ROOT / f".venv-{tool}" / "bin" / "python"
    (folder / "jobs.json").write_text(json.dumps(jobs))
    environment = {"PYSPARK_PYTHON": str(python)}
    run(python, ROOT / "benchmarks" / "people" / "peers.py", tool, folder, env=environment)
    return json.loads((folder / "answers.json").read_text())


def _job(case: Case, path: Path, **more: object) -> dict:
    _coded(case).to_csv(path, index=False)
    summed = "of" in case.settings
    return {"path": str(path), "cells": len(case.groups), "sum": summed, "rho": RHO, **more}


def against_peers() -> None:
    with tempfile.TemporaryDirectory() as work:
        folder, jobs = Path(work), {"tuned": [], "private": [], "tumult": []}
        for i, case in enumerate(CASES.values()):
            best, job = tuned(case), _job(case, folder / f"{i}.csv", runs=PEER_RUNS)
            jobs["tuned"].append(job | best["groups"])
            # It finds only the number of groups privately, so it is given the tuned total in each.
            jobs["private"].append(
                job | best["groups"] | {"groups": None, "runs": PEER_RUNS * (not job["sum"])}
            )
            kinds = [best["rows"], *[best["groups"]] * (not job["sum"])]
            jobs["tumult"].append(job | min(kinds, key=lambda x: x["error"]))
        found = {
            "PipelineDP, tuned": _peer("pipelinedp", jobs["tuned"], folder),
            "PipelineDP, private bounds": _peer("pipelinedp", jobs["private"], folder),
            "Tumult, tuned": _peer("tumult", jobs["tumult"], folder),
        }
    for i, (name, case) in enumerate(CASES.items()):
        true = case.truth()
        ours = _rms([x.estimate for x in case.releases(50)], true)
        print(f"{name}: each peer's error over ours, which is {ours:.3g}")
        for tool, answers in (x for x in found.items() if x[1][i]):
            error = _rms(answers[i], true)
            show(f"  {tool}: {error:.3g}", error / ours, at_least=1 if "private" in tool else None)


def diagnoses() -> None:
    """First diagnoses with no label declared. PipelineDP is tried with several bounds."""
    case = Case("stays", ["diag_1"], {})
    true = pd.Series(case.truth(), case.groups.get_level_values(0))
    top = true.nlargest(20)
    ours = [x.set_index("diag_1").estimate for x in case.releases(20, declared=False)]
    ours = [x[x.index.isin(true.index)] for x in ours]
    settings = [(1, 1), (3, 1), (3, 2), (5, 3), (8, 4)]
    with tempfile.TemporaryDirectory() as work:
        job = _job(case, Path(work, "rows.csv"), runs=PEER_RUNS, noise="laplace", select=True)
        jobs = [job | {"groups": x, "total": y} for x, y in settings]
        theirs = _peer("pipelinedp", jobs, Path(work))

    def errors(releases: list[pd.Series]) -> float:
        return _rms([x.reindex(top.index).fillna(0) for x in releases], top.to_numpy())

    least = np.inf
    for (groups, total), answers in zip(settings, theirs, strict=True):
        releases = [pd.Series(x, true.index, float).dropna() for x in answers]
        least, found = min(least, errors(releases)), np.mean([len(x) for x in releases])
        label = f"PipelineDP, {groups} diagnoses and {total} stays in each: {found:.0f} found"
        show(f"{label}, top 20's error", errors(releases))
    show("Ours: diagnoses found, the fewest of 20 runs", min(map(len, ours)), at_least=180)
    right = min(len(x.nlargest(20).index.intersection(top.index)) for x in ours)
    show("  Of the top 20, the fewest that are right", right, at_least=19)
    show("  The top 20's error", errors(ours), under=least)
