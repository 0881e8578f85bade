"""Generated H&E-like slides of a real slide's size and JPEG density, written in seconds and in little memory.

python -m benchmarks.generated_slides OUT.svs --size 100000
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from validator.slides.writer import SMALLEST_LEVEL_PX, TILE_PX, encode_tile, write_levels

TISSUE_KINDS, GLASS_KINDS = 48, 4
GLASS = np.array([243, 242, 244], np.float32)
HAEMATOXYLIN, EOSIN = np.array([0.65, 0.85, 0.35], np.float32), np.array([0.10, 0.75, 0.35], np.float32)


def generate_slide(
    path: Path,
    size_px: int = 32_000,
    *,
    tissue_share: float = 0.3,
    mpp: float = 0.25,
    quality: int = 90,
    seed: int = 0,
    pyramid: bool = True,
) -> Path:
    """Write a square slide whose stored tiles are drawn from a small pool, laid out as islands of tissue on glass."""
    rng = np.random.default_rng(seed)
    pool = tile_pool(rng)
    layout = islands(rng, -(-size_px // TILE_PX), tissue_share)
    encoded = [encode_tile(tile, quality) for tile in pool]
    levels = [(size_px, size_px, (encoded[kind] for kind in layout.flat))]
    factor = 1
    while pyramid and size_px // factor > SMALLEST_LEVEL_PX and factor < TILE_PX:
        factor *= 4
        levels.append((size_px // factor, size_px // factor, _lower_level(pool, layout, factor, size_px, quality)))
    write_levels(path, levels, mpp, quality)
    return path


def tile_pool(rng: np.random.Generator) -> np.ndarray:
    return np.stack([_tile(rng, tissue=kind < TISSUE_KINDS) for kind in range(TISSUE_KINDS + GLASS_KINDS)])


def _noise(rng: np.random.Generator, sigma: float, size: int = TILE_PX) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal((size, size), np.float32), (0, 0), sigma)
    return (noise - noise.mean()) / noise.std()


def _tile(rng: np.random.Generator, tissue: bool) -> np.ndarray:
    light = np.broadcast_to(GLASS, (TILE_PX, TILE_PX, 3))
    if tissue:
        nuclei = np.clip(3 * (_noise(rng, 8) - 0.9), 0, 1) * (1.3 + 0.3 * _noise(rng, 1.5))
        stroma = np.clip(0.6 + 0.25 * _noise(rng, 5) + 0.12 * _noise(rng, 1.3), 0, None)
        light = light * np.exp(-nuclei[..., None] * HAEMATOXYLIN - stroma[..., None] * EOSIN)
    return np.clip(light + rng.normal(0, 1.5, light.shape), 0, 255).astype(np.uint8)


def islands(rng: np.random.Generator, side: int, tissue_share: float) -> np.ndarray:
    """Return the pool's index for each stored tile."""
    height = cv2.resize(_noise(rng, 4, 48), (side, side), interpolation=cv2.INTER_CUBIC)
    tissue = height >= np.quantile(height, 1 - tissue_share)
    return np.where(
        tissue,
        rng.integers(TISSUE_KINDS, size=tissue.shape),
        TISSUE_KINDS + rng.integers(GLASS_KINDS, size=tissue.shape),
    )


def _lower_level(pool: np.ndarray, layout: np.ndarray, factor: int, size_px: int, quality: int) -> Iterator[bytes]:
    side = TILE_PX // factor
    small = np.stack([cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA) for tile in pool])
    count = -(-(size_px // factor) // TILE_PX)
    for row in range(0, count * factor, factor):
        for column in range(0, count * factor, factor):
            kinds = layout[row : row + factor, column : column + factor]
            yield encode_tile(small[kinds].swapaxes(1, 2).reshape(len(kinds) * side, -1, 3), quality)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=32_000, help="pixels a side")
    parser.add_argument("--tissue-share", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-pyramid", action="store_true")
    options = parser.parse_args()
    generate_slide(
        options.out, options.size, tissue_share=options.tissue_share, seed=options.seed, pyramid=not options.no_pyramid
    )
