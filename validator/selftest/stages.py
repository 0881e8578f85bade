"""The order of the checks, and their sealed record."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch

from validator.encoders import EncoderChoice, find_encoder
from validator.errors import InputError
from validator.extraction import choose_device
from validator.extraction.batches import Station
from validator.pipeline.inputs import RunSettings
from validator.pipeline.issue import Unsealed, issue, new_name
from validator.preflight import check_out
from validator.provenance import Logbook
from validator.register.store import Register
from validator.report import check_renderer
from validator.report.sheet import render_sheet
from validator.results.audit import InputHash
from validator.results.model import ModelRecord, encoder_parts
from validator.results.selftest import Check, SelftestRecord, verdict_of
from validator.runtime.devices import describe
from validator.runtime.files import sha256_file
from validator.runtime.progress import SILENT, Progress
from validator.selftest import known_answers, networks
from validator.selftest.known_answers import Found
from validator.selftest.same_model import Sample, read_sample, same_model
from validator.signing import load_key
from validator.signing.record_kinds import SELFTEST

NO_ENCODER = "No encoder was named."
SCRATCH_BYTES = 64_000_000


@dataclass(frozen=True)
class _Trial:
    name: str
    work: Callable[[], Found] | str  # or why it cannot be tried
    of_encoder: bool = False


def self_test(
    settings: RunSettings, slide: Path | None = None, features: Path | None = None, progress: Progress = SILENT
) -> tuple[Path, SelftestRecord]:
    """Try all that can be tried, and seal the outcomes. `settings` needs no profile and no data."""
    check_out(settings.out)
    check_renderer()
    key, logbook = load_key(settings.seal_key, settings.timestamp_url), Logbook()
    if (slide or features) and not (slide and features and settings.encoders):
        raise InputError("--slide, --features", "They are compared by an encoder.", "Give both, and --encoder.")
    choice = find_encoder(settings.encoders[0], settings.weights) if settings.encoders else None
    sample = read_sample(slide, features) if slide and features else None
    devices, note = choose_device(settings.device)
    progress.note(note)
    logbook.device, checks = describe(devices), []
    with tempfile.TemporaryDirectory(prefix=".validator-") as scratch:
        _require_room(Path(scratch))
        for trial in _trials(Path(scratch), choice, sample, [one for one in devices if one.type == "cuda"], settings):
            with logbook.timing(trial.name):
                checks.append(_tried(trial, choice, progress))
            progress.note(f"{checks[-1].outcome:<8}{trial.name}: {checks[-1].detail}")
    report_id, now = new_name(SELFTEST)
    given = {"slide": slide, "features": features}
    hashes = tuple(InputHash(role=role, sha256=sha256_file(path)) for role, path in given.items() if path)
    record = SelftestRecord(
        report_id=report_id,
        created=now,
        verdict=verdict_of(tuple(checks)),
        encoder=choice.name if choice else None,
        checks=checks,
        model=_model(choice) if choice else None,
        in_register=Register(settings.out).state(),
        seal=key.record,
        provenance=logbook.provenance(0, "", hashes),
    )
    sheet = render_sheet("selftest.html", record, {}, {SELFTEST.file: record.to_json()}, settings.paper)
    (folder,) = issue(settings.out, key, Unsealed.printed(SELFTEST, record, sheet))
    return folder, record


def _require_room(scratch: Path) -> None:
    """HDF5 crashes on a disk that fills, and a full disk is no fault of the installation. A quota shows only so."""
    try:
        with tempfile.TemporaryFile(dir=scratch) as file:
            file.write(bytes(SCRATCH_BYTES))
    except OSError as error:
        cause = f"The scratch folder is full: it does not take {SCRATCH_BYTES / 1e6:.0f} MB ({error.strerror})."
        raise InputError(scratch.parent, cause, "Free some space, or set TMPDIR to another folder.") from None


def _model(choice: EncoderChoice) -> ModelRecord:
    return ModelRecord.of(encoder_parts(None, {}, fingerprint=choice.fingerprint), encoder=choice.name)


def _trials(
    folder: Path, choice: EncoderChoice | None, sample: Sample | None, gpus: list[torch.device], settings: RunSettings
) -> Iterator[_Trial]:
    heads = networks.Heads(folder)
    yield _Trial("slides", partial(known_answers.slides, folder))
    yield _Trial("statistics", known_answers.statistics)
    yield _Trial("verdicts", partial(known_answers.verdicts, folder))
    yield _Trial("seal", partial(known_answers.seal, folder))
    yield _Trial("resize", partial(networks.resizing, torch.device("cpu")))
    yield _Trial("heads", heads.learning)
    yield _Trial("encoder", partial(networks.extraction, folder, choice) if choice else NO_ENCODER, True)
    for number, gpu in enumerate(gpus or [torch.device("cpu")]):
        for trial in _on_gpu(gpu, choice, heads):
            name = trial.name if number == 0 else f"{trial.name}_{gpu.index}"
            yield _Trial(name, trial.work if gpus else "No GPU is in use.", trial.of_encoder)
    compare = partial(same_model, sample, choice, settings.device) if sample and choice else None
    yield _Trial("same_model", compare or "No slide was given with its features.", True)


def _on_gpu(gpu: torch.device, choice: EncoderChoice | None, heads: networks.Heads) -> Iterator[_Trial]:
    station = cache(partial(Station, gpu, [choice] if choice else [], networks.TILING))
    yield _Trial("gpu_resize", partial(networks.resizing, gpu))
    yield _Trial("gpu_encoder", partial(networks.encoding, station, choice) if choice else NO_ENCODER, True)
    yield _Trial("gpu_speed", partial(networks.speed, station, choice) if choice else NO_ENCODER, True)
    yield _Trial("gpu_training", partial(heads.training_on, gpu))
    yield _Trial("gpu_scoring", partial(heads.scoring_on, gpu))


def _tried(trial: _Trial, choice: EncoderChoice | None, progress: Progress) -> Check:
    encoder = choice.fingerprint if choice and trial.of_encoder else None
    if isinstance(trial.work, str):
        return Check(name=trial.name, outcome="skipped", detail=trial.work, encoder=encoder)
    try:
        held, detail = trial.work()
    except Exception as error:  # noqa: BLE001 - a broken installation fails in any way, and the record must say so
        progress.note(f"{trial.name}: {error}")  # which may name a file, so only the operator sees it
        held, detail = False, f"It could not be completed ({type(error).__name__})."
    return Check(name=trial.name, outcome="pass" if held else "fail", detail=detail, encoder=encoder)
