"""A run beside the locks and runs that its register holds."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from validator.measurement import Observations
from validator.pipeline.inputs import Inputs
from validator.pipeline.lock import DIGITS, protocol_of
from validator.register.cases import Past
from validator.register.protocol import nearest_lock
from validator.register.runs import as_listed, earlier_runs, other_versions
from validator.register.store import Register
from validator.results.audit import CaseHistory, EarlierRun, LockRecord, OtherVersion, Trace
from validator.results.model import ModelRecord
from validator.results.record import RegisterState
from validator.study import LEFT_OUT
from validator.study.pseudonyms import pseudonyms_of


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

    def __init__(self, inputs: Inputs, register: Register) -> None:
        study = inputs.study
        self.register = register
        self.names = names = pseudonyms_of(study, inputs.settings.private)
        self._protocol = protocol_of(inputs, names)
        self._past = past = Past(register, self._protocol)
        self._reasons = {names[case]: names.scrub(reason) for case, reason in study.config.exclusions.items()}
        self._passed_over = [names[case] for case in study.passed_over]
        study = study.unmeasured({case for case in study.slide_ids if names[case] in past.sealed})
        study = study.without({case for case in study.slide_ids if names[case] in past.replaced})
        self.inputs = replace(inputs, study=study)

    def account_for(self, observations: Observations, model: ModelRecord) -> Account:
        register, past, protocol = self.register, self._past, self._protocol
        trace = self._trace(observations)
        cases = past.cases.keys()
        locks = [entry for entry in past.locks if entry.may_be_of(model) and register.folder(entry)]
        excused = {*past.replaced, *(past.sealed - cases)}
        own_runs = past.own_runs(trace, model)
        earlier = earlier_runs(register, own_runs, model, cases)
        return Account(
            model=model,
            in_register=register.state(model),
            trace=trace,
            case_history=past.history(trace, model, self._reasons, self._passed_over),
            lock=nearest_lock(locks, earlier, protocol, model, excused),
            earlier_runs=tuple(as_listed(register, entry, protocol.profile_sha256) for entry in earlier),
            other_versions=tuple(other_versions(register, model, trace.candidates)),
        )

    def _trace(self, observations: Observations) -> Trace:
        protocol, first = self._protocol, self._protocol.scanners[0]
        on_first = observations.present[first] | observations.set_aside[first]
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
        )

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
