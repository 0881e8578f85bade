"""What a laboratory gives for quality control: controls/<scanner>/<date>/, dated scores, and routine scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from validator.errors import InputError
from validator.results.control_summary import Moment
from validator.results.model import folded
from validator.slides.formats import SLIDE_SUFFIXES
from validator.study import Scan, StudyConfig, Table, TableRow
from validator.study.config import config_from
from validator.study.dates import read_past_times
from validator.study.exports import Role, read_results
from validator.study.folders import FEATURE_SUFFIXES, YAML, Layout, entries, read_folder
from validator.study.model import FileKind
from validator.study.names import check_name, difference, tidy
from validator.study.problems import MAX_SCANNERS, Problems, refuse_over
from validator.study.tables import column_key
from validator.wording import quoted

MAX_CONTROLS = 200
MAX_VISITS = 4000  # of one scanner
GIVE_TIMES = "Where a day has several visits, give each its time, as in 2026-03-14 08:10 or 2026-03-14_0810."
_ARRANGE = "Arrange the scans as controls/<scanner>/<date>/<id>.<ext>, or give scores.csv with a column date."


class Occasion(NamedTuple):
    """One visit of one scanner."""

    scanner: str
    day: date
    clock: time = time.min  # which also stands for a time that is not stated

    @property
    def moment(self) -> Moment:
        return Moment(date=self.day, time=None if self.clock == time.min else self.clock)

    def __str__(self) -> str:
        return f"{self.scanner} on {self.moment}"


ControlScan = tuple[Occasion, str]  # with the control's id


@dataclass(frozen=True)
class Controls:
    root: Path
    config: StudyConfig
    kind: FileKind | None = None  # of the files, if there are any
    folders: dict[Occasion, Path] = field(default_factory=dict)
    scans: dict[ControlScan, Scan] = field(default_factory=dict)  # by date
    table: Table | None = None
    rows: tuple[ControlScan, ...] = ()  # what each row of the table is of
    routine: Table | None = None
    routine_rows: tuple[Occasion, ...] = ()  # the scanner and the day of each of its rows

    @property
    def occasions(self) -> list[Occasion]:
        return sorted({*self.folders, *(occasion for occasion, _ in self.rows)})

    @property
    def received(self) -> set[ControlScan]:
        return {*self.scans, *self.rows}

    @cached_property
    def scanners(self) -> list[str]:
        return sorted({occasion.scanner for occasion in (*self.occasions, *self.routine_rows)})


def read_controls(root: Path, usual_names: Mapping[str, str], problems: Problems) -> Controls:
    """`usual_names` gives a scanner's name by its other spellings."""
    layout = Layout.of(root)
    config = config_from(layout.file("study", YAML), problems)
    problems.raise_first()
    folder, controls = layout.folder("controls"), Controls(root, config)
    if folder and config.input != ("scores",):
        controls = _with_files(controls, folder, usual_names, problems)
    elif folder:
        problems.warn(folder, 'It is not read, because "input" in study.yaml is scores.', "Remove that line.")
    table, routine = (_dated_table(layout, config, role, problems) for role in ("scores", "routine"))
    if table:
        controls = replace(controls, table=table, rows=_visits_of_rows(table, usual_names, controls.folders))
    if routine:
        controls = replace(controls, routine=routine, routine_rows=tuple(_dated_rows(routine, usual_names)))
    if not controls.received and not routine:
        unused = "".join(f" {Path(one.file).name}: {one.reason}" for one in problems.all()[:2])
        raise InputError(root, f"It holds no scan or score of a control slide.{unused}", _ARRANGE)
    scanners, occasions = controls.scanners, controls.occasions
    refuse_over(MAX_SCANNERS, len(scanners), "scanners", root)
    for scanner in scanners:
        refuse_over(MAX_VISITS, sum(one.scanner == scanner for one in occasions), "visits of a scanner", root)
    refuse_over(MAX_CONTROLS, len({slide_id for _, slide_id in controls.received}), "control slides", root)
    _refuse_respelled("scanner", scanners, folded, root)
    _refuse_respelled("control", (slide_id for _, slide_id in controls.received), str.casefold, root)
    return controls


def _dated_table(layout: Layout, config: StudyConfig, role: Role, problems: Problems) -> Table | None:
    table = read_results(layout, config, role)
    if not table or not table.rows:
        return None
    lacking = [column for column in ("scanner", "date") if not table.has(column)]
    if lacking:
        problems.warn(
            table.path, f"It is not used: it has no column {quoted(lacking)}.", "Add it, to chart its scores."
        )
        return None
    return table


