"""From a data folder to a `Study`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from validator.errors import InputError, Problem
from validator.profile import METRICS, Profile, Task
from validator.results.site import Exclusion
from validator.study.beside import match_scores
from validator.study.config import StudyConfig, config_from
from validator.study.findings import findings_file, with_findings
from validator.study.folders import YAML, Layout, choose_input, entries, read_scanners
from validator.study.labels import LabelTable, label_file, open_labels, read_labels
from validator.study.manifest import read_manifest
from validator.study.model import (
    CARRIED_FILE,
    Carried,
    FileKind,
    Kind,
    Labels,
    Scan,
    ScoreTable,
    Selected,
    Study,
    read_carried,
)
from validator.study.names import Lookalikes, difference, tidy
from validator.study.patients import PatientIds
from validator.study.problems import Problems
from validator.study.pseudonyms import PSEUDONYM
from validator.study.routine import read_routine, routine_of
from validator.study.scores import read_scores
from validator.study.selection import read_selection
from validator.study.training import read_training, refuse_overlap
from validator.wording import counted, quoted
from validator.yamlfile import suggestion

Key = tuple[str, str]  # scanner, slide id


def load_study(
    root: Path,
    profile: Profile,
    reference: str | None = None,
    *,
    extracting: bool = False,
    locking: bool = False,
    private: Path | None = None,
) -> Study:
    """Return the study, or raise its first error.

    With `extracting` nothing is going to be judged: the training cohort is read whatever the profile needs.
    With `locking` the scans may be yet to come: selection.csv names the cases too, and study.yaml the scanners.
    With `private`, the output's folder of that name, findings may name their cases by pseudonym.
    """
    study, problems = read_study(root, profile, reference, extracting=extracting, locking=locking, private=private)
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
    root: Path,
    profile: Profile,
    reference: str | None = None,
    *,
    extracting: bool = False,
    locking: bool = False,
    private: Path | None = None,
) -> tuple[Study | None, tuple[Problem, ...]]:
    """Return as much of the study as can be read, and every problem. With an error among them it must not be run."""
    problems = Problems()
    study = None
    with problems.collecting():
        study = _Reader(Layout.of(root), profile, extracting, locking, problems).read(reference, private)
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
    def __init__(self, layout: Layout, profile: Profile, extracting: bool, locking: bool, problems: Problems) -> None:
        self.layout, self.profile, self.extracting, self.problems = layout, profile, extracting, problems
        self.locking = locking
        self.tables: dict[str, Path] = {}
        self.patients = PatientIds()

    def read(self, reference: str | None, private: Path | None) -> Study:
        config = self._config()
        label_table = self._label_table(config)
        selection = self._selection()
        awaited = self.locking and not _holds_input(self.layout)
        received = self._awaited(config, selection) if awaited else self._received(config, label_table)
        study = self._with_routine(self._enrolled(received, config, reference, selection))
        self._note_archive(study)
        self._query_passed_over(study)
        labels: Labels = {name: {} for name in study.tasks}
        if label_table:
            with self.problems.collecting():
                labels = read_labels(label_table, study.tasks, set(study.slide_ids), self.patients, self.problems)
        patients = self.patients.of(study.slide_ids, self.tables.get("labels", received.source), self.problems)
        first = self.patients.as_first_read(study.slide_ids, labels)
        study = replace(study, labels=labels, patients=patients, as_first_read=first)
        if not self.extracting and not awaited:
            self._refuse_pointless(study, received.source)
        return self._with_findings(self._with_training(study), private)

    def _note_archive(self, study: Study) -> None:
        selected = {slide_id: one.patient for slide_id, one in study.selection.items()}
        for known in (selected, *(past.patient_of for past in study.routine.values())):
            self.patients.archived |= {key: known[key] for key in study.slide_ids if known.get(key, key) != key}

    def _query_passed_over(self, study: Study) -> None:
        if absent := study.passed_over:
            cause = f"The study lacks {counted(len(absent), 'case')} of this list, with no spare: {quoted(absent)}."
            fix = "Add their scans, or a spare for each. Until then they count against a pass as changed calls."
            self.problems.warn(self.tables["selection"], cause, fix)

    def _with_findings(self, study: Study, private: Path | None) -> Study:
        with self.problems.collecting():
            if path := findings_file(self.layout, self.problems):
                self.tables["findings"] = path
            return with_findings(study, path, private, self.problems)
        return study

    def _config(self) -> StudyConfig:
        with self.problems.collecting():
            if path := self.layout.file("study", YAML):
                self.tables["study.yaml"] = path
        return config_from(self.tables.get("study.yaml"), self.problems)

    def _label_table(self, config: StudyConfig) -> LabelTable | None:
        with self.problems.collecting():
            if path := label_file(self.layout.root, self.layout, config.labels, self.problems):
                self.tables["labels"] = path
                return open_labels(path, config.labels)
        return None

    def _selection(self) -> dict[str, Selected]:
        with self.problems.collecting():
            if path := self.layout.file("selection"):
                self.tables["selection"] = path
                return read_selection(path)
        return {}

    def _awaited(self, config: StudyConfig, selection: dict[str, Selected]) -> _Received:
        """Return what is known of a study that has no scan yet. Only slides need an encoder, and scores no head."""
        if not selection:
            fix = 'List the cases under slide_id in selection.csv, or draw them with "validator select".'
            raise InputError(self.layout.root, "It holds no scans, scores or selection.csv to lock.", fix)
        scored_here = config.head if self.profile.quantity else self.profile.tasks
        likely: Kind = "features" if scored_here or not self.profile.predictions_decide else "scores"
        kind = config.input[0] if config.input else likely
        tasks = dict(self.profile.tasks)
        if not tasks and "scores" in (kind, *config.input) and (path := self.layout.file("routine")):
            tasks = {name: past.task for name, past in read_routine(path, self.profile).items()}
        return _Received(kind, self.tables["selection"], set(), tasks)

    def _received(self, config: StudyConfig, labels: LabelTable | None) -> _Received:
        part, source = choose_input(self.layout, config.input, self.profile, self.problems)
        if part == "scores":
            return self._scores(source, config, labels)
        kind: FileKind = "features" if part == "features" else "slides"
        if part == "manifest":
            self.tables["manifest"] = source
            kind, scans, keys = read_manifest(source, self.layout, self.patients, self.problems)
            if config.input and kind not in config.input:
                cause = f'It lists {kind}, but "input" in study.yaml says {config.input[0]}.'
                raise InputError(source, cause, 'Correct "input", or move the manifest out of the folder.')
        else:
            scans = read_scanners(source, kind, self.problems)
            keys = {(str(scan.scanner), scan.slide_id) for scan in scans}
        received = _Received(kind, source, keys, dict(self.profile.tasks), scans)
        return self._with_scores(received, config, labels) if "scores" in config.input else received

    def _scores(self, source: Path, config: StudyConfig, labels: LabelTable | None) -> _Received:
        self.tables["scores"] = source
        rescans = {name for name, scanner in config.scanners.items() if scanner.repeat_of}
        scores = read_scores(source, self.profile, labels, rescans, self.patients, self.problems)
        return _Received("scores", source, scores.rows, scores.tasks, scores=scores.tables)

    def _with_scores(self, scans: _Received, config: StudyConfig, labels: LabelTable | None) -> _Received:
        """Slides may be extracted before the product has scored them."""
        source = self.layout.file("scores")
        if self.extracting:
            self.tables |= {"scores": source} if source else {}
            return scans
        if not source:
            cause = 'It holds no scores.csv, but "input" in study.yaml lists scores.'
            raise InputError(self.layout.root, cause, 'Add it, or correct "input".')
        scores = self._scores(source, config, labels)
        match_scores(scores.keys, scans.keys, source, self.problems)
        return replace(scans, keys=scans.keys | scores.keys, tasks=scores.tasks, scores=scores.scores)

    def _enrolled(
        self, received: _Received, config: StudyConfig, flag: str | None, selection: dict[str, Selected]
    ) -> Study:
        """Return the study without its labels, patients and training cohort."""
        if not received.keys and not (self.locking and selection):
            raise InputError(received.source, "It holds no case that can be used.", "Add the study's cases.")
        problems, declared_in = self.problems, self.tables.get("study.yaml", self.layout.root)
        wanted, place = (tidy(flag), "--reference") if flag else (config.reference, f"{declared_in}, reference")
        names = {scanner for scanner, _ in received.keys}
        if self.locking and len(names) < 2:
            names |= {*config.scanners, *filter(None, [wanted])}
        chosen = selection.keys() if self.locking else selection.keys() & config.exclusions.keys()
        slide_ids = tuple(sorted({slide_id for _, slide_id in received.keys} | chosen))
        _query_spellings(received.keys, received.source, problems)
        _refuse_unknown_ids(config, set(slide_ids), declared_in, problems)
        repeats = _find_repeats(config, names, declared_in, problems)
        reference = _find_reference(wanted, place, names, repeats, problems)
        scanners = tuple(sorted(names, key=lambda name: (name != reference, name)))

        usable = {key for table in received.scores.values() for key in table.probabilities}
        usable |= set() if received.scores else {(str(scan.scanner), scan.slide_id) for scan in received.scans}
        missing = f"There is no {'score' if received.scores else 'scan'} of this case from this scanner."
        gaps = _gaps_in_scores(received.scores, scanners)
        carried = self._carried(received.kind)
        refused, lost = carried.reasons, {}
        for key in product(scanners, slide_ids):
            scanner, case = key
            if case in config.exclusions:
                lost[key] = Exclusion(case=case, scanner=scanner, reason=config.exclusions[case], declared=True)
            elif key not in usable or key in gaps:
                reason = refused.get(key, gaps[key] if key in usable else missing)
                lost[key] = Exclusion(case=case, scanner=scanner, reason=reason)
        scans = [
            replace(scan, mpp=scan.mpp or config.scanner(str(scan.scanner)).mpp)
            for scan in sorted(received.scans, key=lambda scan: (scanners.index(scan.scanner), scan.slide_id))
        ]
        scores = {
            name: replace(
                table,
                probabilities={key: row for key, row in table.probabilities.items() if key not in lost},
                set_aside={key: row for key, row in table.probabilities.items() if key[1] in config.exclusions},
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
            scans=tuple(scan for scan in scans if (scan.scanner, scan.slide_id) not in lost),
            exclusions=tuple(lost.values()),
            tasks=received.tasks,
            labels={},
            scores=scores,
            tables=self.tables,
            received_files=tuple(scan.path for scan in received.scans),
            carried=carried,
            set_aside=tuple(scan for scan in scans if scan.slide_id in config.exclusions),
            selection=selection,
            scanned=frozenset(received.keys if received.scores else received.keys & {*usable, *refused}),
        )

    def _carried(self, kind: Kind) -> Carried:
        path = self.layout.root / CARRIED_FILE
        if kind != "features" or not path.is_file():
            return Carried()
        self.tables["extraction"] = path
        return read_carried(path)

    def _refuse_pointless(self, study: Study, source: Path) -> None:
        """Refuse a study of which no criterion could be measured."""
        name, problems = self.profile.name, self.problems
        only_predictions = all(METRICS[metric].family == "prediction" for metric in self.profile.criteria)
        if study.scores_beside and not self.profile.predictions_decide:
            cause = f'The profile "{name}" requires nothing of scores, so they would have no say in the verdict.'
            problems.error(self.tables["scores"], cause, "Use a profile such as scores-only or breast-er.")
        elif study.kind == "scores" and not self.profile.judges_predictions:
            cause = f'The profile "{name}" judges only embeddings, and scores have none.'
            problems.error(source, cause, "Use the profile scores-only, or supply slides or features.")
        elif study.kind != "scores" and only_predictions and not study.tasks:
            cause = f'The profile "{name}" judges the scores of scores.csv, and the input is {study.kind}.'
            problems.error(study.root, cause, "Add scores.csv, or use a profile such as embedding-only or breast-er.")

    def _with_routine(self, study: Study) -> Study:
        with self.problems.collecting():
            if path := self.layout.file("routine"):
                self.tables["routine"] = path
                if study.tasks and not self.extracting:
                    return replace(study, routine=routine_of(study, path, self.profile, self.problems))
                if not self.extracting:
                    cause = f'It is not used, because the profile "{self.profile.name}" judges no scores.'
                    self.problems.warn(path, cause, "Nothing, if so meant.")
        return study

    def _with_training(self, study: Study) -> Study:
        with self.problems.collecting():
            folder = self.layout.folder("training")
            if folder and not study.own_scores and (study.tasks or self.extracting):
                training = read_training(folder, study, self.tables, self.problems)
                if not self.extracting:
                    refuse_overlap(training, study.patients, folder, self.problems)
                return replace(study, training=training)
        return study


def _holds_input(layout: Layout) -> bool:
    """Folders that were made ready, and hold nothing yet, do not count."""
    folders = filter(None, map(layout.folder, ("slides", "features")))
    filled = any(not child.is_dir() or entries(child) for folder in folders for child in entries(folder))
    return filled or any(map(layout.file, ("manifest", "scores")))


def _no_such_scanner(name: str, scanners: Collection[str]) -> tuple[str, str]:
    near = Lookalikes(scanners).of(name)
    hint = f'Did you mean "{near}"?' if near else suggestion(name, sorted(scanners))
    return f'There are no data from a scanner "{name}".', hint or f"The scanners are {quoted(sorted(scanners), 32)}."


def _find_repeats(config: StudyConfig, scanners: Collection[str], source: Path, problems: Problems) -> dict[str, str]:
    repeats = {}
    for name, entry in sorted(config.scanners.items()):
        place = f"{source}, scanners.{name}"
        if name not in scanners:
            problems.error(place, *_no_such_scanner(name, scanners))
        elif entry.repeat_of is None:
            continue
        elif entry.repeat_of not in scanners:
            problems.error(f"{place}.repeat_of", *_no_such_scanner(entry.repeat_of, scanners))
        elif config.scanner(entry.repeat_of).repeat_of:
            cause = f'"{entry.repeat_of}" is itself a rescan.'
            problems.error(f"{place}.repeat_of", cause, "Name the scanner of the first scans.")
        else:
            repeats[name] = entry.repeat_of
    return repeats


def _find_reference(
    name: str | None, source: str, scanners: Collection[str], repeats: dict[str, str], problems: Problems
) -> str | None:
    if name and name not in scanners:
        problems.error(source, *_no_such_scanner(name, scanners))
    elif name in repeats:
        problems.error(source, f'"{name}" is a rescan, so it cannot be the reference.', f'Name "{repeats[name]}".')
    else:
        return name
    return None


def _refuse_unknown_ids(config: StudyConfig, slide_ids: Collection[str], source: Path, problems: Problems) -> None:
    by_id = [name for name in config.findings if not PSEUDONYM.fullmatch(name)]
    for section, named in (("exclusions", list(config.exclusions)), ("findings", by_id)):
        unknown = [name for name in named if name not in slide_ids]
        lookalikes = Lookalikes(slide_ids if unknown else ())
        for name in unknown:
            meant = lookalikes.of(name)
            fix = f'Did you mean "{meant}"?' if meant else "Write the id as the scans have it, or remove the entry."
            problems.error(f"{source}, {section}", f'No scanner has a slide "{name}".', fix)


def _query_spellings(received: Collection[Key], source: Path, problems: Problems) -> None:
    """Names that differ only in case are never joined, and never left apart without a word."""
    for what, own, other in (("scanner", 0, 1), ("slide", 1, 0)):
        spellings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for key in received:
            spellings[key[own].casefold()][key[own]].add(key[other])
        for _, group in sorted(item for item in spellings.items() if len(item[1]) > 1):
            first, second = sorted(group)[:2]
            cause = f"The {what}s {difference(first, second)}"
            fix = f"If they are one {what}, spell it one way. If they are two, give one another name."
            # Two slides that every scanner has are plainly two.
            plainly_two = what == "slide" and len(group[first]) > 1 and group[first] == group[second]
            (problems.warn if plainly_two else problems.error)(source, cause, fix)


def _gaps_in_scores(tables: dict[str, ScoreTable], scanners: Sequence[str]) -> dict[Key, str]:
    """Return why a scan that has some score is lost: it lacks a task for which another scanner scored the case.

    Otherwise a product could fail on a scanner's hardest cases in one task, and no exclusion would show it.
    """
    gaps = {}
    for name, table in tables.items():
        for slide_id in {slide_id for _, slide_id in table.probabilities}:
            for scanner in scanners:
                if (scanner, slide_id) not in table.probabilities:
                    gaps[scanner, slide_id] = f"There is no score for the task {name} on this scanner."
    return gaps
