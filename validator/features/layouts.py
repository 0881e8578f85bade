"""Finding the features in a file, whichever tool wrote it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from validator.errors import ScanError
from validator.features.own_format import HEADER, Header
from validator.features.tile_sizes import TileSize, of_stamp, of_trident

AGAIN = "Copy the file again, or extract this slide's features again."
TORCH_SUFFIXES = {".pt", ".pth"}


@dataclass(frozen=True)
class Stored:
    """An open feature file. `values` has `shape` and `dtype`, and gives arrays when sliced."""

    values: Any
    tool: str
    encoder_name: str | None = None
    file: h5py.File | None = None
    header: Header | None = None
    coords: Any = None
    coords_um: float | None = None  # micrometres in one unit of `coords`
    tile_size: TileSize | None = None

    @property
    def slide_level(self) -> bool:
        """A slide encoder gives one vector, which is read as a bag of one."""
        return len(self.values.shape) == 1

    def rows(self, which: slice | NDArray[np.int64]) -> NDArray[np.float32]:
        values = self.values[:][None] if self.slide_level else self.values
        # HDF5 takes seven times as long to select scattered rows at once, but then unpacks each chunk only once.
        singly = isinstance(which, np.ndarray) and isinstance(values, h5py.Dataset) and not values.compression
        with np.errstate(over="ignore"):  # too large for float32 becomes infinite, and is refused as that
            return np.ascontiguousarray([values[int(row)] for row in np.r_[which]] if singly else values[which], "<f4")


class _OnlyBatch:
    """Values saved as a batch of one, (1, tiles, width), without that axis."""

    def __init__(self, values: Any) -> None:
        self.values, self.shape, self.dtype = values, tuple(values.shape[1:]), values.dtype

    def __getitem__(self, which: Any) -> Any:
        return self.values[0, which]


def _unbatched(values: Any) -> Any:
    return _OnlyBatch(values) if len(values.shape or ()) == 3 and values.shape[0] == 1 else values


@contextmanager
def opened(path: Path) -> Iterator[Stored]:
    """Open a feature file. Whatever goes wrong with it, here or while it is read, is a `ScanError`."""
    try:
        if not path.is_file():
            raise ScanError(path, "The feature file is missing.", AGAIN)
        if not path.stat().st_size:
            raise ScanError(path, "The feature file is empty (0 bytes).", AGAIN)
        if path.suffix.lower() in TORCH_SUFFIXES:
            from validator.features.torch_files import load_torch_file

            values, tool = load_torch_file(path)
            yield Stored(_unbatched(values), tool, _named_by_folder(path), tile_size=of_trident({}, path))
        else:
            # Without HDF5's lock, which read-only and network mounts refuse, and without its cache, which would
            # read a whole chunk for one row.
            with path.open("rb"), h5py.File(path, "r", locking=False, rdcc_nbytes=0) as file:
                yield _in_hdf5(file, path)
    except PermissionError:
        raise ScanError(path, "The feature file may not be read.", "Give this user read permission.") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise ScanError(path, "The feature file is damaged, cut short or not an HDF5 file.", AGAIN) from error


def holds_only_coordinates(path: Path) -> bool:
    """Tell a file of the patching step, which TRIDENT and CLAM leave beside their features."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return "coords" in file and not {"features", "feats"} & set(file)
    except (OSError, KeyError, RuntimeError):
        return False


def _in_hdf5(file: h5py.File, path: Path) -> Stored:
    name = next((name for name in ("features", "feats") if file.get(name, getlink=True)), None)
    if name is None:
        raise ScanError(
            path,
            'The file has no dataset named "features" or "feats".',
            "Give the feature files; a file that holds only coordinates comes from the patching step before them.",
        )
    values = _dataset(file, name, path)
    if values.size and not values.id.get_storage_size():
        raise ScanError(path, "The features were declared but never written.", AGAIN)
    encoder, values = values.attrs.get("encoder"), _unbatched(values)
    coords = _dataset(file, "coords", path) if file.get("coords", getlink=True) else None
    patching, coords = ({}, None) if coords is None else (coords.attrs, _unbatched(coords))
    if coords is not None and len(coords.shape or ()) == len(values.shape or ()) == 2:
        vectors, tiles = values.shape[0], coords.shape[0]
        if vectors and vectors != tiles:
            raise ScanError(path, f"The file has {vectors:,} feature vectors for {tiles:,} tiles.", AGAIN)
    if HEADER in file.attrs:
        header = _own_header(file.attrs[HEADER], path)
        tiling, pixels = header.origin.tiling, patching.get("patch_size_level0")
        size = TileSize.of(tiling.size_px, tiling.mpp)
        unit = size.width_um / pixels if pixels else None
        return Stored(values, "validator", header.origin.encoder_name, file, header, coords, unit, size)
    if name == "feats":
        encoder = _word(file.attrs.get("encoder")) or _word(file.attrs.get("extractor"))  # a slide's, or its tiles'
        unit = 1.0 if _word(file.attrs.get("unit")) == "um" else None
        return Stored(values, "STAMP", encoder, coords=coords, coords_um=unit, tile_size=of_stamp(file.attrs))
    tool = "TRIDENT" if encoder is not None or "target_magnification" in patching else "CLAM"
    encoder = _word(encoder) or _named_by_folder(path)
    return Stored(values, tool, encoder, coords=coords, tile_size=of_trident(patching, path))


def _named_by_folder(path: Path) -> str | None:
    """TRIDENT names the encoder of its slide embeddings and .pt files only in their folder."""
    kind, _, name = path.parent.name.partition("features_")
    in_job = of_trident({}, path) is not None  # anyone might call a folder features_old
    return _word(name) if kind == "slide_" or (not kind and in_job) else None


def _dataset(file: h5py.File, name: str, path: Path) -> h5py.Dataset:
    dataset = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(dataset, h5py.Dataset) or dataset.is_virtual or dataset.external:
        raise ScanError(
            path, f'"{name}" is a group or a link, not data stored in the file.', "Save the values in the file itself."
        )
    return dataset


def _own_header(stored: bytes, path: Path) -> Header:
    fields = json.loads(stored)
    if fields["format"] > 1:
        raise ScanError(path, "A later release of this product wrote the feature file.", "Use that release.")
    return Header.model_validate(fields)


def _word(value: object) -> str | None:
    """Return an attribute that looks like a model's name. Free text and paths must not reach a report."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text if isinstance(text, str) and re.fullmatch(r"\w[\w.+-]{0,59}(/[\w.+-]{1,60})?", text) else None
