"""Independent pieces of a simulation, run on the machine's other cores.

A worker is a fork of this process. It inherits its job, so it imports nothing, never runs the
caller's script again, and shares the table's memory. Forking is unsafe on macOS and absent on
Windows, so there the jobs run in turn, as they do on one core. The results are the same either way.

A job must compute from what is in memory, with seeded noise. It must not read a source, draw secure
noise, print or report progress, and whatever it changes is lost unless it is returned.
"""

import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker adds the memory of one job, and more than this would hardly shorten a build.
MOST_CORES = 4
# Less work than this, in CPU seconds, is done before workers would pay for themselves.
WORTHWHILE = 0.4

# The jobs that workers have been given, and how many cores this process has given up for each.
_lent: dict[Future[bytes], int] = {}
# These three are set in a worker only.
_allowance: int | None = None
_jobs: Sequence[Callable[[], bytes]]
_between_jobs: threading.Lock


def cores() -> int:
    """How many this process may use now. OMP_NUM_THREADS lowers it, as it does for NumPy."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    most = min(len(os.sched_getaffinity(0)), int(asked) if asked.isdecimal() else MOST_CORES)
    busy = sum(count for job, count in _lent.copy().items() if not job.done())
    return max((_allowance or min(most, MOST_CORES)) - busy, 1)


def each(
    job: Callable[[Item], Result],
    items: Sequence[Item],
    announce: Callable[[Item], None],
    shared: Sequence[object] = (),
    *,
    slow: bool = False,
) -> list[Result]:
    """The job's result for each item. Workers take over once it is known, or seen, to be `slow`.

    `announce` is called in this process, in order. A result may refer to the objects in `shared`,
    which then come back as themselves and not as copies.
    """
    results: list[Result] = []
    start = time.thread_time()
    for done, item in enumerate(items):
        left = items[done:]
        seen = done and (time.thread_time() - start) / done * len(left) >= WORTHWHILE
        if (slow or seen) and (workers := min(cores(), len(left))) > 1:
            with _started([partial(job, x) for x in left], workers, 1, shared) as waiting:
                for later, result in zip(left, waiting, strict=True):
                    announce(later)
                    results.append(result())
            break
        announce(item)
        results.append(job(item))
    return results


@contextmanager
def beside(job: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Runs a long job in a worker during the block. Call what it yields for the result.

    The block gives up half of the cores. The job may use them all, since it will be waited for.
    """
    if half := cores() // 2:
        with _started([job], 1, half, (), cores()) as [result]:
            yield result
    else:
        yield job


@contextmanager
def _started(
    jobs: Sequence[Callable[[], Result]],
    workers: int,
    lent: int,
    shared: Sequence[object],
    allowance: int = 1,
) -> Iterator[Sequence[Callable[[], Result]]]:
    """For each job, a function that waits for its result. No worker outlives the block.

    Each job takes `lent` cores from this process, and may itself use `allowance`.
    """
    places = {id(x): at for at, x in enumerate(shared)}

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            return places.get(id(obj))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, pid: int) -> object:
            return shared[pid]

    def packed(job: Callable[[], Result]) -> bytes:
        Pickler(file := io.BytesIO()).dump(job())
        return file.getvalue()

    def result(job: Callable[[], Result], future: Future[bytes]) -> Any:
        try:
            return Unpickler(io.BytesIO(future.result())).load()
        except BrokenExecutor:
            # A worker was killed, perhaps for its memory. One job at a time needs less.
            return job()

    with ExitStack() as stack:
        # Ctrl-C reaches every process of the terminal. Workers keep it blocked, and are dismissed.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            watched, lifeline = map(stack.enter_context, multiprocessing.Pipe(duplex=False))
            inherited = [partial(packed, x) for x in jobs], allowance, watched, lifeline
            pool = ProcessPoolExecutor(
                workers, multiprocessing.get_context("fork"), _become_worker, inherited
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.callback(lifeline.close)
            waiting: list[Callable[[], Result]] = []
            for at, job in enumerate(jobs):
                _lent[future := pool.submit(_work, at)] = lent
                stack.callback(_lent.pop, future)
                waiting.append(partial(result, job, future))
        except (OSError, NotImplementedError, BrokenExecutor):
            # A sandbox may allow no more processes, or no semaphores.
            stack.close()
            waiting = list(jobs)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield waiting


def _become_worker(
    jobs: Sequence[Callable[[], bytes]], allowance: int, watched: Any, lifeline: Any
) -> None:
    global _jobs, _allowance, _between_jobs
    # Collecting the parent's garbage here could close its connections or delete its files.
    gc.freeze()
    # Another of the parent's threads may have held their locks at the fork.
    sys.stdout = sys.stderr = None
    _jobs, _allowance, _between_jobs = jobs, allowance, threading.Lock()
    _lent.clear()
    _between_jobs.acquire()
    lifeline.close()

    def end_with_parent() -> None:
        # The pipe ends when the parent closes it, or dies in any way.
        watched.poll(None)
        # Half of a result would leave the parent waiting for the rest.
        _between_jobs.acquire(timeout=1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _work(at: int) -> bytes:
    _between_jobs.release()
    try:
        return _jobs[at]()
    finally:
        _between_jobs.acquire()
