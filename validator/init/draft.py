"""`init`: looks through a folder of scans, and drafts a manifest and a study.yaml for it somewhere else."""

import csv
import io
import json
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, Field

from validator.errors import InputError, Problem
from validator.init.exports import draft_export
from validator.init.labels import draft_mapping
from validator.init.laboratory import laboratory_yaml
from validator.init.pairing import NO_SCANNER, Proposal, by_scanner, folders_are_not_scanners, propose
from validator.laboratory import FILE as LABORATORY
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress
from validator.runtime.resources import cpu_count
from validator.runtime.subprocesses import run_isolated
from validator.slides import Metadata, describe
from validator.study import Table, read_table
from validator.study.exports import is_result
from validator.study.folders import Found, Layout, find_files
from validator.study.manifest import CASES_AND_SCANNERS
from validator.study.model import FileKind
from validator.study.names import check_name, tidy
from validator.study.patients import PatientIds
from validator.study.problems import MAX_SCANNERS, Problems, refuse_over
from validator.study.tables import MissingColumnError
from validator.wording import counted, inert, quoted

_HEAD = """\
# A draft. Check it, fill in what you know, and put it into the data folder.
# Every key is optional: remove the "#" before those you use. The report marks what was not stated.
# The report prints this text, so write no patient names here.

# site: {name: "", address: ""}
# operator: ""                # who runs the study
# reason: ""                  # such as: New scanner
# study_type: ""              # validation or verification
# intended_use: ""            # tissue, stain and task
# case_selection: ""          # how the cases were chosen
# label_source: ""
# product: ""                 # the closed product that wrote scores.csv
# profile_approval: ""        # who approved the limits, and when
# next_review: ""
# supersedes: ""              # the id of the report that this study replaces

# encoder: ""                 # "validator encoders" lists them
# head: ""                    # a frozen head's YAML file, such as heads/er.yaml
# threshold: 0.5              # the score from which the deployed model calls a case positive
# scan_days: 5                # on how many days the slides were scanned, where no table or header gives dates
# reference: ""               # the established scanner. Without one, every pair is judged.
# reference_reason: ""

scanners:
"""
_TAIL = """
# exclusions:                 # cases to leave out on every scanner; they count against the profile's limit
#   "0412": Coverslip cracked between scans
# findings:                   # what you found on reviewing a flagged or discordant case
#   "0388": Tumour at the edge; reviewed
"""

DESCRIBED_PER_SCANNER = 24

Mappings = dict[str, dict[str, Any]]  # by their key in study.yaml


class Question(BaseModel, frozen=True):
    file: Path
    scanner: str = ""
    reason: str


class Draft(BaseModel, frozen=True):
    written: tuple[Path, ...]
    notes: tuple[str, ...]  # what was made of the names
    questions: tuple[Question, ...]  # about single scans, then about the labels
    problems: tuple[Problem, ...]
    proposals: tuple[Proposal, ...] = Field((), exclude=True)  # manifest.csv has them


def draft_study(data: Path, out: Path, *, progress: Progress = SILENT) -> Draft:
    layout = Layout.of(data)
    targets = (out / "manifest.csv", out / "study.yaml")
    _refuse_existing(targets)
    problems = Problems()
    kind, files = _find_scans(layout, out, problems)
    if not files:
        return _draft_for_scores(layout, out, problems)

    described = _describe(_sample(files), progress) if kind == "slides" else {}
    not_scanners = folders_are_not_scanners(files, _device_names(described))
    if not_scanners or any(one.barcode for one in described.values()):
        rest = [file.path for found in files.values() for file in found if file.path not in described]
        described |= _describe(rest, progress) if described else {}
    files, notes = by_scanner(files, _device_names(described), regroup=not_scanners)
    refuse_over(MAX_SCANNERS, len(files), "scanners", data)
    proposals = [_ask_for_scanner(one) for one in propose(files, _labelled_ids(layout), described)]
    devices = {
        scanner: [described[file.path] for file in found if file.path in described]
        for scanner, found in files.items()
        if scanner != NO_SCANNER
    }
    _write(targets[0], _manifest_csv(proposals, data))
    mappings = _mappings(layout, {one.slide_id for one in proposals}, PatientIds(), problems)
    _write(targets[1], _study_yaml(devices, mappings))
    notes += [*_renamings(proposals), *_mapped(mappings), *_draft_laboratory(out, devices)]
    questions = _questions(proposals, mappings, targets[1])
    return Draft(
        written=targets, notes=tuple(notes), questions=questions, problems=problems.all(), proposals=tuple(proposals)
    )


def _draft_laboratory(out: Path, scanners: Collection[str]) -> list[str]:
    path = out / LABORATORY
    if os.path.lexists(path):
        return []
    _write(path, laboratory_yaml(scanners))
    return [f"{path} is a draft too. It stays in the output folder, and holds what all studies share."]


def _find_scans(layout: Layout, out: Path, problems: Problems) -> tuple[FileKind, dict[str, list[Found]]]:
    """Return the files by the top folder that they are in."""
    kinds: tuple[FileKind, ...] = ("slides", "features")
    for kind in [kind for kind in kinds if layout.folder(kind)] or kinds:
        parent = layout.folder(kind) or layout.root
        skipped = [path for path in layout.children if path.name.lower() in ("training", "heads")]
        skipped += [path for path in layout.children if path.resolve() == out.resolve()]
        skipped += [path for path in layout.children if path.stem.lower() in ("labels", "scores", "study", "manifest")]
        skipped += layout.tables()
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


