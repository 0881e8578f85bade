"""A quick look at a slide before any encoder runs: is it usable, where is its tissue, and which tiles does it give?"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from pydantic import ConfigDict

from validator.errors import ScanError
from validator.profile import Tiling
from validator.slides.faults import Fault
from validator.slides.glass import find_filling
from validator.slides.metadata import Description, Mpp
from validator.slides.overview import Overview, spread, tile_under
from validator.slides.pixels import Colour, Mask, Pixels, eroded, from_png, grey, grown, sample, shrunk, to_png
from validator.slides.reader import Slide, open_slide
from validator.slides.source import Source
from validator.slides.tissue import SEGMENTATION_MPP, Segmentation, segment
from validator.yamlfile import Strict

MAX_ENLARGEMENT = 1.4
MAX_TILES = 1_000_000
MAX_GRID_CELLS = 25_000_000
LARGEST_GLASS_MM2 = 52 * 76
MAX_OVERVIEW_PX = 32_000_000
PREVIEW_PX = 384
SHARE_STEPS = 15
MOST_INK = 0.1
QUARTER_OF_WHITE = 70  # with room for the overshoot of JPEG
# Tiles are ordered in upright bands this wide, so the decoded tiles held between rows do not grow with the slide.
BAND_PX = 16_384

PEN = "Pen marks were left out."
NO_GLASS = "No bare glass was seen, so tissue was told from a standard white."
FAINT = "The staining is faint."
FILLED = "Areas of pure black were taken as not scanned."

SAMPLED_TILES, SAMPLED_TILE_PX = 400, 400 * 256**2
EDGE_PX = 2
LOST_TISSUE_PX = 8
HOLE_RIM_IN_TISSUE = 0.7


class Survey(Strict):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    description: Description
    tissue_mm2: float
    n_tiles: int
    enlarged: bool
    width_mm: float
    height_mm: float
    tile_px: tuple[int, int]
    """The width and height of a tile in the slide's own pixels."""
    glass: Colour
    preview_jpeg: bytes
    mask_png: bytes
    """White where the preview shows tissue."""
    scanned_png: bytes
    """White where the preview was scanned."""
    grid_png: bytes
    """One pixel per place on the grid: 0 where no tile is taken, else its share of solid tissue in fifteenths."""
    black_filling: bool = False
    """Whether pure black stands for what was not scanned."""

    def tissue_shares(self) -> NDArray[np.floating]:
        """Return (rows, columns) of the grid: the share of solid tissue in each tile that is taken, else 0."""
        return from_png(self.grid_png) / SHARE_STEPS

    def positions(self) -> NDArray[np.int64]:
        """Return (n_tiles, 2): each tile's x and y as `Slide.read` takes them, in the order of `tile_batches`."""
        rows, columns = np.nonzero(from_png(self.grid_png))
        positions = np.stack([columns, rows], axis=1).astype(np.int64) * self.tile_px
        return positions[np.argsort(positions[:, 0] // BAND_PX, kind="stable")]


def native_size(mpp: Mpp, tiling: Tiling) -> tuple[int, int]:
    return round(tiling.size_px * tiling.mpp / mpp[0]), round(tiling.size_px * tiling.mpp / mpp[1])


def survey(path: Path, tiling: Tiling, mpp: float | None = None) -> Survey:
    """Return the slide's tissue and tiles, or raise ScanError with the reason why it cannot be used."""
    with open_slide(path, mpp) as slide:
        description = slide.description
        _check_grid(slide, tiling)
        if tiling.colour == "icc":
            slide.to_srgb(np.zeros((1, 1, 3), np.uint8))
        width_um, height_um = description.width_px * description.mpp[0], description.height_px * description.mpp[1]
        overview = slide.overview_with_gaps(max(SEGMENTATION_MPP, (width_um * height_um / MAX_OVERVIEW_PX) ** 0.5))
        if not overview.scanned.any() and not overview.damaged.any():
            raise Fault.TRANSPARENT.error(path)
        filling = find_filling(overview.pixels, overview.scanned)
        shown = overview if filling is None else replace(overview, scanned=overview.scanned & ~filling)
        found = segment(shown.pixels, shown.scanned)
        _check_light(path, overview, shown, found.has_glass)
        _check_colour_space(path, shown, found.has_glass)
        _check_tiles(slide.source, overview, found.solid)
        overview = shown
        preview = _preview(slide, overview, found.glass)
    tile_px = native_size(description.mpp, tiling)
    grid = _grid(found, description, tile_px, tiling.min_tissue)
    n_tiles = int(np.count_nonzero(grid))
    if n_tiles == 0:
        raise Fault.BLANK.error(path)
    if n_tiles > MAX_TILES:
        raise Fault.TOO_MANY_TILES.error(path, MAX_TILES)
    _check_has_colour(path, overview, found.tissue)
    facts = {PEN: found.ink.any(), NO_GLASS: not found.has_glass, FAINT: found.faint, FILLED: filling is not None}
    notes = [note for note, holds in facts.items() if holds]
    return Survey(
        description=description.model_copy(update={"notes": (*description.notes, *notes)}),
        tissue_mm2=np.count_nonzero(found.tissue) / found.tissue.size * width_um * height_um / 1e6,
        n_tiles=n_tiles,
        enlarged=min(tile_px) < tiling.size_px,
        width_mm=width_um / 1000,
        height_mm=height_um / 1000,
        tile_px=tile_px,
        glass=found.glass,
        preview_jpeg=simplejpeg.encode_jpeg(preview, 75, colorsubsampling="420"),
        mask_png=_mask_png(found.tissue, preview),
        scanned_png=_mask_png(overview.scanned, preview),
        grid_png=to_png(grid),
        black_filling=filling is not None,
    )


def _check_grid(slide: Slide, tiling: Tiling) -> None:
    description = slide.description
    coarsest = MAX_ENLARGEMENT * tiling.mpp
    if max(description.mpp) > coarsest + 1e-9:
        raise Fault.TOO_COARSE.error(slide.path, max(description.mpp), tiling.mpp, coarsest)
    width, height = native_size(description.mpp, tiling)
    cells = (description.width_px // width) * (description.height_px // height)
    if cells == 0:
        raise Fault.TOO_SMALL.error(slide.path, description.width_px, description.height_px)
    # Counting the tissue would take minutes here, and could hardly bring the slide within the limit.
    area_mm2 = cells * (tiling.size_px * tiling.mpp / 1000) ** 2
    if cells > MAX_GRID_CELLS or (cells > MAX_TILES and area_mm2 > LARGEST_GLASS_MM2):
        raise Fault.TOO_MANY_TILES.error(slide.path, MAX_TILES)


def _grid(found: Segmentation, description: Description, tile_px: tuple[int, int], min_tissue: float) -> Pixels:
    """Return the content of `Survey.grid_png`. A tile that would reach past the image's edge is not taken."""
    height, width = found.tissue.shape
    xs = np.arange(description.width_px // tile_px[0] + 1) * tile_px[0] * width / description.width_px
    ys = np.arange(description.height_px // tile_px[1] + 1) * tile_px[1] * height / description.height_px
    taken = _shares(found.tissue, xs, ys) >= min_tissue - 1e-6
    if found.ink.any():
        taken &= _shares(found.ink, xs, ys) <= MOST_INK
    return np.where(taken, np.maximum(np.rint(_shares(found.solid, xs, ys) * SHARE_STEPS), 1), 0).astype(np.uint8)


def _shares(mask: Mask, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Return the exact share of the mask in each cell between edges that fall anywhere among its pixels."""
    sums = cv2.integral(mask.view(np.uint8))
    for edges in (ys, xs):
        before = np.minimum(edges.astype(int), len(sums) - 2)
        beyond = (edges - before)[:, None]
        sums = np.diff(sums[before] * (1 - beyond) + sums[before + 1] * beyond, axis=0).T / (edges[1] - edges[0])
    return sums


def _preview(slide: Slide, overview: Overview, glass: Colour) -> Pixels:
    height, width = overview.scanned.shape
    scale = PREVIEW_PX / max(width, height)
    if scale > 1:
        # A small slide is read again, finer. That may meet damage under the glass, which excludes nothing.
        with suppress(ScanError):
            return slide.overview(SEGMENTATION_MPP / scale, glass)
    pixels = overview.filled(glass)
    return shrunk(pixels, max(round(width * scale), 1), max(round(height * scale), 1))


def _mask_png(mask: Mask, preview: Pixels) -> bytes:
    height, width, _ = preview.shape
    method = cv2.INTER_AREA if width < mask.shape[1] else cv2.INTER_LINEAR
    return to_png(grey(cv2.resize(grey(mask), (width, height), interpolation=method) > 127))


def _check_light(path: Path, whole: Overview, shown: Overview, has_glass: bool) -> None:
    """Refuse fluorescence, and values that fill only the lower bits. `shown` leaves out what may be black filling."""
    colours, lit = (sample(one.pixels, one.scanned) for one in (whole, shown))
    if has_glass or not len(colours):
        return
    dark = np.mean(colours.max(axis=1) < 24) > 0.2 and np.mean(colours.min(axis=1) > 130) < 0.02
    # A stain lets some of every colour through, whereas a dye shines in one.
    stained = len(lit) > 0 and np.median(lit.min(axis=1)) > QUARTER_OF_WHITE
    if dark and not stained:
        raise Fault.DARK.error(path)
    if colours.max() <= QUARTER_OF_WHITE:
        raise Fault.DIM.error(path)


def _check_colour_space(path: Path, overview: Overview, has_glass: bool) -> None:
    """Refuse a wrong colour space that no marker gave away, whose grey can pass for glass."""
    colours = sample(overview.pixels, overview.scanned).astype(int)
    if not len(colours):
        return
    red, green, blue = colours.T
    # White has no chroma, so as YCbCr its last two channels are 128; read the other way it turns magenta.
    # With no white in view, all the contrast is in the first channel, whereas the stains put most into green.
    luma_first = np.mean((red > 190) & (blue < 140)) > 0.1 or red.std() > 2 * green.std() + 4
    glass_as_luma = np.mean((red > 190) & (abs(green - 128) < 8) & (abs(blue - 128) < 8)) > 0.1
    if glass_as_luma and np.mean(colours.min(axis=1) > 180) < 0.005:
        raise Fault.MISLABELLED.error(path, "RGB", "YCbCr")
    if luma_first and np.mean((abs(green - 135) < 16) & (abs(blue - 140) < 28)) > 0.9:
        raise Fault.MISLABELLED.error(path, "RGB", "YCbCr")
    if not has_glass and np.mean((red > 250) & (blue > 250) & (green < 150)) > 0.1:
        raise Fault.MISLABELLED.error(path, "YCbCr", "RGB")


def _check_has_colour(path: Path, overview: Overview, tissue: Mask) -> None:
    """Refuse grey that is stored as three equal channels."""
    colours = sample(overview.pixels, tissue)
    if len(colours) and np.ptp(colours, axis=1).max() <= 2:
        raise Fault.GREYSCALE.error(path)


def _check_tiles(source: Source, overview: Overview, tissue: Mask) -> None:
    """Refuse a slide with a tile missing under its tissue, or a damaged one among a sample. Extraction checks all."""
    if overview.damaged.any() and (grown(overview.damaged, EDGE_PX) & tissue).any():
        raise Fault.DAMAGED_TILE.error(source.path)
    height, width = tissue.shape
    gaps = ~overview.scanned
    if level := source.finest:
        inside = eroded(tissue, EDGE_PX)
        if not level.present.all():
            absent = spread(level, ~level.present, width, height)
            # With no lower level to show what was there, tissue that runs right up to the gap must tell.
            lost = eroded(absent, EDGE_PX) if len(source.levels) > 1 else grown(absent, 2 * EDGE_PX)
            if np.count_nonzero(lost & inside) >= LOST_TISSUE_PX:
                raise Fault.MISSING_TILE.error(source.path)
            gaps |= absent
        rows, columns = tile_under(level, width, height)
        by_row = np.logical_or.reduceat(inside, np.unique(rows, return_index=True)[1], axis=0)
        under = np.argwhere(np.logical_or.reduceat(by_row, np.unique(columns, return_index=True)[1], axis=1))
        places = np.stack([np.unique(rows)[under[:, 0]], np.unique(columns)[under[:, 1]]], axis=1)
        sampled = min(SAMPLED_TILES, SAMPLED_TILE_PX // (level.tile_width * level.tile_height) + 1)
        for row, column in places[:: len(places) // sampled + 1].tolist():
            if level.lengths[row, column] and not level.is_sound(source.files[level.path], row, column):
                raise Fault.DAMAGED_TILE.error(source.path)
    source.check_loose(SAMPLED_TILES)
    if gaps.any() and _has_hole_in_tissue(gaps, tissue):
        raise Fault.MISSING_TILE.error(source.path)


def _has_hole_in_tissue(gaps: Mask, tissue: Mask) -> bool:
    """Say whether tissue surrounds a gap that is in every level. A scanner leaves out glass, and with a margin."""
    gaps = grown(eroded(gaps, EDGE_PX), EDGE_PX)  # Not the hairline seams between a camera's fields.
    around = grown(gaps, 2 * EDGE_PX)
    count, labels = cv2.connectedComponents(around.view(np.uint8))
    rim = around & ~grown(gaps, EDGE_PX)
    area = np.bincount(labels[gaps], minlength=count)
    rim_px = np.bincount(labels[rim], minlength=count)
    rim_in_tissue = np.bincount(labels[rim & tissue], minlength=count)
    # A gap as large as the tissue is the outside of a region that the operator drew.
    holes = (area >= 4 * LOST_TISSUE_PX) & (area < np.count_nonzero(tissue) / 2)
    return bool((holes & (rim_in_tissue > HOLE_RIM_IN_TISSUE * rim_px)).any())
