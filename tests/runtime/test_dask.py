import operator
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask
from distributed import get_worker

from tests.runtime.loopback import ROOT, scheduler, worker_processes
from validator.errors import InputError
from validator.runtime.dask import Dealer, connect

RECIPE = ROOT / "examples/slurm_cluster.py"


@pytest.mark.parametrize("seed", range(5))
def test_workers_of_any_speed_get_the_same_mix_of_scanners(seed):
    groups = ["A"] * 100 + ["B"] * 100 + ["C"] * 100 + [None] * 200
    dealer, rng, dealt = Dealer(groups), np.random.default_rng(seed), {name: [] for name in "xyz"}
    while dealer:
        worker = rng.choice(list(dealt), p=[0.7, 0.2, 0.1])
        dealt[worker].append(dealer.deal(worker))
    assert sorted(index for indices in dealt.values() for index in indices) == list(range(500))
    for indices in dealt.values():
        counts = Counter(groups[index] for index in indices)
        assert np.ptp([counts["A"], counts["B"], counts["C"], counts[None] / 2]) <= 2


def test_jobs_run_where_they_are_dealt_and_their_errors_come_back():
    def locate(job):
        time.sleep(0.02)
        return job, get_worker().address

    def refuse(job):
        raise InputError("a.yaml", "Wrong.", "Mend it.")

    with scheduler(n_workers=2) as local, connect(local.scheduler_address) as cluster:
        groups = ["A"] * 8 + ["B"] * 8
        results = dict(cluster.run(locate, range(16), groups))
        assert [results[index][0] for index in range(16)] == list(range(16))
        counts = Counter((worker, groups[job]) for job, worker in results.values())
        assert len(counts) == 4
        assert all(abs(counts[worker, "A"] - counts[worker, "B"]) <= 1 for worker, _ in counts)
        with pytest.raises(InputError, match=r"a.yaml, on worker tcp://127.0.0.1:\d+: Wrong."):
            list(cluster.run(refuse, [1]))
        with pytest.raises(ZeroDivisionError):
            list(cluster.run(lambda job: 1 / job, [0]))


def test_a_worker_of_another_version_is_refused_and_a_deadly_job_is_given_up(monkeypatch):
    with scheduler() as local, worker_processes(local, 2), connect(local.scheduler_address) as cluster:
        with monkeypatch.context() as patch:
            patch.setattr("validator.runtime.dask.__version__", "99.0")
            with pytest.raises(InputError, match=r"other versions: validator \S+ \(here 99.0\)"):
                list(cluster.run(operator.neg, [1]))
        monkeypatch.setattr("validator.runtime.dask.ATTEMPTS", 2)
        with pytest.raises(InputError, match="2 workers died on the same job"):
            list(cluster.run(lambda job: os.kill(os.getpid(), signal.SIGKILL), [1]))


def test_no_workers_a_lost_scheduler_and_a_wrong_address_are_named(monkeypatch):
    monkeypatch.setattr("validator.runtime.dask.WAIT_FOR_WORKERS_S", 0)
    monkeypatch.setattr("validator.runtime.dask.CONNECT_S", 2)
    with scheduler() as local, connect(local.scheduler_address) as cluster:
        with pytest.raises(InputError, match="No worker joined"):
            list(cluster.run(operator.neg, [1]))
        local.close()
        with pytest.raises(InputError, match="connection to the scheduler was lost"):
            list(cluster.run(operator.neg, [1]))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for scheme in ("tcp", "tls", "nonsense"):
            address = f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"
            with pytest.raises(InputError, match="Could not connect"), connect(address):
                pass


def test_tls_with_the_recipes_certificate(tmp_path):
    security, environment = runpy.run_path(RECIPE)["temporary_tls"](tmp_path)
    with (
        scheduler(n_workers=1, protocol="tls://", security=security) as local,
        dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env(environment))),
        connect(local.scheduler_address) as cluster,
    ):
        assert local.scheduler_address.startswith("tls://127.0.0.1")
        assert list(cluster.run(operator.neg, [3])) == [(0, -3)]


def test_the_slurm_recipes_job_script(tmp_path):
    command = [sys.executable, RECIPE, "--queue", "gpu", "--cores", "8", "--host", "127.0.0.1", "--print"]
    script = subprocess.check_output(command, cwd=tmp_path, text=True)
    for part in ("#SBATCH -p gpu", "--cpus-per-task=8", "--gres=gpu:1", "tls://127.0.0.1", "--nthreads 8", "--tls-key"):
        assert part in script
    assert not list(tmp_path.iterdir())
