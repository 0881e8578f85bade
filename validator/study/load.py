"""From a data folder to a `Study`. Each job names the parts that it needs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from validator.errors import InputError, Problem
from validator.laboratory import Laboratory, read_laboratory
from validator.profile import METRICS, Profile
from validator.study.columns import Described, screened_columns, subgroup_columns
from validator.study.config import StudyConfig, config_from
from validator.study.enrol import enrol
from validator.study.findings import findings_file, with_findings
from validator.study.folders import YAML, Layout
from validator.study.labels import read_labels
from validator.study.laboratory import inherited
from validator.study.model import (
    Labels,
    Study,
)
from validator.study.names import refuse_respelled
from validator.study.problems import Problems, raise_first
from validator.study.received import DataFolder, Received
from validator.study.routine import routine_of
from validator.study.tables import without_collector
from validator.study.training import read_training, refuse_overlap
from validator.wording import counted, quoted

Needs = Callable[[DataFolder], Study]


def to_judge(folder: DataFolder) -> Study:
    """A verdict needs every part, and something that its profile can measure."""
    study = _judgeable(folder, folder.with_scores(folder.received()))
    return _with_columns(folder, study)


def to_lock(folder: DataFolder) -> Study:
    """The scans may be yet to come: selection.csv names the cases too, and study.yaml the scanners."""
    if folder.holds_input:
        return _judgeable(folder, folder.with_planned(folder.with_scores(folder.received())))
    awaited = folder.with_planned(folder.awaited())
    study = _with_routine(folder, enrol(folder, awaited), awaited.source)
    return _with_cohort_to_learn_from(folder, _with_cases_described(folder, study, awaited))


def to_verify(folder: DataFolder) -> Study:
    """Only the rescans are there, although study.yaml may be the validation's own and name more."""
    received, config = folder.with_scores(folder.received()), folder.config
    scanners, slide_ids = ({key[at] for key in received.keys} for at in (0, 1))
    kept = {
        "scanners": {name: one for name, one in config.scanners.items() if name in scanners},
        "findings": {case: own for case, own in config.findings.items() if case in slide_ids},
    }
    folder.config = config.model_copy(update={**kept, "reference": None, "exclusions": {}})
    return _with_cohort_to_learn_from(folder, _with_cases_described(folder, enrol(folder, received), received))


def to_extract(folder: DataFolder) -> Study:
    """Nothing is judged yet. Scores are only passed on, and the training cohort is read whatever the profile needs."""
    received = folder.received()
    if "scores" in folder.config.input:
        folder.note_results("scores")
    study = enrol(folder, received)
    with folder.problems.collecting():
        folder.note_results("routine")
    return _with_training(folder, _with_cases_described(folder, study, received))


@without_collector()
def read_study(
    root: Path, profile: Profile, reference: str | None = None, *, needs: Needs = to_judge, private: Path | None = None
) -> tuple[Study | None, tuple[Problem, ...]]:
    """Return as much of the study as can be read, and every problem. With an error among them it must not be run.

    With `private`, the output's folder of that name, findings may name their cases by pseudonym, and the study
    inherits from the laboratory.yaml beside it.
    """
    problems = Problems()
    study = None
    with problems.collecting():
        laboratory = read_laboratory(private.parent) if private else Laboratory()
        folder = DataFolder(root, profile, reference, problems, laboratory.usual_names)
        study = replace(needs(folder), identifiers=frozenset(folder.patients.seen))
        study = _with_findings(folder, study, private)
        study = replace(study, config=inherited(study.config, laboratory, study.scanners))
    warnings = tuple(problem for problem in problems.all() if problem.severity == "warning")
    return replace(study, warnings=warnings) if study else None, problems.all()


def load_study(
    root: Path, profile: Profile, reference: str | None = None, *, needs: Needs = to_judge, private: Path | None = None
) -> Study:
    """Return the study, or raise its first error."""
    study, problems = read_study(root, profile, reference, needs=needs, private=private)
    raise_first(problems)
    assert study
    return study


def read_config(root: Path) -> StudyConfig:
    """Return study.yaml alone, or the defaults where there is none."""
    problems = Problems()
    config = config_from(Layout.of(root).file("study", YAML), problems)
    problems.raise_first()
    return config


def _judgeable(folder: DataFolder, received: Received) -> Study:
    study = _with_routine(folder, enrol(folder, received), received.source)
    study = _with_cases_described(folder, study, received)
    _refuse_pointless(folder, study, received.source)
    return _with_cohort_to_learn_from(folder, study)


