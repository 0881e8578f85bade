"""A run's protocol, held against the locks of its study."""

from collections.abc import Collection, Iterator, Sequence

from validator.register.entries import Entry
from validator.results.audit import LockRecord
from validator.results.lock import LEFT_OUT_LABEL, LockedCase, Protocol
from validator.results.model import ModelRecord
from validator.results.older.records import locked_protocol
from validator.wording import counted, listed


def is_of_study(locked: Protocol, run: Protocol) -> bool:
    """A lock that precedes the scores may not know their tasks, and one that names no candidate may be of any."""
    shares_a_case = not {one.case for one in locked.enrolled}.isdisjoint(one.case for one in run.enrolled)
    precedes_the_scans = not any(one.scanned for one in locked.enrolled)
    shares_a_task = same_tasks(locked.tasks, run.tasks) or (precedes_the_scans and _same_profile(locked, run))
    shares_a_candidate = not locked.candidates or not locked.candidates.isdisjoint(run.scanners[1:])
    return shares_a_case and shares_a_task and shares_a_candidate


def same_tasks(one: Collection[str], other: Collection[str]) -> bool:
    return not set(one).isdisjoint(other) or not (one or other)


def expected_cases(locked: Protocol, run: Protocol) -> list[LockedCase]:
    """Return the locked cases that this run should have. Under planned looks, that is a first part of the selection."""
    selected = [one for one in locked.enrolled if one.selected == "case"]
    if locked.looks:
        scanned = {one.case for one in run.enrolled if one.scanned}
        reached = max((place for place, one in enumerate(selected, 1) if one.case in scanned), default=0)
        selected = selected[: max(reached, locked.looks[0])]
    return selected + [one for one in locked.enrolled if one.selected is None]


def nearest_lock(
    locks: Sequence[Entry],
    earlier_runs: Sequence[Entry],
    run: Protocol,
    model: ModelRecord,
    excused: Collection[str] = (),
) -> LockRecord | None:
    """Return the first of the study's `locks` that the run matches, or else the one that it differs from least.

    `excused` are the cases that may be absent: those that spares replace, and those excluded before the scans.
    """
    compared = []
    for entry in locks:
        assert entry.lock
        locked = locked_protocol(entry.lock, run)
        found = (*_model_differences(locked, run, model), *_differences(locked, run))
        compared.append((entry, (*found, *_case_differences(locked, run, excused))))
    if not compared:
        return None
    nearest, differences = min(compared, key=lambda pair: len(pair[1]))
    assert nearest.lock
    return LockRecord(
        lock_id=nearest.record_id,
        created=nearest.created,
        signer=nearest.lock.signer,
        format=nearest.lock.format,
        matches=not differences,
        differences=differences,
        runs_before=sum(entry.place < nearest.place for entry in earlier_runs),
        other_locks=tuple(entry.record_id for entry, found in compared if found != differences),
    )


def _same_profile(locked: Protocol, run: Protocol) -> bool:
    if locked.profile_values_sha256:
        return locked.profile_values_sha256 == run.profile_values_sha256
    return locked.profile_sha256 == run.profile_sha256


def _model_differences(locked: Protocol, run: Protocol, model: ModelRecord) -> Iterator[str]:
    """A run may use some of the locked encoders, since each has a report of its own."""
    if locked.models and not any(map(model.is_surely, locked.models)):
        yield f"The lock is for {listed(one.title for one in locked.models)}."
    if "encoder" in model.parts and run.encoders and model.parts["encoder"] not in locked.encoders.values():
        yield "The encoder was not locked, or not with these weights."
    if locked.encoders and not run.encoders:
        yield f"The locked encoder was {', '.join(locked.encoders)}."
    for fingerprint, precision in locked.precisions.items():
        if run.precisions.get(fingerprint, precision) != precision:
            yield f"The locked precision was {precision}, not {run.precisions[fingerprint]}."
    if locked.heads_sha256 != run.heads_sha256:
        yield "The deployed heads differ from the locked ones."
    if locked.beside_scores != run.beside_scores:
        yield 'Its "input" or "product_uses_encoder" is not as it was locked.'


def _differences(locked: Protocol, run: Protocol) -> Iterator[str]:
    fixes_candidates = len(locked.scanners) > 1
    scanners = set(run.scanners) if fixes_candidates else set(run.scanners) & set(locked.scanners)
    if not _same_profile(locked, run):
        yield f'The profile differs from the locked "{locked.profile_name}".'
    if set(locked.scanners) != scanners:
        yield f"The locked scanners were {', '.join(locked.scanners)}."
    if fixes_candidates and locked.repeats != run.repeats:
        yield "The rescans differ from the locked ones."
    if locked.reference != run.reference:
        yield f"The locked reference was {locked.reference or 'none'}."
    if locked.corrections != run.corrections:
        yield "The scanners' corrections differ from the locked ones."
    if locked.seed != run.seed:
        yield f"The locked seed was {locked.seed}, not {run.seed}."
    if any(one.scanned for one in locked.enrolled) and set(locked.tasks) != set(run.tasks):
        yield f"The locked tasks were {', '.join(locked.tasks) or 'none'}."
    if locked.training_sha256 != run.training_sha256:
        yield "The training cohort differs from the locked one."
    if locked.sampling != run.sampling:
        yield f"The locked sampling was {locked.sampling or 'not stated'}."
    other_slides_differ = locked.every_routine_sha256 not in (None, run.every_routine_sha256)
    if locked.routine_sha256 and (locked.routine_sha256 != run.routine_sha256 or other_slides_differ):
        yield "The routine scores differ from the locked ones."
    if run.routine_sha256 and not locked.routine_sha256:
        yield "The lock has no routine scores."


def _case_differences(locked: Protocol, run: Protocol, excused: Collection[str]) -> Iterator[str]:
    before = {one.case: one for one in locked.enrolled}
    now = {one.case: one for one in run.enrolled}
    grew_to_a_planned_look = len(now) in locked.looks and not any(one.selected for one in locked.enrolled)
    added = 0 if grew_to_a_planned_look else len(now.keys() - before.keys())
    missing = sum(one.case not in now and one.case not in excused for one in expected_cases(locked, run))
    if added or missing:
        counts = {"added": added, "missing": missing}
        yield f"The cases differ: {listed(f'{count:,} {word}' for word, count in counts.items() if count)}."
    both = [(before[case], now[case]) for case in before.keys() & now.keys() if case not in excused]
    excluded_otherwise = sum(old.excluded != new.excluded for old, new in both)
    if excluded_otherwise:
        yield f"The exclusions differ in {counted(excluded_otherwise, 'case')}."
    restated = sum(_restated(old, new, run) for old, new in both)
    if restated:
        yield f"The labels or the patient differ in {counted(restated, 'case')}."


def _restated(old: LockedCase, new: LockedCase, run: Protocol) -> bool:
    """What was blank before a candidate scanned the case may be filled in, unless that takes it out of a task."""
    if not run.candidates.isdisjoint(old.scanned):
        return (old.patient, old.labels) != (new.patient, new.labels)
    kept = {task: label for task, label in new.labels.items() if task in old.labels or label == LEFT_OUT_LABEL}
    return old.patient not in (None, new.patient) or old.labels != kept
