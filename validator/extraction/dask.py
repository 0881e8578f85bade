"""Extraction on a cluster: each worker keeps an engine for the run, and is given one slide for each of its threads."""

import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from validator.encoders import EncoderChoice
from validator.errors import InputError, ScanError
from validator.extraction.cache import Cache
from validator.extraction.engine import Engine, Probes, numerical_floors, start_engine
from validator.extraction.outcomes import Extracted, Extraction
from validator.extraction.slide import extract_slide
from validator.profile import Tiling
from validator.results.site import EncoderRecord
from validator.runtime.dask import Cluster
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.slides import Survey
from validator.study import Scan


@dataclass(frozen=True)
class Setup:
    choices: tuple[EncoderChoice, ...]
    tiling: Tiling
    cache: Cache
    machine: Machine
    run: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class _Reply:
    outcome: Extracted | ScanError
    records: dict[str, EncoderRecord]
    kind: str
    description: str
    probes: list[Probes]


def extract_on(
    cluster: Cluster, surveys: Mapping[Scan, Survey], turns: Mapping[Scan, int], setup: Setup, progress: Progress
) -> Extraction:
    scans = list(surveys)
    # A worker has a working directory of its own.
    sent = [(replace(scan, path=scan.path.absolute()), surveys[scan], turns[scan]) for scan in scans]
    replies: dict[Scan, _Reply] = {}
    finished = cluster.run(partial(_on_worker, setup), sent, groups=[scan.scanner for scan in scans])
    total = sum(survey.n_tiles for survey in surveys.values())
    try:
        with progress.stage("Extracting", total, "tiles") as advance, closing(finished):
            for index, reply in finished:
                replies[scans[index]] = reply
                _refuse_unlike_workers(next(iter(replies.values())), reply)
                advance(surveys[scans[index]].n_tiles)
    finally:
        cluster.everywhere(close_idle_engines)
    outcomes = {scan: replies[scan].outcome for scan in scans}
    floors = numerical_floors([probe for reply in replies.values() for probe in reply.probes], outcomes.values())
    devices = "; ".join(sorted({reply.description for reply in replies.values()}))
    return Extraction(outcomes, replies[scans[0]].records, floors, f"cluster workers with {devices}")


def _refuse_unlike_workers(first: _Reply, other: _Reply) -> None:
    if (first.kind, first.records) != (other.kind, other.records):
        cause = f"Workers with {first.description} and with {other.description} would compute different features."
        raise InputError("--scheduler", cause, "Use workers of one kind, or --device cpu.")


# A worker process's engines by run, which must outlive a job, and how many jobs are using each.
_engines: dict[str, Engine] = {}
_users: Counter[str] = Counter()
_lock = threading.RLock()


def _on_worker(setup: Setup, job: tuple[Scan, Survey, int]) -> _Reply:
    scan, survey, turn = job
    for path in (setup.cache.lock_file, scan.path):
        if not path.exists():  # the slide was there for its survey, so this is no reason to exclude it
            raise InputError(path, "The worker cannot see this path.", "Mount the data and --out at the same paths.")
    with _engine(setup) as engine:
        outcome = extract_slide(scan, survey, engine, lambda tiles: None, turn)
        # A worker never knows which slide is its last, so it probes after each.
        probes = [engine.probes, engine.probe(full_batch=True)]
        return _Reply(outcome, engine.records, engine.kind, engine.description, probes)


@contextmanager
def _engine(setup: Setup) -> Iterator[Engine]:
    with _lock:
        if setup.run not in _engines:
            close_idle_engines()
            _engines[setup.run] = start_engine(setup.choices, setup.tiling, setup.cache, setup.machine, SILENT)
        _users[setup.run] += 1
    try:
        yield _engines[setup.run]
    finally:
        with _lock:
            _users[setup.run] -= 1


def close_idle_engines() -> None:
    """Give back the memory of runs that have ended, or whose command was killed."""
    if _lock.acquire(blocking=False):  # Dask calls this in the loop that sends heartbeats, which must not wait
        try:
            for run in [run for run in _engines if not _users[run]]:
                _engines.pop(run).close()
        finally:
            _lock.release()
