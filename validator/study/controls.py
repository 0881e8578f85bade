"""What a laboratory gives for quality control: controls/<scanner>/<date>/, a dated scores.csv, or both."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from validator.errors import InputError
from validator.slides.formats import SLIDE_SUFFIXES
from validator.study import Scan, StudyConfig, Table, read_config, read_table
from validator.study.dates import read_dates
from validator.study.folders import FEATURE_SUFFIXES, Layout, entries, read_folder
from validator.study.manifest import CASES_AND_SCANNERS
from validator.study.model import FileKind
from validator.study.names import check_name, difference, tidy
from validator.study.problems import MAX_SCANNERS, Problems, refuse_over
from validator.wording import quoted

MAX_CONTROLS = 200
MAX_VISITS = 4000  # of one scanner
ONE_A_DAY = "A scanner has one visit a day. Keep one of the two, and scan again on another day."
_ARRANGE = "Arrange the scans as controls/<scanner>/<date>/<id>.<ext>, or give scores.csv with a column date."


class Occasion(NamedTuple):
    """One scanner on one day."""

    scanner: str
    day: date

    def __str__(self) -> str:
        return f"{self.scanner} on {self.day}"


ControlScan = tuple[Occasion, str]  # with the control's id


def key_of(scan: Scan) -> ControlScan:
    assert scan.scanner
    assert scan.date
    return Occasion(scan.scanner, scan.date), scan.slide_id


@dataclass(frozen=True)
class Controls:
    root: Path
    config: StudyConfig
    kind: FileKind | None = None  # of the files, if there are any
    folders: dict[Occasion, Path] = field(default_factory=dict)
    scans: dict[ControlScan, Scan] = field(default_factory=dict)  # by date
    table: Table | None = None
    rows: tuple[ControlScan, ...] = ()  # what each row of the table is of

    @property
    def occasions(self) -> list[Occasion]:
        return sorted({*self.folders, *(occasion for occasion, _ in self.rows)})

    @property
    def received(self) -> set[ControlScan]:
        return {*self.scans, *self.rows}


def read_controls(root: Path, problems: Problems) -> Controls:
    layout, config = Layout.of(root), read_config(root)
    folder, path = layout.folder("controls"), layout.file("scores")
    controls = Controls(root, config)
    if folder and config.input != ("scores",):
        controls = _with_files(controls, folder, problems)
    elif folder:
        problems.warn(folder, 'It is not read, because "input" in study.yaml is scores.', "Remove that line.")
    if path:
        table = read_table(path, ("slide_id", "scanner", *([] if controls.folders else ["date"])), CASES_AND_SCANNERS)
        if table.has("date"):
            controls = replace(controls, table=table, rows=_dated_rows(table))
        else:
            problems.warn(path, "It is not used, because it has no column date.", "Add one, to chart its scores.")
    if not controls.received:
        raise InputError(root, "It holds no scan or score of a control slide.", _ARRANGE)
    for scanner in {occasion.scanner for occasion in controls.occasions}:
        refuse_over(MAX_VISITS, sum(one.scanner == scanner for one in controls.occasions), "visits of a scanner", root)
    refuse_over(MAX_CONTROLS, len({slide_id for _, slide_id in controls.received}), "control slides", root)
    _refuse_respelled("scanner", (occasion.scanner for occasion in controls.occasions), root)
    _refuse_respelled("control", (slide_id for _, slide_id in controls.received), root)
    return controls


def _refuse_respelled(what: str, names: Iterable[str], root: Path) -> None:
    """Spelled another way, a scanner would start a new baseline, and its old series would stay in control."""
    spellings: dict[str, str] = {}
    for name in sorted(set(names)):
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(root, f"The {what}s {difference(first, name)}", f"Spell each {what} one way.")


def _past_days(places: Mapping[str, str]) -> dict[str, date]:
    """A mistyped year would make its visit the latest for good. A day's grace allows for time zones."""
    days = read_dates(places)
    for text, day in days.items():
        if day > date.today() + timedelta(days=1):
            cause = f'The date "{text}" is in the future: today is {date.today()}.'
            raise InputError(places[text], cause, "Correct it, or this computer's clock.")
    return days


def _dated_rows(table: Table) -> tuple[ControlScan, ...]:
    days = _past_days(dict(reversed([(table.text(row, "date"), table.place(row)) for row in table.rows])))
    found = []
    for row in table.rows:
        scanner, slide_id = (
            check_name(table.text(row, column), column, table.place(row), names_a_file=False)
            for column in ("scanner", "slide_id")
        )
        found.append((Occasion(scanner, days[table.text(row, "date")]), slide_id))
    return tuple(found)


def _with_files(controls: Controls, parent: Path, problems: Problems) -> Controls:
    scanners = _subfolders(parent, "scanner", problems)
    refuse_over(MAX_SCANNERS, len(scanners), "scanners", parent)
    folders: dict[Occasion, Path] = {}
    for scanner in scanners:
        name = check_name(tidy(scanner.name), "scanner name", scanner, names_a_file=True)
        visits = _subfolders(scanner, "date", problems)
        if not visits:
            raise InputError(scanner, "It holds no folder for a date.", _ARRANGE)
        days = _past_days({tidy(visit.name): str(visit) for visit in visits})
        for visit in visits:
            if (other := folders.setdefault(Occasion(name, days[tidy(visit.name)]), visit)) != visit:
                raise InputError(visit, f'The folder "{other.name}" is of the same day.', ONE_A_DAY)
    kind = _kind_of(parent, folders.values(), controls.config)
    scans: dict[ControlScan, Scan] = {}
    for occasion, folder in sorted(folders.items()):
        own = Problems()
        found = read_folder(folder, kind, occasion.scanner, own)
        for problem in own.all():
            if problem.severity == "error" and found:
                raise problem.as_error()
            problems.warn(problem.file, problem.reason, problem.fix)
        mpp = controls.config.scanner(occasion.scanner).mpp
        scans |= {(occasion, scan.slide_id): replace(scan, mpp=mpp, date=occasion.day) for scan in found}
    return replace(controls, kind=kind, folders=folders, scans=scans)


def _subfolders(parent: Path, what: str, problems: Problems) -> list[Path]:
    """A scan that lies beside the dated folders may be the latest, so it is not passed over."""
    found = entries(parent)
    folders = [path for path in found if not path.name.startswith(".") and not path.is_file()]
    others = [path for path in found if path not in folders]
    if scans := [path for path in others if path.name.lower().endswith(SLIDE_SUFFIXES + FEATURE_SUFFIXES)]:
        raise InputError(scans[0], f"It is in no folder for a {what}.", _ARRANGE)
    if others:
        problems.warn(parent, f"Not read, as hidden or no folder: {quoted(path.name for path in others)}.", _ARRANGE)
    return folders


def _kind_of(parent: Path, folders: Iterable[Path], config: StudyConfig) -> FileKind:
    stated: tuple[FileKind, ...] = ("slides", "features")
    for kind in stated:
        if kind in (config.input or ()):
            return kind
    names = [path.name.lower() for folder in folders for path in folder.rglob("[!.]*")]
    slides, features = (any(name.endswith(ends) for name in names) for ends in (SLIDE_SUFFIXES, FEATURE_SUFFIXES))
    if slides and features:
        fix = 'Give every visit in one form, or choose in study.yaml with "input: slides" or "input: features".'
        raise InputError(parent, "It holds both slides and feature files.", fix)
    return "features" if features else "slides"
