"""Running jobs on a Dask cluster whose machines share a file system.

Jobs are dealt from here, one for each free thread, and not left to Dask's scheduler: only so can every worker be
vetted before its first job, whenever it joins, and be given the same mix of scanners as the others.
"""

import pickle
import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any, TypeVar

from validator.errors import InputError
from validator.runtime.progress import SILENT, Progress
from validator.version import __version__

Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECT_S = 10
WAIT_FOR_WORKERS_S = 3600.0
ATTEMPTS = 3
_POLL_S = 0.5
_FETCH_S = 30
_LIBRARIES = ("torch", "timm", "numpy", "pillow", "openslide-bin", "simplejpeg")


def installed() -> dict[str, str]:
    """Return the versions of what decides a feature's or a head's values."""
    return {"validator": __version__} | {name: metadata.version(name) for name in _LIBRARIES}


class Dealer:
    """Hands out job indices so that each worker gets the same share of every group."""

    def __init__(self, groups: Sequence[Hashable]) -> None:
        self._groups = groups
        self._sizes = Counter(groups)
        self._waiting: dict[Hashable, deque[int]] = {group: deque() for group in self._sizes}
        self._dealt: Counter[tuple[str, Hashable]] = Counter()
        for index, group in enumerate(groups):
            self._waiting[group].append(index)

    def __bool__(self) -> bool:
        return any(self._waiting.values())

    def deal(self, worker: str) -> int:
        """Take a job from the group that this worker has had least of; among equals, from the one least advanced."""

        def need(group: Hashable) -> tuple[float, float]:
            return (self._dealt[worker, group] + 0.5) / self._sizes[group], -len(self._waiting[group])

        group = min((group for group, jobs in self._waiting.items() if jobs), key=need)
        self._dealt[worker, group] += 1
        return self._waiting[group].popleft()

    def take_back(self, index: int) -> None:
        self._waiting[self._groups[index]].appendleft(index)


def _call(sealed: bytes) -> Any:
    """Jobs travel as bytes, because Dask would search their fields for references to other tasks."""
    function, job = pickle.loads(sealed)
    try:
        return function(job)
    except InputError as error:  # raised, it would fill the worker's log with a traceback
        return _Raised(error)


@dataclass(frozen=True)
class _Raised:
    error: InputError


