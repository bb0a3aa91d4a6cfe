"""Write the samples of the current stored format: `python -m tests.release.make_samples`.

Run it once for each new format. Older samples stand for users' files, so never make them again.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from dpreport.release.formats import FORMAT
from tests.release.project import DECLARED, Project, visits

SAMPLES = Path(__file__).parent / "samples"

ATTRIBUTES = (
    DECLARED
    + """
records = { misplaced = 0.01 }

[attributes.outcome]
type = "category"
role = "sensitive"
records = false

[policy]
total_epsilon = 20
"""
)
EXPERIMENTS = """
[experiments]
counts = { kind = "counts", epsilon = [0.1, 1], trials = 20 }
values = { kind = "values", epsilon = [1, 10], weights = [0.5], trials = 20 }
response = { kind = "response", mechanisms = ["k-ary", "two-coin"], epsilon = [1, 2], trials = 20 }
clustering = { kind = "clustering", epsilon = 1, clusters = [2, 4], trials = 2 }
disclosure = { kind = "disclosure", epsilon = 1, trials = 2 }
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        project, rng = Project(Path(folder)), np.random.default_rng(1)
        table = visits().assign(outcome=rng.choice(["home", "stayed"], 2000, p=[0.8, 0.2]))
        project.write(table.assign(patient=rng.integers(5000, size=2000)))
        (project.folder / "notes.md").write_text("A **synthetic** table: nobody in it is real.\n")
        project.configure(
            ATTRIBUTES,
            top='title = "Synthetic visits"\nnotes = "notes.md"',
            data='person = "patient"\nmax_rows_per_person = 2',
            experiments=EXPERIMENTS,
        )
        project.build()
        project.publish()
        project.export("counts")
        project.export("records", epsilon=1)
        target = SAMPLES / f"format-{FORMAT}"
        shutil.copytree(
            project.store.folder,
            target / "releases",
            ignore=shutil.ignore_patterns(".*", "table.json"),
        )
        shutil.copy(project.folder / "export2.csv.manifest.json", target / "manifest.json")


if __name__ == "__main__":
    main()
