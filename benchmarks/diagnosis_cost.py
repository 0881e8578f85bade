"""What registration and diagnosis add to a run on generated slides of a real size, in CPU seconds.

python -m benchmarks.diagnosis_cost

A few cases stand for a study of a hundred: each gets that study's five tiles, while the costs that a study pays once
(loading the encoder, the experiments, the maps) fall on the few. So the shares overstate the real ones. Extraction is
timed on part of one slide and scaled to all the tiles.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.diagnosis import ENCODER
from benchmarks.diagnosis_scanners import register_files, surveyed
from benchmarks.generated_slides import generate_slide
from validator.diagnosis import diagnose
from validator.encoders import EncoderChoice, find_encoder
from validator.extraction import tile_embedder
from validator.measurement import Observations
from validator.profile import Tiling, load_profile
from validator.profile.model import Registration
from validator.slides import open_slide, tile_batches

# The second scanner compresses harder and states a resolution that is 2% too coarse.
SCANNERS = {"first": {"quality": 90, "mpp": 0.25}, "second": {"quality": 70, "mpp": 0.255}}
TILES_PER_CASE = 5


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def extraction_rates(path: Path, encoder: EncoderChoice, tiling: Tiling) -> tuple[float, float]:
    """Return the CPU seconds to read a tile, and to resize and embed one."""
    survey = surveyed(path)[0]
    with open_slide(path) as slide:
        start = cpu_seconds()
        batches = tile_batches(slide, survey, tiling, part=(0, max(survey.n_tiles // 300, 1)))
        tiles = [tile for batch in batches for tile in batch.pixels]
        reading = (cpu_seconds() - start) / len(tiles)
    embed = tile_embedder(encoder, tiling, "cpu")
    embed(tiles[:4])
    start = cpu_seconds()
    count = len(embed(tiles[:64]))
    return reading, (cpu_seconds() - start) / count


def main(folder: Path, cases: int, size_px: int) -> None:
    registration = Registration(max_tiles=max(TILES_PER_CASE * cases, 8))
    profile = load_profile("embedding-only").profile.model_copy(update={"registration": registration})
    scans: dict[str, list[Path]] = {name: [] for name in SCANNERS}
    for name, settings in SCANNERS.items():
        for case in range(cases):
            path = generate_slide(folder / f"{name}-{case}.svs", size_px, seed=case, **settings)
            scans[name].append(path)
    encoder = find_encoder(ENCODER)
    reading, embedding = extraction_rates(scans["first"][0], encoder, profile.tiling)
    tiles = sum(surveyed(path)[0].n_tiles for own in scans.values() for path in own)
    observations = Observations(
        cases=tuple(map(str, range(cases))),
        patients=np.arange(cases),
        present={name: np.ones(cases, bool) for name in scans},
        embeddings={name: np.ones((cases, 1)) for name in scans},  # they only choose which cases are mapped
    )
    print(f"{tiles:,} tiles: {tiles * reading:.0f} s to read, {tiles * embedding:.0f} s to embed")
    for run in ("first", "second"):
        start = cpu_seconds()
        registered = register_files(scans, profile, cache=folder)
        aligning = cpu_seconds() - start
        (found,) = diagnose(registered, observations, encoder, fail_level=0.99).diagnoses
        whole = cpu_seconds() - start
        print(
            f"{run} run: {whole:.1f} s, {whole / (tiles * (reading + embedding)):.1%} of extraction; registration "
            f"{aligning:.1f} s, {aligning / (tiles * reading):.1%} of reading alone"
        )
    print(
        f"{found.alignment.aligned} of {cases} aligned, residual {found.alignment.residual_um:.2f} µm. {found.summary}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=3)
    parser.add_argument("--size", type=int, default=64_000, help="pixels a side")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments.cases, arguments.size)
