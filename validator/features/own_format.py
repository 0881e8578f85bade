"""Streaming features into an HDF5 file that appears whole or not at all."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from validator.profile import Tiling
from validator.runtime.files import written_whole
from validator.yamlfile import Strict

# Root attributes of the file.
HEADER = "validator"
CHECKSUM = "validator_checksum"

CHUNK_BYTES = 1 << 19


class Origin(Strict):
    """How the features were made."""

    encoder_name: str
    fingerprint: str
    tiling: Tiling
    precision: str
    slide_sha256: str
    cache_key: str


class Header(Strict):
    format: Literal[1]
    origin: Origin
    blurred_share: float


def checksum(header: bytes, features_sha256: str, coords: NDArray[np.int64], probes: NDArray[np.float32]) -> bytes:
    """Return the digest of all that a file holds. The header counts as stored, so later fields do not change it."""
    parts = (header, features_sha256.encode(), coords.astype("<i8").tobytes(), probes.astype("<f4").tobytes())
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()


class _Sink(io.FileIO):
    """Keeps a failed write from HDF5, which cannot close a file after one and may then crash the interpreter."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while len(rest) and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        if self.error:
            raise self.error


class BagWriter:
    def __init__(self, file: h5py.File, sink: _Sink, width: int, expected_tiles: int) -> None:
        rows = max(1, min(expected_tiles, CHUNK_BYTES // (4 * width)))
        self._file, self._sink = file, sink
        self._features = file.create_dataset(
            "features", (0, width), "<f4", maxshape=(None, width), chunks=(rows, width)
        )
        self._coords = [np.empty((0, 2), np.int64)]  # 16 bytes a tile
        self._digest = hashlib.sha256()
        self.blurred_share = 0.0

    def append(self, features: NDArray[np.float32], coords: NDArray[np.int64]) -> None:
        """Add (n, width) features and their (n, 2) level-0 corners, as x and y."""
        if not len(features):
            return
        values = np.ascontiguousarray(features, "<f4")
        start = len(self._features)
        self._features.resize(start + len(values), axis=0)
        self._features[start:] = values
        self._digest.update(values.data)
        self._coords.append(coords)
        self._sink.check()

    def _finish(self, origin: Origin, probes: NDArray[np.float32], tile_px: int | None) -> None:
        corners = np.concatenate(self._coords)
        coords = self._file.create_dataset("coords", data=corners, dtype="<i8")
        self._file.create_dataset("probes", data=probes, dtype="<f4")
        coords.attrs["patch_size"] = (
            origin.tiling.size_px
        )  # these two have TRIDENT's names, for tools that read its files
        if tile_px:
            coords.attrs["patch_size_level0"] = tile_px
        # Fixed-length strings lie in the object header, which HDF5 checksums; variable-length ones do not.
        header = Header(format=1, origin=origin, blurred_share=self.blurred_share).model_dump_json().encode()
        self._file.attrs[HEADER] = np.bytes_(header)
        self._file.attrs[CHECKSUM] = np.bytes_(checksum(header, self._digest.hexdigest(), corners, probes))


@contextmanager
def writing_bag(
    path: Path, origin: Origin, probes: NDArray[np.float32], *, expected_tiles: int, tile_px: int | None = None
) -> Iterator[BagWriter]:
    """Yield a writer for one slide's features. A full disk raises `OSError` and leaves nothing behind.

    `probes` is (devices, width): the fixed probe tile, as embedded by each device that made the features.
    """
    with written_whole(path) as scratch, _Sink(scratch, "w+") as sink:
        # From format 1.10 all metadata is checksummed, so that damage gives an error and not a wild pointer.
        with h5py.File(sink, "w", libver=("v110", "v110")) as file:
            writer = BagWriter(file, sink, probes.shape[1], expected_tiles)
            yield writer
            writer._finish(origin, probes, tile_px)
        sink.check()
