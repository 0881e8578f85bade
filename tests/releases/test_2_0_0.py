"""What release 2.0.0 stored opens in this one. `keep.py` wrote the files."""

import json
import shutil
from pathlib import Path

import pytest

from tests.pipeline.sites import command
from validator import verify
from validator.register.store import Register

KEPT = Path(__file__).parent / "2.0.0"
RECORDS = sorted(sums.parent for sums in KEPT.glob("out/*/*/SHA256SUMS"))


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(KEPT, tmp_path / "kept") / "out"


@pytest.mark.parametrize("folder", RECORDS, ids=lambda folder: folder.name)
def test_each_record_verifies_and_loads_whole(folder):
    found = verify(folder, trust=KEPT / "keys/director/cert.pem", sealed_by=KEPT / "keys/laboratory/cert.pem")
    assert found.problems == ()
    stored = json.loads((folder / found.kind.file).read_bytes())
    assert found.record.model_dump(mode="json", exclude_unset=True) == stored


def test_its_register_is_read_as_it_stands(out):
    register = Register(out)
    kinds = [entry.kind for entry in register.entries if not entry.approval]
    assert (kinds, register.faults) == (["lock", "report", "event", "verification", "qc", "selftest"], [])
    assert len(register.entries) == len(list(out.glob("register/*.json")))


def test_its_scanners_were_cleared_on_its_last_day(out):
    day = Register(out).entries[-1].created.astimezone().date()
    cells = command("status", "--on", day, "--json", out=out).json["cells"]
    assert {cell["scanner"]: cell["status"] for cell in cells} == {"old": "cleared", "new": "cleared"}


def test_its_study_still_matches_its_lock_and_its_first_results(out):
    (out / "laboratory.yaml").write_text((out / "laboratory.yaml").read_text().replace("key:", "# key:"))
    profile = next(out.glob("locks/*/profile.yaml"))
    results = command("--profile", profile, "--data", out.parent / "first", out=out).results
    assert (results.lock.matches, results.conduct.later_results, len(results.earlier_runs)) == (True, (), 1)
