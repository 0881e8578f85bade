"""Faults that show only once the pixels are seen: wrong colours, and tiles lost or damaged under the tissue."""

from pathlib import Path

import cv2
import numpy as np

from validator.slides.faults import Fault
from validator.slides.overview import Overview, spread, tile_under
from validator.slides.pixels import Mask, eroded, grown, sample
from validator.slides.source import Source

SAMPLED_TILES = 400
EDGE_PX = 2
LOST_TISSUE_PX = 8
HOLE_RIM_IN_TISSUE = 0.7


def check_background(path: Path, overview: Overview, has_glass: bool) -> None:
    """Refuse fluorescence, and a wrong colour space that no marker gave away, whose grey can pass for glass."""
    colours = sample(overview.pixels, overview.scanned).astype(int)
    if not len(colours):
        return
    red, green, blue = colours.T
    if not has_glass and np.mean(colours.max(axis=1) < 24) > 0.2 and np.mean(colours.min(axis=1) > 130) < 0.02:
        raise Fault.DARK.error(path)
    # White has no chroma, so as YCbCr its last two channels are 128; read the other way it turns magenta.
    # With no white in view, all the contrast is in the first channel, whereas the stains put most into green.
    luma_first = np.mean((red > 190) & (blue < 140)) > 0.1 or red.std() > 2 * green.std() + 4
    if luma_first and np.mean((abs(green - 135) < 16) & (abs(blue - 140) < 28)) > 0.9:
        raise Fault.MISLABELLED.error(path, "RGB", "YCbCr")
    if not has_glass and np.mean((red > 250) & (blue > 250) & (green < 150)) > 0.1:
        raise Fault.MISLABELLED.error(path, "YCbCr", "RGB")


def check_has_colour(path: Path, overview: Overview, tissue: Mask) -> None:
    """Refuse grey that is stored as three equal channels."""
    colours = sample(overview.pixels, tissue)
    if len(colours) and np.ptp(colours, axis=1).max() <= 2:
        raise Fault.GREYSCALE.error(path)


def check_tiles(source: Source, overview: Overview, tissue: Mask) -> None:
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
        for row, column in places[:: len(places) // SAMPLED_TILES + 1].tolist():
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
