"""What runs in a reader process: all that touches a slide's bytes. It never imports torch."""

import hashlib
import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from validator.profile import Tiling
from validator.runtime.files import sha256_json
from validator.runtime.watch import LostInputError
from validator.slides import Slide, Survey, checked_digests, open_slide, slide_files, tile_batches
from validator.slides.colour_table import ColourTable

Tiles = tuple[NDArray[np.uint8], NDArray[np.int64]]  # (n, h, w, 3) pixels and (n, 2) level-0 corners
# What one of several threads reads at a time. Stored tiles on a part's edge are decoded twice.
PART_BYTES = 64 << 20
TIMED_TILES = 128


def patience_s(size: int) -> float:
    """Return how long a reader may be silent: two minutes, and time to go through the whole slide at 2 MB/s."""
    return 120 + size / 2e6


def content_sha256(path: Path, mpp: float | None = None) -> str:
    """Return what `sha256sum` gives for a slide of one file, and a digest of the files' digests for several.

    The same pass refuses a damaged slide, so tiles are read only after it.
    """
    try:
        digests = checked_digests(path, mpp)
    except OSError as error:
        raise LostInputError.of(path, error.strerror) from None
    return digests[0] if len(digests) == 1 else sha256_json(digests)


def read_tiles(
    path: Path,
    mpp: float | None,
    survey: Survey,
    tiling: Tiling,
    threads: int,
    colour: ColourTable | None = None,
    multiple: int = 1,
) -> Iterator[Tiles]:
    """Yield a slide's tissue tiles, in the same order whatever the number of threads, a `multiple` at a time."""
    with open_slide(path, mpp) as slide:
        if threads == 1:
            yield from _read_part(slide, survey, tiling, colour, (0, 1), multiple)
            return
        parts = math.ceil(survey.n_tiles * math.prod(survey.tile_px) * 3 / PART_BYTES)
        ahead: deque[Future[list[Tiles]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for part in range(parts):
                ahead.append(pool.submit(list, _read_part(slide, survey, tiling, colour, (part, parts), multiple)))
                if len(ahead) > threads:
                    yield from ahead.popleft().result()
            while ahead:
                yield from ahead.popleft().result()


def _read_part(
    slide: Slide, survey: Survey, tiling: Tiling, colour: ColourTable | None, part: tuple[int, int], multiple: int = 1
) -> Iterator[Tiles]:
    """Yield tiles at their native resolution, or under the ICC policy at their final size.

    The profile is applied after the resize, and both then happen here, for slides with and without a profile alike:
    a path taken by one scanner's files alone would show up as a scanner effect.
    """
    size = (tiling.size_px, tiling.size_px)
    for batch in tile_batches(slide, survey, tiling, part=part, checked=True, multiple=multiple):
        pixels = batch.pixels
        if tiling.colour == "icc":
            resized = (Image.fromarray(tile).resize(size, Image.Resampling.LANCZOS) for tile in pixels)
            pixels = np.stack([slide.to_srgb(np.asarray(tile)) for tile in resized])
        yield colour(pixels) if colour else pixels, batch.coords


def check_tiles(path: Path, mpp: float | None, survey: Survey, tiling: Tiling) -> Iterator[None]:
    """Read every tile and keep none."""
    with open_slide(path, mpp) as slide:
        for _ in tile_batches(slide, survey, tiling, checked=True):
            yield None


def time_reading(path: Path, mpp: float | None, survey: Survey, tiling: Tiling) -> tuple[float, float, float]:
    """Return the seconds to open a slide, to read one of its tiles, and to hash one of its bytes."""
    started, tiles = time.perf_counter(), 0
    with open_slide(path, mpp) as slide:
        opened = time.perf_counter()
        for pixels, _ in _read_part(slide, survey, tiling, None, (0, 1)):
            if (tiles := tiles + len(pixels)) >= TIMED_TILES:
                break
    read = time.perf_counter()
    with max(slide_files(path), key=lambda file: file.stat().st_size).open("rb") as file:
        hashlib.sha256(file.read(PART_BYTES))
        return opened - started, (read - opened) / tiles, (time.perf_counter() - read) / file.tell()
