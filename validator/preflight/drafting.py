"""`init`: looks through a folder of scans, and drafts a manifest and a study.yaml for it somewhere else."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from validator.errors import InputError, Problem
from validator.files import written_whole
from validator.isolation import run_isolated
from validator.preflight.drafts import manifest_csv, study_yaml
from validator.preflight.grouping import NO_SCANNER, by_scanner, folders_are_not_scanners
from validator.preflight.pairing import Proposal, propose
from validator.progress import SILENT, Progress
from validator.resources import cpu_count
from validator.slides import Metadata, describe
from validator.study import read_table
from validator.study.folders import Found, find_files
from validator.study.layout import Layout
from validator.study.limits import MAX_SCANNERS, refuse_over
from validator.study.manifest import CASES_AND_SCANNERS
from validator.study.model import FileKind
from validator.study.names import check_name, tidy
from validator.study.problems import Problems, counted, listed

DESCRIBED_PER_SCANNER = 24


@dataclass(frozen=True)
class Draft:
    written: tuple[Path, ...]
    proposals: tuple[Proposal, ...]
    notes: tuple[str, ...]  # what was made of the names
    problems: tuple[Problem, ...]


def draft_study(data: Path, out: Path, *, progress: Progress = SILENT) -> Draft:
    layout = Layout.of(data)
    targets = (out / "manifest.csv", out / "study.yaml")
    for target in filter(os.path.lexists, targets):
        raise InputError(target, "It exists already, and init overwrites nothing.", "Move it, or choose another --out.")
    problems = Problems()
    kind, files = _find_scans(layout, out, problems)
    if not files:
        _write(targets[1], study_yaml(dict.fromkeys(_scanners_of_scores(layout), ())))
        return Draft(targets[1:], (), (), problems.all())

    described = _describe(_sample(files), progress) if kind == "slides" else {}
    if not_scanners := folders_are_not_scanners(files, _device_names(described)):
        rest = [file.path for found in files.values() for file in found if file.path not in described]
        described |= _describe(rest, progress) if described else {}
    files, notes = by_scanner(files, _device_names(described), regroup=not_scanners)
    refuse_over(MAX_SCANNERS, len(files), "scanners", data)
    proposals = [_ask_for_scanner(one) for one in propose(files, _labelled_ids(layout, problems))]
    devices = {
        scanner: [described[file.path] for file in found if file.path in described]
        for scanner, found in files.items()
        if scanner != NO_SCANNER
    }
    _write(targets[0], manifest_csv(proposals, data))
    _write(targets[1], study_yaml(devices))
    notes += _renamings(proposals)
    return Draft(targets, tuple(proposals), tuple(notes), problems.all())


def _find_scans(layout: Layout, out: Path, problems: Problems) -> tuple[FileKind, dict[str, list[Found]]]:
    """Return the files by the top folder that they are in."""
    kinds: tuple[FileKind, ...] = ("slides", "features")
    for kind in [kind for kind in kinds if layout.folder(kind)] or kinds:
        parent = layout.folder(kind) or layout.root
        skipped = [path for path in layout.children if path.name.lower() in ("training", "heads")]
        skipped += [path for path in layout.children if path.resolve() == out.resolve()]
        skipped += [path for path in layout.children if path.stem.lower() in ("labels", "scores", "study", "manifest")]
        files: dict[str, list[Found]] = defaultdict(list)
        attempt = Problems()
        for file in find_files(parent, kind, attempt, skipped=skipped, scanners=MAX_SCANNERS):
            top, *below = file.path.relative_to(parent).parts
            with attempt.collecting():
                check_name(file.slide_id, "id", file.path, names_a_file=False)
                files[tidy(top) if below else NO_SCANNER].append(file)
        if files:
            problems.extend(attempt)
            return kind, dict(files)
    return "slides", {}


def _scanners_of_scores(layout: Layout) -> list[str]:
    path = layout.file("scores")
    if not path:
        fix = "Put each scanner's slides into a folder of its own there, or give another --data."
        raise InputError(layout.root, "It holds no slides, feature files or scores.csv.", fix)
    table = read_table(path, ("slide_id", "scanner"), CASES_AND_SCANNERS)
    return sorted({table.text(row, "scanner") for row in table.rows} - {""})


def _labelled_ids(layout: Layout, problems: Problems) -> set[str]:
    with problems.collecting():
        if path := layout.file("labels"):
            table = read_table(path, ("slide_id",))
            return {table.text(row, "slide_id") for row in table.rows}
    return set()


def _sample(files: dict[str, list[Found]]) -> list[Path]:
    paths = []
    for scanner, found in files.items():
        step = 1 if scanner == NO_SCANNER else -(-len(found) // DESCRIBED_PER_SCANNER)
        paths += [file.path for file in found[::step]]
    return paths


def _describe(paths: Sequence[Path], progress: Progress) -> dict[Path, Metadata]:
    """A file that cannot be read is for `check` to name."""
    described: dict[Path, Metadata] = {}
    if not paths:
        return described
    with progress.stage("Reading metadata", len(paths), "slides") as advance:
        for at, outcome in run_isolated(describe, paths, workers=min(cpu_count(), 1 + len(paths) // 50, 8)):
            advance(1)
            if isinstance(outcome, Metadata):
                described[paths[at]] = outcome
    return described


def _device_names(described: dict[Path, Metadata]) -> dict[Path, str]:
    return {path: " ".join(filter(None, (one.model or one.make, one.serial))) for path, one in described.items()}


def _ask_for_scanner(proposal: Proposal) -> Proposal:
    question = "Which scanner made this file? Neither its folder nor the file says."
    return proposal if proposal.scanner else replace(proposal, question=question)


def _renamings(proposals: Sequence[Proposal]) -> list[str]:
    """Say, for each scanner, how ids differ from names, and which ids some other scanner lacks."""
    scanners = sorted({one.scanner for one in proposals} - {NO_SCANNER})
    every_id = {one.slide_id for one in proposals}
    notes = []
    for scanner in scanners:
        own = [one for one in proposals if one.scanner == scanner]
        if renamed := [one for one in own if one.slide_id != one.name]:
            example = f'"{renamed[0].path.name}" is taken for "{renamed[0].slide_id}"'
            notes.append(f"{scanner}: the id differs from the name of {counted(len(renamed), 'file')}; {example}.")
        if missing := sorted(every_id - {one.slide_id for one in own}):
            notes.append(f"{scanner}: no file was found for {counted(len(missing), 'slide')}: {listed(missing)}.")
    return notes


def _write(path: Path, text: str) -> None:
    try:
        with written_whole(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(path, f"It cannot be written: {error.strerror}.", "Choose a writable --out.") from None
