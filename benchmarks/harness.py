"""Timing, peak memory, and one line of output for each target."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    cpu: float


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The quickest of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(*command: str | Path, env: dict[str, str] | None = None) -> Usage:
    """The wall time, peak resident memory and CPU time of a command."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | (env or {}))
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    cpu = usage.ru_utime + usage.ru_stime
    return Usage(time.perf_counter() - start, usage.ru_maxrss * unit / 1e6, cpu)


def dpreport(*arguments: str | Path) -> Usage:
    return run(sys.executable, "-m", "dpreport", *arguments)


def show(
    label: str, value: float, *, at_least: float | None = None, under: float | None = None
) -> None:
    """Print a figure, with its target and whether it is met if it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f"{'met' if value >= at_least else 'MISSED'}: at least {at_least:,g}"
    if under is not None:
        verdict = f"{'met' if value < under else 'MISSED'}: under {under:,g}"
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"{label:<76}{figure:>9}  {verdict}".rstrip(), flush=True)
