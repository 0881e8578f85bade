"""What page one says of a study's conduct: the attempts before it, its days, and the register that remembers them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from validator.report.format import number, shortened
from validator.report.index import Reading
from validator.results.conduct import Attempt, ScannerConduct
from validator.results.verdict import WORST_FIRST, TaskRecord
from validator.wording import counted, listed

Said = tuple[str, str]  # a note's lead and text

_MOST_TOLD = 2  # scanners whose attempts are told in order
_MOST_COUNTED = 6
_MOST_STEPS = 6
_LETTERS = 24
_CHANGES = {"service": "a service", "firmware": "new firmware"}


def judged_scanners(reading: Reading) -> dict[str, ScannerConduct]:
    return dict(reading.results.conduct.scanners) if reading.results.conduct else {}


def attempt_notes(reading: Reading) -> list[Said]:
    """Count every attempt on each scanner. The report's last pages list them all."""
    histories = {name: one.attempts for name, one in judged_scanners(reading).items() if _verdicts(one.attempts)}
    if len(histories) <= _MOST_TOLD:
        return [_told(reading, shortened(name, _LETTERS), attempts) for name, attempts in histories.items()]
    most_failed = sorted(histories, key=lambda name: -_verdicts(histories[name])["fail"])
    each = [f"{shortened(name, _LETTERS)} ({_tally(_verdicts(histories[name]))})" for name in most_failed]
    return [("Earlier attempts.", f"On {listed(each, _MOST_COUNTED)}. “Earlier runs” lists them, with each change.")]


def _verdicts(attempts: Sequence[Attempt]) -> Counter[str]:
    return Counter(one.what for one in attempts if one.what in WORST_FIRST)


def _tally(verdicts: Counter[str]) -> str:
    return ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in WORST_FIRST if verdicts[verdict])


def _told(reading: Reading, name: str, attempts: Sequence[Attempt]) -> Said:
    steps, model = [], None
    for one in attempts:
        if one.what not in WORST_FIRST:
            steps.append(f"{_CHANGES.get(one.what, 'a change')} on {one.day}")
            continue
        if model not in (None, one.detail):
            steps.append("a change of model")
        steps.append(one.what)
        model = one.detail
    if reading.results.model and model != reading.results.model.title:
        steps.append("a change of model")
    story = ", then ".join(steps[-_MOST_STEPS:])
    text = (
        f"Before it: {story}."
        if len(steps) <= _MOST_STEPS
        else f"Before it: {_tally(_verdicts(attempts))}. Lately: {story}."
    )
    return f"Attempt {_verdicts(attempts).total() + 1:,} on {name}.", text


def conduct_cautions(reading: Reading) -> list[Said]:
    results, notes = reading.results, []
    days = {shortened(name, _LETTERS): one.days for name, one in judged_scanners(reading).items()}
    if declared := [f"{one.count} on {name}" for name, one in days.items() if one.declared]:
        notes.append(
            ("Days declared, not measured.", f"The laboratory states the days of scanning: {listed(declared, 3)}.")
        )
    if one_day := [name for name, one in days.items() if one.count == 1]:
        text = f"All scans of {listed(one_day, 3)} are from one day, so changes from day to day were not seen."
        notes.append(("One day.", text))
    if results.conduct and (later := results.conduct.later_results):
        text = "The first result of a case stands, and a pass must hold with it; see “Cases”."
        notes.append((f"{counted(len(later), 'result')} replaced.", text))
    for name, one in judged_scanners(reading).items():
        if one.failed_other_tasks:
            lead = f"{shortened(name, _LETTERS)} failed for {listed(one.failed_other_tasks, 3)}."
            notes.append((lead, "That is no task of this study, and the fail stands."))
        if "fail" in one.of_other_models:
            text = f"Reports under other names of models: {_tally(Counter(one.of_other_models))}. None counts here."
            notes.append((f"{shortened(name, _LETTERS)} failed with another model.", text))
        if one.failed_elsewhere:
            text = f"No serial numbers show that {shortened(name, _LETTERS)} is another device."
            notes.append((f"{shortened(listed(one.failed_elsewhere, 3), _LETTERS)} failed with this model.", text))
    if results.case_history.replaced:
        lead = f"{counted(len(results.case_history.replaced), 'spare')} used."
        notes.append((lead, "Each replaces glass that a lock excluded before the candidate's scans."))
    if register := results.in_register:
        lead = f"Register {register.secret[:8]}." if register.secret else "Register."
        if register.began and register.records:
            text = f"It began on {register.began:%Y-%m-%d}, and held {counted(register.records, 'record')} before this."
        else:
            text = f"It begins with this record, on {results.created:%Y-%m-%d}, and knows of no earlier attempt."
        notes.append((lead, text))
    return notes


def result_in_words(task: TaskRecord, outputs: tuple[float, ...] | None) -> str:
    """Return one result of a case as its score and call."""
    if outputs is None:
        return "No result"
    kind = task.output
    call = kind.classes[int(kind.calls(np.array(outputs)))]
    return call if task.calls_only else f"{number('score', kind.score(outputs), kind.cutoffs)}, {call}"