def _refuse_respelled(what: str, names: Iterable[str], key: Callable[[str], str], root: Path) -> None:
    """Spelled another way, a scanner would start a new series, and its old one would stay in control."""
    spellings: dict[str, str] = {}
    for name in sorted(set(names)):
        first = spellings.setdefault(key(name), name)
        if first != name:
            raise InputError(root, f"Two {what}s may be one: {difference(first, name)}", f"Spell each {what} one way.")


def _visit_times(places: Mapping[str, str]) -> dict[str, tuple[date, time]]:
    return {text: (day, clock or time.min) for text, (day, clock) in read_past_times(places).items()}


def _dated_rows(table: Table, usual_names: Mapping[str, str]) -> list[Occasion]:
    """Return each row's scanner, with its own day and time."""
    times = _visit_times(_first_places(table, "date"))
    places = _first_places(table, "scanner")
    names = {
        text: check_name(usual_names.get(text, text), "scanner", place, names_a_file=False)
        for text, place in places.items()
    }
    return [Occasion(names[table.text(row, "scanner")], *times[table.text(row, "date")]) for row in table.rows]


def _first_places(table: Table, column: str) -> dict[str, str]:
    firsts: dict[str, TableRow] = {}
    for row in table.rows:
        firsts.setdefault(table.text(row, column), row)
    return {text: table.place(row) for text, row in firsts.items()}


def _visits_of_rows(
    table: Table, usual_names: Mapping[str, str], folders: Iterable[Occasion]
) -> tuple[ControlScan, ...]:
    """Each row may have its own time. Where a day has as many folders as visits in the table, they are the same."""
    ids = [
        check_name(table.text(row, "slide_id"), "slide_id", table.place(row), names_a_file=False) for row in table.rows
    ]
    refuse_over(MAX_CONTROLS, len(set(ids)), "control slides", table.path)
    stamps = _dated_rows(table, usual_names)
    days: dict[tuple[str, date], dict[Occasion, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
    for row, stamp, slide_id in zip(table.rows, stamps, ids, strict=True):
        days[stamp.scanner, stamp.day][stamp].add((slide_id, column_key(table.text(row, "task"))))
    filed = defaultdict(list)
    for folder in sorted(folders):
        filed[folder.scanner, folder.day].append(folder)
    visit_of: dict[Occasion, Occasion] = {}
    for day, scanned in days.items():
        visits = _split_at_rescans(scanned)
        if len(visits) > 1 and visits[0][0].clock == time.min:
            cause = f"{day[0]} has several visits on {day[1]}, and one has no time, so their order is not known."
            raise InputError(table.path, cause, GIVE_TIMES)
        starts = filed[day] if len(filed[day]) == len(visits) else [visit[0] for visit in visits]
        for start, visit in zip(starts, visits, strict=True):
            visit_of |= dict.fromkeys(visit, start)
    return tuple((visit_of[stamp], slide_id) for stamp, slide_id in zip(stamps, ids, strict=True))


def _split_at_rescans(scanned: Mapping[Occasion, set[tuple[str, str]]]) -> list[list[Occasion]]:
    """A control that is scanned again is in a new visit, which began after the longest pause since its last scan."""
    visits: list[list[Occasion]] = [[]]
    for stamp in sorted(scanned):
        visit = [*visits.pop(), stamp]
        again = [at for at, earlier in enumerate(visit[:-1]) if scanned[earlier] & scanned[stamp]]
        start = _after_longest_pause(visit, again[-1]) if again else len(visit)
        visits += filter(None, (visit[:start], visit[start:]))
    return visits


def _after_longest_pause(stamps: Sequence[Occasion], since: int) -> int:
    times = [datetime.combine(stamp.day, stamp.clock) for stamp in stamps]
    return max(range(len(stamps) - 1, since, -1), key=lambda at: times[at] - times[at - 1])


def _with_files(controls: Controls, parent: Path, usual_names: Mapping[str, str], problems: Problems) -> Controls:
    scanners = _subfolders(parent, "scanner", problems)
    refuse_over(MAX_SCANNERS, len(scanners), "scanners", parent)
    folders: dict[Occasion, Path] = {}
    for scanner in scanners:
        typed = check_name(tidy(scanner.name), "scanner name", scanner, names_a_file=True)
        name = usual_names.get(typed, typed)
        visits = _subfolders(scanner, "date", problems)
        if not visits:
            raise InputError(scanner, "It holds no folder for a date.", _ARRANGE)
        times = _visit_times({tidy(visit.name): str(visit) for visit in visits})
        for visit in visits:
            other = folders.setdefault(Occasion(name, *times[tidy(visit.name)]), visit)
            if other != visit:
                raise InputError(visit, f'The folder "{other.name}" is of the same day and time.', GIVE_TIMES)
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
