import os
import signal
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from tests.runtime import jobs
from validator.errors import ScanError
from validator.runtime.subprocesses import Children, run_isolated


def test_each_kind_of_failure_costs_its_own_job_alone(capfd):
    names = ["a", "crash", "b", "hang", "raise", "refuse", "killed", "c"]
    results = dict(run_isolated(jobs.behave, names, workers=2, timeout_s=3))
    outcomes = {name: results[index] for index, name in enumerate(names)}
    assert [outcomes[name][0] for name in "abc"] == ["a", "b", "c"]
    assert all(isinstance(outcomes[name], ScanError) for name in names if len(name) > 1)
    assert outcomes["crash"].source == "crash"
    assert outcomes["crash"].cause == "The reader crashed on this file (Segmentation fault)."
    assert "hung" in outcomes["hang"].cause
    assert "memory" in outcomes["killed"].cause
    assert outcomes["raise"].cause == "The reader failed on this file (ValueError)."
    assert outcomes["refuse"].args == ("a.svs", "Blank.", "Scan it again.")
    assert capfd.readouterr().out == ""


def test_one_child_serves_many_jobs_and_ends_with_them():
    (pid,) = {pid for _, (_, pid) in run_isolated(jobs.behave, range(20), workers=1)}
    assert pid != os.getpid()
    assert jobs.has_ended(pid)


def test_a_stream_goes_on_where_a_killed_child_stopped(tmp_path):
    with Children() as children:
        assert list(children.stream("a", jobs.count_and_die_once, tmp_path / "died")) == [0, 1, 2, 3, 4]
    assert (tmp_path / "died").exists()


def test_an_abandoned_stream_leaks_nothing_into_the_next_job(tmp_path):
    with Children() as children:
        stream = children.stream("a", jobs.count_and_die_once, tmp_path)
        assert next(stream) == 0
        stream.close()
        assert children.call("b", jobs.behave, "b")[0] == "b"


def test_a_broken_installation_is_not_blamed_on_the_slide(monkeypatch):
    module = types.ModuleType("only_in_the_parent")
    exec("def read(job): pass", module.__dict__)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with pytest.raises(RuntimeError, match="could not start"):
        list(run_isolated(module.read, [1], workers=1))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stuck_child_ends_with_an_unguarded_script(tmp_path, pytestconfig, how):
    pid_file = tmp_path / "pid"
    (tmp_path / "script.py").write_text(
        f"import signal, sys; sys.path.insert(0, {str(pytestconfig.rootpath)!r})\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from tests.runtime.jobs import hang_holding_the_gil\n"
        "from validator.runtime.subprocesses import run_isolated\n"
        f"list(run_isolated(hang_holding_the_gil, [{str(pid_file)!r}], workers=1))\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stderr=subprocess.DEVNULL) as parent:
        child = int(jobs.wait_until(lambda: pid_file.exists() and pid_file.read_text()))
        parent.send_signal(how)
        assert parent.wait(60) == -how
    assert jobs.wait_until(lambda: jobs.has_ended(child))


def test_a_large_array_arrives_in_the_memory_that_was_given_for_it():
    room = np.zeros(8 * 100_000, np.uint8)
    with Children() as children:
        (large,) = children.stream("large", np.arange, 100_000, allocate=lambda size: room[:size])
        (small,) = children.stream("small", np.arange, 10, allocate=lambda size: room[:size])
    assert (large.tolist(), small.tolist()) == (list(range(100_000)), list(range(10)))
    assert (np.shares_memory(large, room), np.shares_memory(small, room)) == (True, False)


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs the scheduler's statistics")
def test_waiting_for_a_core_is_no_hang():
    with Children() as children:
        assert children.call("slow", jobs.work_on_a_crowded_core, 0.3, timeout_s=0.8) > 0.8
