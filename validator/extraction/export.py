"""One encoder's features, laid out as a data folder that a later run can read."""

import csv
import shutil
from pathlib import Path

import yaml

from validator.extraction.cache import writing_to
from validator.extraction.outcomes import Features
from validator.features import Bag
from validator.results.verdict import Flag
from validator.runtime.files import written_whole
from validator.study import Scan, Study
from validator.study.days import scan_dates
from validator.study.model import CARRIED_FILE, Carried
from validator.wording import inert


def write_data_folder(folder: Path, study: Study, features: Features, flags: tuple[Flag, ...]) -> None:
    _write_features(folder, study, features)
    _write_carried(folder, features, flags)
    _write_tables(folder, study, features)


def export_features(bag: Bag, destination: Path) -> None:
    """Copy a cached file. It is not a link, so that editing or deleting either leaves the other as it was."""
    with writing_to(destination.parent), written_whole(destination) as scratch:
        shutil.copyfile(bag.path, scratch)


def _place(scan: Scan, suffix: str = ".h5") -> Path:
    return Path(*(("features", scan.scanner) if scan.scanner else ("training", "features")), scan.slide_id + suffix)


def _write_features(folder: Path, study: Study, features: Features) -> None:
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
    site, dates = features.site, scan_dates(study, features.surveys)
    with written_whole(folder / "manifest.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["slide_id", "scanner", "path", "patient_id", "date"])
        for scanner in study.scanners:
            for slide_id in study.slide_ids:
                scan, patient = site.get((scanner, slide_id)), study.patients[slide_id]
                cells = [slide_id, scanner, str(_place(scan)) if scan else "", patient if patient != slide_id else ""]
                scanned = " ".join(str(part) for part in dates.get((scanner, slide_id), ()) if part)
                writer.writerow(map(inert, [*cells, scanned]))

    for role, path in study.tables.items():
        part = role.split()[0]  # An export may come in several files.
        if part in ("labels", "scores", "routine", "selection") or (part == "training_labels" and study.training):
            with written_whole(folder / path.relative_to(study.root)) as scratch:
                shutil.copyfile(path, scratch)
    declared = study.config.model_dump(mode="json", exclude_defaults=True, exclude={"input", "encoder", "head"})
    declared |= {"input": ["features", "scores"]} if study.scores_beside else {}
    declared |= {"reference": study.reference} if study.reference else {}
    declared |= (
        {"head": [str((study.root / name).absolute()) for name in study.config.head]} if study.config.head else {}
    )
    for scanner in declared.get("scanners", {}).values():
        if "correction" in scanner:
            scanner["correction"] = [str((study.root / name).absolute()) for name in scanner["correction"]]
    with written_whole(folder / "study.yaml") as scratch:
        scratch.write_text(yaml.safe_dump(declared, sort_keys=False, allow_unicode=True), encoding="utf-8")
