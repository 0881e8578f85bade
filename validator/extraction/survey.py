"""Checking and segmenting many slides, each in a reader process, and remembering the answers."""

from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from pydantic import ValidationError

from validator import slides
from validator.errors import ScanError
from validator.extraction.cache import Cache, stamp_of
from validator.extraction.devices import default_workers
from validator.extraction.outcomes import SlideJob
from validator.extraction.reader import patience_s
from validator.profile import Tiling
from validator.runtime.files import sha256_json
from validator.runtime.progress import SILENT, Progress
from validator.runtime.subprocesses import Children
from validator.slides import Survey
from validator.version import __version__


def survey_slides(
    jobs: Sequence[SlideJob],
    tiling: Tiling,
    *,
    cache: Path | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> list[Survey | ScanError]:
    """Return each slide's survey, or why it cannot be used, in the order of the jobs."""
    outcomes: dict[int, Survey | ScanError] = {}
    store = Cache(cache) if cache else None
    with (
        store.in_use() if store else nullcontext(),
        Children() as children,
        progress.stage("Checking slides", len(jobs), "slides") as advance,
        closing(
            children.map(lambda job: _survey(job, tiling, store, children), jobs, workers or default_workers())
        ) as finished,
    ):
        for index, outcome in finished:
            outcomes[index] = outcome
            advance(1)
    return [outcomes[index] for index in range(len(jobs))]


def _survey(job: SlideJob, tiling: Tiling, cache: Cache | None, children: Children) -> Survey | ScanError:
    stamp = stamp_of(job.path)
    key = sha256_json([__version__, slides.READER_VERSION, stamp and stamp.key, job.mpp, tiling.model_dump()])
    if cache and stamp and (stored := cache.recall("surveys", key)):
        with suppress(ValidationError):
            return Survey.model_validate_json(stored)
    timeout_s = patience_s(stamp.size if stamp else 0)
    try:
        survey = children.call(job.path, slides.survey, job.path, tiling, job.mpp, timeout_s=timeout_s)
    except ScanError as error:
        return error
    if cache and stamp and stamp.settled:
        cache.remember("surveys", key, survey.model_dump_json())
    return survey
