"""What the register holds for a control check: the validation that it maintains, and the check before it."""

from collections.abc import Collection, Iterator

from validator.register.entries import Entry
from validator.register.store import Register
from validator.results.control import QcRecord
from validator.results.model import ModelRecord
from validator.wording import listed


def maintained(register: Register, model: ModelRecord, scanner: str, stated: str | None) -> str | None:
    """Describe the report that study.yaml names by id or folder, or else this model's latest on the scanner."""
    if stated:
        named = [entry for entry in register.of_kind("report") if entry.record_id in stated]
        return _standing(register, named[-1], model, scanner) if named else f"{stated}, as declared"
    own = [entry for entry in register.of_kind("report") if entry.is_surely_of(model) and scanner in entry.scanners]
    return _standing(register, own[-1], model, scanner) if own else None


def _standing(register: Register, report: Entry, model: ModelRecord, scanner: str) -> str:
    if not register.folder(report):
        return f"{report.record_id}, which is missing or altered"
    if not report.is_surely_of(model):
        return f"{report.record_id}, which is of another model"
    if scanner not in report.scanners:
        return f"{report.record_id}, which has no scanner of this name"
    verdict = report.scanners[scanner]
    return f"{report.record_id} ({'the reference' if verdict == 'reference' else verdict or 'judged in pairs'})"


def previous_checks(
    register: Register, model: ModelRecord, scanners: Collection[str]
) -> Iterator[tuple[QcRecord, list[str]]]:
    """Yield this model's latest records that verify, each with the scanners of which it is the latest.

    The very latest speaks for all of its scanners, so that one whose visits were all taken away is noticed.
    """
    told: set[str] = set()
    for entry in reversed(register.of_kind("qc", model)):
        untold = [name for name in entry.scanners if name not in told and (not told or name in scanners)]
        record = register.record(entry) if untold else None
        if isinstance(record, QcRecord):
            told.update(untold)
            yield record, untold


def changes_since(previous: QcRecord, record: QcRecord, scanners: Collection[str]) -> Iterator[str]:
    """Every record judges all the visits anew, so a visit that is taken away or rewritten must be told."""
    since = f"the last record, {previous.report_id}"
    if previous.model_sha256 != record.model_sha256:
        yield f"The model changed since {since}, which had {previous.model}. Every visit was judged anew."
    if previous.settings != record.settings:
        yield f"The profile's qc settings changed since {since}."
    for name in scanners:
        before = previous.scanners[name].visits
        now = {visit.date: visit.status for visit in record.scanners[name].visits} if name in record.scanners else {}
        gone = [str(visit.date) for visit in before if visit.date not in now]
        if gone:
            yield f"{name}: visits that were in {since}, are gone: {listed(gone, 4)}."
        alarms = [visit.date for visit in before if visit.status == "out_of_control"]
        cleared = [str(day) for day in alarms if now.get(day, "out_of_control") != "out_of_control"]
        if cleared:
            yield f"{name}: visits that were out of control in {since}, no longer are: {listed(cleared, 4)}."
