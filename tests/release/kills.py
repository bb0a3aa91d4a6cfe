"""Kill and race the commands that store something: `kills FOLDER KILLS RACES`.

A command is run once, up to its last stage, which is where it writes. It is forked from there for
each kill, so that none pays again for imports or for the work. That needs a process of its own.
"""

import os
import random
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

from dpreport.errors import PolicyError
from tests.release.project import Project, files

PLAN = '[policy]\nplan = ["statistics", "synthetic"]\n[statistics.wards]\nby = ["ward"]'
# What only a file with noise in it holds.
NOISY = (b",count,", b'"threshold":', b'"reliable":[', b"age,ward\r")
# For each command: how to run it, the step that begins its last stage, and its part of the kills.
ACTIONS = {
    "publication": (lambda x, **more: x.release("v1", **more), "Storing", 0.55),
    "export": (lambda x, **more: x.export("counts", "v1.csv", epsilon=0.5, **more), "Writing", 0.2),
    "snapshot": (lambda x, **more: x.publish("v1", **more), "Storing", 0.15),
    "build": (lambda x, **more: x.build("v1", **more), "Storing", 0.1),
}


class Finished(Exception):
    """Ends the run that the others were forked from."""


def exit_status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die_at_sync(last):
    calls, sync = count(1), os.fsync
    os.fsync = lambda x: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == last else sync(x)


def outcome(action, project, before, spends):
    """What a run left, judged on a copy, whose lock is free."""
    after, ledger = files(project.folder), project.store.ledger()
    kept = {x: y for x, y in before.items() if not x.endswith(".jsonl")}
    assert kept.items() <= after.items(), "a file was lost"
    assert ledger[: len(spends)] == spends, "a spend was lost"
    charged = len(ledger) - len(spends)
    assert charged <= 1, "a charge was doubled"
    new = (text for x, text in after.items() if x not in before and "manifest" not in x)
    assert charged or not any(x in text for text in new for x in NOISY), "noise left uncharged"
    if action == "publication" and charged:
        project.data.unlink()
        again = project.release("v1")
        assert (again.epsilon, project.store.ledger()) == (0, ledger), "a charge was doubled"
        assert list(again.tables) == ["wards"]
        assert again.report.published[0].synthetic.read_bytes().startswith(b"age,ward\r")
    stored = [x.release for y in ("internal", "public") for x in project.store.reports(y)]
    return "whole" if "v1" in stored or "v1.csv" in after else "charged" if charged else "nothing"


def kill(folder, action, kills):
    """Kill a command at each of its syncs to the disk in turn, and then at random moments."""
    run, last_stage, _ = ACTIONS[action]
    (live := folder / "live").mkdir(parents=True)
    project, seen, parent = Project(live), Counter(), os.getpid()
    project.configure(more=PLAN)
    project.export("counts", "earlier.parquet", epsilon=0.1, release="v0")

    def fork_from_here(step):
        if os.getpid() != parent or not step.startswith(last_stage):
            return
        before, spends, seconds = files(live), project.store.ledger(), None
        for number in count(1):
            start = time.perf_counter()
            if not (child := os.fork()):
                return None if seconds else die_at_sync(number)
            if seconds:
                time.sleep(random.uniform(0, seconds))
                os.kill(child, signal.SIGKILL)
            status = exit_status(child)
            assert status in (0, -signal.SIGKILL), status
            seconds = seconds or (None if status else time.perf_counter() - start)
            copy = Project(live.rename(folder / str(number)), new=False)
            for name, content in before.items():
                (live / name).parent.mkdir(parents=True, exist_ok=True)
                (live / name).write_bytes(content)
            # The lock that this process holds went with the folder.
            (copy.store.folder / ".lock").unlink()
            (copy.store.folder / ".lock").touch()
            left = outcome(action, copy, before, spends)
            shutil.rmtree(copy.folder)
            assert status or left == "whole"
            seen[left] += bool(status)
            if seen.total() == kills:
                raise Finished

    failed = True
    try:
        with suppress(Finished):
            run(project, progress=fork_from_here)
        failed = False
    finally:
        if os.getpid() != parent:
            os._exit(failed)
    return dict(+seen)


def race(folder, number):
    """Start three commands at once, under a limit that has room for one of them."""
    folder.mkdir()
    project, children = Project(folder), []
    table = '[statistics.wards]\nby = ["ward"]\nwhere = { age = [0, 90] }'
    project.configure(more=f"[policy]\ntotal_epsilon = 1\n{table}")
    names = [("v1", "v1", "v1"), ("v1", "v1", "v2"), ("v1", "a.csv", "b.csv")][number % 3]
    wait, go = os.pipe()
    for name in names:
        if not (child := os.fork()):
            status = 2
            try:
                os.read(wait, 1)
                if name.endswith(".csv"):
                    project.export("counts", name, total_epsilon=1)
                else:
                    project.release(name, out=None if number else project.site)
                status = 0
            except PolicyError:
                status = 1
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(status)
        children.append(child)
    os.write(go, b"...")
    ended = list(zip(names, map(exit_status, children), strict=True))
    (winner,) = {name for name, status in ended if not status}
    assert all(status == (name != winner) for name, status in ended), ended
    assert len(project.store.ledger()) == 1
    made = [x.release for x in project.store.reports("public") for _ in x.published]
    assert [*made, *(x.name for x in folder.glob("?.csv"))] == [winner]


def main(folder, kills, races):
    random.seed(0)
    left = {x: kill(folder / x, x, round(kills * part)) for x, (*_, part) in ACTIONS.items()}
    for number in range(races):
        race(folder / f"race-{number}", number)
    return left | {"races": len(list(folder.glob("race-*")))}


if __name__ == "__main__":
    print(main(Path(sys.argv[1]), *map(int, sys.argv[2:])))
