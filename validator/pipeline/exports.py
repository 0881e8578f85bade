"""`validator extract`: features alone, laid out as a data folder that a later run can read."""

import csv
import shutil
from dataclasses import dataclass
from pathlib import Path

import yaml

from validator.errors import InputError, Problem
from validator.pipeline.checks import inspect_files
from validator.pipeline.features import Features, embed
from validator.pipeline.inputs import make_plan
from validator.pipeline.settings import RunSettings
from validator.provenance import Logbook
from validator.results.verdict import Flag
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress
from validator.study import Scan, Study
from validator.study.model import CARRIED_FILE, Carried
from validator.wording import inert


@dataclass(frozen=True)
class Exported:
    folders: tuple[Path, ...]
    extracted: int
    reused: int
    problems: tuple[Problem, ...]  # the scans that were refused
    warnings: tuple[Problem, ...]


def export(settings: RunSettings, progress: Progress = SILENT) -> Exported:
    plan = make_plan(settings, extracting=True)
    if plan.study.kind != "slides":
        raise InputError(settings.data, f"It holds {plan.study.kind}, not slides.", 'Use "validator run" on it.')
    checked, logbook = inspect_files(plan, progress, extracting=True), Logbook()
    by_encoder = embed(plan, checked, logbook, progress)
    folders = tuple(settings.out / encoder.slug for encoder in plan.encoders)
    for folder, features in zip(folders, by_encoder, strict=True):
        _write_features(folder, plan.study, features)
        _write_carried(folder, features, checked.flags)
        _write_tables(folder, plan.study, features)
    return Exported(
        folders=folders,
        extracted=logbook.work["slides_extracted"],
        reused=logbook.work["slides_reused"],
        problems=tuple(Problem.from_error(error, scan.scanner) for scan, error in by_encoder[0].failures.items()),
        warnings=tuple(problem for problem in checked.problems if problem.severity == "warning"),
    )


def _place(scan: Scan, suffix: str = ".h5") -> Path:
    return Path(*(("features", scan.scanner) if scan.scanner else ("training", "features")), scan.slide_id + suffix)


def _write_features(folder: Path, study: Study, features: Features) -> None:
    from validator.extraction import export_features

    places = {folder / _place(scan, bag.path.suffix): bag for scan, bag in features.bags.items()}
    for place, bag in places.items():
        export_features(bag, place)
    # An earlier extraction may have left the features of a slide that is now refused, or out of the training cohort.
    training = folder.glob("training/features/*.h5") if study.training else ()
    for stale in {*(folder / _place(scan) for scan in features.failures), *training}:
        if stale not in places:
            stale.unlink(missing_ok=True)


def _write_carried(folder: Path, features: Features, flags: tuple[Flag, ...]) -> None:
    carried = Carried(flags=flags, refusals=features.refusals, numerical_floor=features.floor)
    with written_whole(folder / CARRIED_FILE) as scratch:
        scratch.write_text(carried.model_dump_json(indent=1), encoding="utf-8")


def _write_tables(folder: Path, study: Study, features: Features) -> None:
    """The manifest lists every enrolled case, so that one whose scans were all refused still counts as excluded."""
    site = features.site
    with written_whole(folder / "manifest.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["slide_id", "scanner", "path", "patient_id"])
        for scanner in study.scanners:
            for slide_id in study.slide_ids:
                scan, patient = site.get((scanner, slide_id)), study.patients[slide_id]
                cells = [slide_id, scanner, str(_place(scan)) if scan else "", patient if patient != slide_id else ""]
                writer.writerow(map(inert, cells))

    for role, path in study.tables.items():
        if role == "labels" or (role == "training_labels" and study.training):
            with written_whole(folder / path.relative_to(study.root)) as scratch:
                shutil.copyfile(path, scratch)
    declared = study.config.model_dump(mode="json", exclude_defaults=True, exclude={"input", "encoder", "head"})
    declared |= {"reference": study.reference} if study.reference else {}
    declared |= (
        {"head": [str((study.root / name).absolute()) for name in study.config.head]} if study.config.head else {}
    )
    with written_whole(folder / "study.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(declared, sort_keys=False, allow_unicode=True), encoding="utf-8")
