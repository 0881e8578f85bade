"""The cache of registered tiles and of what was computed from them. A file that is damaged is made again."""

import contextlib
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.runtime.files import sha256_json, written_whole

VERSION = 1
"""Changes whenever the same slides and settings would give other tiles or figures."""

Arrays = dict[str, NDArray]
_DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Store:
    cache: Path

    def path(self, *key: object) -> Path:
        return self.cache / "registration" / f"{sha256_json([VERSION, *key])}.npz"

    def arrays(self, compute: Callable[[], Arrays], *key: object) -> Arrays:
        path = self.path(*key)
        with contextlib.suppress(*_DAMAGED), path.open("rb") as file, np.load(file) as saved:
            return dict(saved)
        arrays = compute()
        with written_whole(path) as scratch, scratch.open("wb") as archive:
            np.savez(archive, allow_pickle=False, **arrays)
        return arrays
