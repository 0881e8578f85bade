"""Whether an encoder, as this product runs it, is the model that made a laboratory's own features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from validator.encoders import EncoderChoice
from validator.errors import InputError
from validator.extraction import tile_embedder
from validator.features import inspect_bag, read_coords
from validator.features.layouts import opened
from validator.profile import Tiling
from validator.runtime.subprocesses import Children
from validator.selftest.known_answers import Found
from validator.slides import open_slide
from validator.slides.pixels import Pixels

TILES, FEWEST_TILES = 12, 4
LARGEST_TILE_PX = 4096
# Of the distance between two tiles of the slide. docs/evidence.md has the figures behind it.
LIMIT = 0.15
# Pipelines shrink a tile in different ways, and that is no part of the model.
FILTERS = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.BOX)


@dataclass(frozen=True)
class Sample:
    """Some tiles at the slide's own resolution, and the laboratory's features of them."""

    tiles: list[Pixels]
    features: NDArray[np.float32]
    size_px: int | None  # what the laboratory shrank them to, where the file says


def read_sample(slide: Path, features: Path) -> Sample:
    bag, pixels, micrometres = inspect_bag(features), read_coords(features), read_coords(features, micrometres=True)
    if pixels is None or bag.n_tiles < FEWEST_TILES:
        cause = f"It does not hold the coordinates and features of {FEWEST_TILES} tiles or more."
        raise InputError(features, cause, "Give the .h5 file that TRIDENT, CLAM or STAMP wrote for this slide.")
    rows = np.unique(np.linspace(0, bag.n_tiles - 1, TILES).round().astype(int))
    with opened(features) as stored:
        theirs, side = stored.rows(rows), getattr(stored.coords, "attrs", {}).get("patch_size_level0")
    if bag.tool == "STAMP" and micrometres is not None and bag.tile_size:
        job = (micrometres[rows], bag.tile_size.width_um, True)
    else:
        # CLAM does not record the size. Its tiles touch, so it is the commonest step from one to the next.
        steps, counts = np.unique(np.abs(np.diff(pixels, axis=0)).max(axis=1), return_counts=True)
        job = (pixels[rows], float(side or steps[counts.argmax()]), False)
    with Children() as children:
        tiles = children.call(slide, _cut, slide, *job)
    return Sample(tiles, theirs, bag.tile_size.size_px if bag.tile_size else None)


def _cut(path: Path, corners: NDArray[np.float64], side: float, in_micrometres: bool) -> list[Pixels]:
    with open_slide(path) as slide:
        scale = 1 / slide.description.mpp[0] if in_micrometres else 1
        places, side_px = np.rint(corners * scale).astype(int) - slide.origin, round(side * scale)
        if not 0 < side_px <= LARGEST_TILE_PX or (places >= slide.source.size).any():
            cause = "The tiles of the feature file do not lie on this slide, or their size cannot be told."
            raise InputError(path, cause, "Give the slide that the features were made from.")
        return [slide.read(x, y, side_px, side_px) for x, y in places]


def same_model(sample: Sample, choice: EncoderChoice, device: str) -> Found:
    """Distances are Euclidean, since a head is not blind to the length of its features."""
    theirs, recipe = sample.features, choice.entry.input
    if theirs.shape[1] != choice.width:
        return (
            False,
            f"It is another model: it gives {choice.width:,} features, not {theirs.shape[1]:,}.",
        )
    gaps = np.linalg.norm(theirs[:, None] - theirs, axis=2)[np.triu_indices(len(theirs), 1)]
    apart, nearest = max(float(np.median(gaps)), 1e-12), np.inf
    # With tiles of the encoder's own size, the station's resize does nothing.
    embed = tile_embedder(choice, Tiling(size_px=recipe.resize), device)
    last = Image.Resampling[recipe.interpolation.upper()]
    for size in dict.fromkeys((sample.size_px or Tiling().size_px, recipe.resize)):
        for first in FILTERS:
            shrunk = (Image.fromarray(tile).resize((size, size), first) for tile in sample.tiles)
            ours = embed([np.asarray(image.resize((recipe.resize, recipe.resize), last)) for image in shrunk])
            nearest = min(nearest, float(np.median(np.linalg.norm(ours - theirs, axis=1))) / apart)
            if nearest <= LIMIT:
                return True, f"It is the same model. {_told(nearest, len(theirs))}"
    causes = "Compare the weights, the normalisation, the crop, the pooling, and the level that tiles are read from."
    return False, f"It is not shown to be the same model. {_told(nearest, len(theirs))} {causes}"


def _told(share: float, tiles: int) -> str:
    return f"On {tiles} tiles, features differ by {share:.1%} of the distance between two tiles (limit {LIMIT:.0%})."
