"""The stage that makes features, and `validator extract`, which ends with it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from validator.encoders import EncoderChoice
from validator.errors import InputError, Problem
from validator.extraction import Features, extract
from validator.extraction.export import write_data_folder
from validator.pipeline.check import cleared
from validator.pipeline.inputs import Inputs, RunSettings, read_inputs_to_extract
from validator.preflight import Checked, check_to_extract
from validator.preflight.set_aside import with_set_aside
from validator.profile import Tiling
from validator.provenance import Logbook
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import inputs_watched, refuse_changed_inputs


class Exported(BaseModel, frozen=True):
    folders: tuple[Path, ...]
    extracted: int
    reused: int
    problems: tuple[Problem, ...]  # the scans that were refused
    warnings: tuple[Problem, ...]


def export(settings: RunSettings, progress: Progress = SILENT) -> Exported:
    with inputs_watched(settings.cache):
        return _exported(settings, progress)


def _exported(settings: RunSettings, progress: Progress) -> Exported:
    inputs = read_inputs_to_extract(settings)
    if inputs.study.kind != "slides":
        raise InputError(settings.data, f"It holds {inputs.study.kind}, not slides.", 'Use "validator run" on it.')
    opened = check_to_extract(inputs.study, inputs.profile.tiling, inputs.machine, progress)
    checked, logbook = cleared(inputs, opened, progress), Logbook()
    by_encoder = embed(inputs, checked, logbook, progress)
    refuse_changed_inputs()
    folders = tuple(settings.out / encoder.slug for encoder in inputs.encoders)
    for folder, features in zip(folders, by_encoder, strict=True):
        write_data_folder(folder, inputs.study, features, checked.flags)
    return Exported(
        folders=folders,
        extracted=logbook.work["slides_extracted"],
        reused=logbook.work["slides_reused"],
        problems=by_encoder[0].without(inputs.study.set_aside).problems,
        warnings=tuple(problem for problem in checked.problems if problem.severity == "warning"),
    )


def embed(inputs: Inputs, checked: Checked, logbook: Logbook, progress: Progress) -> list[Features]:
    """Return each encoder's features, or those that came as files, with those of the cases that were set aside."""
    study, tiling, machine = inputs.study, inputs.profile.tiling, inputs.machine
    checked = with_set_aside(checked, study, tiling, machine, progress)
    return embed_opened(checked, inputs.encoders, tiling, machine, logbook, progress, study.carried.numerical_floor)


def embed_opened(
    opened: Checked,
    encoders: Sequence[EncoderChoice],
    tiling: Tiling,
    machine: Machine,
    logbook: Logbook,
    progress: Progress,
    imported_floor: float | None = None,
) -> list[Features]:
    """The stage itself, for a validation and a control check alike."""
    imported = Features.imported(opened.bags, imported_floor)
    if not encoders:
        return [imported]
    extraction = extract(opened.readable, encoders, tiling, machine, progress)
    logbook.device = extraction.device
    logbook.work |= extraction.work
    return [extraction.features(encoder, opened.surveys, imported) for encoder in encoders]
