"""manifest.csv: which file is which slide on which scanner, for files in any arrangement."""

import os
import re
import unicodedata
from pathlib import Path

from validator.errors import InputError
from validator.slides.formats.dicom import group_series, is_dicom
from validator.study.config import MPP_RANGE
from validator.study.days import Key, dates_in
from validator.study.folders import FEATURE_SUFFIXES, Layout, entries, find_files
from validator.study.model import FileKind, Moment, Scan
from validator.study.names import check_name
from validator.study.patients import PatientIds
from validator.study.problems import MAX_CASES, MAX_SCANNERS, Problems
from validator.study.tables import Table, TableRow, read_table
from validator.wording import counted, quoted

CASES_AND_SCANNERS = {"slide_id": (MAX_CASES, "cases"), "scanner": (MAX_SCANNERS, "scanners")}


def read_manifest(
    path: Path, layout: Layout, patients: PatientIds, problems: Problems
) -> tuple[FileKind, list[Scan], set[Key], dict[Key, Moment]]:
    """Return the kind of its files, the scans, each (scanner, slide id) that has a row, and the stated dates."""
    table = read_table(path, ("slide_id", "scanner", "path"), CASES_AND_SCANNERS)
    patients.look_for_column(table)
    rows: dict[tuple[str, str], tuple[Scan | None, TableRow]] = {}
    for row in table.rows:
        with problems.collecting():
            _refuse_open_question(table, row)
            slide_id = check_name(table.text(row, "slide_id"), "slide_id", table.place(row), names_a_file=True)
            scanner = check_name(table.text(row, "scanner"), "scanner", table.place(row), names_a_file=True)
            file = _locate(table.text(row, "path"), layout.root, table.place(row))
            scan = Scan(slide_id, scanner, file, _mpp(table, row)) if file else None
            first, earlier = rows.setdefault((scanner, slide_id), (scan, row))
            if first != scan:
                cause = f'"{slide_id}" already has a scan on {scanner}, in row {earlier.number}.'
                fix = "Keep one row. A rescan of all slides takes a scanner name of its own, with repeat_of."
                raise InputError(table.place(row), cause, fix)
            patients.note(slide_id, table, row)
    scans = [scan for scan, _ in rows.values() if scan]
    features = [scan.path.name for scan in scans if scan.path.suffix.lower() in FEATURE_SUFFIXES]
    if 0 < len(features) < len(scans):
        raise InputError(path, f"It mixes slides with feature files ({quoted(features, 3)}).", "List one kind only.")
    kind: FileKind = "features" if features else "slides"
    _mention_unlisted(layout, kind, scans, path, problems)
    return kind, scans, set(rows), dates_in(table, {key: row for key, (_, row) in rows.items()})


def _refuse_open_question(table: Table, row: TableRow) -> None:
    """`init` writes what it could not decide into this column."""
    if question := table.text(row, "to_settle"):
        fix = "Correct or delete the row, and empty its to_settle cell."
        raise InputError(table.place(row), f"A question is still open: {question}", fix)


def _mpp(table: Table, row: TableRow) -> float | None:
    mpp = table.decimal(row, "mpp")
    if mpp is not None and not MPP_RANGE[0] <= float(mpp) <= MPP_RANGE[1]:
        fix = "Give micrometres per pixel (about 0.25 at 40x and 0.5 at 20x), or leave the cell empty."
        raise InputError(table.place(row), f"{mpp} is not a plausible mpp.", fix)
    return None if mpp is None else float(mpp)


def _locate(written: str, root: Path, place: str) -> Path | None:
    """Return the file that a path means, however it was typed. One that is absent is excluded later, by name."""
    if not written:
        return None
    if re.match(r"[A-Za-z]:[\\/]|\\\\|[a-z]+://", written) or len(written) > 4000:
        fix = "Write the path from the data folder, such as slides/AT2/0412.svs."
        raise InputError(place, f'"{written[:200]}" is not a path on this machine.', fix)
    forward = written.replace("\\", "/")
    spellings = [root / spelling for spelling in (forward, written, unicodedata.normalize("NFD", forward))]
    # Unlike pathlib's, this test does not raise where a folder is closed or a name too long.
    path = next(filter(os.path.exists, spellings), spellings[0])
    if not os.path.isdir(path):  # noqa: PTH112
        return path
    series, _ = group_series([file for file in entries(path) if is_dicom(file)])
    series = [one for one in series if one.is_scan] or series
    if len(series) != 1:
        cause = f'"{written}" is a folder with {len(series)} DICOM series.'
        raise InputError(place, cause, "Give the slide's file. Any file of a DICOM series will do.")
    return series[0].path


def _mention_unlisted(layout: Layout, kind: FileKind, scans: list[Scan], manifest: Path, problems: Problems) -> None:
    """Leaving a scan out of the manifest leaves it out of the study, which must not happen by oversight."""
    folder = layout.folder(kind)
    if not folder:
        return
    used = {os.path.realpath(scan.path) for scan in scans}
    for parent in {scan.path.parent for scan in scans if is_dicom(scan.path) and scan.path.is_file()}:
        for series in group_series([file for file in entries(parent) if is_dicom(file)])[0]:
            if not used.isdisjoint(map(os.path.realpath, series.files)):
                used.add(os.path.realpath(series.path))
    unlisted = []
    for child in entries(folder):
        found = [item.path for item in find_files(child, kind, Problems())] if child.is_dir() else [child]
        unlisted += [path.relative_to(layout.root) for path in found if os.path.realpath(path) not in used]
    if unlisted:
        cause = f"It leaves out {counted(len(unlisted), 'file')}: {quoted(unlisted)}."
        problems.warn(manifest, cause, "Add a row for each that belongs to the study.")
