"""Locks: a study's protocol, sealed before any result exists, in `<out>/locks/<lock-id>/`."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from validator.errors import InputError
from validator.profile import Profile, profile_yaml
from validator.results.audit import LEFT_OUT_LABEL, LockedCase, LockRecord, Protocol, SealRecord
from validator.signing.checksums import folder_written_whole, read_checksums, read_listed, with_checksums
from validator.signing.keys import SigningKey
from validator.signing.signature import NotVerified, unreadable_as
from validator.wording import counted, listed
from validator.yamlfile import Strict

LOCK = "lock.json"
_NO_ROUTINE = "The lock has no routine scores."


class Lock(Strict):
    format: Literal[1, 2] = 2
    lock_id: str
    created: datetime
    signer: SealRecord
    protocol: Protocol


def write_lock(out: Path, protocol: Protocol, key: SigningKey, profile: Profile | None = None) -> Path:
    """Seal the protocol and return its folder. `profile` is kept beside it, so that its limits can be read later."""
    now = datetime.now(UTC)
    lock_id = f"lock-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    lock = Lock(lock_id=lock_id, created=now, signer=key.record, protocol=protocol)
    files = {LOCK: lock.model_dump_json(indent=1).encode() + b"\n", "cert.pem": key.certificate_pem}
    if profile:
        files["profile.yaml"] = profile_yaml(profile).encode()
    folder = out / "locks" / lock_id
    with folder_written_whole(folder, with_checksums(files, key, time_stamp=True)):
        return folder


def read_locks(out: Path) -> list[Lock]:
    """Return every lock in `out`, oldest first. One that was altered is refused."""
    return sorted(map(_read, sorted((out / "locks").glob("[!.]*/"))), key=lambda lock: lock.created)


def find_lock(
    locks: Sequence[Lock], protocol: Protocol, replaced: Collection[str] = (), sealed: Collection[str] = ()
) -> LockRecord | None:
    """Return the first lock that the protocol matches, or else the nearest that shares a case or a scanner with it.

    `replaced` are the cases that spares stand in for, and `sealed` the exclusions that were made before the scans.
    """
    cases = {one.case for one in protocol.enrolled}
    related = [
        (_differences(lock, protocol, {*replaced, *(set(sealed) - cases)}), lock)
        for lock in locks
        if lock.protocol.cases_sha256 == protocol.cases_sha256
        or set(lock.protocol.scanners) & set(protocol.scanners)
        or any(one.case in cases for one in lock.protocol.enrolled)
    ]
    if not related:
        return None
    differences, nearest = min(related, key=lambda item: (len(item[0]), item[1].created))
    return LockRecord(
        lock_id=nearest.lock_id,
        created=nearest.created,
        signer=nearest.signer,
        format=nearest.format,
        matches=not differences,
        differences=differences,
        other_locks=tuple(lock.lock_id for found, lock in related if found != differences),
    )


def expected_cases(locked: Protocol, run: Protocol) -> list[LockedCase]:
    """Return the locked cases that this run should have. Under planned looks, that is a first part of the selection."""
    selected = [one for one in locked.enrolled if one.selected == "case"]
    if locked.looks:
        scanned = {one.case for one in run.enrolled if one.scanned}
        reached = max((place for place, one in enumerate(selected, 1) if one.case in scanned), default=0)
        selected = selected[: max(reached, locked.looks[0])]
    return selected + [one for one in locked.enrolled if one.selected is None]


def _read(folder: Path) -> Lock:
    try:
        digests, signature = read_checksums(folder)
        files = {name: read_listed(folder, name, digests) for name in digests}
        with unreadable_as("It is not a lock that this release reads."):
            lock = Lock.model_validate_json(files[LOCK])
        if (lock.signer.fingerprint, lock.signer.time_stamped) != (signature.fingerprint, bool(signature.time_stamp)):
            raise NotVerified("It names another seal than the one on it.")
    except NotVerified as error:
        fix = "Restore the folder as it was written. If you remove it instead, the report will know of no such lock."
        raise InputError(folder, f"A file of this lock does not verify. {error}", fix) from None
    return lock.model_copy(update={"created": signature.time}) if signature.time_stamp else lock


def _differences(lock: Lock, run: Protocol, excused: Collection[str]) -> tuple[str, ...]:
    """A run may use some of the locked encoders, since each has a report of its own."""
    locked = lock.protocol
    # A lock that was made before the scans may name no candidate, and then fixes none.
    scanners = set(run.scanners) if len(locked.scanners) > 1 else set(run.scanners) & set(locked.scanners)
    rescans = lock.format > 1 and len(locked.scanners) > 1 and locked.repeats != run.repeats
    unlocked = [name for name, fingerprint in run.encoders.items() if fingerprint not in locked.encoders.values()]
    checks = [
        (locked.profile_sha256 != run.profile_sha256, f'The profile differs from the locked "{locked.profile_name}".'),
        (set(locked.scanners) != scanners, f"The locked scanners were {', '.join(locked.scanners)}."),
        (rescans, "The rescans differ from the locked ones."),
        (locked.reference != run.reference, f"The locked reference was {locked.reference or 'none'}."),
        (bool(unlocked), f"The encoder {', '.join(unlocked)} was not locked, or not with these weights."),
        (bool(locked.encoders) and not run.encoders, f"The locked encoder was {', '.join(locked.encoders)}."),
        (locked.heads_sha256 != run.heads_sha256, "The frozen heads differ from the locked ones."),
        (locked.corrections != run.corrections, "The scanners' corrections differ from the locked ones."),
        (locked.beside_scores != run.beside_scores, 'Its "input" or "product_uses_encoder" is not as it was locked.'),
        (locked.seed != run.seed, f"The locked seed was {locked.seed}, not {run.seed}."),
    ]
    of_cases = _count_differences(locked, run) if lock.format == 1 else _case_differences(locked, run, excused)
    return (*(sentence for differs, sentence in checks if differs), *of_cases)


def _count_differences(locked: Protocol, run: Protocol) -> Iterator[str]:
    """A lock of format 1 has one hash for all of this."""
    if locked.cases_sha256 != run.cases_sha256:
        yield f"The cases, labels or exclusions differ ({locked.cases} cases locked, {run.cases} now)."


def _case_differences(locked: Protocol, run: Protocol, excused: Collection[str]) -> Iterator[str]:
    before, now = ({one.case: one for one in own.enrolled} for own in (locked, run))
    added = now.keys() - before.keys()
    if len(now) in locked.looks and not any(one.selected for one in locked.enrolled):
        added = set()
    missing = [one for one in expected_cases(locked, run) if one.case not in now and one.case not in excused]
    if added or missing:
        counts = {"added": len(added), "missing": len(missing)}
        yield f"The cases differ: {listed(f'{count:,} {word}' for word, count in counts.items() if count)}."
    both = [(before[case], now[case]) for case in before.keys() & now.keys() if case not in excused]
    if changed := sum(old.excluded != new.excluded for old, new in both):
        yield f"The exclusions differ in {counted(changed, 'case')}."
    if changed := sum(_restated(old, new, run) for old, new in both):
        yield f"The labels or the patient differ in {counted(changed, 'case')}."
    if any(one.scanned for one in locked.enrolled) and set(locked.tasks) != set(run.tasks):
        yield f"The locked tasks were {', '.join(locked.tasks) or 'none'}."
    if locked.training_sha256 != run.training_sha256:
        yield "The training cohort differs from the locked one."
    if locked.sampling != run.sampling:
        yield f"The locked sampling was {locked.sampling or 'not stated'}."
    if locked.routine_sha256 != run.routine_sha256:
        yield "The routine scores differ from the locked ones." if locked.routine_sha256 else _NO_ROUTINE


def _restated(old: LockedCase, new: LockedCase, run: Protocol) -> bool:
    """What was blank before a candidate scanned the case may be filled in, unless that takes it out of a task."""
    if not run.candidates.isdisjoint(old.scanned):
        return (old.patient, old.labels) != (new.patient, new.labels)
    kept = {task: label for task, label in new.labels.items() if task in old.labels or label == LEFT_OUT_LABEL}
    return old.patient not in (None, new.patient) or old.labels != kept
