"""Locks and earlier runs: what keeps limits from being fitted to the results without a trace."""

import shutil
from datetime import timedelta

import pytest

from tests.signing.reports import failed_results, flipped, publish_report
from validator.errors import InputError
from validator.profile import load_profile
from validator.register.protocol import find_lock, read_locks, write_lock
from validator.register.runs import earlier_runs, read_runs, record_run
from validator.results.audit import LockedCase, Protocol
from validator.signing import load_key

PROTOCOL = Protocol(
    profile_name="breast-er",
    profile_sha256="p",
    cases=100,
    cases_sha256="c",
    scanners=("AT2", "GT450"),
    reference="AT2",
    encoders={"uni": "u", "virchow": "v"},
    seed=0,
    enrolled=(LockedCase(case="C-1"), LockedCase(case="C-2")),
)


def changed(**changes):
    return PROTOCOL.model_copy(update=changes)


@pytest.fixture
def lock(tmp_path, laboratory):
    return write_lock(tmp_path, PROTOCOL, load_key(laboratory.folder), load_profile("breast-er").profile)


def test_a_run_matches_its_lock_with_all_or_some_of_the_encoders(tmp_path, lock, laboratory):
    for protocol in (PROTOCOL, changed(encoders={"uni": "u"})):
        record = find_lock(read_locks(tmp_path), protocol)
        assert (record.lock_id, record.matches, record.differences) == (lock.name, True, ())
        assert record.signer.fingerprint == laboratory.fingerprint


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"profile_sha256": "looser"}, "profile differs"),
        ({"enrolled": (LockedCase(case="C-1"), LockedCase(case="C-3"))}, "1 added and 1 missing"),
        ({"enrolled": (LockedCase(case="C-1"), LockedCase(case="C-2", excluded=True))}, "exclusions differ in 1"),
        ({"enrolled": (LockedCase(case="C-1"), LockedCase(case="C-2", labels={"her2": "left out"}))}, "labels or"),
        ({"sampling": "random"}, "sampling was not stated"),
        ({"routine_sha256": "r"}, "no routine scores"),
        ({"training_sha256": "t"}, "training cohort differs"),
        ({"repeats": {"GT450": "AT2"}}, "rescans differ"),
        ({"scanners": ("AT2", "P1000")}, "locked scanners were AT2, GT450"),
        ({"reference": "GT450"}, "locked reference was AT2"),
        ({"encoders": {"uni": "other weights"}}, "encoder uni was not locked"),
        ({"encoders": {}}, "locked encoder was uni, virchow"),
        ({"heads_sha256": "h"}, "heads differ"),
        ({"seed": 1}, "seed was 0, not 1"),
    ],
)
def test_each_departure_is_named(tmp_path, lock, change, words):
    record = find_lock(read_locks(tmp_path), changed(**change))
    assert not record.matches
    assert len(record.differences) == 1
    assert words in record.differences[0]


def test_no_lock_and_the_lock_of_another_study(tmp_path, lock):
    assert find_lock(read_locks(tmp_path / "new"), PROTOCOL) is None
    assert find_lock(read_locks(tmp_path), changed(cases_sha256="other", scanners=("S60", "S360"), enrolled=())) is None


def test_locking_again_does_not_hide_the_first_lock(tmp_path, lock):
    looser = changed(profile_sha256="looser")
    second = write_lock(tmp_path, looser, load_key(None))
    record = find_lock(read_locks(tmp_path), looser)
    assert (record.lock_id, record.matches, record.other_locks) == (second.name, True, (lock.name,))


@pytest.mark.parametrize("name", ["lock.json", "profile.yaml", "SHA256SUMS", "SHA256SUMS.p7s"])
def test_an_altered_lock_is_refused(tmp_path, lock, name):
    (lock / name).write_bytes(flipped((lock / name).read_bytes(), 60))
    with pytest.raises(InputError, match="does not verify"):
        find_lock(read_locks(tmp_path), PROTOCOL)
    (lock / name).unlink()
    with pytest.raises(InputError, match="missing"):
        find_lock(read_locks(tmp_path), PROTOCOL)


def test_a_time_stamped_lock(tmp_path, stamp_url):
    write_lock(tmp_path, PROTOCOL, load_key(None, stamp_url))
    assert find_lock(read_locks(tmp_path), PROTOCOL).signer.time_stamped


def test_earlier_runs_are_those_that_share_a_case_oldest_first(tmp_path):
    results = failed_results()
    case, profile = results.figures.cases[0].case, results.provenance.profile_sha256
    assert earlier_runs(read_runs(tmp_path), [case], profile) == ()
    publish_report(tmp_path, load_key(None), report_id="a-later")
    publish_report(tmp_path, load_key(None), report_id="b-first", created=results.created - timedelta(days=1))
    (tmp_path / "reports" / "not-a-report").mkdir()
    runs = earlier_runs(read_runs(tmp_path), [case, "C-new"], profile)
    assert [(run.report_id, run.verdict, run.same_profile) for run in runs] == [
        ("b-first", "fail", True),
        ("a-later", "fail", True),
    ]
    assert not earlier_runs(read_runs(tmp_path), [case], "another profile")[0].same_profile
    assert earlier_runs(read_runs(tmp_path), ["C-new"], profile) == ()


def test_a_failed_run_stays_listed_when_its_folder_is_edited_or_deleted(tmp_path):
    results = failed_results()
    folder = publish_report(tmp_path, load_key(None))
    (tmp_path / "private").mkdir()
    (tmp_path / "private/history.jsonl").write_text('{"format": 1, "cut sho')
    record_run(tmp_path, results)
    (folder / "results.json").write_bytes(results.model_copy(update={"verdict": "pass"}).to_json())
    cases = [results.figures.cases[0].case]
    assert [run.verdict for run in earlier_runs(read_runs(tmp_path), cases, "")] == ["fail"]
    shutil.rmtree(folder)
    assert [run.verdict for run in earlier_runs(read_runs(tmp_path), cases, "")] == ["fail"]
