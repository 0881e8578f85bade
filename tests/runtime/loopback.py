"""A real scheduler and worker processes, all on the loopback address."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import LocalCluster

from tests.runtime.jobs import wait_until

ROOT = Path(__file__).parents[2]


def scheduler(n_workers=0, **options):
    """Any `n_workers` are threads of this process."""
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **({"protocol": "tcp://"} | options),
    )


@contextmanager
def worker_processes(cluster, count):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
    command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        processes = []
        for _ in range(count):
            processes.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)
        wait_until(lambda: len(cluster.scheduler.workers) == count)
        yield processes
