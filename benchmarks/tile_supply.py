"""CPU time per tile of each way to supply tiles, as ratios to a baseline and a floor measured in the same run.

    python -m benchmarks.tile_supply [--size 32000] [--rounds 3] [--slide FILE]

The baseline is OpenSlide's read_region per tile and Pillow's Lanczos. The floor is decoding, once each, the stored
JPEG tiles that the tiles touch. Every path is timed from opening the slide to its last tile.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import openslide
import simplejpeg
import torch
from PIL import Image

from benchmarks.generated_slides import generate_slide
from validator.extraction.pixels import resize
from validator.profile import Tiling
from validator.slides import Survey, open_slide, survey, tile_batches

TILING = Tiling()
COMPARED_TILES = 100


def baseline(path: Path, found: Survey) -> Iterator[np.ndarray]:
    with open_slide(path) as slide:
        corners = (found.positions() + slide.origin).tolist()
    with openslide.OpenSlide(path) as native:
        for x, y in corners:
            tile = native.read_region((x, y), 0, found.tile_px).convert("RGB")
            yield np.asarray(tile.resize((TILING.size_px, TILING.size_px), Image.Resampling.LANCZOS))


def supplied(path: Path, found: Survey, *, fast: bool, resized: bool, part=(0, 1)) -> Iterator[np.ndarray]:
    with open_slide(path, fast=fast) as slide:
        for batch in tile_batches(slide, found, TILING, part=part):
            if resized:
                tiles = resize(torch.from_numpy(batch.pixels).permute(0, 3, 1, 2), TILING.size_px)
                yield from tiles.permute(0, 2, 3, 1).numpy()
            else:
                yield from batch.pixels


def stored_streams(path: Path, found: Survey) -> list[bytes]:
    with open_slide(path) as slide:
        if not slide.source.fast:
            raise SystemExit("This slide has no fast path.")
        level = slide.source.finest
        places = {place for x, y in found.positions().tolist() for place in level.touched(x, y, *found.tile_px)}
        return [level.stream(slide.source.files[level.path], *place) for place in sorted(places)]


def drain(tiles: Iterator) -> None:
    for _ in tiles:
        pass


def least_time(ways: dict[str, Callable[[], None]], clock: Callable[[], float], rounds: int) -> dict[str, float]:
    """Time the ways in turn, so that a change in the machine's load falls on all of them."""
    seconds = dict.fromkeys(ways, np.inf)
    for _, (name, run) in itertools.product(range(rounds), ways.items()):
        start = clock()
        run()
        seconds[name] = min(seconds[name], clock() - start)
    return seconds


def in_threads(path: Path, found: Survey, count: int) -> None:
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(drain, [supplied(path, found, fast=True, resized=True, part=(i, count)) for i in range(count)]))


def mean_difference(path: Path, found: Survey, fast: bool) -> float:
    pairs = zip(baseline(path, found), supplied(path, found, fast=fast, resized=True), strict=True)
    return float(np.mean([np.abs(a.astype(int) - b).mean() for a, b in itertools.islice(pairs, COMPARED_TILES)]))


def measure(path: Path, rounds: int) -> None:
    found = survey(path, TILING)
    streams = stored_streams(path, found)
    cpu = least_time(
        {
            "Baseline": lambda: drain(baseline(path, found)),
            "Floor": lambda: drain(map(simplejpeg.decode_jpeg, streams)),
            "Fast path": lambda: drain(supplied(path, found, fast=True, resized=True)),
            "Fast path, resize left to a GPU": lambda: drain(supplied(path, found, fast=True, resized=False)),
            "OpenSlide in blocks": lambda: drain(supplied(path, found, fast=False, resized=True)),
        },
        time.process_time,
        rounds,
    )
    targets = ["", "", "4×; within 3×", "6×; within 1.5×", "1.3×"]
    print(f"{found.n_tiles:,} tiles of {found.tile_px[0]} px, least of {rounds} rounds\n")
    print("| Path | CPU ms per tile | Rate over baseline | Time over floor | Target |\n|---|---|---|---|---|")
    for (name, seconds), target in zip(cpu.items(), targets, strict=True):
        ratios = f"{cpu['Baseline'] / seconds:.2f}× | {seconds / cpu['Floor']:.2f}×"
        print(f"| {name} | {1000 * seconds / found.n_tiles:.2f} | {ratios} | {target} |")
    fast, blocks = (mean_difference(path, found, fast) for fast in (True, False))
    print(f"\nMean difference from the baseline's pixels (target 0.05): fast path {fast:.3f}, blocks {blocks:.3f}")
    wall = least_time({str(n): lambda n=n: in_threads(path, found, n) for n in (1, 2)}, time.perf_counter, rounds)
    print(f"Two threads against one, by the clock (target 1.7×; needs two idle cores): {wall['1'] / wall['2']:.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=32_000, help="pixels a side of the generated slide")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--slide", type=Path, help="a JPEG-tiled slide to use in place of a generated one")
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        measure(options.slide or generate_slide(Path(folder) / "generated.svs", options.size), options.rounds)


if __name__ == "__main__":
    main()
