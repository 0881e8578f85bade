"""Everything that can be known of a data folder without an encoder, found in one pass."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from validator.errors import InputError, Problem, ScanError
from validator.extraction import survey_slides
from validator.features import Bag
from validator.measurement.copies import identical_scans
from validator.preflight.features import inspect_bags, mixed_features
from validator.preflight.identity import (
    carried_flags,
    copy_flags,
    device_flags,
    device_warnings,
    flag_problems,
    scale_warnings,
    swap_flags,
    training_copies,
)
from validator.preflight.readiness import advice, obstacles_to_passing
from validator.preflight.summary import StudySummary, summarise
from validator.profile import Profile, Tiling
from validator.results.verdict import Flag
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.slides import Survey
from validator.study import Scan, Study
from validator.study.config import config_from
from validator.study.exports import results_files
from validator.study.folders import YAML, Layout
from validator.study.model import Kind
from validator.study.names import Lookalikes, difference
from validator.study.problems import Problems
from validator.wording import counted, quoted

BYTES_PER_VALUE = 4
COORDS_BYTES = 16
FILE_OVERHEAD_BYTES = 100_000
REPORT_BYTES = 50_000_000

MISSING_NAMED_SINGLY = 25


@dataclass(frozen=True)
class Checked:
    """With an error among the problems, `study` is absent or incomplete and must not be run.

    `surveys` and `bags` cover the training cohort too. The cases of a flag are slide ids.
    """

    study: Study | None
    problems: tuple[Problem, ...]
    surveys: dict[Scan, Survey | ScanError] = field(default_factory=dict)
    bags: dict[Scan, Bag | ScanError] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    summary: StudySummary | None = None
    notes: tuple[str, ...] = ()  # what else was found in order, such as the weights and the key

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if problem.severity == "error")

    @property
    def refused(self) -> bool:
        """Tell whether anything that was supplied cannot be used. A scan that is simply absent is not refused."""
        return bool(self.errors or self.refusals)

    @property
    def refusals(self) -> dict[Scan, ScanError]:
        outcomes = {**self.surveys, **self.bags}
        return {scan: outcome for scan, outcome in outcomes.items() if isinstance(outcome, ScanError)}

    @property
    def readable(self) -> dict[Scan, Survey]:
        return {scan: survey for scan, survey in self.surveys.items() if isinstance(survey, Survey)}


def cache_bytes(checked: Checked, widths: Iterable[int]) -> int:
    """Return about how much the features of encoders of these widths will take."""
    tiles = [survey.n_tiles for survey in checked.readable.values()]
    return sum(
        sum(tiles) * (BYTES_PER_VALUE * width + COORDS_BYTES) + len(tiles) * FILE_OVERHEAD_BYTES for width in widths
    )


def check_out(out: Path) -> None:
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        fix = 'Give a writable folder as --out. In a container, mount one and add --user "$(id -u):$(id -g)".'
        raise InputError(out, f"The output folder is not writable: {error.strerror}.", fix) from None


def _free_bytes(out: Path) -> int:
    return shutil.disk_usage(next(filter(os.path.exists, (out, *out.absolute().parents)))).free


def disk_note(checked: Checked, widths: Iterable[int], out: Path) -> str:
    needed = cache_bytes(checked, widths) + REPORT_BYTES
    return f"Disk: about {_size_text(needed)} needed in {out}, {_size_text(_free_bytes(out))} free."


def _size_text(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def disk_problems(checked: Checked, widths: Iterable[int], out: Path) -> list[Problem]:
    """Refuse a run that cannot fit. One that fits only if the cache already holds its features gets a warning."""
    needed = cache_bytes(checked, widths) + REPORT_BYTES
    free = _free_bytes(out)
    if needed <= free:
        return []
    cause = f"The run needs about {_size_text(needed)}, and {_size_text(free)} are free."
    fix = "Free some space, or choose another --out."
    cached = sum(file.stat().st_size for file in (out / "cache").rglob("*.h5"))
    if max(needed - cached, REPORT_BYTES) <= free:
        cause += f" It fits if the {_size_text(cached)} in the cache are this study's."
        return [Problem(str(out), None, cause, fix, "warning")]
    return [Problem(str(out), None, cause, fix, "error")]


def open_scans(
    scans: Mapping[Kind, Sequence[Scan]], tiling: Tiling, machine: Machine, progress: Progress = SILENT
) -> Checked:
    """Survey the slides and inspect the feature files."""
    surveys = survey_slides(scans.get("slides", ()), tiling, machine, progress)
    return Checked(None, (), surveys, inspect_bags(scans.get("features", ()), machine, progress))


def _opened(study: Study, tiling: Tiling, machine: Machine, progress: Progress) -> Checked:
    """Open every file of a study, and find what is wrong with them whatever they are for."""
    scans = {study.kind: study.scans}
    if study.training:
        scans[study.training.kind] = scans.get(study.training.kind, ()) + study.training.scans
    opened = open_scans(scans, tiling, machine, progress)
    problems = [Problem.from_error(error, scan.scanner) for scan, error in opened.refusals.items()]
    problems += mixed_features(opened.bags, tiling)
    problems += scale_warnings(study, opened.readable)
    return replace(opened, study=study, problems=tuple(problems))


def check_to_extract(study: Study, tiling: Tiling, machine: Machine, progress: Progress = SILENT) -> Checked:
    """Nothing will be judged yet. Flags are raised for every pair, since the reference may change."""
    opened = _opened(study, tiling, machine, progress)
    flags = (*device_flags(study, opened.readable), *swap_flags(replace(study, reference=None), opened.readable))
    problems = [*study.warnings, *opened.problems, *flag_problems(study, flags)]
    return replace(opened, problems=_by_severity(problems), flags=flags)


def check_study(
    study: Study | None, found: Sequence[Problem], profile: Profile, machine: Machine, progress: Progress = SILENT
) -> Checked:
    """Open every file of what `read_study` gave, and add all further problems to those that it `found`."""
    if not study:
        return Checked(None, tuple(found))
    opened = _opened(study, profile.tiling, machine, progress)
    surveys, bags, readable = opened.surveys, opened.bags, opened.readable
    problems = [*found, *opened.problems]
    copies = identical_scans(list(readable), bags)
    flags = (
        *copy_flags(study, copies),
        *device_flags(study, readable),
        *swap_flags(study, readable),
        *carried_flags(study),
    )
    usable = _usable(study, set() if study.stand_in_encoder else set(opened.refusals))
    summary = summarise(study, usable, readable, bags, obstacles_to_passing(study, profile, usable, flags))
    if unpaired := _nothing_pairs(study):
        return Checked(study, _by_severity([*problems, unpaired]), surveys, bags, flags)
    problems += _missing(study)
    problems += training_copies(copies)
    problems += flag_problems(study, flags)
    problems += device_warnings(study, readable)
    problems += advice(study, profile, summary)
    return Checked(study, _by_severity(problems), surveys, bags, flags, summary)


def refuse_one_scanner(study: Study) -> None:
    if len(set(study.scanners) - set(study.repeats)) < 2:
        cause = "A verdict needs the same slides from two scanners, and a rescan (repeat_of) is never judged."
        raise InputError(study.root, cause, "Add the other scanner's folder, or its rows.")


def default_profile(data: Path) -> str:
    """Return the built-in profile that asks least of this folder's kind of input."""
    layout = Layout.of(data)
    has_files = layout.folder("slides") or layout.folder("features") or layout.file("manifest")
    config = config_from(layout.file("study", YAML), Problems())
    return "scores-only" if results_files(layout, config, "scores") and not has_files else "embedding-only"


