"""The protocol of a run, as a lock fixes it, and what the locks and runs before it mean for this one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from validator.correction.saved import hashes_by_scanner
from validator.errors import InputError
from validator.measurement import Observations
from validator.pipeline.inputs import Inputs, RunSettings, read_inputs
from validator.profile import load_profile
from validator.register.cases import Past
from validator.register.protocol import Lock, find_lock, read_locks, write_lock
from validator.register.runs import Trace, earlier_runs, read_runs
from validator.results.audit import LEFT_OUT_LABEL, CaseHistory, LockedCase, Protocol
from validator.runtime.files import sha256_file, sha256_json
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched, refuse_changed_inputs
from validator.signing import load_key
from validator.study import LEFT_OUT, Study
from validator.study.pseudonyms import Pseudonyms, pseudonyms_of
from validator.wording import counted, listed

_DIGITS = 16


def lock(settings: RunSettings, progress: Progress = SILENT) -> Path:
    """Seal the profile, cases, encoders, heads and seed, and return the lock's folder."""
    with inputs_watched(settings.cache):
        inputs = read_inputs(settings, locking=True)
        key = load_key(settings.key, settings.timestamp_url)
        protocol = protocol_of(inputs, pseudonyms_of(inputs.study, settings.private))
        refuse_changed_inputs()
    spares = sum(one.selected == "spare" for one in protocol.enrolled)
    fixed = [counted(protocol.cases - spares, "case"), *[counted(spares, "spare")] * bool(spares)]
    fixed += [f"the encoder {name}" for name in protocol.encoders] or ["no encoder"] * (inputs.study.kind != "scores")
    progress.note(f"The lock fixes {listed(fixed)}.")
    return write_lock(settings.out, protocol, key, inputs.profile)


def protocol_of(inputs: Inputs, names: Pseudonyms) -> Protocol:
    """What the scans hold is no part of it: a study is locked once its cases are chosen, best before any is scanned."""
    study, training = inputs.study, inputs.study.training
    taught = [training.patients, training.labels] if training else []
    read = study.as_first_read or (study.patients, study.labels)
    cases = [*read, sorted(study.config.exclusions), study.repeats, *((training and training.as_first_read) or taught)]
    heads = {task: [sha256_file(head.path), head.weights_sha256] for task, head in inputs.heads.items()}
    routine = sorted(sha256_json([past.slide_ids, past.outputs.round(9).tolist()]) for past in study.routine.values())
    return Protocol(
        profile_name=inputs.profile.name,
        profile_sha256=inputs.profile.sha256,
        cases=len(study.slide_ids),
        cases_sha256=names.digest(sha256_json(cases)),
        scanners=study.scanners,
        reference=study.reference,
        encoders={encoder.name: encoder.fingerprint for encoder in inputs.encoders},
        heads_sha256=sha256_json(heads) if heads else None,
        seed=inputs.settings.seed,
        corrections=hashes_by_scanner(inputs.corrections),
        repeats=study.repeats,
        tasks=tuple(study.tasks),
        training_sha256=names.digest(sha256_json(taught)) if taught else None,
        sampling=study.config.sampling,
        routine_sha256=names.digest(sha256_json(routine)) if routine else None,
        looks=inputs.profile.looks,
        beside_scores="stand_in" if study.stand_in_encoder else "own_encoder" if study.scores_beside else None,
        enrolled=tuple(_locked_cases(study, names)),
    )


def _locked_cases(study: Study, names: Pseudonyms) -> Iterator[LockedCase]:
    def hidden(*facts: object) -> str:
        return names.digest(sha256_json(facts))[:_DIGITS]

    for slide_id in dict.fromkeys([*study.selection, *study.slide_ids]):
        if (patient := study.patients.get(slide_id)) is None:
            continue
        chosen = study.selection.get(slide_id)
        labels = {task: own[slide_id] for task, own in study.labels.items() if slide_id in own}
        yield LockedCase(
            case=names[slide_id],
            selected=("spare" if chosen.spare else "case") if chosen else None,
            stratum=chosen.stratum if chosen else "",
            patient=hidden(slide_id, patient) if patient != slide_id else None,
            labels={
                task: LEFT_OUT_LABEL if label == LEFT_OUT else hidden(slide_id, task, label)
                for task, label in labels.items()
            },
            excluded=slide_id in study.config.exclusions,
            scanned=tuple(scanner for scanner in study.scanners if (scanner, slide_id) in study.scanned),
        )


def history_of(settings: RunSettings) -> "StudyHistory":
    """Read the inputs of a run. A study that release 1.0.0 locked gets the built-in profiles that it locked."""
    locks = read_locks(settings.out)
    if first := [lock.protocol for lock in locks if lock.format == 1]:
        with suppress(InputError):
            if load_profile(settings.profile, 1).profile.name in {locked.profile_name for locked in first}:
                history = StudyHistory(read_inputs(settings, edition=1), locks)
                if history.keeps_first_edition:
                    return history
    return StudyHistory(read_inputs(settings), locks)


class StudyHistory:
    """A run beside the locks and runs of its output folder.

    `inputs` are what is then run: without the cases that spares replace, or the data of the sealed exclusions.
    """

    def __init__(self, inputs: Inputs, locks: Sequence[Lock]) -> None:
        study, out = inputs.study, inputs.settings.out
        self.names = names = pseudonyms_of(study, inputs.settings.private)
        self._protocol = protocol = protocol_of(inputs, names)
        runs = read_runs(out)
        self._past = past = Past(locks, runs, protocol)
        self._reasons = {names[case]: names.scrub(reason) for case, reason in study.config.exclusions.items()}
        self._passed_over = [names[case] for case in study.passed_over]
        self.lock = find_lock(locks, protocol, past.replaced, past.sealed)
        self.earlier_runs = earlier_runs(runs, [one.case for one in protocol.enrolled], inputs.profile.sha256)
        study = study.unmeasured({case for case in study.slide_ids if names[case] in past.sealed})
        study = study.without({case for case in study.slide_ids if names[case] in past.replaced})
        self.inputs = replace(inputs, study=study)

    @property
    def keeps_first_edition(self) -> bool:
        """Release 1.0.0 locked this study with this profile, and it has not been locked again since."""
        sealed = {locked.profile_sha256 for locked in self._past.first_edition}
        return self._protocol.profile_sha256 in sealed and not self._past.locked

    def account_for(self, observations: Observations) -> tuple[Trace, CaseHistory]:
        """Return what is noted of this run for later ones, and what the earlier ones mean for it."""
        protocol, first = self._protocol, self._protocol.scanners[0]
        on_first = observations.present[first] | observations.set_aside[first]
        trace = Trace(
            candidates=tuple(sorted(protocol.candidates)),
            tasks=protocol.tasks,
            cases=observations.cases,
            on_first=tuple(case for case, usable in zip(observations.cases, on_first, strict=True) if usable),
            scanned=tuple(one.case for one in protocol.enrolled if not protocol.candidates.isdisjoint(one.scanned)),
            left_out={
                name: tuple(compress(observations.cases, task.labels == LEFT_OUT))
                for name, task in observations.tasks.items()
            },
            marks=self._marks(observations),
        )
        return trace, self._past.history(trace, self._reasons, self._passed_over)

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
                marked.append((self.names.digest(repr(data))[:_DIGITS], observations.cases[at]))
        uses = Counter(mark for mark, _ in marked)
        return {mark: case for mark, case in marked if uses[mark] == 1}