class Cluster:
    def __init__(self, client: Any, source: str, progress: Progress) -> None:
        self._client, self._source, self._progress = client, source, progress
        self._vetted: set[str] = set()

    def run(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], groups: Sequence[Hashable] | None = None
    ) -> Generator[tuple[int, Result], None, None]:
        """Yield (index, result) as each job ends. A job's exception is raised here; a dead worker's job is redone.

        `groups` gives each job's scanner, or whatever else is to be spread evenly over the workers.
        """
        dealer = Dealer([None] * len(jobs) if groups is None else groups)
        running: dict[Any, tuple[int, str]] = {}
        deaths: Counter[int] = Counter()
        wake: queue.SimpleQueue[object] = queue.SimpleQueue()
        try:
            while dealer or running:
                threads = self._workers() if running else self._wait_for_workers()
                for worker in _free_slots(threads, Counter(worker for _, worker in running.values())):
                    if dealer:
                        index = dealer.deal(worker)
                        future = self._submit(function, jobs[index], worker)
                        future.add_done_callback(wake.put)
                        running[future] = index, worker
                with suppress(queue.Empty):
                    wake.get(timeout=_POLL_S)
                for future, (index, worker) in list(running.items()):
                    if worker in threads and not future.done():
                        continue
                    results = self._fetch(future, worker) if worker in threads else []
                    del running[future]
                    future.release()
                    if results:
                        yield index, results[0]
                    else:
                        deaths[index] += 1
                        self._note_death(worker, deaths[index])
                        dealer.take_back(index)
        finally:
            for future in running:
                future.release()

    def everywhere(self, function: Callable[[], None]) -> None:
        """Run a quick clean-up on every worker that is still there."""
        with suppress(InputError), self._talking():
            self._client.run(function, workers=list(self._vetted & set(self._client.nthreads())), on_error="ignore")

    def _submit(self, function: Callable[[Job], Result], job: Job, worker: str) -> Any:
        import cloudpickle

        with self._talking():
            return self._client.submit(_call, cloudpickle.dumps((function, job)), workers=[worker], pure=False)

    def _fetch(self, future: Any, worker: str) -> list[Any]:
        """Return a list of the one result, or an empty one if it died with its worker."""
        from distributed import KilledWorker

        try:
            result = future.result(timeout=_FETCH_S)
        except (TimeoutError, KilledWorker, CancelledError):
            return []
        if isinstance(result, _Raised):
            raise type(result.error)(f"{result.error.source}, on worker {worker}", *result.error.args[1:])
        return [result]

    def _note_death(self, worker: str, deaths: int) -> None:
        if deaths >= ATTEMPTS:
            cause = f"{deaths} workers died on the same job."
            raise InputError(self._source, cause, "Give the workers more memory or time, and run the command again.")
        self._progress.note(f"Worker {worker} was lost; its job will be done again.")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except OSError:
            fix = "Start it again; the same command resumes where this one stopped."
            raise InputError(self._source, "The connection to the scheduler was lost.", fix) from None

    def _workers(self) -> dict[str, int]:
        """Return the threads of each worker. One that has just joined is vetted first."""
        with self._talking():
            threads: dict[str, int] = self._client.nthreads()
            new = [worker for worker in threads if worker not in self._vetted]
            answers = self._client.run(installed, workers=new, on_error="return") if new else {}
        self._vetted &= set(threads)
        for worker, theirs in answers.items():
            if not isinstance(theirs, OSError):  # which means that it has left again
                _refuse_other_versions(worker, theirs)
                self._vetted.add(worker)
        return {worker: threads[worker] for worker in threads if worker in self._vetted}

    def _wait_for_workers(self) -> dict[str, int]:
        deadline = time.monotonic() + WAIT_FOR_WORKERS_S
        if not (threads := self._workers()):
            self._progress.note("The cluster has no workers; waiting for one to join.")
        while not threads:
            if time.monotonic() > deadline:
                cause = f"No worker joined in {WAIT_FOR_WORKERS_S / 60:.0f} minutes."
                raise InputError(self._source, cause, "Start workers, and run the command again.")
            time.sleep(_POLL_S)
            threads = self._workers()
        return threads


def _free_slots(threads: dict[str, int], busy: Counter[str]) -> list[str]:
    """Return a worker for each free thread, taking turns, so that a few jobs do not all go to one."""
    slots = sorted((slot, worker) for worker in threads for slot in range(busy[worker], threads[worker]))
    return [worker for _, worker in slots]


def _refuse_other_versions(worker: str, theirs: dict[str, str] | Exception) -> None:
    fix = "Start every worker from the same image or environment as this command."
    if isinstance(theirs, Exception):
        raise InputError(f"worker {worker}", f"It cannot run this product ({theirs!r}).", fix)
    differences = [
        f"{name} {theirs.get(name)} (here {version})"
        for name, version in installed().items()
        if theirs.get(name) != version
    ]
    if differences:
        raise InputError(f"worker {worker}", f"It has other versions: {', '.join(differences)}.", fix)


@contextmanager
def connect(address: str, progress: Progress = SILENT) -> Iterator[Cluster]:
    """Connect to a scheduler. For a tls:// address, Dask's own configuration names the certificates."""
    source = f"--scheduler {address}"
    try:
        from distributed import Client
    except ImportError:
        raise InputError(source, "Dask is not installed.", 'In a clone, run pip install ".[cluster]".') from None
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        fix = "Give a running scheduler's address, as tcp://HOST:PORT, or tls://HOST:PORT with its certificates set up."
        raise InputError(source, f"Could not connect: {error}", fix) from None
    with client:
        yield Cluster(client, source, progress)
