"""The first result of each case on each scanner, wherever the present study has another, or none."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from validator.measurement import Observations, TaskScores
from validator.profile import Task
from validator.register.attempts import Earlier, ScannerPast
from validator.register.store import Register
from validator.results.audit import Trace
from validator.results.conduct import Dropped, LaterResult
from validator.results.model import folded
from validator.results.verdict import PATIENTS

_SAME = 1e-6


def later_results(pasts: Sequence[ScannerPast], now: Trace, given: Observations) -> list[LaterResult]:
    """A study on other cases altogether has replaced no result."""
    firsts: dict[tuple[str, str, str], LaterResult | None] = {}
    for earlier, was, scanner in _in_order(pasts, now):
        for old_task, name in earlier.tasks.items():
            for case in earlier.trace.outputs_of(old_task, was):
                if (case, scanner, name) not in firsts:
                    compared = _compared(earlier, (case, was, old_task), now, (scanner, name), given.tasks[name])
                    firsts[case, scanner, name] = compared
    return [one for one in firsts.values() if one]


def rescanned_after_miss(past: ScannerPast) -> int:
    """Count the files that replace those of a run whose embeddings did not pass. Those are not kept to judge again."""
    replaced = set()
    for earlier, was, scanner in _in_order([past], past.now):
        if earlier.scanner in earlier.run.missed_on_embeddings:
            then, now = earlier.trace.files.get(was, {}), past.now.files.get(scanner, {})
            replaced |= {(scanner, case) for case in then.keys() & now.keys() if then[case] != now[case]}
    return len(replaced)


def withdrawn_repeats(past: ScannerPast) -> Iterator[str]:
    """Yield each repeat that barred a pass, and whose results are no longer all there as a repeat's."""
    now = past.now
    for earlier in past.counting:
        for repeat in (name for name, scanner in earlier.run.bad_repeats.items() if scanner == earlier.scanner):
            is_still_a_repeat = repeat in now.scanners[1:] and repeat not in now.candidates
            kept: list[tuple[Mapping[str, object], Mapping[str, object]]] = []
            kept += [(earlier.trace.files.get(repeat, {}), now.files.get(repeat, {}))]
            for was, task in earlier.tasks.items() if now.own_scores else ():
                kept.append((earlier.trace.outputs_of(was, repeat), now.outputs_of(task, repeat)))
            if not is_still_a_repeat or not all(then.items() <= present.items() for then, present in kept):
                yield f"{repeat} in report {earlier.entry.record_id}"


def dropped_groups(past: ScannerPast, tasks: Mapping[str, Task], columns: Collection[str]) -> Iterator[Dropped]:
    """Yield what did not pass before, and can no longer be judged in the same way."""
    present = {folded(column) for column in columns}
    for earlier in past.counting:
        for missed in earlier.run.missed_groups:
            task = earlier.tasks.get(missed.task)
            if missed.scanner != earlier.scanner or task is None:
                continue
            if missed.group == PATIENTS and tasks[task].per_patient != missed.per_patient:
                what = f'the patients\' results under "per_patient: {missed.per_patient}"'
            elif missed.group != PATIENTS and folded(missed.group.partition("=")[0]) not in present:
                what = f"the subgroup {missed.group}"
            else:
                continue
            yield Dropped(report_id=earlier.entry.record_id, task=task, what=what)


def remembered_patients(register: Register) -> dict[str, str]:
    """Return the keyed hash of each case's patient, wherever a run has had one."""
    patients: dict[str, str] = {}
    for entry in register.of_kind("report"):
        patients |= entry.run.trace.patients if entry.run else {}
    return patients


def _in_order(pasts: Sequence[ScannerPast], now: Trace) -> Iterator[tuple[Earlier, str, str]]:
    """Yield each run of this study, oldest first, with a scanner's name then and now."""
    runs = [(earlier, past.scanner) for past in pasts for earlier in past.counting]
    for earlier, scanner in sorted(runs, key=lambda run: run[0].entry.place):
        if set(earlier.trace.cases).isdisjoint(now.cases):
            continue
        yield earlier, earlier.scanner, scanner
        reference_then, reference = earlier.trace.scanners[:1], now.scanners[0]
        for was in reference_then if reference != scanner else ():
            if was != earlier.scanner and (earlier.is_repeated or folded(was) == folded(reference)):
                yield earlier, was, reference


def _compared(
    earlier: Earlier, then: tuple[str, str, str], now: Trace, place: tuple[str, str], task: TaskScores
) -> LaterResult | None:
    (case, was, old_task), (scanner, name), before = then, place, earlier.trace
    first_heads, present_heads = before.outputs_of(old_task, was)[case], now.outputs_of(name, scanner).get(case)
    first = _on_present_scale(np.mean(first_heads, axis=0), before, now) if first_heads else None
    present = np.mean(present_heads, axis=0) if present_heads else None
    if first is not None and len(first) != task.output.width:
        return None
    if first is None or present is None:
        is_the_same = first is None and present is None
    elif not now.own_scores:
        is_the_same = before.files.get(was, {}).get(case) == now.files[scanner][case]  # heads may be trained anew
    elif old_task in before.calls_only or task.calls_only:
        is_the_same = task.output.calls(first) == task.output.calls(present)
    else:
        is_the_same = bool(np.allclose(first, present, rtol=0, atol=_SAME))
    if is_the_same:
        return None
    if first is not None and task.calls_only:
        first = np.eye(len(first))[task.output.calls(first)]
    return LaterResult(
        case=case,
        scanner=scanner,
        task=name,
        first=None if first is None else first.tolist(),
        now=None if present is None else present.tolist(),
        report_id=earlier.entry.record_id,
    )


def _on_present_scale(outputs: np.ndarray, before: Trace, now: Trace) -> np.ndarray:
    """Correcting the declared range of a product's scores changes none of its results."""
    if before.scale == now.scale or len(outputs) != 2 or before.calls_only:
        return outputs
    written = before.scale[0] + outputs[1] * (before.scale[1] - before.scale[0])
    score = np.clip((written - now.scale[0]) / (now.scale[1] - now.scale[0]), 0, 1)
    return np.array([1 - score, score])
