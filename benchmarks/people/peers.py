"""A peer's releases for the jobs in a folder: `python peers.py TOOL FOLDER`, in its environment.

Each job has a table of a person `who`, a group's number `g` and an amount `x`.
"""

import json
import sys
from pathlib import Path

import pandas as pd


def pipelinedp(job):
    import pipeline_dp as pdp

    rows = list(pd.read_csv(job["path"]).itertuples(index=False, name=None))
    columns = pdp.DataExtractors(*(lambda x, i=i: x[i] for i in range(3)))
    kind, cells = pdp.NoiseKind[job["noise"].upper()], range(job["cells"])
    delta = 1e-6 if job["noise"] == "gaussian" or job.get("select") else 0

    def engine(epsilon):
        accountant = pdp.NaiveBudgetAccountant(epsilon, delta)
        return accountant, pdp.DPEngine(accountant, pdp.LocalBackend())

    for _ in range(job["runs"]):
        groups, epsilon = job["groups"], 1 if job["groups"] else 0.9
        if not groups:
            asked = pdp.CalculatePrivateContributionBoundsParams(kind, 0.9, delta, 0.1, len(cells))
            (found,) = engine(1)[1].calculate_private_contribution_bounds(
                rows, asked, columns, cells
            )
            groups = found.max_partitions_contributed
        bounds = {"max_contributions_per_partition": job["total"]}
        if job["sum"]:
            bounds |= {"min_sum_per_partition": 0, "max_sum_per_partition": job["total"]}
        metric = pdp.Metrics.SUM if job["sum"] else pdp.Metrics.COUNT
        asked = pdp.AggregateParams([metric], kind, max_partitions_contributed=groups, **bounds)
        accountant, counter = engine(epsilon)
        answer = counter.aggregate(rows, asked, columns, None if job.get("select") else cells)
        accountant.compute_budgets()
        figures = {group: x[0] for group, x in answer}
        yield [figures.get(x) for x in cells]


def tumult(job):
    import tmlt.analytics as ta
    from pyspark.sql import SparkSession

    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", 2)
        .config("spark.sql.warehouse.dir", str(Path(job["path"]).with_name("warehouse")))
        .config("spark.ui.enabled", False)
        .config("spark.ui.showConsoleProgress", False)
        .getOrCreate()
    )
    rows = spark.read.csv(job["path"], "who LONG, g LONG, x LONG", header=True)
    budget = ta.RhoZCDPBudget(job["rho"]) if job["noise"] == "gaussian" else ta.PureDPBudget(1)
    query = ta.QueryBuilder("rows")
    if "rows" in job:
        query = query.enforce(ta.MaxRowsPerID(job["rows"]))
    else:
        query = query.enforce(ta.MaxGroupsPerID("g", job["groups"]))
        query = query.enforce(ta.MaxRowsPerGroupPerID("g", job["total"]))
    query = query.groupby(ta.KeySet.from_dict({"g": list(range(job["cells"]))}))
    most = int(pd.read_csv(job["path"]).x.max())
    query = query.sum("x", 0, most, name="n") if job["sum"] else query.count(name="n")
    session = ta.Session.from_dataframe(budget, "rows", rows, ta.AddRowsWithID("who"))
    yield [x.n for x in session.evaluate(query, budget).orderBy("g").collect()]


if __name__ == "__main__":
    tool, folder = {"pipelinedp": pipelinedp, "tumult": tumult}[sys.argv[1]], Path(sys.argv[2])
    jobs = json.loads((folder / "jobs.json").read_text())
    (folder / "answers.json").write_text(json.dumps([list(tool(x)) for x in jobs]))
