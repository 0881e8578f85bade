"""A whole run, killed while it trains heads, or spread over a cluster, measures what an undisturbed one does."""

import subprocess
import sys
import time
from dataclasses import replace

import pytest

from tests.pipeline.sites import command, feature_site, write_profile
from validator.runtime.machine import Machine

HEADS = "heads: {splits: 6, max_epochs: 12, hidden_width: 16, attention_width: 8}"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    root = tmp_path_factory.mktemp("undisturbed")
    data = feature_site(root / "data", {"new": lambda bags: bags}, cases=12, training=20)
    arguments = ["--profile", write_profile(root, HEADS), "--data", data]
    return arguments, command(*arguments, out=root / "out").results


def test_a_run_killed_during_training_resumes(undisturbed, tmp_path):
    arguments, expected = undisturbed
    # Two heads at a time, so that some are finished and some in flight.
    program = "from validator.heads import train; train.HEADS_AT_ONCE = 2; from validator.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", program, *arguments, "--out", tmp_path]) as process:
        while not list(tmp_path.glob("cache/heads/*.json")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    finished = len(list(tmp_path.glob("cache/heads/*.json")))
    assert not list(tmp_path.glob("reports/*"))

    resumed = command(*arguments, out=tmp_path).results
    assert resumed.provenance.work == {"heads_trained": 6 - finished, "heads_reused": finished}
    assert (resumed.heads, resumed.measurements) == (expected.heads, expected.measurements)


def test_heads_trained_on_a_cluster_are_those_of_one_machine(undisturbed, tmp_path):
    pytest.importorskip("distributed")
    from tests.runtime.loopback import scheduler, worker_processes

    arguments, expected = undisturbed
    with scheduler() as local, worker_processes(local, 2):
        outcome = command(*arguments, "--scheduler", local.scheduler_address, out=tmp_path)
    assert "6/6 heads" in outcome.stderr
    assert (outcome.results.heads, outcome.results.measurements) == (expected.heads, expected.measurements)


@pytest.mark.parametrize(("device", "own"), [("cuda", "auto"), ("cuda:1", "auto"), ("CPU", "CPU")])
def test_a_cluster_s_coordinator_needs_no_gpu(tmp_path, device, own):
    machine = Machine(tmp_path, device)
    assert machine.own_device == device
    assert replace(machine, scheduler="tcp://127.0.0.1:1").own_device == own
