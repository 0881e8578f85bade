"""A bag is one slide's tile features. It is checked and summarised once, and read again by whoever needs the tiles."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.errors import ScanError
from validator.features.layouts import AGAIN, Stored, opened
from validator.features.own_format import CHECKSUM, HEADER, Header, checksum
from validator.features.tile_sizes import TileSize
from validator.profile import Tiling

MAX_TILES = 1_000_000
MAX_WIDTH = 65_536
BLOCK_BYTES = 4 << 20


@dataclass(frozen=True, eq=False)
class Bag:
    """`sha256` is that of the values as float32, so copies match whatever their file format.

    `fingerprint`, `tiling`, `header` and `probes` are known for this product's own files alone.
    """

    path: Path
    n_tiles: int
    width: int
    mean: NDArray[np.float64] = field(repr=False)
    sha256: str
    tool: str
    encoder_name: str | None = None
    fingerprint: str | None = None
    tiling: Tiling | None = None
    header: Header | None = field(default=None, repr=False)
    probes: NDArray[np.float32] | None = field(default=None, repr=False)
    slide_level: bool = False  # the file holds one vector, and no rows of tiles
    tile_size: TileSize | None = None

    @property
    def precision(self) -> str | None:
        return self.header.origin.precision if self.header else None


def inspect_bag(path: Path) -> Bag:
    """Read a whole feature file in bounded memory. One that is empty, non-finite or damaged is a `ScanError`."""
    with opened(path) as stored:
        n_tiles, width = _shape(stored, path)
        digest, total = hashlib.sha256(), np.zeros(width)
        step = BLOCK_BYTES // (4 * width)
        for start in range(0, n_tiles, step):
            block = stored.rows(slice(start, start + step))
            digest.update(block.data)
            with np.errstate(invalid="ignore"):
                total += block.sum(axis=0, dtype=np.float64)
        sha256, slide_level = digest.hexdigest(), stored.slide_level
        probes = _verified_probes(stored, sha256, path) if stored.header else None
    if not np.isfinite(total).all():
        raise ScanError(
            path,
            "The features hold values that are not finite (NaN or infinity).",
            "Extract this slide again; if half precision overflowed, use float32.",
        )
    origin = stored.header.origin if stored.header else None
    fingerprint, tiling = (origin.fingerprint, origin.tiling) if origin else (None, None)
    mean = total / n_tiles
    made = (stored.tool, stored.encoder_name, fingerprint, tiling, stored.header, probes)
    return Bag(path, n_tiles, width, mean, sha256, *made, slide_level=slide_level, tile_size=stored.tile_size)


def read_features(path: Path) -> NDArray[np.float32]:
    """Return all the features of a file, (n_tiles, width)."""
    with opened(path) as stored:
        _shape(stored, path)
        return np.require(stored.rows(slice(None)), requirements="W")


def read_coords(path: Path, *, micrometres: bool = False) -> NDArray[np.float64] | None:
    """Return each tile's place, (n_tiles, 2), as the file has it or in micrometres; None if it cannot be known."""
    with opened(path) as stored:
        n_tiles, _ = _shape(stored, path)
        known = stored.coords is not None and stored.coords.shape == (n_tiles, 2)
        unit = stored.coords_um if micrometres else 1
        return np.asarray(stored.coords[:], np.float64) * unit if known and unit else None


def sample_features(path: Path, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return the features of `count` different tiles, or of all where there are fewer, in the file's order."""
    with opened(path) as stored:
        n_tiles, _ = _shape(stored, path)
        return stored.rows(np.sort(rng.choice(n_tiles, min(count, n_tiles), replace=False)))


def _shape(stored: Stored, path: Path) -> tuple[int, int]:
    shape = stored.values.shape
    if shape is None or 0 in shape:
        raise ScanError(
            path, "The feature file is empty: it holds no tiles.", "Check that tissue was found on this slide."
        )
    if stored.slide_level:
        shape = (1, *shape)
    if len(shape) != 2:
        raise ScanError(
            path,
            f"The features have shape {tuple(shape)}, not (tiles, width).",
            "Give one row for each tile, or one vector for the slide.",
        )
    if stored.values.dtype.kind != "f":
        raise ScanError(path, "The features are not floating-point numbers.", "Give the encoder's output as it is.")
    if shape[0] > MAX_TILES:
        raise ScanError(path, f"The file has {shape[0]:,} tiles; the limit is {MAX_TILES:,}.", "Use larger tiles.")
    if shape[1] > MAX_WIDTH:
        raise ScanError(
            path, f"The features are {shape[1]:,} wide; the limit is {MAX_WIDTH:,}.", "Give one row for each tile."
        )
    return int(shape[0]), int(shape[1])


def _verified_probes(stored: Stored, sha256: str, path: Path) -> NDArray[np.float32]:
    assert stored.file is not None
    coords, probes, attributes = stored.file["coords"], stored.file["probes"], stored.file.attrs
    bounded = coords.size <= 2 * MAX_TILES and probes.size <= 64 * MAX_WIDTH
    if not bounded or attributes[CHECKSUM] != checksum(attributes[HEADER], sha256, coords[()], probes[()]):
        raise ScanError(
            path,
            "The feature file was damaged or changed after it was written.",
            f'{AGAIN} If it was edited on purpose, delete its "{HEADER}" attribute.',
        )
    return np.asarray(probes[()], np.float32)
