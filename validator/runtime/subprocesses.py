"""Native code runs in child processes, so that a crash or a hang costs one slide and not the run.

A child is a fresh interpreter at the end of a socket pair. Unlike `multiprocessing`, that needs no /dev/shm, never
imports the caller's `__main__`, and inherits no threads or CUDA state.
"""

import contextlib
import ctypes
import inspect
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, Self, TypeVar

from validator.errors import ScanError, ValidatorError
from validator.runtime.resources import keep_freed_memory, queued_seconds

Job = TypeVar("Job")
Result = TypeVar("Result")
Allocate = Callable[[int], Any]  # from a number of bytes to a buffer that can be written

TIMEOUT_S = 600.0
_LEAST_EXCUSE_S = 0.2
_LARGE_BYTES = 1 << 16
_PR_SET_PDEATHSIG = 1
_CHILD_ENVIRONMENT = {
    # Parallelism comes from the number of children.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
_RESCAN = "Check that the file opens in a slide viewer; if it does not, copy or scan it again."


class _PatientSocket(socket.socket):
    """Its timeout leaves out the time that the child has waited for a core, so a busy host is not taken for a hang."""

    child: int
    _excused_s = 0.0

    def recv_into(self, *arguments: Any, **named: Any) -> int:
        readable = select.poll()
        readable.register(self, select.POLLIN)
        patience_s = self.gettimeout() or TIMEOUT_S
        while not readable.poll(1000 * patience_s):
            patience_s = queued_seconds(self.child) - self._excused_s
            if patience_s < _LEAST_EXCUSE_S:
                raise TimeoutError
            self._excused_s += patience_s
        return super().recv_into(*arguments, **named)


class _Channel:
    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.file = end.makefile("rwb")

    def send(self, message: object) -> None:
        """Large arrays follow the pickle as they lie in memory."""
        large: list[memoryview] = []

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LARGE_BYTES:
                return True
            large.append(buffer.raw())
            return False

        rest = pickle.dumps(message, protocol=5, buffer_callback=stays_in_pickle)
        pickle.dump((rest, [view.nbytes for view in large]), self.file)
        self.file.writelines(large)
        self.file.flush()

    def receive(self, allocate: Allocate = bytearray) -> Any:
        rest, sizes = pickle.load(self.file)
        large = [allocate(size) for size in sizes]
        if [self.file.readinto(buffer) for buffer in large] != sizes:
            raise EOFError
        return pickle.loads(rest, buffers=large)


class _Died(Exception):
    """The child ended in the middle of a job; the argument is its exit status."""


class _Child:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as m; m._serve({theirs.fileno()}, {os.getpid()})"],
                env=os.environ | _CHILD_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C goes to the parent alone, which would else see a crashed slide
            )
        patient = _PatientSocket(fileno=ours.detach())
        patient.child = self.process.pid
        self.channel = _Channel(patient)

    def replies(self, request: object, timeout_s: float, allocate: Allocate) -> Generator[Any, None, None]:
        kind = "unstarted"
        try:
            self.channel.socket.settimeout(TIMEOUT_S)
            self.channel.send(request)
            kind, value = self.channel.receive()
            self.channel.socket.settimeout(timeout_s)
            while kind in {"started", "item"}:
                if kind == "item":
                    yield value
                kind, value = self.channel.receive(allocate)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            status = self.process.wait()
            if kind == "unstarted" and status >= 0:
                raise RuntimeError(f"a reader process could not start (exit status {status})") from None
            raise _Died(status) from None
        finally:
            if kind not in {"done", "error"}:
                self.close()
        if kind == "error":
            raise value

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in the kernel, as on a dead network mount
            self.process.wait(5)
        with self.channel.socket, contextlib.suppress(OSError):
            self.channel.file.close()


