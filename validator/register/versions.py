"""How many calls on the reference scanner differ from those of the model's version before."""

from collections.abc import Iterator, Sequence

from validator.register.store import Register
from validator.results import Results
from validator.results.audit import VersionChange
from validator.results.figures import CaseRecord
from validator.results.model import ModelRecord


def since_last_version(
    register: Register, model: ModelRecord, reference: str | None, cases: Sequence[CaseRecord]
) -> tuple[VersionChange, ...]:
    """The version before is the last that was first run before this one. Its latest report with these cases counts."""
    reports = register.of_kind("report")
    first_own = next((entry.place for entry in reports if entry.models and entry.may_be_of(model)), None)
    others = [entry for entry in reports if any(map(model.is_other_version_of, entry.models))]
    began = {}
    for entry in reversed(others):
        began[entry.models[0].fingerprint, entry.models[0].title] = entry.place
    earlier = {version: place for version, place in began.items() if first_own is None or place < first_own}
    if reference is None or not earlier:
        return ()
    before = max(earlier, key=earlier.__getitem__)
    for entry in reversed(others):
        is_of_it = (entry.models[0].fingerprint, entry.models[0].title) == before
        results = register.record(entry) if is_of_it and reference in entry.scanners else None
        found = tuple(_changes(results, before[1], reference, cases)) if isinstance(results, Results) else ()
        if found:
            return found
    return ()


def _changes(before: Results, title: str, reference: str, cases: Sequence[CaseRecord]) -> Iterator[VersionChange]:
    for task in before.tasks:
        then, now = _calls(before.figures.cases, task, reference), _calls(cases, task, reference)
        shared = then.keys() & now.keys()
        if shared:
            changed = sum(then[case] != now[case] for case in shared)
            yield VersionChange(report_id=before.report_id, model=title, task=task, cases=len(shared), changed=changed)


def _calls(cases: Sequence[CaseRecord], task: str, scanner: str) -> dict[str, str]:
    return {one.case: one.scores[task][scanner].call for one in cases if scanner in one.scores.get(task, {})}
