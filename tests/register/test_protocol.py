"""A run against its lock: what keeps limits from being fitted to the results without a trace."""

import pytest

from validator.pipeline.issue import Unsealed, issue, new_name
from validator.register.cases import Past
from validator.register.protocol import nearest_lock
from validator.register.store import Register
from validator.results.lock import Lock, LockedCase, Protocol
from validator.results.model import ModelRecord, encoder_parts
from validator.signing import load_key
from validator.signing.record_kinds import LOCK


def encoder(name, weights):
    return ModelRecord.of(encoder_parts(None, {}, fingerprint=weights), encoder=name)


UNI = encoder("uni", "u")
PROTOCOL = Protocol(
    profile_name="breast-er",
    profile_sha256="p",
    cases=100,
    cases_sha256="c",
    scanners=("AT2", "GT450"),
    reference="AT2",
    encoders={"uni": "u", "virchow": "v"},
    models=(UNI, encoder("virchow", "v")),
    seed=0,
    enrolled=(LockedCase(case="C-1"), LockedCase(case="C-2")),
)


def changed(**changes):
    return PROTOCOL.model_copy(update=changes)


def write_lock(out, protocol):
    key, (lock_id, now) = load_key(None), new_name(LOCK)
    return issue(out, key, Unsealed(LOCK, Lock(lock_id=lock_id, created=now, signer=key.record, protocol=protocol)))[0]


def find_lock(out, protocol):
    return nearest_lock(Past(Register(out), protocol).locks, [], protocol, protocol.models[0])


@pytest.fixture
def lock(tmp_path):
    return write_lock(tmp_path, PROTOCOL)


def test_a_run_matches_its_lock_with_all_or_some_of_the_encoders(tmp_path, lock):
    for protocol in (PROTOCOL, changed(encoders={"uni": "u"}, models=(UNI,))):
        record = find_lock(tmp_path, protocol)
        assert (record.lock_id, record.matches, record.differences) == (lock.name, True, ())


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
        ({"scanners": ("AT2", "GT450", "P1000")}, "locked scanners were AT2, GT450"),
        ({"reference": "GT450"}, "locked reference was AT2"),
        ({"encoders": {}}, "locked encoder was uni, virchow"),
        ({"heads_sha256": "h"}, "heads differ"),
        ({"seed": 1}, "seed was 0, not 1"),
    ],
)
def test_each_departure_is_named(tmp_path, lock, change, words):
    record = find_lock(tmp_path, changed(**change))
    assert not record.matches
    assert len(record.differences) == 1
    assert words in record.differences[0]


@pytest.mark.parametrize(
    "other",
    [
        {"enrolled": (LockedCase(case="C-9"),)},
        {"scanners": ("AT2", "P1000")},
        {"models": (encoder("uni", "other weights"),)},
    ],
)
def test_the_lock_of_other_cases_another_scanner_or_another_model_is_not_this_study_s(tmp_path, lock, other):
    assert find_lock(tmp_path, changed(**other)) is None


def test_locking_again_does_not_hide_the_first_lock(tmp_path, lock):
    looser = changed(profile_sha256="looser")
    second = write_lock(tmp_path, looser)
    record = find_lock(tmp_path, looser)
    assert (record.lock_id, record.matches, record.other_locks) == (second.name, True, (lock.name,))
