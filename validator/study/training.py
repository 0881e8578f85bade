"""training/: the cohort that surrogate heads learn from. It must share nobody with the site's own set."""

from pathlib import Path

from validator.errors import InputError
from validator.profile import Task
from validator.study.folders import Layout, read_folder
from validator.study.labels import LabelTable, label_file, open_labels, read_labels
from validator.study.model import FileKind, Labels, Study, TrainingCohort
from validator.study.names import Lookalikes, difference
from validator.study.patients import PatientIds
from validator.study.problems import Problems
from validator.wording import counted, quoted


def read_training(folder: Path, study: Study, tables: dict[str, Path], problems: Problems) -> TrainingCohort:
    """Return the cohort, and add its table to `tables`."""
    layout, tasks, declared = Layout.of(folder), study.tasks, study.config.training_labels
    kinds: tuple[FileKind, ...] = ("slides", "features")
    present = {kind: path for kind in kinds if (path := layout.folder(kind))}
    if not present:
        fix = "Put the cohort into training/slides/ or training/features/, or remove the folder."
        raise InputError(folder, "It holds no slides/ or features/.", fix)
    kind = next((kind for kind in present if kind == study.kind), next(iter(present)))
    for other in present.keys() - {kind}:
        problems.warn(present[other], f"It is not used, because the study's input is {kind}.", "Nothing, if so meant.")

    scans = sorted(read_folder(present[kind], kind, None, problems), key=lambda scan: scan.slide_id)
    slide_ids = dict.fromkeys(scan.slide_id for scan in scans)
    patients = PatientIds()
    labels: Labels = {name: {} for name in tasks}
    with problems.collecting():
        if path := label_file(study.root, layout, declared, problems):
            tables["training_labels"] = path
            labels = _labels(open_labels(path, declared, "training_labels"), tasks, slide_ids, patients, problems)
        elif tasks:
            fix = 'Add one with slide_id and a column per task, or name a table as "training_labels" in study.yaml.'
            problems.error(folder, "It holds no labels.csv.", fix)
    return TrainingCohort(
        kind, tuple(scans), patients.of(slide_ids, folder, problems), labels, frozenset(patients.seen)
    )


def _labels(
    table: LabelTable, tasks: dict[str, Task], slide_ids: dict[str, None], patients: PatientIds, problems: Problems
) -> Labels:
    patients.seen |= table.identifiers
    labels = read_labels(table, tasks, slide_ids, patients, problems)
    unlabelled = [key for key in slide_ids if not any(key in found for found in labels.values())]
    if tasks and unlabelled:
        cause = f"There is no label for {counted(len(unlabelled), 'training slide')}: {quoted(unlabelled)}."
        problems.warn(table.path, cause, "Add the labels. Heads do not learn from a slide without one.")
    return labels


def refuse_overlap(training: TrainingCohort, patients: dict[str, str], folder: Path, problems: Problems) -> None:
    """`patients` are the site's. Heads that have seen a patient say nothing about that patient's scans."""
    fix = "Take them out of the training cohort. If they only share a number, give one cohort's ids a prefix."
    if slides := sorted(training.patients.keys() & patients.keys()):
        cause = f"The training cohort and the site's set share {counted(len(slides), 'slide')}: {quoted(slides)}."
        problems.error(folder, cause, fix)
    theirs, ours = set(training.patients.values()), set(patients.values())
    if shared := sorted((theirs & ours) - set(slides)):
        cause = f"The training cohort and the site's set share {counted(len(shared), 'patient')}: {quoted(shared)}."
        problems.error(folder, cause, fix)
    lookalikes = Lookalikes(sorted(theirs - ours))
    if near := [(name, other) for name in sorted(ours - theirs) if (other := lookalikes.of(name))]:
        cause = f"{counted(len(near), 'patient')} may be in both cohorts. For one, {difference(*near[0])}"
        problems.warn(folder, cause, "If it is the same patient, take their slides out of the training cohort.")
