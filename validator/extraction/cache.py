"""The cache folder. Every file in it appears whole under a name that says how it was made, so runs may share it."""

import errno
import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from validator.errors import InputError
from validator.runtime.files import sha256_json, written_whole
from validator.slides import slide_files

_COARSEST_CLOCK_NS = 2 * 10**9


@dataclass(frozen=True)
class Stamp:
    """A slide's files as the file system describes them. It changes when one is replaced, even with its old date.

    It is `settled` once so much time has passed that another write could not get the same time stamp.
    """

    key: str
    size: int
    settled: bool


def stamp_of(slide: Path) -> Stamp | None:
    """Return None for a slide whose files cannot be listed; reading it will say why."""
    try:
        files = [(str(file.absolute()), file.stat()) for file in slide_files(slide)]
    except (OSError, InputError):
        return None
    key = sha256_json([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for name, stat in files])
    settled = all(abs(time.time_ns() - stat.st_ctime_ns) > _COARSEST_CLOCK_NS for _, stat in files)
    return Stamp(key, sum(stat.st_size for _, stat in files), settled)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a failed write into a message."""
    try:
        yield
    except OSError as error:
        full = error.errno in {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
        fix = "Free some space" if full else "Make it a folder that this user may write to"
        cause = f"{'The disk is full' if full else 'The folder cannot be written'} ({error.strerror or error})."
        raise InputError(folder, cause, f"{fix}, and run the same command again. Finished slides are kept.") from None


@dataclass(frozen=True)
class Cache:
    root: Path

    @property
    def lock_file(self) -> Path:
        return self.root / "in-use.lock"

    def features(self, slug: str, key: str) -> Path:
        return self.root / "features" / slug / f"{key}.h5"

    def feature_files(self, slug: str) -> Iterator[Path]:
        return (self.root / "features" / slug).glob("*.h5")

    def has_features(self, slug: str) -> bool:
        return any(self.feature_files(slug))

    def recall(self, folder: str, key: str) -> str | None:
        """Return a remembered text, unless it is missing or damaged."""
        try:
            checksum, _, text = (self.root / folder / key).read_bytes().decode().partition("\n")
        except (OSError, ValueError):
            return None
        return text if checksum == sha256_json([key, text]) else None

    def remember(self, folder: str, key: str, text: str) -> None:
        with writing_to(self.root), written_whole(self.root / folder / key) as scratch:
            scratch.write_bytes(f"{sha256_json([key, text])}\n{text}".encode())

    @contextmanager
    def in_use(self, *beside: Path) -> Iterator[None]:
        """Mark the cache as used by a live run, clearing away what dead ones left half written.

        Every run holds a shared lock, which the kernel drops with the process. So a run that can get the exclusive
        lock is alone, and any scratch file is stale. Whoever writes in the cache must be inside this; it may nest.
        `beside` are the folders of sealed records, which are cleared too.
        """
        with writing_to(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            lock = self.lock_file.open("a+")
        with lock:
            self._sweep_if_alone(lock.fileno(), beside)
            with suppress(OSError):  # a file system without locks is never swept
                fcntl.flock(lock, fcntl.LOCK_SH)
            yield
            self._sweep_if_alone(lock.fileno(), beside)

    def _sweep_if_alone(self, lock: int, beside: tuple[Path, ...]) -> None:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for scratch in self.root.rglob(".*.partial"):
                scratch.unlink()
            for folder in beside:
                for scratch in folder.glob(".*.partial"):
                    shutil.rmtree(scratch)
