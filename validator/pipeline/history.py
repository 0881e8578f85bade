"""A run beside the locks and runs that its register holds."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from validator.extraction import Features
from validator.measurement import Observations, TaskScores
from validator.pipeline.conduct import declared_conduct, serials_of
from validator.pipeline.inputs import Inputs
from validator.pipeline.lock import protocol_of
from validator.register.attempts import ScannerPast
from validator.register.cases import Past
from validator.register.first_results import (
    dropped_groups,
    later_results,
    remembered_patients,
    rescanned_after_miss,
    withdrawn_repeats,
)
from validator.register.plans import with_approval
from validator.register.protocol import nearest_lock
from validator.register.runs import as_listed, earlier_runs, other_versions
from validator.register.store import Register
from validator.results.audit import DIGITS, CaseHistory, EarlierRun, Heads, LockRecord, OtherVersion, Trace
from validator.results.conduct import Conduct, ScannerConduct
from validator.results.model import ModelRecord
from validator.results.record import RegisterState
from validator.study import LEFT_OUT, Study
from validator.study.days import Key, declared_days, scan_dates
from validator.study.model import Moment
from validator.study.pseudonyms import Pseudonyms


@dataclass(frozen=True)
class Account:
    """What one report says of its model and of the past. The names are those of `Results`."""

    model: ModelRecord
    in_register: RegisterState
    trace: Trace
    case_history: CaseHistory
    lock: LockRecord | None
    earlier_runs: tuple[EarlierRun, ...]
    other_versions: tuple[OtherVersion, ...]


class StudyHistory:
    """`inputs` are what is then run: without the cases that spares replace, or the data of the sealed exclusions."""

    def __init__(self, inputs: Inputs, register: Register, names: Pseudonyms) -> None:
        study = inputs.study
        self.register, self.names = register, names
        self._protocol = protocol_of(inputs, names)
        self._past = past = Past(register, self._protocol)
        self._reasons = {names[case]: names.scrub(reason) for case, reason in study.config.exclusions.items()}
        self._selected = [names[case] for case in study.selected_so_far]
        study = study.unmeasured({case for case in study.slide_ids if names[case] in past.sealed})
        study = study.without({case for case in study.slide_ids if names[case] in past.replaced})
        self._patients = self._patient_hashes(study)
        self.inputs = replace(inputs, study=replace(study, patients=self._with_known_patients(study)))

    def _patient_hashes(self, study: Study) -> dict[str, str]:
        """Return them by case. A slide whose patient is no longer stated keeps the one that it had."""
        names, remembered = self.names, remembered_patients(self.register)
        hashes = {names[case]: remembered[names[case]] for case in study.slide_ids if names[case] in remembered}
        stated = {case: patient for case, patient in study.patients.items() if patient != case}
        return hashes | {names[case]: names.digest(f"patient {patient}")[:DIGITS] for case, patient in stated.items()}

    def _with_known_patients(self, study: Study) -> dict[str, str]:
        hashes = {case: self._patients.get(self.names[case]) for case in study.patients}
        stated = {hashes[case]: patient for case, patient in study.patients.items() if patient != case}
        return {case: stated.get(known, known) if known else case for case, known in hashes.items()}

    def account_for(self, given: Observations, features: Features, model: ModelRecord) -> tuple[Account, Conduct]:
        register, past, protocol, study = self.register, self._past, self._protocol, self.inputs.study
        trace = self._trace(given, features)
        pasts = self._scanner_pasts(trace, features, model)
        scanned_from = {name: one.scanned_from for name, one in pasts.items()}
        trace = trace.model_copy(
            update={"scanned_from": scanned_from, "days": {name: one.days for name, one in pasts.items()}}
        )
        dated = replace(self.inputs, study=replace(study, dates=self._dates(trace)))
        conduct = declared_conduct(dated, features.surveys, register, model.parts.get("encoder"))
        judged = [pasts[name] for name in conduct.scanners]
        counting = {one.entry.record_id for scanner in judged for one in scanner.counting}
        own_runs = [entry for entry in register.of_kind("report") if entry.record_id in counting]
        closed = [one.entry for scanner in judged for one in scanner.closed if one.entry.record_id not in counting]
        locks = [entry for entry in past.locks if entry.may_be_of(model) and past.is_open(entry, closed)]
        excused = {*past.replaced, *(past.sealed - past.cases.keys())}
        traces = [entry.run.trace for entry in own_runs if entry.run]
        earlier = earlier_runs(register, own_runs, model, past.cases)
        lock = nearest_lock(list(filter(register.folder, locks)), own_runs, protocol, model, excused)
        account = Account(
            model=model,
            in_register=register.state(model),
            trace=trace,
            case_history=past.history(trace, traces, closed, self._reasons, self._selected, study.gaps_in_order),
            lock=with_approval(register, lock, trace),
            earlier_runs=tuple(as_listed(register, entry, protocol.profile_sha256) for entry in earlier),
            other_versions=tuple(other_versions(register, model, trace.candidates)),
        )
        scanners = {name: _with_past(declared, pasts[name], study) for name, declared in conduct.scanners.items()}
        later = tuple(later_results(judged, trace, given))
        return account, conduct.model_copy(update={"scanners": scanners, "later_results": later})

    def _dates(self, trace: Trace) -> dict[Key, Moment]:
        slide_ids = {self.names[slide_id]: slide_id for slide_id in self.inputs.study.slide_ids}
        return {(name, slide_ids[case]): (day, None) for name, own in trace.days.items() for case, day in own.items()}

    def _scanner_pasts(self, trace: Trace, features: Features, model: ModelRecord) -> dict[str, ScannerPast]:
        study, corrections = self.inputs.study, self._protocol.corrections
        dates, serials = scan_dates(study, features.surveys), serials_of(study, features.surveys)
        pasts = {}
        for name in study.scanners:
            own = {self.names[case]: dates[name, case] for case in study.slide_ids if (name, case) in dates}
            began = min(declared_days(study.config.scanner(name).scanned).days, default=None)
            pasts[name] = ScannerPast(
                self.register, model, trace, name, own, began, serials[name], corrections.get(name, ())
            )
        return pasts

    def _trace(self, observations: Observations, features: Features) -> Trace:
        protocol, first, study = self._protocol, self._protocol.scanners[0], self.inputs.study
        on_first = observations.present[first] | observations.set_aside[first]
        files: dict[str, dict[str, str]] = {}
        for scan, digest in features.digests.items():
            if scan.scanner and scan in features.bags:
                files.setdefault(scan.scanner, {})[self.names[scan.slide_id]] = digest[:DIGITS]
        return Trace(
            candidates=tuple(sorted(protocol.candidates)),
            tasks=protocol.tasks,
            cases=observations.cases,
            on_first=tuple(compress(observations.cases, on_first)),
            scanned=tuple(one.case for one in protocol.enrolled if not protocol.candidates.isdisjoint(one.scanned)),
            left_out={
                name: tuple(compress(observations.cases, task.labels == LEFT_OUT))
                for name, task in observations.tasks.items()
            },
            marks=self._marks(observations),
            scanners=study.scanners,
            results={
                name: {scanner: self._outputs(task, scanner) for scanner in study.scanners}
                for name, task in observations.tasks.items()
            },
            files=files,
            patients=self._patients,
            own_scores=study.own_scores,
            calls_only=tuple(name for name, task in observations.tasks.items() if task.calls_only),
            scale=self.inputs.profile.scores.range,
        )

    def _outputs(self, task: TaskScores, scanner: str) -> dict[str, Heads | None]:
        """A row of a product's export with no score is a result too: the product refused the scan."""
        study, heads = self.inputs.study, task.probabilities[scanner]
        heads = heads.mean(axis=0, keepdims=True) if task.surrogate else heads
        outputs: dict[str, Heads | None] = {}
        for at, slide_id in enumerate(study.slide_ids):
            if np.isfinite(heads[:, at]).all():
                outputs[self.names[slide_id]] = tuple(map(tuple, heads[:, at].tolist()))
            elif study.kind == "scores" and (scanner, slide_id) in study.scanned:
                outputs[self.names[slide_id]] = None
        return outputs

    def _marks(self, observations: Observations) -> dict[str, str]:
        """Hash each pair of files with the tasks' names, or else each pair of scores. A shared hash marks no case."""
        first, marked = self._protocol.scanners[0], []
        for candidate in self._protocol.candidates:
            pair = (first, candidate)
            measured = [observations.present[name] | observations.set_aside[name] for name in pair]
            for at in np.flatnonzero(measured[0] & measured[1]):
                data: list[object]
                if not self.inputs.study.own_scores:
                    data = [*(observations.digests[name][at] for name in pair), *observations.tasks]
                else:
                    tasks = observations.tasks.values()
                    data = [task.probabilities[name][0, at].tolist() for task in tasks for name in pair]
                marked.append((self.names.digest(repr(data))[:DIGITS], observations.cases[at]))
        uses = Counter(mark for mark, _ in marked)
        return {mark: case for mark, case in marked if uses[mark] == 1}


def _with_past(declared: ScannerConduct, past: ScannerPast, study: Study) -> ScannerConduct:
    return ScannerConduct(
        days=declared.days,
        same_serial_as=declared.same_serial_as,
        attempts=past.attempts(),
        earlier_fails=tuple(past.earlier_fails()),
        spans_change=past.spanned_change,
        dropped=tuple(dropped_groups(past, study.tasks, study.columns)),
        failed_other_tasks=past.failed_other_tasks(),
        of_other_models=past.verdicts_of_other_models(),
        withdrawn_repeats=tuple(withdrawn_repeats(past)),
        failed_elsewhere=past.failed_elsewhere(),
        rescanned_after_miss=rescanned_after_miss(past),
    )
