"""The one precision in which an encoder computes for a study, its lock and its control series."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Protocol

from validator.correction.saved import SavedCorrection
from validator.encoders import EncoderChoice
from validator.errors import InputError, ScanError
from validator.extraction import first_device
from validator.extraction.cache import Cache
from validator.features import Bag, inspect_bag
from validator.register.entries import Entry
from validator.register.store import Register
from validator.results.control import QcRecord
from validator.results.validation import Results
from validator.runtime.machine import Machine
from validator.runtime.resources import has_native_bf16
from validator.study import Study

PRECISIONS = ("auto", "fp32", "bf16", "fp16")
FILES_TRIED = 3
Bound = Mapping[str, str]  # what the features will be used with, in words, by the precision that it has


class Flags(Protocol):
    @property
    def precision(self) -> str: ...
    @property
    def out(self) -> Path: ...
    @property
    def machine(self) -> Machine: ...


def with_precision(encoder: EncoderChoice, settings: Flags, bound: Bound) -> EncoderChoice:
    """Take the precision that was asked for, or else the one that the study has, or else the best for this host."""
    if settings.precision not in PRECISIONS:
        raise InputError(
            f"--precision {settings.precision}", "This is not a precision.", "Write auto, fp32, bf16 or fp16."
        )
    precision = next(iter(bound), None) if settings.precision == "auto" else settings.precision
    if precision is None:
        precision = _unbound(encoder, settings)
    _refuse_mixing(precision, bound)
    return replace(encoder, precision=precision)


def refuse_other_files(bags: Iterable[Bag | ScanError], settings: Flags, bound: Bound) -> None:
    """Feature files keep the precision that they have, so it must be the one that is asked for and needed."""
    own = next((bag for bag in bags if isinstance(bag, Bag) and bag.precision), None)
    if own and settings.precision not in ("auto", own.precision):
        cause = f"The feature files were computed in {own.precision}."
        raise InputError(f"--precision {settings.precision}", cause, "Leave the flag out, or extract them anew.")
    _refuse_mixing(own.precision if own else None, bound)


def _refuse_mixing(precision: str | None, bound: Bound) -> None:
    for other, whose in bound.items():
        if precision and other != precision:
            cause = f"These features are computed in {precision}, and those of {whose} were in {other}."
            fix = f"Two precisions are never mixed. Extract these in {other}, or make the others anew in {precision}."
            raise InputError("--precision", cause, fix)


def of_training_features(encoder: EncoderChoice, study: Study) -> Bound:
    scans = study.training.scans if study.training and study.training.kind == "features" else ()
    precision = _of_files(encoder, (scan.path for scan in scans))
    return {precision: "the training cohort"} if precision else {}


def of_validations(register: Register, entries: Iterable[Entry | None]) -> Bound:
    """Return those of the validations whose stored results the new ones are compared with."""
    found = {_of_record(register, entry, None): f"the validation {entry.record_id}" for entry in entries if entry}
    return {precision: whose for precision, whose in found.items() if precision}


def of_corrections(corrections: Iterable[SavedCorrection]) -> Bound:
    found = {_of_results(one.report): f"the correction {one.path.name}" for one in corrections if one.of_features}
    return {precision: whose for precision, whose in found.items() if precision}


def _unbound(encoder: EncoderChoice, settings: Flags) -> str | None:
    """None leaves it to the device. So it was for a study whose lock or records name no precision, and so it stays."""
    register, machine = Register(settings.out), settings.machine
    entries = [entry for entry in register.entries if _has_used(entry, encoder)]
    latest = {entry.kind: entry for entry in entries}
    for kind in ("lock", "report", "qc"):
        if kind in latest and (recorded := _of_record(register, latest[kind], encoder.fingerprint)):
            return recorded
    files = [*Cache(machine.cache).feature_files(encoder.slug), *(settings.out / encoder.slug).glob("features/*/*.h5")]
    extracted = _of_files(encoder, sorted(files, key=lambda path: path.stat().st_mtime_ns, reverse=True))
    if extracted or entries:
        return extracted
    on_native_cpu = not machine.scheduler and has_native_bf16() and first_device(machine.device) == "cpu"
    if not on_native_cpu:
        return None
    from validator.extraction.precision import is_harmless

    return "bf16" if is_harmless(encoder, "bf16") else None


def _has_used(entry: Entry, encoder: EncoderChoice) -> bool:
    """The oldest control records, and reports on a closed product, tell the register only the encoder's name."""
    if entry.kind not in ("lock", "report", "qc"):
        return False
    if fingerprints := _encoders(entry):
        return encoder.fingerprint in fingerprints
    names = [entry.run.encoder] if entry.run else [model.name for model in entry.models]
    return encoder.name in names


def _encoders(entry: Entry) -> set[str]:
    locked = entry.lock.protocol.encoders.values() if entry.lock else ()
    return {*locked, *(model.parts["encoder"] for model in entry.models if "encoder" in model.parts)}


def _of_record(register: Register, entry: Entry, fingerprint: str | None) -> str | None:
    if entry.lock:
        return entry.lock.protocol.precisions.get(fingerprint or "")
    record = register.record(entry)
    if isinstance(record, Results):
        return _of_results(record)
    return record.precision if isinstance(record, QcRecord) else None


def _of_results(results: Results) -> str | None:
    source = results.encoder or results.imported_features
    return source.precision if source else None


def _of_files(encoder: EncoderChoice, paths: Iterable[Path]) -> str | None:
    for path in islice(paths, FILES_TRIED):
        with suppress(ScanError):
            bag = inspect_bag(path)
            if bag.fingerprint == encoder.fingerprint:
                return bag.precision
    return None
