"""CPU time, peak memory and bytes read for a pair of full-size slides in each format, up to the encoder's input.

    python -m benchmarks.full_size [--only svs dicom] [--width 102400] [--slides 2] [--open-only]

Each slide is written, read in a new process as a run reads it, and deleted. It needs 2 GB of disk, and Linux for the
count of bytes, which includes what the page cache supplies. Last, two scans of a scattered biopsy are aligned.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import pydicom  # noqa: F401  Imported here, so that its files do not count as the slide's.

from validator.extraction import reader
from validator.profile import Tiling
from validator.registration.tiles import CutJob, cut_case
from validator.slides import Survey, open_slide, slide_files, survey
from validator.study import Scan

TILING = Tiling()


def counter(file: str, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self", file).read_text())[0])


def measure(path: Path, open_only: bool) -> dict[str, float]:
    size = sum(file.stat().st_size for file in slide_files(path))
    figures = {"GB": size / 1e9}

    @contextmanager
    def step(name: str) -> Iterator[None]:
        seconds, read = time.process_time(), counter("io", "rchar")
        yield
        figures[f"{name} s"] = time.process_time() - seconds
        figures[f"{name} reads"] = (counter("io", "rchar") - read) / size

    with step("open"), open_slide(path):
        pass
    if not open_only:
        with step("check"):
            found = survey(path, TILING)
        with step("hash"):
            reader.content_sha256(path)
        with step("tiles"):
            figures["tiles"] = sum(len(coords) for _, coords in reader.read_tiles(path, None, found, TILING, 1))
        figures["all reads"] = sum(figures[f"{name} reads"] for name in ("check", "hash", "tiles"))
    figures["peak MB"] = counter("status", "VmHWM") / 1024  # before the comparison, which holds every stream
    if not open_only and found.description.compression == "JPEG 2000":
        figures["times decoding"] = figures["tiles s"] / decoding_alone(path, found)
    return figures


def decoding_alone(path: Path, found: Survey) -> float:
    """Return the CPU time to decode, once each, the stored tiles that the tissue's tiles touch."""
    with open_slide(path) as slide:
        level = slide.source.levels[0]
        places = {place for x, y in found.positions().tolist() for place in level.touched(x, y, *found.tile_px)}
        streams = [level.stream(slide.source.files[level.path], *place) for place in sorted(places)]
    start = time.process_time()
    for stream in streams:
        imagecodecs.jpeg2k_decode(stream, numthreads=1)
    return time.process_time() - start


def aligning_peak_mb(paths: list[Path]) -> float:
    surveys = {Scan("a", path.parent.name, path): survey(path, TILING) for path in paths}
    cut = cut_case(CutJob(surveys, "", 5, 0, False, True, paths[0].with_suffix(".npz")))
    assert not cut.placements[1].reason, cut.placements[1].reason
    return counter("status", "VmHWM") / 1024


def main() -> None:
    from benchmarks.generated_formats import WRITERS, Scene, scattered_biopsy

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="*", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--width", type=int, default=102_400, help="pixels, a multiple of 20,480")
    parser.add_argument("--slides", type=int, default=2)
    parser.add_argument("--open-only", action="store_true")
    options = parser.parse_args()
    for name in options.only:
        rows = []
        for seed in range(options.slides):
            with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
                path = WRITERS[name](Path(folder), Scene(options.width, seed))
                rows.append(pool.apply(measure, (path, options.open_only)))
        means = (f"{key} {sum(row[key] for row in rows) / len(rows):.4g}" for key in rows[0])
        print(f"{name}, mean of {len(rows)}: {', '.join(means)}", flush=True)
    if not options.open_only:
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            peak = pool.apply(aligning_peak_mb, (scattered_biopsy(Path(folder), options.width),))
        print(f"Aligning a scattered biopsy: peak MB {peak:.0f}")


if __name__ == "__main__":
    main()