def _by_severity(problems: list[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(problems, key=lambda problem: ("error", "excluded", "warning").index(problem.severity)))


def _usable(study: Study, refused: set[Scan]) -> dict[str, set[str]]:
    """Return the cases that each scanner will contribute."""
    usable = {scanner: set(study.slide_ids) for scanner in study.scanners}
    for loss in study.exclusions:
        usable[str(loss.scanner)].discard(loss.case)
    for scan in refused:
        if scan.scanner:
            usable[scan.scanner].discard(scan.slide_id)
    return usable


def _nothing_pairs(study: Study) -> Problem | None:
    """Names that differ on every slide, as with a scanner's suffix, should not cost a night of extraction."""
    own = {name: cases for name, cases in _usable(study, set()).items() if cases and name not in study.repeats}
    if len(own) < 2 or sum(map(len, own.values())) > len(set().union(*own.values())):
        return None
    examples = ", ".join(f'"{min(cases)}" on {name}' for name, cases in own.items())
    cause = f"No slide is on two scanners, since scans are paired by their ids. They look like {examples}."
    how = "Write it in slide_id." if study.own_scores else '"validator init" proposes ids from file names.'
    source = study.tables.get("scores") or study.tables.get("manifest") or study.root
    return Problem(str(source), None, cause, f"The same slide needs the same id on each scanner. {how}", "error")


def unread_tables(study: Study, also_read: Iterable[Path]) -> Iterator[Problem]:
    """An export that lies in the folder is easily believed to be in use."""
    read = {path.resolve() for path in (*study.tables.values(), *also_read)}
    layout = Layout.of(study.root)
    training = layout.folder("training") if study.training else None
    for key, folder in (("labels", layout), ("training_labels", training and Layout.of(training))):
        for path in folder.tables() if folder else ():
            if path.resolve() not in read:
                fix = f'If it holds labels, map it under "{key}" in study.yaml, which "validator init" drafts.'
                yield Problem(str(path), None, "Nothing reads this table.", fix, "warning")


def _missing(study: Study) -> Iterator[Problem]:
    """Name each case that a scanner lacks, with the id that it probably has there instead."""
    source = study.tables.get("scores") or study.tables.get("manifest")
    absent = {(loss.scanner, loss.case) for loss in study.exclusions if not loss.declared}
    unpaired = sorted({slide_id for _, slide_id in absent})
    for scanner in study.scanners:
        losses = [loss for loss in study.exclusions if loss.scanner == scanner and not loss.declared]
        place = source or study.root / study.kind / scanner
        lookalikes = Lookalikes(slide_id for slide_id in unpaired if (scanner, slide_id) not in absent)
        for loss in losses[:MISSING_NAMED_SINGLY]:
            fix = "Add it, or give the reason under exclusions in study.yaml. Until then it counts as excluded."
            if other := lookalikes.of(loss.case):
                shorter, longer = sorted((other, loss.case), key=len)
                fix = f"{difference(shorter, longer)} If they are one slide, give them one id."
            yield Problem(f"{place}, {loss.case}", scanner, loss.reason, fix, "excluded")
        if rest := [loss.case for loss in losses[MISSING_NAMED_SINGLY:]]:
            fix = 'The same slide needs the same id on each scanner. "validator init" proposes ids from file names.'
            cause = f"{scanner} lacks {counted(len(rest), 'more case')}: {quoted(rest)}."
            yield Problem(str(place), scanner, cause, fix, "excluded")