def _draft_for_scores(layout: Layout, out: Path, problems: Problems) -> Draft:
    study_yaml, patients = out / "study.yaml", PatientIds()
    scores = _plain_scores(layout)
    export = None if scores else draft_export(layout)
    if scores:
        for row in scores.rows:
            with suppress(InputError):  # for `check` to name
                patients.note(scores.text(row, "slide_id"), scores, row)
        scanners, slide_ids = (set(scores.cells(key)) - {""} for key in ("scanner", "slide_id"))
        mappings, drafts = _mappings(layout, slide_ids, patients, problems), {}
    elif export:
        patients.archived |= export.patients
        others = replace(layout, children=tuple(path for path in layout.children if path not in export.files))
        mappings = export.mappings | _mappings(others, set(export.patients), patients, problems)
        scanners, drafts = export.scanners, {out / "profile.yaml": export.outputs.profile_yaml()}
    else:
        fix = "Put each scanner's slides into a folder of its own there, or give another --data."
        cause = "It holds no slides, feature files or scores.csv, and no export with a slide's id and its scanner."
        raise InputError(layout.root, cause, fix)
    drafts = {study_yaml: _study_yaml(dict.fromkeys(scanners, ()), mappings), **drafts}
    _refuse_existing(drafts)
    for path, text in drafts.items():
        _write(path, text)
    questions = _questions((), mappings, study_yaml)
    notes = (*_mapped(mappings), *_draft_laboratory(out, scanners))
    return Draft(written=tuple(drafts), notes=notes, questions=questions, problems=problems.all())


def _plain_scores(layout: Layout) -> Table | None:
    with suppress(MissingColumnError):
        if path := layout.file("scores"):
            table = read_table(path, ("slide_id", "scanner"), CASES_AND_SCANNERS)
            return table if any(map(is_result, table.header)) else None
    return None


def _refuse_existing(targets: Iterable[Path]) -> None:
    for target in filter(os.path.lexists, targets):
        raise InputError(target, "It exists already, and init overwrites nothing.", "Move it, or choose another --out.")


def _mappings(layout: Layout, slide_ids: set[str], patients: PatientIds, problems: Problems) -> Mappings:
    drafts = {"labels": draft_mapping(layout.root, layout, slide_ids, patients, problems)}
    with problems.collecting():
        if (folder := layout.folder("training")) and (training := Layout.of(folder)).tables():
            _, files = _find_scans(training, folder, Problems())
            cohort = {file.slide_id for found in files.values() for file in found}
            drafts["training_labels"] = draft_mapping(layout.root, training, cohort, PatientIds(), problems)
    return {key: mapping for key, mapping in drafts.items() if mapping}


def _mapped(mappings: Mappings) -> tuple[str, ...]:
    files = {key: mapping["file"] for key, mapping in mappings.items()}
    named = {key: file if isinstance(file, str) else f"{len(file)} files, each" for key, file in files.items()}
    return tuple(f'"{key}" in study.yaml reads {file} as it is.' for key, file in named.items())


def _questions(proposals: Sequence[Proposal], mappings: Mappings, study_yaml: Path) -> tuple[Question, ...]:
    found = [Question(file=one.path, scanner=one.scanner, reason=one.question) for one in proposals if one.question]
    for key, mapping in mappings.items():
        found += [Question(file=study_yaml, reason=f"{key}: {asked}") for asked in mapping.get("to_settle", ())]
    return tuple(found)


def _labelled_ids(layout: Layout) -> set[str]:
    with suppress(InputError):  # It may need a mapping, which is drafted once the ids are known.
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
            notes.append(f"{scanner}: no file was found for {counted(len(missing), 'slide')}: {quoted(missing)}.")
    return notes


def _write(path: Path, text: str) -> None:
    try:
        with written_whole(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(path, f"It cannot be written: {error.strerror}.", "Choose a writable --out.") from None


def _yaml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _study_yaml(devices: Mapping[str, Sequence[Metadata]], mappings: Mappings) -> str:
    """Return a commented study.yaml, with what each scanner's files say of it."""
    lines = []
    for scanner, files in sorted(devices.items()):
        lines.append(f"  {_yaml_text(scanner)}:")
        for key in ("make", "model", "serial", "software"):
            values = [value for value, _ in Counter(filter(None, (getattr(file, key) for file in files))).most_common()]
            others = f"; others say {', '.join(map(_yaml_text, values[1:4]))}" if values[1:] else ""
            lines.append(
                f"    {key}: {_yaml_text(values[0])}  # from the files{others}" if values else f'    # {key}: ""'
            )
        lines += ['    # settings: ""', '    # last_service: ""', '    # repeat_of: ""  # if these are rescans']
        if any(file.mpp is None for file in files):
            lines.append("    # mpp: 0.25  # Some files give no usable resolution. State it here, or in the manifest.")
    for key, mapping in mappings.items():
        lines += ["", yaml.safe_dump({key: mapping}, sort_keys=False, allow_unicode=True, width=200).rstrip()]
    return _HEAD + "".join(f"{line}\n" for line in lines) + _TAIL


def _manifest_csv(proposals: Sequence[Proposal], root: Path) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["slide_id", "scanner", "path", "patient_id", "mpp", "to_settle"])
    for one in proposals:
        path = one.path.relative_to(root).as_posix()
        writer.writerow(map(inert, [one.slide_id, one.scanner, path, "", "", one.question]))
    return text.getvalue()
