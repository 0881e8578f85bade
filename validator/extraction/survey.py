"""Checking and segmenting many slides, each in a reader process, and remembering the answers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING

from pydantic import ValidationError

from validator import slides
from validator.errors import ScanError
from validator.extraction.cache import Cache, stamp_of
from validator.extraction.reader import patience_s
from validator.profile import Tiling
from validator.runtime.devices import default_workers
from validator.runtime.files import sha256_json
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.runtime.subprocesses import Children
from validator.runtime.watch import refuse_if_lost
from validator.slides import Survey
from validator.version import __version__

if TYPE_CHECKING:  # every reader process imports this package
    from validator.study import Scan


def survey_slides(
    scans: Sequence[Scan], tiling: Tiling, machine: Machine, progress: Progress = SILENT
) -> dict[Scan, Survey | ScanError]:
    """Return each slide's survey, or why it cannot be used."""
    if not scans:
        return {}
    outcomes: dict[Scan, Survey | ScanError] = {}
    store = None if machine.dry_run else Cache(machine.cache)
    workers = machine.workers or default_workers()
    with (
        store.in_use() if store else nullcontext(),
        Children() as children,
        progress.stage("Checking slides", len(scans), "slides") as advance,
        closing(children.map(lambda scan: _survey(scan, tiling, store, children), scans, workers)) as finished,
    ):
        for index, outcome in finished:
            if isinstance(outcome, ScanError):
                refuse_if_lost(scans[index].path)
            outcomes[scans[index]] = outcome
            advance(1)
    return {scan: outcomes[scan] for scan in scans}


def _survey(scan: Scan, tiling: Tiling, cache: Cache | None, children: Children) -> Survey | ScanError:
    stamp = stamp_of(scan.path)
    key = sha256_json([__version__, slides.READER_VERSION, stamp and stamp.key, scan.mpp, tiling.model_dump()])
    if cache and stamp and (stored := cache.recall("surveys", key)):
        with suppress(ValidationError):
            return Survey.model_validate_json(stored)
    timeout_s = patience_s(stamp.size if stamp else 0)
    try:
        survey = children.call(scan.path, slides.survey, scan.path, tiling, scan.mpp, timeout_s=timeout_s)
    except ScanError as error:
        return error
    if cache and stamp and stamp.settled:
        cache.remember("surveys", key, survey.model_dump_json())
    return survey
