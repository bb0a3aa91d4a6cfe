"""A real PostgreSQL server and a real Spark cluster on loopback, for as long as a test needs."""

import importlib.util
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support import need

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def wait_for(ready, seconds=120):
    deadline = time.monotonic() + seconds
    while not ready():
        assert time.monotonic() < deadline, "the server did not come up"
        time.sleep(0.2)


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def postgres():
    """Gives the URL. The password is in the environment, as a user's would be."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    initdb = next(filter(None, found), None)
    need(initdb and importlib.util.find_spec("psycopg"), "PostgreSQL is not installed")
    programs = Path(initdb).resolve().parent
    port, password = free_port(), secrets.token_hex(12)
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        folder = Path(scratch)
        (folder / "password").write_text(password)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL will not run as root.
            options["user"] = "nobody"
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        setup = "-D db -U steward -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        subprocess.run([initdb, *setup.split()], check=True, capture_output=True, **options)
        # Settings that would change how dates and floats are written, if the reader let them.
        odd = ["-c", "DateStyle=SQL,DMY", "-c", "extra_float_digits=-3"]
        serve = [programs / "postgres", "-D", "db", "-F", "-h", LOOPBACK, "-p", str(port), "-k", ""]
        with running([*serve, *odd], folder / "log", **options):
            wait_for(lambda: "ready to accept connections" in (folder / "log").read_text())
            patch.setenv("PGPASSWORD", password)
            yield f"postgresql://steward@{LOOPBACK}:{port}/postgres"


_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
_SPARK_DEFAULTS = f"""\
spark.driver.host {LOOPBACK}
spark.executor.cores 1
spark.executor.memory 512m
spark.executor.extraJavaOptions {_QUICK_START}
spark.driver.extraJavaOptions {_QUICK_START}
spark.scheduler.minRegisteredResourcesRatio 1
spark.scheduler.maxRegisteredResourcesWaitingTime 120s
spark.cores.max 2
spark.sql.shuffle.partitions 2
spark.ui.enabled false
spark.master.rest.enabled false
"""


@contextmanager
def spark(folder):
    """Gives the URL of a master whose worker runs two executors, and a way to stop them all."""
    package = importlib.util.find_spec("pyspark")
    need(package and shutil.which("java"), "pyspark or Java is not installed")
    home, port = Path(package.origin).parent, free_port()
    url = f"spark://{LOOPBACK}:{port}"
    (folder / "spark-defaults.conf").write_text(
        f"{_SPARK_DEFAULTS}spark.sql.warehouse.dir {folder / 'warehouse'}\n"
    )

    def daemon(name, *arguments):
        program = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{name}"]
        address = ["--host", LOOPBACK, "--webui-port", "0"]
        return running([*program, *address, *arguments], folder / f"{name}.log", cwd=folder)

    with pytest.MonkeyPatch.context() as patch, ExitStack() as cluster:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_CONF_DIR", str(folder))
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        patch.setenv("SPARK_DAEMON_JAVA_OPTS", _QUICK_START)
        cluster.enter_context(daemon("master.Master", "--port", str(port)))
        wait_for(lambda: "ALIVE" in (folder / "master.Master.log").read_text())
        room = ["--cores", "2", "--memory", "2g", "--work-dir", folder / "work"]
        cluster.enter_context(daemon("worker.Worker", *room, url))
        wait_for(lambda: "Registering worker" in (folder / "master.Master.log").read_text())
        yield url, cluster.close
