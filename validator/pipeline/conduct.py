"""What a study's own files and its installation say of how it was conducted."""

from collections.abc import Mapping

from validator.acceptance.conduct import of_pair
from validator.pipeline.inputs import Inputs
from validator.provenance import Logbook
from validator.register.selftests import cited_selftests
from validator.register.store import Register
from validator.results.conduct import Conduct, ScannerConduct
from validator.results.model import serial_key
from validator.results.verdict import judged_pairs
from validator.slides import Survey
from validator.study import Scan, Study
from validator.study.days import days_of, scan_dates

Surveys = Mapping[Scan, Survey]


def declared_conduct(inputs: Inputs, surveys: Surveys, register: Register, encoder: str | None = None) -> Conduct:
    """All of it is known before a tile is embedded. `encoder` is the fingerprint of the one that is run."""
    study, dates, serials = inputs.study, scan_dates(inputs.study, surveys), serials_of(inputs.study, surveys)
    judged = [name for name in study.scanners if name != study.reference and name not in study.repeats]
    deployed_heads = [head for head in inputs.heads.values() if not head.description.surrogate]
    cited = cited_selftests(register, Logbook().provenance(0, "", ()), encoder)
    return Conduct(
        scanners={
            name: ScannerConduct(days=days_of(study, dates, name), same_serial_as=_same_serial(study, serials, name))
            for name in judged
        },
        deployed=study.own_scores or bool(deployed_heads),
        assumed_thresholds=tuple(name for name in study.tasks if _threshold_is_assumed(inputs, name)),
        without_patient_rule=tuple(name for name in study.tasks if _lacks_patient_rule(study, name)),
        failed_selftests=tuple(name for one in cited for name in one.failed),
    )


def conduct_obstacles(inputs: Inputs, surveys: Surveys, register: Register) -> list[str]:
    """Return why no pass is possible, whatever the scans will show."""
    study, encoder = inputs.study, inputs.encoders[0].fingerprint if inputs.encoders else None
    conduct, decide = declared_conduct(inputs, surveys, register, encoder), inputs.profile.predictions_decide
    pairs = judged_pairs(study.scanners, study.reference, study.repeats) or [("", "")]
    checks = [check for pair in pairs for check in of_pair(conduct, pair, decide)]
    return list(dict.fromkeys(str(check.reason) for check in checks if not check.met))


def serials_of(study: Study, surveys: Surveys) -> dict[str, frozenset[str]]:
    """Return each scanner's declared serial number, and the one that most of its files have."""
    serials = {}
    for name in study.scanners:
        in_files = [one.description.serial for scan, one in surveys.items() if scan.scanner == name]
        usual = max(set(in_files), key=in_files.count, default=None)
        serials[name] = frozenset(filter(None, map(serial_key, (study.config.scanner(name).serial, usual))))
    return serials


def _same_serial(study: Study, serials: Mapping[str, frozenset[str]], name: str) -> tuple[str, ...]:
    """A repeat of another scanner counts too, or it could hold this one's bad rescans."""
    devices = {other: study.repeats.get(other, other) for other in study.scanners}
    unexplained = [
        other
        for other, device in devices.items()
        if device != name and not any(study.config.scanner(one).same_device for one in (name, other, device))
    ]
    return tuple(other for other in unexplained if serials[name] & serials[other])


def _lacks_patient_rule(study: Study, name: str) -> bool:
    in_study = len(set(study.patients.values())) < len(study.patients)
    in_routine = name in study.routine and study.routine[name].several_slides
    return study.tasks[name].per_patient is None and (in_study or in_routine)


def _threshold_is_assumed(inputs: Inputs, name: str) -> bool:
    task, head, table = inputs.study.tasks[name], inputs.heads.get(name), inputs.study.scores.get(name)
    has_a_threshold = task.kind == "classes" and len(task.classes) == 2
    is_deployed = inputs.study.own_scores or (head is not None and not head.description.surrogate)
    shown_by_calls = table is not None and (table.calls_only or table.with_calls)
    stated_for_scores = inputs.study.own_scores and inputs.profile.scores.threshold_of(name) is not None
    is_stated = shown_by_calls or stated_for_scores or inputs.loaded.states_threshold(name)
    return has_a_threshold and is_deployed and not is_stated
