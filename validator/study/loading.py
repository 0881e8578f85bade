"""From a data folder to a `Study`."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.errors import InputError, Problem
from validator.profile import METRICS, Profile, Task
from validator.study import enrolment
from validator.study.carried import FILE_NAME, Carried, read_carried
from validator.study.config import StudyConfig, config_from
from validator.study.folders import read_scanners
from validator.study.labels import read_labels
from validator.study.layout import YAML, Layout, choose_input
from validator.study.manifest import read_manifest
from validator.study.model import FileKind, Kind, Labels, Scan, ScoreTable, Study
from validator.study.names import tidy
from validator.study.patients import Patients
from validator.study.problems import Problems
from validator.study.scores import read_scores
from validator.study.tables import Table, read_table
from validator.study.training import read_training, refuse_overlap


def load_study(root: Path, profile: Profile, reference: str | None = None, *, extracting: bool = False) -> Study:
    """Return the study, or raise its first error.

    With `extracting` nothing is going to be judged: the training cohort is read whatever the profile needs.
    """
    study, problems = read_study(root, profile, reference, extracting=extracting)
    _raise_first(problems)
    assert study
    return study


def read_config(root: Path) -> StudyConfig:
    """Return study.yaml alone, or the defaults where there is none."""
    problems = Problems()
    config = config_from(Layout.of(root).file("study", YAML), problems)
    _raise_first(problems.all())
    return config


def _raise_first(problems: tuple[Problem, ...]) -> None:
    for problem in problems:
        if problem.severity == "error":
            raise problem.as_error()


def read_study(
    root: Path, profile: Profile, reference: str | None = None, *, extracting: bool = False
) -> tuple[Study | None, tuple[Problem, ...]]:
    """Return as much of the study as can be read, and every problem. With an error among them it must not be run."""
    problems = Problems()
    study = None
    with problems.collecting():
        study = _Reader(Layout.of(root), profile, extracting, problems).read(reference)
    warnings = tuple(problem for problem in problems.all() if problem.severity == "warning")
    return replace(study, warnings=warnings) if study else None, problems.all()


@dataclass(frozen=True)
class _Received:
    kind: Kind
    source: Path
    keys: set[tuple[str, str]]  # every (scanner, slide id) that is mentioned
    tasks: dict[str, Task]
    scans: list[Scan] = field(default_factory=list)
    scores: dict[str, ScoreTable] = field(default_factory=dict)


class _Reader:
    def __init__(self, layout: Layout, profile: Profile, extracting: bool, problems: Problems) -> None:
        self.layout, self.profile, self.extracting, self.problems = layout, profile, extracting, problems
        self.tables: dict[str, Path] = {}
        self.patients = Patients()

    def read(self, reference: str | None) -> Study:
        config = self._config()
        label_table = self._label_table()
        received = self._received(config, label_table)
        study = self._enrolled(received, config, reference)
        labels: Labels = {name: {} for name in study.tasks}
        if label_table:
            with self.problems.collecting():
                labels = read_labels(label_table, study.tasks, set(study.slide_ids), self.patients, self.problems)
        patients = self.patients.of(study.slide_ids, self.tables.get("labels", received.source), self.problems)
        study = replace(study, labels=labels, patients=patients)
        if not self.extracting:
            self._refuse_pointless(study, received.source)
        return self._with_training(study)

    def _config(self) -> StudyConfig:
        with self.problems.collecting():
            if path := self.layout.file("study", YAML):
                self.tables["study.yaml"] = path
        return config_from(self.tables.get("study.yaml"), self.problems)

    def _label_table(self) -> Table | None:
        with self.problems.collecting():
            if path := self.layout.file("labels"):
                self.tables["labels"] = path
                return read_table(path, ("slide_id",))
        return None

    def _received(self, config: StudyConfig, labels: Table | None) -> _Received:
        part, source = choose_input(self.layout, config.input, self.profile, self.problems)
        if part == "scores":
            self.tables["scores"] = source
            rescans = {name for name, scanner in config.scanners.items() if scanner.repeat_of}
            scores = read_scores(source, self.profile, labels, rescans, self.patients, self.problems)
            return _Received("scores", source, scores.rows, scores.tasks, scores=scores.tables)
        kind: FileKind = "features" if part == "features" else "slides"
        if part == "manifest":
            self.tables["manifest"] = source
            kind, scans, keys = read_manifest(source, self.layout, self.patients, self.problems)
            if config.input not in (None, kind):
                cause = f'It lists {kind}, but study.yaml says "input: {config.input}".'
                raise InputError(source, cause, 'Correct "input", or move the manifest out of the folder.')
        else:
            scans = read_scanners(source, kind, self.problems)
            keys = {(str(scan.scanner), scan.slide_id) for scan in scans}
        return _Received(kind, source, keys, dict(self.profile.tasks), scans)

    def _enrolled(self, received: _Received, config: StudyConfig, flag: str | None) -> Study:
        """Return the study without its labels, patients and training cohort."""
        if not received.keys:
            raise InputError(received.source, "It holds no case that can be used.", "Add the study's cases.")
        problems, declared_in = self.problems, self.tables.get("study.yaml", self.layout.root)
        names = {scanner for scanner, _ in received.keys}
        slide_ids = tuple(sorted({slide_id for _, slide_id in received.keys}))
        enrolment.query_spellings(received.keys, received.source, problems)
        enrolment.refuse_unknown_ids(config, set(slide_ids), declared_in, problems)
        repeats = enrolment.find_repeats(config, names, declared_in, problems)
        wanted, place = (tidy(flag), "--reference") if flag else (config.reference, f"{declared_in}, reference")
        reference = enrolment.find_reference(wanted, place, names, repeats, problems)
        scanners = tuple(sorted(names, key=lambda name: (name != reference, name)))

        usable = {(str(scan.scanner), scan.slide_id) for scan in received.scans}
        usable.update(key for table in received.scores.values() for key in table.probabilities)
        missing = f"There is no {'score' if received.kind == 'scores' else 'scan'} of this case from this scanner."
        gaps = enrolment.gaps_in_scores(received.scores, scanners)
        carried = self._carried(received.kind)
        refused = carried.reasons
        losses = tuple(
            loss if loss.declared else replace(loss, reason=refused.get((loss.scanner, loss.slide_id), loss.reason))
            for loss in enrolment.find_losses(scanners, slide_ids, usable, missing, gaps, config.exclusions)
        )
        lost = {(loss.scanner, loss.slide_id) for loss in losses}
        scans = [
            replace(scan, mpp=scan.mpp or config.scanner(str(scan.scanner)).mpp)
            for scan in sorted(received.scans, key=lambda scan: (scanners.index(scan.scanner), scan.slide_id))
            if (scan.scanner, scan.slide_id) not in lost
        ]
        scores = {
            name: replace(
                table, probabilities={key: row for key, row in table.probabilities.items() if key not in lost}
            )
            for name, table in received.scores.items()
        }
        return Study(
            root=self.layout.root,
            kind=received.kind,
            config=config,
            scanners=scanners,
            reference=reference,
            repeats=repeats,
            slide_ids=slide_ids,
            patients={},
            scans=tuple(scans),
            losses=losses,
            tasks=received.tasks,
            labels={},
            scores=scores,
            tables=self.tables,
            received_files=tuple(scan.path for scan in received.scans),
            carried=carried,
        )

    def _carried(self, kind: Kind) -> Carried:
        path = self.layout.root / FILE_NAME
        if kind != "features" or not path.is_file():
            return Carried()
        self.tables["extraction"] = path
        return read_carried(path)

    def _refuse_pointless(self, study: Study, source: Path) -> None:
        """Refuse a study of which no criterion could be measured."""
        name, problems = self.profile.name, self.problems
        only_predictions = all(METRICS[metric].family == "prediction" for metric in self.profile.criteria)
        if study.kind == "scores" and not self.profile.judges_predictions:
            cause = f'The profile "{name}" judges only embeddings, and scores have none.'
            problems.error(source, cause, "Use the profile scores-only, or supply slides or features.")
        elif study.kind != "scores" and only_predictions and not study.tasks:
            cause = f'The profile "{name}" judges the scores of scores.csv, and the input is {study.kind}.'
            problems.error(study.root, cause, "Add scores.csv, or use a profile such as embedding-only or breast-er.")

    def _with_training(self, study: Study) -> Study:
        with self.problems.collecting():
            folder = self.layout.folder("training")
            if folder and study.kind != "scores" and (study.tasks or self.extracting):
                training = read_training(folder, study.kind, study.tasks, self.tables, self.problems)
                if not self.extracting:
                    refuse_overlap(training, study.patients, folder, self.problems)
                return replace(study, training=training)
        return study
