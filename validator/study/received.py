"""What a data folder holds: its small files, and its scans or scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from validator.errors import InputError
from validator.profile import Profile, Task
from validator.study.beside import match_scores, spelled_as_scans
from validator.study.config import StudyConfig, config_from
from validator.study.exports import Role, of_scanner, read_results, results_files, under_usual_names
from validator.study.folders import YAML, Layout, choose_input, entries, read_scanners
from validator.study.labels import LabelTable, label_file, open_labels
from validator.study.laboratory import with_usual_names
from validator.study.manifest import read_manifest
from validator.study.model import (
    CARRIED_FILE,
    Carried,
    FileKind,
    Kind,
    Moment,
    Scan,
    ScoreTable,
    Selected,
    read_carried,
)
from validator.study.names import tidy
from validator.study.patients import PatientIds, identifiers_in
from validator.study.problems import Problems
from validator.study.routine import read_routine
from validator.study.scores import scores_in
from validator.study.selection import read_selection
from validator.study.tables import Table, read_table

Key = tuple[str, str]  # scanner, slide id


@dataclass(frozen=True)
class Received:
    kind: Kind
    source: Path
    keys: set[Key]  # every one that is mentioned
    tasks: dict[str, Task]
    scans: list[Scan] = field(default_factory=list)
    scores: dict[str, ScoreTable] = field(default_factory=dict)
    dates: dict[Key, Moment] = field(default_factory=dict)
    planned_cases: frozenset[str] = frozenset()  # enrolled, although their scans may be yet to come
    planned_scanners: frozenset[str] = frozenset()

    def under(self, usual: Mapping[str, str]) -> "Received":
        """Return it with each scanner under the laboratory's name for it."""

        def rekeyed(by_key: Mapping[Key, Any]) -> dict[Key, Any]:
            return {(usual.get(scanner, scanner), case): value for (scanner, case), value in by_key.items()}

        keys = set(rekeyed(dict.fromkeys(self.keys)))
        if len(keys) < len(self.keys):
            cause = "It has a slide twice, under two spellings that laboratory.yaml gives for one scanner."
            raise InputError(self.source, cause, "Keep one of the two.")
        return replace(
            self,
            keys=keys,
            dates=rekeyed(self.dates),
            scans=[replace(scan, scanner=usual.get(str(scan.scanner), scan.scanner)) for scan in self.scans],
            scores={task: replace(one, probabilities=rekeyed(one.probabilities)) for task, one in self.scores.items()},
        )


