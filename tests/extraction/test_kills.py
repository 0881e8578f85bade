import pickle
import signal
import subprocess
import sys

import pytest

from tests.extraction.material import TILING, digests, reused
from tests.runtime.jobs import has_ended, wait_until
from validator.extraction import extract
from validator.runtime.machine import Machine

# It signals itself before the third slide's file is finished, so the moment does not depend on the machine's load.
SCRIPT = """
import os, pickle, signal, sys, time
from pathlib import Path
from tests.extraction.material import TILING, Watcher
from validator.extraction import extract
from validator.runtime.machine import Machine

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
folder, how = Path(sys.argv[1]), int(sys.argv[2])

def strike(done):
    if done == 48:
        children = [stat.parent.name for stat in Path("/proc").glob("[0-9]*/stat") if parent(stat) == os.getpid()]
        (folder / "children").write_text(" ".join(children))
        os.killpg(0, how)
        time.sleep(0.5)

def parent(stat):
    try:
        return int(stat.read_text().rpartition(") ")[2].split()[1])
    except OSError:
        return None

surveys, encoder = pickle.loads((folder / "study").read_bytes())
extract(surveys, [encoder], TILING, Machine(folder / "cache", device="cpu", workers=1), progress=Watcher(strike))
"""


@pytest.mark.parametrize(
    ("how", "status"),
    [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 128 + signal.SIGTERM)],
)
def test_a_killed_run_resumes_with_the_same_features(study, tmp_path, pytestconfig, how, status):
    (tmp_path / "study").write_bytes(pickle.dumps((study.surveys, study.encoder)))
    command = [sys.executable, "-c", SCRIPT, tmp_path, str(int(how))]
    killed = subprocess.run(command, cwd=pytestconfig.rootpath, process_group=0, capture_output=True, timeout=300)
    assert killed.returncode == status, killed.stderr.decode()
    (reader,) = (tmp_path / "children").read_text().split()
    wait_until(lambda: has_ended(reader))
    assert bool(list(tmp_path.rglob("*.partial"))) == (how == signal.SIGKILL)

    result = extract(study.surveys, [study.encoder], TILING, Machine(tmp_path / "cache", device="cpu", workers=1))
    assert reused(result) in ([True] * 2 + [False] * 4, [True] * 3 + [False] * 3)
    assert digests(result) == digests(study.result)
    assert result.floors == study.result.floors
    assert not list(tmp_path.rglob("*.partial"))
