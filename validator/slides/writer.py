"""Writing Aperio-style pyramids, for the demo, the tests and the benchmarks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile

from validator.slides.pixels import Pixels

TILE_PX = 256
SMALLEST_LEVEL_PX = 1024

EncodedLevel = tuple[int, int, Iterable[bytes]]
"""Width, height, and the level's JPEG tiles row by row."""


def write_slide(
    path: Path,
    pixels: Pixels,
    mpp: float,
    quality: int = 90,
    *,
    model: str | None = None,
    serial: str | None = None,
    icc_profile: bytes | None = None,
    pyramid: bool = True,
) -> None:
    """Write (height, width, 3) pixels as a slide that OpenSlide opens as Aperio's, each level a quarter of the last."""
    images = [pixels]
    while pyramid and max(images[-1].shape) > SMALLEST_LEVEL_PX and min(images[-1].shape[:2]) >= 4:
        height, width, _ = images[-1].shape
        whole = images[-1][: height - height % 4, : width - width % 4]
        images.append(np.asarray(cv2.resize(whole, (width // 4, height // 4), interpolation=cv2.INTER_AREA)))
    levels = [(image.shape[1], image.shape[0], _encoded_tiles(image, quality)) for image in images]
    write_levels(path, levels, mpp, quality, model=model, serial=serial, icc_profile=icc_profile)


def write_levels(
    path: Path,
    levels: Sequence[EncodedLevel],
    mpp: float,
    quality: int,
    *,
    model: str | None = None,
    serial: str | None = None,
    icc_profile: bytes | None = None,
) -> None:
    """Write tiles made by `encode_tile`, one at a time, so that a slide may be larger than memory."""
    width, height, _ = levels[0]
    fields = {"MPP": mpp, "ScannerType": model, "ScanScope ID": serial}
    description = (
        f"Aperio Image Library v12.0.0\n{width}x{height} [0,0 {width}x{height}] ({TILE_PX}x{TILE_PX}) JPEG Q={quality}"
        + "".join(f"|{name} = {value}" for name, value in fields.items() if value is not None)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=width * height > 2**31) as tiff:
        for index, (level_width, level_height, tiles) in enumerate(levels):
            tiff.write(
                iter(tiles),
                shape=(level_height, level_width, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=description,
                iccprofile=None if index else icc_profile,
                metadata=None,
            )


def encode_tile(pixels: Pixels, quality: int) -> bytes:
    """Return one stored tile. A tile at the image's edge repeats its last pixels, as black would ring into them."""
    height, width, _ = pixels.shape
    padded = cv2.copyMakeBorder(pixels, 0, TILE_PX - height, 0, TILE_PX - width, cv2.BORDER_REPLICATE)
    return simplejpeg.encode_jpeg(padded, quality, colorsubsampling="420", fastdct=False)


def _encoded_tiles(image: Pixels, quality: int) -> Iterator[bytes]:
    for y in range(0, image.shape[0], TILE_PX):
        for x in range(0, image.shape[1], TILE_PX):
            yield encode_tile(image[y : y + TILE_PX, x : x + TILE_PX], quality)