def _with_cases_described(folder: DataFolder, study: Study, received: Received) -> Study:
    """Add the labels and the patients."""
    problems, ids = folder.problems, folder.patients
    selected = {slide_id: one.patient for slide_id, one in study.selection.items()}
    for known in (selected, *(past.patient_of for past in study.routine.values())):
        ids.archived |= {key: known[key] for key in study.slide_ids if known.get(key, key) != key}
    if study.selection:
        with problems.collecting():
            arrived = {slide_id for _, slide_id in received.keys}
            refuse_respelled(study.selection, folder.tables["selection"], arrived, received.source)
    if absent := study.passed_over:
        cause = f"The study lacks {counted(len(absent), 'case')} of this list: {quoted(absent)}."
        fix = "Add their scans. Until then they count against a pass as wrong results."
        problems.warn(folder.tables["selection"], cause, fix)
    if study.gaps_in_order:
        cause = f"Its column order lacks {counted(study.gaps_in_order, 'number')}, so rows were taken out."
        problems.warn(folder.tables["selection"], cause, "Restore the list. Each gap counts as a missing case.")
    labels: Labels = {name: {} for name in study.tasks}
    if folder.label_table:
        with problems.collecting():
            labels = read_labels(folder.label_table, study.tasks, set(study.slide_ids), ids, problems)
    patients = ids.of(study.slide_ids, folder.tables.get("labels", received.source), problems)
    return replace(study, labels=labels, patients=patients)


def _with_routine(folder: DataFolder, study: Study, source: Path) -> Study:
    with folder.problems.collecting():
        folder.note_results("routine")
        if study.tasks and (table := folder.results("routine")):
            routine = routine_of(study, table, folder.profile, folder.problems)
            refuse_respelled(set(table.cells("slide_id")), table.path, set(study.slide_ids), source)
            return replace(study, routine=routine)
        if path := folder.tables.get("routine"):
            cause = f'It is not used, because the profile "{folder.profile.name}" judges no scores.'
            folder.problems.warn(path, cause, "Nothing, if so meant.")
    return study


def _with_columns(folder: DataFolder, study: Study) -> Study:
    slide_ids, subgroups = set(study.slide_ids), study.config.subgroups
    tables = [Described.of_results(table) for table in folder.results_read.values()]
    if labels := folder.label_table:
        tables.append(labels.described(labels.rows_of(slide_ids, folder.patients), study.tasks))
    with folder.problems.collecting():
        named = subgroup_columns(tables, subgroups)
        if absent := [name for name in subgroups if name not in named]:
            cause = f"No table of scores, labels or routine scores has a column {quoted(absent)} for these slides."
            raise InputError(f"{folder.tables['study.yaml']}, subgroups", cause, "Write it as its header is spelled.")
        return replace(study, columns=named | screened_columns(tables, slide_ids, subgroups))
    return study


def _with_training(folder: DataFolder, study: Study) -> Study:
    with folder.problems.collecting():
        cohort = folder.layout.folder("training")
        if cohort and not study.own_scores:
            return replace(study, training=read_training(cohort, study, folder.tables, folder.problems))
    return study


def _with_cohort_to_learn_from(folder: DataFolder, study: Study) -> Study:
    """Heads are trained only for tasks, and never on the site's own patients."""
    if not study.tasks:
        return study
    study = _with_training(folder, study)
    if study.training:
        refuse_overlap(study.training, study.patients, folder.layout.folder("training") or folder.root, folder.problems)
    return study


def _with_findings(folder: DataFolder, study: Study, private: Path | None) -> Study:
    with folder.problems.collecting():
        if path := findings_file(folder.layout, folder.problems):
            folder.tables["findings"] = path
        return with_findings(study, path, private, folder.problems)
    return study


def _refuse_pointless(folder: DataFolder, study: Study, source: Path) -> None:
    """Refuse a study of which no criterion could be measured."""
    name, problems = folder.profile.name, folder.problems
    only_predictions = all(METRICS[metric].family == "prediction" for metric in folder.profile.criteria)
    if study.scores_beside and not folder.profile.predictions_decide:
        cause = f'The profile "{name}" requires nothing of scores, so they would have no say in the verdict.'
        problems.error(folder.tables["scores"], cause, "Use a profile such as scores-only or breast-er.")
    elif study.kind == "scores" and not folder.profile.judges_predictions:
        cause = f'The profile "{name}" judges only embeddings, and scores have none.'
        problems.error(source, cause, "Use the profile scores-only, or supply slides or features.")
    elif study.kind != "scores" and only_predictions and not study.tasks:
        cause = f'The profile "{name}" judges the scores of scores.csv, and the input is {study.kind}.'
        problems.error(study.root, cause, "Add scores.csv, or use a profile such as embedding-only or breast-er.")