class Children:
    """One child process for each thread that asks, started on first use and replaced when it dies."""

    def __init__(self) -> None:
        # By thread, because Linux ends a child with the thread that started it.
        self._children: dict[threading.Thread, _Child] = {}
        self._lock = threading.Lock()
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.stop()
        for child in self._children.values():
            child.close()

    def stop(self) -> None:
        """Kill every child. A thread that is using one, or asks for one, gets `CancelledError`."""
        with self._lock:
            self._stopped = True
            for child in self._children.values():
                child.process.kill()

    def _mine(self) -> _Child:
        thread = threading.current_thread()
        with self._lock:
            if self._stopped:
                raise CancelledError
            if thread in self._children and self._children[thread].process.poll() is not None:
                self._children.pop(thread).close()
            if thread not in self._children:
                self._children[thread] = _Child()
            return self._children[thread]

    def stream(
        self,
        source: str | Path,
        function: Callable[..., Any],
        *arguments: object,
        timeout_s: float = TIMEOUT_S,
        allocate: Allocate = bytearray,
    ) -> Generator[Any, None, None]:
        """Yield what a generator function yields in a child. Its failure is a `ScanError` that names `source`.

        A child that dies gets one more try, since the kernel may have killed it for another's use of memory. The
        function must then yield the same items again: those already delivered are skipped. Large arrays arrive straight
        in the memory that `allocate` gives.
        """
        request, delivered = (source, function, arguments), 0
        for _ in range(2):
            try:
                with contextlib.closing(self._mine().replies(request, timeout_s, allocate)) as replies:
                    for position, item in enumerate(replies):
                        if position == delivered:
                            delivered += 1
                            yield item
                return
            except _Died as death:
                status = death.args[0]
            except TimeoutError:
                cause = f"The reader hung on this file and was stopped after {timeout_s:.0f} seconds."
                raise ScanError(source, cause, _RESCAN) from None
        if self._stopped:
            raise CancelledError
        if status == -signal.SIGKILL:
            cause = "The reader was killed twice on this file, most likely for lack of memory."
            raise ScanError(source, cause, "Allow more memory or lower --workers, and run the same command again.")
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise ScanError(source, f"The reader crashed on this file ({how}).", _RESCAN)

    def call(
        self, source: str | Path, function: Callable[..., Result], *arguments: object, timeout_s: float = TIMEOUT_S
    ) -> Result:
        """Return `function(*arguments)` as computed in a child."""
        (result,) = self.stream(source, function, *arguments, timeout_s=timeout_s)
        return result

    def map(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], workers: int
    ) -> Generator[tuple[int, Result], None, None]:
        """Run jobs that use these children on threads, yielding (index, result) as each ends.

        On an error or an interrupt the children are killed first, so that no thread is left waiting for one.
        """
        with ThreadPoolExecutor(workers, "reader") as threads:
            try:
                futures = {threads.submit(function, job): index for index, job in enumerate(jobs)}
                for future in as_completed(futures):
                    yield futures.pop(future), future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.stop()
                raise


def run_isolated(
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    *,
    workers: int,
    source: Callable[[Job], str | Path] = str,
    timeout_s: float = TIMEOUT_S,
) -> Iterator[tuple[int, Result | ValidatorError]]:
    """Yield (index, result or error) for each job as it ends. `function` must be importable by name.

    A crash, a hang or an unforeseen exception becomes a `ScanError` for the file that `source(job)` names.
    """
    with Children() as children:

        def attempt(job: Job) -> Result | ValidatorError:
            try:
                return children.call(source(job), function, job, timeout_s=timeout_s)
            except ValidatorError as error:
                return error

        yield from children.map(attempt, jobs, workers)


def _serve(descriptor: int, parent: int) -> None:
    """Answer the parent's requests until it goes away."""
    if sys.platform == "linux":  # even a child that is stuck in native code ends with its parent
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    keep_freed_memory()
    channel = _Channel(socket.socket(fileno=descriptor))
    with contextlib.suppress(EOFError, ConnectionError):
        while os.getppid() == parent:
            source, function, arguments = channel.receive()
            for reply in _answer(source, function, arguments):
                channel.send(reply)
    os._exit(0)


def _answer(source: str | Path, function: Callable[..., Any], arguments: tuple[object, ...]) -> Iterator[object]:
    yield "started", None
    try:
        result = function(*arguments)
        for item in result if inspect.isgenerator(result) else [result]:
            yield "item", item
    except (ValidatorError, ImportError) as error:
        yield "error", error
    except Exception as error:  # noqa: BLE001 - a malformed file can raise anything from a parser
        # The exception's own text may quote the file, so it stays out of the cause, which the report prints.
        cause = f"The reader failed on this file ({type(error).__name__})."
        yield "error", ScanError(source, cause, f"{_RESCAN} The reader said: {error}")
    else:
        yield "done", None
