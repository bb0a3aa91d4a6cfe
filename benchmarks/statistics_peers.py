"""One tool's run of the tables in a job file: `python -m benchmarks.statistics_peers TOOL JOB`.

Each peer needs an environment of its own, so this imports only the tool that it is asked for.
Imports and Spark's start are not timed.
"""

import json
import sys
import time
from itertools import product
from pathlib import Path


def ours(job):
    import dpreport

    config = {
        "data": {"path": job["path"]},
        "policy": {"delta": job["delta"]},
        "attributes": {x: {"categories": y, "fill": y[0]} for x, y in job["labels"].items()},
        "statistics": {"-".join(x): {"by": x, "margin": 50} for x in job["tables"]},
    }

    def work():
        options = {"epsilon": job["epsilon"], "mechanism": None if job["rho"] else "geometric"}
        done = dpreport.export(config, release="v1", share="statistics", out="tables", **options)
        return [x.iloc[:, :-4].to_numpy().tolist() for x in done.tables.values()]

    return work, time.process_time


def opendp(job):
    import opendp.prelude as dp
    import polars as pl

    dp.enable_features("contrib")
    loss = dp.loss_of(rho=job["rho"]) if job["rho"] else dp.loss_of(epsilon=job["epsilon"])

    def work():
        context = dp.Context.compositor(
            data=pl.scan_parquet(job["path"]),
            privacy_unit=dp.unit_of(contributions=1),
            privacy_loss=loss,
            split_evenly_over=len(job["tables"]),
        )
        found = []
        for by in job["tables"]:
            keys = pl.LazyFrame(list(product(*map(job["labels"].get, by))), by, orient="row")
            query = context.query().group_by(*by).agg(dp.len(signed=True)).with_keys(keys)
            found.append(query.release().collect().select(*by, "len").rows())
        return found

    return work, time.process_time


def opendp_core(job):
    """Given the scale, which its `Context` spends most of its time searching for."""
    import opendp.prelude as dp
    import polars as pl

    dp.enable_features("contrib")
    number = len(job["tables"])
    measure, scale = dp.max_divergence(), number / job["epsilon"]
    if job["rho"]:
        measure, scale = dp.zero_concentrated_divergence(), (number / 2 / job["rho"]) ** 0.5

    def work():
        data, found = pl.scan_parquet(job["path"]), []
        schema, text = data.collect_schema(), dp.option_domain(dp.atom_domain(T=str))
        space = dp.lazyframe_domain([dp.series_domain(x, text) for x in schema])
        for by in job["tables"]:
            keys = pl.LazyFrame(list(product(*map(job["labels"].get, by))), by, orient="row")
            plan = pl.LazyFrame(schema=schema).group_by(*by).agg(dp.len(signed=True))
            plan = plan.join(keys, on=by, how="right")
            release = dp.m.make_private_lazyframe(
                space, dp.symmetric_distance(), measure, plan, global_scale=scale
            )
            found.append(release(data).collect().select(*by, "len").rows())
        return found

    return work, time.process_time


def tumult(job):
    import psutil
    import tmlt.analytics as ta
    from pyspark.sql import SparkSession

    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.memory", "4g")
        .config("spark.sql.shuffle.partitions", 4)
        .config("spark.ui.enabled", False)
        .config("spark.ui.showConsoleProgress", False)
        .getOrCreate()
    )
    spark.range(1).count()
    kind, budget = (
        (ta.RhoZCDPBudget, job["rho"]) if job["rho"] else (ta.PureDPBudget, job["epsilon"])
    )

    def work():
        rows = spark.read.parquet(job["path"])
        session = ta.Session.from_dataframe(kind(budget), "rows", rows, ta.AddOneRow())
        found = []
        for by in job["tables"]:
            keys = ta.KeySet.from_dict({x: job["labels"][x] for x in by})
            query = ta.QueryBuilder("rows").groupby(keys).count()
            answer = session.evaluate(query, kind(budget / len(job["tables"]) * (1 - 1e-9)))
            found.append([list(x) for x in answer.select(*by, "count").collect()])
        return found

    def clock():
        java = psutil.Process().children(recursive=True)
        return time.process_time() + sum(sum(x.cpu_times()[:4]) for x in java)

    return work, clock


def main():
    tool = {x.__name__: x for x in (ours, opendp, opendp_core, tumult)}[sys.argv[1]]
    work, clock = tool(json.loads(Path(sys.argv[2]).read_text()))
    wall, cpu = time.perf_counter(), clock()
    tables = work()
    found = {"wall": time.perf_counter() - wall, "cpu": clock() - cpu, "tables": tables}
    Path("answer.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
