"""What the tests run in child processes, which import it by name."""

import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

from validator.errors import ScanError


def behave(job):
    if job == "crash":
        ctypes.string_at(0)
    if job == "hang":
        time.sleep(600)
    if job == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if job == "raise":
        raise ValueError("Jane Doe")
    if job == "refuse":
        raise ScanError("a.svs", "Blank.", "Scan it again.")
    print("noise")
    return job, os.getpid()


def crash(*arguments):
    os.kill(os.getpid(), signal.SIGKILL)


def count_and_die_once(marker):
    for number in range(5):
        if number == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        yield number


def hang_holding_the_gil(pid_file):
    Path(pid_file).write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(600)


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def work_on_a_crowded_core(cpu_s):
    """Take about five times `cpu_s` by the clock."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    rivals = [subprocess.Popen(["timeout", "60", "yes"], stdout=subprocess.DEVNULL) for _ in range(4)]
    started, end = time.monotonic(), time.process_time() + cpu_s
    while time.process_time() < end:
        pass
    for rival in rivals:
        rival.terminate()
    return time.monotonic() - started
