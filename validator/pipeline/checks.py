"""Everything that can be found wrong before a tile is embedded. `run` stops at the first; `check` lists all."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from validator.errors import InputError, Problem
from validator.features import Bag
from validator.heads.frozen import FeatureSource, check_heads
from validator.pipeline.inputs import Guard, NoEncoderError, Plan, check_out, with_model
from validator.pipeline.settings import RunSettings
from validator.preflight import Checked, check_study, disk_note, disk_problems
from validator.profile import load_profile
from validator.report import check_renderer
from validator.runtime.progress import SILENT, Progress
from validator.signing import load_key
from validator.study import read_study


def inspect_files(plan: Plan, progress: Progress, *, extracting: bool = False) -> Checked:
    """Open every slide or feature file. Raise what stops a run, and tell the operator the rest."""
    checked = _examined(plan, plan.study.warnings, plan.settings.cache, progress, nullcontext, extracting)
    if checked.errors:
        raise checked.errors[0].as_error()
    for problem in checked.problems:
        progress.note(f"{problem.severity}: {problem.file}: {problem.reason}")
    return checked


def check(settings: RunSettings, progress: Progress = SILENT) -> Checked:
    """Make the checks of a run and list all that they find. Nothing is extracted or written."""
    found: list[Problem] = []
    notes: list[str] = []

    @contextmanager
    def noting() -> Iterator[None]:
        try:
            yield
        except NoEncoderError as error:
            found.append(replace(Problem.from_error(error), severity="warning"))
        except InputError as error:
            found.append(Problem.from_error(error))

    loaded = load_profile(settings.profile)
    with noting():
        check_out(settings.out)
    with noting():
        check_renderer()
    with noting():
        seal = load_key(settings.key, settings.timestamp_url).record
        notes.append("Key: none, so the seal will be self-issued." if seal.self_issued else f"Key: {seal.subject}")
    study, problems = read_study(settings.data, loaded.profile, settings.reference)
    if study is None:
        return Checked(None, (*found, *problems), notes=tuple(notes))
    plan = with_model(Plan(settings, study, loaded), noting)
    checked = _examined(plan, problems, None, progress, noting)
    notes += [f"Encoder: {encoder.name}, weights in {encoder.weights_path}" for encoder in plan.encoders]
    notes += [f"Head for {task}: {head.path}" for task, head in plan.heads.items()]
    if plan.encoders:
        notes.append(disk_note(checked, [encoder.width for encoder in plan.encoders], settings.out))
    return replace(checked, problems=(*found, *checked.problems), notes=tuple(notes))


def _examined(
    plan: Plan,
    known: tuple[Problem, ...],
    cache: Path | None,
    progress: Progress,
    guard: Guard,
    extracting: bool = False,
) -> Checked:
    settings = plan.settings
    checked = check_study(
        plan.study, known, plan.profile, cache=cache, workers=settings.workers, progress=progress, extracting=extracting
    )
    bags = [bag for bag in checked.bags.values() if isinstance(bag, Bag)]
    if bags:
        with guard():
            _check_imported(plan, next((bag for bag in bags if bag.fingerprint), bags[0]))
    disk = disk_problems(checked, [encoder.width for encoder in plan.encoders], settings.out)
    return replace(checked, problems=(*checked.problems, *disk, *_other_weights(plan)))


def _other_weights(plan: Plan) -> Iterator[Problem]:
    for encoder in plan.encoders:
        if encoder.published is False:
            cause = f"Its SHA-256 is not the one published for {encoder.name}, and page one will say so."
            fix = "Download it again, unless these are the weights that you deploy."
            yield Problem(str(encoder.weights_path), None, cause, fix, "warning")


def _check_imported(plan: Plan, bag: Bag) -> None:
    """Feature files must fit the frozen heads; training features beside slides must fit the encoder."""
    check_heads(plan.heads, FeatureSource.of(bag, plan.stated_encoder))
    for encoder in plan.encoders:
        if bag.width != encoder.width or bag.fingerprint not in (None, encoder.fingerprint):
            cause = f"These training features were not made by {encoder.name}, which embeds the study's slides."
            raise InputError(bag.path, cause, "Extract the training cohort with it, or supply training/slides/.")
