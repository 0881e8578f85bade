"""Locks: a study's protocol, sealed before any result exists, in `<out>/locks/<lock-id>/`."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from validator.errors import InputError
from validator.profile import Profile, profile_yaml
from validator.results.audit import LockRecord, Protocol, SealRecord
from validator.signing.checksums import folder_written_whole, read_checksums, read_listed, with_checksums
from validator.signing.keys import SigningKey
from validator.signing.signature import NotVerified, unreadable_as
from validator.yamlfile import Strict

LOCK = "lock.json"


class _Lock(Strict):
    format: Literal[1] = 1
    lock_id: str
    created: datetime
    signer: SealRecord
    protocol: Protocol


def write_lock(out: Path, protocol: Protocol, key: SigningKey, profile: Profile | None = None) -> Path:
    """Seal the protocol and return its folder. `profile` is kept beside it, so that its limits can be read later."""
    now = datetime.now(UTC)
    lock_id = f"lock-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    lock = _Lock(lock_id=lock_id, created=now, signer=key.record, protocol=protocol)
    files = {LOCK: lock.model_dump_json(indent=1).encode() + b"\n", "cert.pem": key.certificate_pem}
    if profile:
        files["profile.yaml"] = profile_yaml(profile).encode()
    folder = out / "locks" / lock_id
    with folder_written_whole(folder, with_checksums(files, key, time_stamp=True)):
        return folder


def find_lock(out: Path, protocol: Protocol) -> LockRecord | None:
    """Return the first lock that the protocol matches, or else the nearest lock of this study, if it has one.

    A lock is of this study when it has the same cases or shares a scanner. One that was altered is refused.
    """
    locks = [_read(folder) for folder in sorted((out / "locks").glob("[!.]*/"))]
    related = [
        (_differences(lock.protocol, protocol), lock)
        for lock in locks
        if lock.protocol.cases_sha256 == protocol.cases_sha256 or set(lock.protocol.scanners) & set(protocol.scanners)
    ]
    if not related:
        return None
    differences, nearest = min(related, key=lambda item: (len(item[0]), item[1].created))
    return LockRecord(
        lock_id=nearest.lock_id,
        created=nearest.created,
        signer=nearest.signer,
        matches=not differences,
        differences=differences,
        other_locks=tuple(lock.lock_id for found, lock in related if found != differences),
    )


def _read(folder: Path) -> _Lock:
    try:
        digests, signature = read_checksums(folder)
        files = {name: read_listed(folder, name, digests) for name in digests}
        with unreadable_as("It is not a lock that this release reads."):
            lock = _Lock.model_validate_json(files[LOCK])
        if (lock.signer.fingerprint, lock.signer.time_stamped) != (signature.fingerprint, bool(signature.time_stamp)):
            raise NotVerified("It names another seal than the one on it.")
    except NotVerified as error:
        fix = "Restore the folder as it was written. If you remove it instead, the report will know of no such lock."
        raise InputError(folder, f"A file of this lock does not verify. {error}", fix) from None
    return lock.model_copy(update={"created": signature.time}) if signature.time_stamp else lock


def _differences(locked: Protocol, run: Protocol) -> tuple[str, ...]:
    """A run may use some of the locked encoders, since each has a report of its own."""
    unlocked = [name for name, fingerprint in run.encoders.items() if fingerprint not in locked.encoders.values()]
    checks = [
        (locked.profile_sha256 != run.profile_sha256, f'The profile differs from the locked "{locked.profile_name}".'),
        (
            locked.cases_sha256 != run.cases_sha256,
            f"The cases, labels or exclusions differ ({locked.cases} cases locked, {run.cases} now).",
        ),
        (set(locked.scanners) != set(run.scanners), f"The locked scanners were {', '.join(locked.scanners)}."),
        (locked.reference != run.reference, f"The locked reference was {locked.reference or 'none'}."),
        (bool(unlocked), f"The encoder {', '.join(unlocked)} was not locked, or not with these weights."),
        (bool(locked.encoders) and not run.encoders, f"The locked encoder was {', '.join(locked.encoders)}."),
        (locked.heads_sha256 != run.heads_sha256, "The frozen heads differ from the locked ones."),
        (locked.corrections != run.corrections, "The scanners' corrections differ from the locked ones."),
        (locked.seed != run.seed, f"The locked seed was {locked.seed}, not {run.seed}."),
    ]
    return tuple(sentence for differs, sentence in checks if differs)