class DataFolder:
    """It reads the parts that a job asks for, and notes each small file under `tables` by its role."""

    def __init__(
        self,
        root: Path,
        profile: Profile,
        reference: str | None,
        problems: Problems,
        usual_names: Mapping[str, str] = {},
    ) -> None:
        self.usual_names = usual_names
        self.layout, self.profile, self.problems = Layout.of(root), profile, problems
        self.reference_flag = reference
        self.tables: dict[str, Path] = {}
        self.patients = PatientIds()
        self.results_read: dict[Role, Table] = {}
        self.config = with_usual_names(self._config(), usual_names)
        self.label_table = self._label_table()
        self.selection = self._selection()

    @property
    def root(self) -> Path:
        return self.layout.root

    @property
    def reference(self) -> str | None:
        name = tidy(self.reference_flag) if self.reference_flag else self.config.reference
        return name and self.usual_names.get(name, name)

    @property
    def holds_input(self) -> bool:
        """Folders that were made ready, and hold nothing yet, do not count."""
        for folder in filter(None, map(self.layout.folder, ("slides", "features"))):
            if any(not child.is_dir() or entries(child) for child in entries(folder)):
                return True
        scores = self.results_file("scores")
        return bool(self.layout.file("manifest") or (scores and scores.exists()))

    def table(self, role: str) -> Path | None:
        path = self.layout.file(role)
        if path:
            self.tables[role] = path
        return path

    def results_file(self, role: Role) -> Path | None:
        return next(iter(results_files(self.layout, self.config, role)), None)

    def note_results(self, role: Role) -> None:
        for number, path in enumerate(results_files(self.layout, self.config, role), 1):
            self.tables[role if number == 1 else f"{role} {number}"] = path

    def results(self, role: Role) -> Table | None:
        if role not in self.results_read:
            self.note_results(role)
            if table := read_results(self.layout, self.config, role):
                self.results_read[role] = under_usual_names(table, self.usual_names) if role == "routine" else table
                self.patients.seen |= identifiers_in(table)
        return self.results_read.get(role)

    def received(self) -> Received:
        """Return the study's one kind of input. Scores that stand beside scans are added by `with_scores`."""
        stated = self.config.input
        part, source = choose_input(self.layout, self.results_file("scores"), stated, self.profile, self.problems)
        if part == "scores":
            return self._scores(source)
        kind: FileKind = "features" if part == "features" else "slides"
        if part == "manifest":
            self.tables["manifest"] = source
            kind, scans, keys, dates = read_manifest(source, self.layout, self.patients, self.problems)
            if stated and kind not in stated:
                cause = f'It lists {kind}, but "input" in study.yaml says {stated[0]}.'
                raise InputError(source, cause, 'Correct "input", or move the manifest out of the folder.')
        else:
            scans, dates = read_scanners(source, kind, self.problems), {}
            keys = {(str(scan.scanner), scan.slide_id) for scan in scans}
        return Received(kind, source, keys, dict(self.profile.tasks), scans, dates=dates).under(self.usual_names)

    def with_scores(self, received: Received) -> Received:
        if received.kind == "scores" or "scores" not in self.config.input:
            return received
        source = self.results_file("scores")
        if not source:
            cause = 'It holds no scores.csv, but "input" in study.yaml lists scores.'
            raise InputError(self.root, cause, 'Add it, or correct "input".')
        if self.config.scores.id[1:] and (table := self.results("scores")):
            self.results_read["scores"] = spelled_as_scans(table, {slide_id for _, slide_id in received.keys})
        scores = self._scores(source)
        match_scores(scores.keys, received.keys, source, self.problems)
        keys, dates = received.keys | scores.keys, scores.dates | received.dates
        return replace(received, keys=keys, dates=dates, tasks=scores.tasks, scores=scores.scores)

    def awaited(self) -> Received:
        """Return what is known of a study that has no scan yet. Only slides need an encoder, and scores no head."""
        config, profile = self.config, self.profile
        if not self.selection:
            fix = 'List the cases under slide_id in selection.csv, or draw them with "validator select".'
            raise InputError(self.root, "It holds no scans, scores or selection.csv to lock.", fix)
        scored_here = config.head if profile.quantity else profile.tasks
        likely: Kind = "features" if scored_here or not profile.predictions_decide else "scores"
        kind = config.input[0] if config.input else likely
        tasks = dict(profile.tasks)
        if not tasks and "scores" in (kind, *config.input) and (table := self.results("routine")):
            tasks = {name: past.task for name, past in read_routine(of_scanner(table, self.reference), profile).items()}
        return Received(kind, self.tables["selection"], set(), tasks)

    def with_planned(self, received: Received) -> Received:
        """Add the cases of selection.csv and, until two scanners have scanned, the scanners of study.yaml."""
        scanners: set[str] = set()
        if len({scanner for scanner, _ in received.keys}) < 2:
            scanners = {*self.config.scanners, *filter(None, [self.reference])}
        return replace(received, planned_cases=frozenset(self.selection), planned_scanners=frozenset(scanners))

    def carried(self, kind: Kind) -> Carried:
        path = self.root / CARRIED_FILE
        if kind != "features" or not path.is_file():
            return Carried()
        self.tables["extraction"] = path
        return read_carried(path)

    def _config(self) -> StudyConfig:
        with self.problems.collecting():
            if path := self.layout.file("study", YAML):
                self.tables["study.yaml"] = path
        return config_from(self.tables.get("study.yaml"), self.problems)

    def _label_table(self) -> LabelTable | None:
        with self.problems.collecting():
            if path := label_file(self.root, self.layout, self.config.labels, self.problems):
                self.tables["labels"] = path
                labels = open_labels(path, self.config.labels)
                self.patients.seen |= labels.identifiers
                return labels
        return None

    def _selection(self) -> dict[str, Selected]:
        with self.problems.collecting():
            if path := self.table("selection"):
                self.patients.seen |= identifiers_in(read_table(path, ("slide_id",)))
                return read_selection(path)
        return {}

    def _scores(self, source: Path) -> Received:
        table = self.results("scores")
        assert table
        rescans = {name for name, scanner in self.config.scanners.items() if scanner.repeat_of}
        scores = scores_in(table, self.profile, self.label_table, rescans, self.patients, self.problems)
        received = Received("scores", source, scores.rows, scores.tasks, scores=scores.tables, dates=scores.dates)
        return received.under(self.usual_names)
