"""Work on several cores gives what one core gives, and leaves no process behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import dpreport
from dpreport import parallel
from dpreport.errors import InputError
from dpreport.privacy.secure import SecureNoise
from tests.synthetic.tables import people

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has workers")


@pytest.fixture
def cores(monkeypatch):
    """Sets how many the machine has. Any work is then worth a worker."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(parallel, "WORTHWHILE", 0)

    def have(count):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(count)))

    have(2)
    yield have
    assert not multiprocessing.active_children()


def each(job, **options):
    return parallel.each(job, range(4), lambda _: None, **options)


def processes():
    return set(each(lambda _: os.getpid()))


def test_results_come_back_in_order_and_shared_objects_as_themselves(cores):
    shared, announced = (x for x in "cannot be pickled"), []
    found = parallel.each(lambda x: (x, shared, os.getpid()), range(5), announced.append, [shared])
    assert [x[:2] for x in found] == [(x, shared) for x in range(5)]
    assert announced == list(range(5))
    assert os.getpid() not in {x[2] for x in found[1:]}


def test_a_job_that_is_known_to_be_slow_goes_to_workers_from_its_first_item(cores):
    assert os.getpid() not in each(lambda _: os.getpid(), slow=True)


def test_a_long_job_takes_half_of_the_cores_and_no_machine_lends_more_than_the_limit(cores):
    cores(64)
    with parallel.beside(parallel.cores) as result:
        assert result() == parallel.MOST_CORES
    with parallel.beside(lambda: time.sleep(600)):
        assert parallel.cores() == parallel.MOST_CORES // 2
    assert parallel.cores() == parallel.MOST_CORES


@pytest.mark.parametrize("why", ["quick", "asked", "darwin", "win32", "daemon", "sandbox"])
def test_work_stays_here_where_workers_do_not_suit(cores, monkeypatch, why):
    def refuse():
        raise BlockingIOError

    with monkeypatch.context() as patch:
        if why == "quick":
            patch.setattr(parallel, "WORTHWHILE", 600)
        elif why == "asked":
            patch.setenv("OMP_NUM_THREADS", "1")
        elif why == "daemon":
            patch.setitem(multiprocessing.current_process()._config, "daemon", True)
        elif why == "sandbox":
            patch.setattr(os, "fork", refuse)
        else:
            patch.setattr(sys, "platform", why)
        assert processes() == {os.getpid()}


def test_the_first_error_is_raised_and_the_other_jobs_are_stopped(cores):
    def job(item):
        if item == 1:
            raise InputError("No line for this value.")
        time.sleep(600 * item)

    with pytest.raises(InputError, match="No line"):
        each(job)


def test_the_jobs_of_a_killed_worker_are_done_here(cores):
    here = os.getpid()
    assert each(lambda x: x if os.getpid() == here else os._exit(9)) == [0, 1, 2, 3]


# It has no `__main__` guard, and DuckDB's threads are running when it forks.
SCRIPT = """
import os, time, duckdb
from dpreport import parallel
os.sched_getaffinity = lambda _: {0, 1}
connection = duckdb.connect()
try:
    with parallel.beside(lambda: os.write(1, b"working\\n") and time.sleep(600)) as result:
        result()
except KeyboardInterrupt:
    print(connection.sql("SELECT 'stopped'").fetchall()[0][0])
"""


@pytest.mark.parametrize("stop", ["Ctrl-C", "kill"])
def test_no_worker_outlives_its_parent(tmp_path, stop):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"OMP_NUM_THREADS": "2"},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as parent:
        assert parent.stdout.readline() == b"working\n"
        if stop == "kill":
            parent.kill()
        else:
            os.killpg(parent.pid, signal.SIGINT)
        # The worker holds the pipe too, so this returns only once both have ended.
        assert parent.communicate(timeout=60)[0] == (b"" if stop == "kill" else b"stopped\n")


def test_a_worker_draws_other_secure_noise_than_its_parent(cores):
    noise = SecureNoise()
    # Two honest draws of 20 such numbers agree far less often than once in 10^50.
    for draw in (
        lambda _: noise.geometric(np.zeros(20, np.int64), 1e3),
        lambda _: noise.integers(1000, 20),
    ):
        assert len({tuple(x) for x in [*each(draw), draw(0)]}) == 5


QUICK = {"epsilon": [0.5, 1, 2], "trials": 2}
EXPERIMENTS = {x: {"kind": x, **QUICK} for x in ("counts", "values", "response", "disclosure")} | {
    "clustering": {"kind": "clustering", "clusters": [2, 3], **QUICK},
    "synthetic": {"kind": "synthetic", "mechanisms": ["mst"], "epsilon": [0.5, 1, 2]},
}


def built(experiments, out):
    table = people(600)[["age", "hours", "status"]]
    config = {"policy": {"max_epsilon": 0.5}, "experiments": experiments}
    report = dpreport.build(table, config=config, out=out)
    files = {x.relative_to(out): x.read_bytes() for x in out.rglob("*.*")} if out else {}
    return report.model_dump_json(), files


def test_one_core_and_two_give_the_same_report(cores):
    experiments = {x: EXPERIMENTS[x] for x in ("counts", "synthetic")}
    two = built(experiments, None)
    cores(1)
    assert built(experiments, None) == two


@pytest.mark.slow
def test_every_experiment_gives_the_same_site_on_any_number_of_cores(cores, tmp_path):
    sites = []
    for count in (4, 2, 1):
        cores(count)
        sites.append(built(EXPERIMENTS, tmp_path / str(count)))
    assert sites[0] == sites[1] == sites[2]
