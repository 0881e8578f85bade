"""Whether a study's plan was approved, and whether before its candidates scanned."""

from validator.register.store import Register
from validator.results.audit import LockRecord, PlanApproval, Trace
from validator.results.event import When


def with_approval(register: Register, lock: LockRecord | None, trace: Trace) -> LockRecord | None:
    """The same plan may have been locked more than once, and the first approval of any of those counts."""
    own = register.find(lock.lock_id) if lock else None
    if lock is None or own is None or own.lock is None:
        return lock
    alike = [entry for entry in register.of_kind("lock") if entry.lock and entry.lock.protocol == own.lock.protocol]
    signed = [
        one for entry in alike for one in register.approvals(entry) if register.folder(entry) and register.folder(one)
    ]
    approvals = [one for one in signed if one.approval and one.approval.role == "Approval"]
    if not approvals:
        return lock
    first = min(approvals, key=lambda entry: entry.place)
    assert first.approval
    local = first.time.astimezone()
    when = When(day=local.date(), time=local.time(), entered=first.time)
    had_scans = any(set(one.scanned) & set(trace.candidates) for one in own.lock.protocol.enrolled)
    in_time = not had_scans and all(when.is_before(trace.scanned_from[name]) for name in trace.candidates)
    approval = PlanApproval(signer=first.approval.signer, time=first.created, before_scans=in_time)
    return lock.model_copy(update={"approval": approval})
