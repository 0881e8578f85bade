"""An open slide: checked, described, and read by the fast path where that gives OpenSlide's very pixels."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import openslide
from PIL import Image, ImageCms

from validator.errors import ScanError
from validator.slides.faults import Fault
from validator.slides.formats import format_of, own_properties, why_not_opened
from validator.slides.formats.base import Properties, Size
from validator.slides.metadata import Description, Metadata, read_metadata, resolve
from validator.slides.overview import Overview, read_overview
from validator.slides.pixels import WHITE, Colour, Pixels
from validator.slides.source import Source

LARGEST_SIDE_MM = 300
NO_STRICT_CHECK = "The stored tiles could not be checked strictly for damage."


class Slide:
    """Positions are level-0 pixels from `origin`, the corner of the scanned area. Threads may share a slide."""

    def __init__(self, source: Source, description: Description, icc_profile: bytes | None) -> None:
        self.path = source.path
        self.origin = source.origin
        self.source = source
        self.description = description
        self._icc_profile = icc_profile

    def read(self, x: int, y: int, width: int, height: int, fill: Colour = WHITE) -> Pixels:
        """Return (height, width, 3) raw pixels, with `fill` wherever nothing was scanned."""
        pixels = np.empty((1, height, width, 3), np.uint8)
        self.source.read_run(pixels, int(x), int(y), fill, {})
        return pixels[0]

    def overview(self, mpp: float, fill: Colour = WHITE) -> Pixels:
        """Return the whole scanned area with square pixels of `mpp` µm. Only the result is ever held in memory."""
        return self.overview_with_gaps(mpp).filled(fill)

    def overview_with_gaps(self, mpp: float) -> Overview:
        (width, height), (mpp_x, mpp_y) = self.source.size, self.description.mpp
        return read_overview(self.source, max(round(width * mpp_x / mpp), 1), max(round(height * mpp_y / mpp), 1))

    def to_srgb(self, tile: Pixels) -> Pixels:
        """Return the tile converted from the embedded ICC profile to sRGB; unchanged if the slide has none."""
        if self._to_srgb is None:
            return tile
        return np.array(self._to_srgb.apply(Image.fromarray(tile)))

    @cached_property
    def _to_srgb(self) -> ImageCms.ImageCmsTransform | None:
        if self._icc_profile is None:
            return None
        try:
            profile = ImageCms.ImageCmsProfile(io.BytesIO(self._icc_profile))
            intent = ImageCms.Intent(ImageCms.getDefaultIntent(profile))
            # Without its one-pixel cache, a transform may be shared by threads.
            return ImageCms.buildTransform(
                profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", intent, ImageCms.Flags.NOCACHE
            )
        except (OSError, ValueError, ImageCms.PyCMSError):
            raise Fault.BAD_PROFILE.error(self.path) from None


@contextmanager
def open_slide(path: Path, mpp: float | None = None, *, fast: bool = True) -> Iterator[Slide]:
    """Open a slide, or raise ScanError. `mpp` overrides the file's; `fast=False` reads through OpenSlide alone."""
    path = Path(path)
    with ExitStack() as stack:
        native, properties = stack.enter_context(_opened(path))
        origin, size = _scanned_area(properties)
        storage = format_of(properties).inspect(path, properties, size)
        resolution, notes = resolve(path, properties, size, mpp)
        width_mm, height_mm = size[0] * resolution[0] / 1000, size[1] * resolution[1] / 1000
        if max(width_mm, height_mm) > LARGEST_SIDE_MM:
            raise Fault.TOO_LARGE.error(path, width_mm, height_mm)
        files = {file: os.open(file, os.O_RDONLY) for file in {level.path for level in storage.levels}}
        for descriptor in files.values():
            stack.callback(os.close, descriptor)
        source = Source(path, native, properties, origin, size, storage, files, fast=fast)
        description = Description(
            **read_metadata(path, properties, size).model_dump(exclude={"mpp"}),
            mpp=resolution,
            mpp_overridden=mpp is not None,
            compression=storage.compression,
            jpeg_quality=storage.jpeg_quality,
            notes=(*notes, *storage.notes, *([] if source.checks_damage else [NO_STRICT_CHECK])),
        )
        yield Slide(source, description, _icc_profile(path, native) if native else storage.icc_profile)


def describe(path: Path) -> Metadata:
    """Return what the file says of itself, without reading pixels. `mpp` is None where it cannot be trusted."""
    with _opened(path) as (_, properties):
        _, size = _scanned_area(properties)
    metadata = read_metadata(path, properties, size)
    try:
        return metadata.model_copy(update={"mpp": resolve(path, properties, size, None)[0]})
    except ScanError:
        return metadata


@contextmanager
def _opened(path: Path) -> Iterator[tuple[openslide.OpenSlide | None, Properties]]:
    """Yield OpenSlide's handle, if it has one. `openslide.open_slide` would open a preview as a plain image."""
    try:
        native = openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        vendor = openslide.OpenSlide.detect_format(path)
        if not (properties := own_properties(path, vendor)):
            raise why_not_opened(path, vendor, str(error)) from None
    else:
        with native:
            # A name that is not UTF-8, as MIRAX files can have, is listed but cannot be looked up.
            listed = native.properties
            yield native, {name: value for name in listed if (value := listed.get(name)) is not None}
        return
    yield None, properties


def _scanned_area(properties: Properties) -> tuple[Size, Size]:
    if "openslide.bounds-x" not in properties or not format_of(properties).has_bounds:
        return (0, 0), (int(properties["openslide.level[0].width"]), int(properties["openslide.level[0].height"]))
    x, y, width, height = (int(properties[f"openslide.bounds-{name}"]) for name in ("x", "y", "width", "height"))
    return (x, y), (max(width, 1), max(height, 1))


def _icc_profile(path: Path, native: openslide.OpenSlide) -> bytes | None:
    try:
        return native.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")
    except openslide.OpenSlideError:
        raise Fault.DAMAGED.error(path) from None
