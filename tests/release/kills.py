"""Kill builds and exports at random moments, and check what each leaves: `kills FOLDER COUNT`.

It forks, so that no run pays for imports. That needs a process of its own, with no open database.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

from dpreport.release.evidence import evidence
from tests.release.project import Project, files


def attempt(project, action, name, delay):
    """The seconds from the start of the last stage to the end, or None if it was killed first.

    The clock starts with the last stage, where the writing is, in three runs of four.
    """
    ready, signalled = os.pipe()
    if not (child := os.fork()):
        try:
            last = {"export": "Writing", "publish": "Attacking", "build": "Attacking"}[action]

            def progress(step):
                if step.startswith(last):
                    os.write(signalled, b".")

            if action == "export":
                project.export("counts", f"{name}.csv", epsilon=1, progress=progress)
            else:
                getattr(project, action)(name, progress=progress)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(signalled)
    if delay is not None and random.random() < 0.25:
        time.sleep(random.uniform(0, 0.2))
    else:
        os.read(ready, 1)
    start = time.perf_counter()
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.close(ready)
    assert status in (0, -signal.SIGKILL), status
    return None if status else time.perf_counter() - start


def outcome(project, name, before, spends):
    after, ledger = files(project.folder), project.store.ledger()
    kept = {x: y for x, y in before.items() if not x.endswith(".jsonl")}
    assert kept.items() <= after.items(), "a file was lost"
    assert ledger[: len(spends)] == spends, "a spend was lost"
    stored = [x.release for y in ("internal", "public") for x in project.store.reports(y)]
    new = (text for x, text in after.items() if x not in before and "manifest" not in x)
    noisy = any(b",count," in x or b'"threshold":' in x for x in new)
    assert len(ledger) > len(spends) or not noisy, "noise left without a charge"
    whole = name in stored or f"{name}.csv" in after
    return "whole" if whole else "charged" if len(ledger) > len(spends) else "nothing"


def main(folder, kills):
    random.seed(0)
    evidence()
    seen, seconds = Counter(), {}
    for number in count():
        if number % 12 == 0:
            (folder / str(number)).mkdir()
            project = Project(folder / str(number))
            project.configure(more="[policy]\ntotal_epsilon = 1e6")
        action, name = ("export", "publish", "build")[number % 3], f"r{number}"
        before, spends = files(project.folder), project.store.ledger()
        delay = random.uniform(0, seconds[action]) if action in seconds else None
        took = attempt(project, action, name, delay)
        left = outcome(project, name, before, spends)
        if took is None:
            seen[left] += 1
        else:
            assert left == "whole"
            seconds.setdefault(action, took)
        if seen.total() == kills:
            return seen


if __name__ == "__main__":
    print(dict(main(Path(sys.argv[1]), int(sys.argv[2]))))
