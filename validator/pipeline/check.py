"""Everything that can be found wrong before a tile is embedded. `run` stops at the first; `check` lists all."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, partial

from validator.correction.overlap import overlap_warnings
from validator.correction.saved import check_encoder
from validator.errors import InputError, Problem
from validator.features import Bag
from validator.heads.frozen import FeatureSource
from validator.model.bind import NoEncoderError, check_imported, check_tile_sizes, unpublished_weights
from validator.pipeline.conduct import conduct_obstacles
from validator.pipeline.durations import duration_notes
from validator.pipeline.inputs import (
    Guard,
    Inputs,
    RunSettings,
    bound_precisions,
    open_study,
    read_inputs_to_lock,
    with_model,
)
from validator.pipeline.precision import refuse_other_files
from validator.preflight import Checked, check_out, check_study, disk_note, disk_problems, unread_tables
from validator.preflight.readiness import doubts_of_the_cases, no_pass
from validator.register.grid import refuse_respelled_scanners
from validator.register.store import Register
from validator.report import check_renderer
from validator.runtime.progress import SILENT, Progress
from validator.signing import load_key
from validator.study.load import to_judge
from validator.study.problems import raise_first


def inspect_files(inputs: Inputs, register: Register, progress: Progress) -> Checked:
    """Open every slide or feature file of a run."""
    study = inputs.study
    checked = check_study(study, study.warnings, inputs.profile, inputs.machine, progress)
    return cleared(inputs, _with_conduct(inputs, checked, register), progress)


def cleared(inputs: Inputs, checked: Checked, progress: Progress) -> Checked:
    """Hold the opened files against the model. Raise what stops the work, and tell the operator the rest."""
    checked = _against_model(inputs, checked, nullcontext)
    raise_first(checked.problems)
    for problem in checked.problems:
        progress.note(f"{problem.severity}: {problem.file}: {problem.reason}")
    return checked


def check(settings: RunSettings, progress: Progress = SILENT) -> Checked:
    """Make the checks of a run and list all that they find. Nothing is extracted or written."""
    found: list[Problem] = []
    notes: list[str] = []
    register = cache(partial(Register, settings.out))  # read once, where an error in it is noted

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except NoEncoderError as error:
            found.append(replace(Problem.from_error(error), severity="warning"))
        except InputError as error:
            found.append(Problem.from_error(error))

    with noting():
        check_out(settings.out)
        notes += map(str, register().faults)
        register().require_secret()
    with noting():
        check_renderer()
    with noting():
        seal = load_key(settings.seal_key, settings.timestamp_url).record
        notes.append("Key: none, so the seal will be self-issued." if seal.self_issued else f"Key: {seal.subject}")
    inputs, problems = open_study(settings, to_judge)
    if inputs is None:
        return Checked(None, (*found, *problems, *_before_scanning(settings)), notes=tuple(notes))
    with noting():
        refuse_respelled_scanners(register(), inputs.study.scanners)
    inputs = with_model(inputs, noting)
    checked = check_study(inputs.study, problems, inputs.profile, replace(inputs.machine, dry_run=True), progress)
    checked = _against_model(inputs, checked, noting)
    with noting():
        checked = _with_conduct(inputs, checked, register())
    notes += [f"Encoder: {encoder.name}, weights in {encoder.weights_path}" for encoder in inputs.encoders]
    notes += [f"Head for {task}: {head.path}" for task, head in inputs.heads.items()]
    if inputs.encoders:
        notes.append(disk_note(checked, [encoder.width for encoder in inputs.encoders], settings.out))
    if not checked.errors and not any(problem.severity == "error" for problem in found):
        notes += duration_notes(inputs, checked)
    return replace(checked, problems=(*found, *checked.problems), notes=tuple(notes))


def _before_scanning(settings: RunSettings) -> list[Problem]:
    """Name what would bar a pass in a study that has only chosen its cases so far."""
    with suppress(InputError):
        inputs = read_inputs_to_lock(settings)
        obstacles = conduct_obstacles(inputs, {}, Register(settings.out))
        obstacles += doubts_of_the_cases(inputs.study, inputs.profile)
        fix = "Settle it before the scanning, since it bars a pass."
        return [Problem(str(settings.data), None, sentence, fix, "warning") for sentence in obstacles]
    return []


def _with_conduct(inputs: Inputs, checked: Checked, register: Register) -> Checked:
    summary = checked.summary
    obstacles = conduct_obstacles(inputs, checked.readable, register)
    if summary is None or not obstacles:
        return checked
    others = [problem for problem in checked.problems if problem != no_pass(inputs.study, summary)]
    summary = replace(summary, obstacles=(*summary.obstacles, *obstacles))
    return replace(checked, summary=summary, problems=(*others, no_pass(inputs.study, summary)))


def _against_model(inputs: Inputs, checked: Checked, guard: Guard) -> Checked:
    settings = inputs.settings
    with guard():
        check_tile_sizes(checked.bags, inputs.heads, inputs.profile.tiling if inputs.study.kind == "slides" else None)
    with guard():
        check_imported(checked.bags, inputs.heads, inputs.encoders, inputs.stated_encoder)
    with guard():
        if bag := next((bag for scan, bag in checked.bags.items() if scan.scanner and isinstance(bag, Bag)), None):
            check_encoder(inputs.corrections, FeatureSource.of(bag, inputs.stated_encoder))
    with guard():
        own_bags = (bag for scan, bag in checked.bags.items() if scan.scanner)
        refuse_other_files(own_bags, settings, bound_precisions(inputs))
    fitted = overlap_warnings(inputs.corrections, inputs.study, settings.private)
    disk = disk_problems(checked, [encoder.width for encoder in inputs.encoders], settings.out)
    beside_heads = [head.path.parent / (head.description.production_scores or "") for head in inputs.heads.values()]
    unread = unread_tables(inputs.study, beside_heads)
    return replace(
        checked, problems=(*checked.problems, *fitted, *disk, *unread, *unpublished_weights(inputs.encoders))
    )
