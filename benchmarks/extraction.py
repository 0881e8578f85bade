"""Whole extraction, as ratios measured in one run: against the bare encoder, two workers against one, and memory.

    python -m benchmarks.extraction [--encoder NAME] [--device auto] [--slides 4] [--size 18000] [--only ROWS]

"Whole" is one call of `extract` with an empty cache: loading the weights, starting the readers, hashing, reading,
resizing, the blur measure, the probes, and writing and checking the files. The clock rows need an idle machine.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import timm
import torch
from safetensors.torch import save_file

from benchmarks.generated_slides import generate_slide
from validator.encoders import EncoderChoice, find_encoder
from validator.extraction import choose_device, extract, survey_slides
from validator.extraction.batches import CPU_BATCH, GPU_BATCH, Embedded, Station
from validator.profile import Tiling
from validator.runtime.machine import Machine
from validator.runtime.resources import cpu_count
from validator.study import Scan

TILING = Tiling()
BARE_SECONDS = 8
MEMORY_SIZES_PX = (31_623, 100_000)  # ten times the area


@dataclass(frozen=True)
class Rate:
    """Tiles a second by the clock, and a second of CPU time, which a busy machine disturbs far less."""

    clock: float
    cpu: float


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def rate_of(work: Callable[[], int]) -> Rate:
    started, used = time.perf_counter(), cpu_seconds()
    tiles = work()
    return Rate(tiles / (time.perf_counter() - started), tiles / (cpu_seconds() - used))


def slides(folder: Path, count: int, size_px: int, tissue_share: float = 0.3) -> list[Scan]:
    paths = [folder / f"{size_px}-{seed}.svs" for seed in range(count)]
    return [
        Scan(p.stem, "A", generate_slide(p, size_px, tissue_share=tissue_share, seed=n)) for n, p in enumerate(paths)
    ]


def whole(scans: list[Scan], choice: EncoderChoice, device: str, workers: int | None) -> tuple[Rate, Rate]:
    """Return the rates of a first run and of a second."""
    surveys = survey_slides(scans, TILING, Machine(Path(), dry_run=True))
    with tempfile.TemporaryDirectory() as cache:

        def work() -> int:
            result = extract(surveys, [choice], TILING, Machine(Path(cache), device=device, workers=workers))
            return sum(outcome.bags[choice.slug].n_tiles for outcome in result.outcomes.values())

        return rate_of(work), rate_of(work)


def bare(choice: EncoderChoice, device_name: str, timed_s: float = BARE_SECONDS) -> Rate:
    """Return the best rate on tiles that are already on the device: all cores on one batch, or a batch on each."""
    devices, _ = choose_device(device_name)
    encoders, cores = [choice.load(device) for device in devices], cpu_count()

    def way(copies: int, threads: int, batch: int) -> Rate:
        shape = (batch, TILING.size_px, TILING.size_px, 3)
        loads = [(e, torch.randint(256, shape, dtype=torch.uint8).to(e.device).permute(0, 3, 1, 2)) for e in encoders]

        def spin(load: tuple, seconds: float = timed_s) -> int:
            torch.set_num_threads(threads)
            tiles, end = 0, time.perf_counter() + seconds
            while not tiles or time.perf_counter() < end:
                tiles += len(load[0](load[1]).cpu())
            return tiles

        with ThreadPoolExecutor(len(loads) * copies) as pool:
            list(pool.map(lambda load: spin(load, 0), loads * copies))
            return rate_of(lambda: sum(pool.map(spin, loads * copies)))

    if devices[0].type == "cpu":
        rates = [way(1, cores, 16), way(cores, 1, CPU_BATCH)]
    else:
        rates = [way(1, 1, 4 * GPU_BATCH), way(2, 1, GPU_BATCH)]
    return Rate(max(rate.clock for rate in rates), max(rate.cpu for rate in rates))


def tiny_encoder(folder: Path) -> EncoderChoice:
    """Return an untrained one-layer network. With it, only the supply of tiles counts, as on a fast GPU."""
    shape = {"patch_size": 64, "embed_dim": 24, "depth": 1, "num_heads": 1, "img_size": 64}
    save_file(timm.create_model("vit_tiny_patch16_224", num_classes=0, **shape).state_dict(), folder / "w.safetensors")
    architecture = {"timm": "vit_tiny_patch16_224"} | shape
    (folder / "tiny.yaml").write_text(
        f"name: tiny\narchitecture: {architecture}\nweights: [{{file: w.safetensors}}]\n"
        "input: {resize: 256, crop: 64, interpolation: bilinear, mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}\n"
        "pooling: cls\nwidth: 24\n"
    )
    return find_encoder(str(folder / "tiny.yaml"))


def on_cores(count: int, scans: list[Scan], choice: EncoderChoice) -> Rate:
    """Hold the run to one core a worker: left free, a lone worker's reader and encoder would take one each."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        return whole(scans, choice, "cpu", count)[0]
    finally:
        os.sched_setaffinity(0, allowed)


def survey_and_extract(scans: list[Scan], choice: EncoderChoice, cache: Path) -> int:
    result = extract(
        survey_slides(scans, TILING, Machine(Path(), dry_run=True)),
        [choice],
        TILING,
        Machine(cache, device="cpu", workers=1),
    )
    return result.outcomes[scans[0]].bags[choice.slug].n_tiles


def peak_memory(scans: list[Scan], choice: EncoderChoice) -> tuple[int, int]:
    """Return the tiles, and the largest sum of the resident memory of a fresh process and its readers."""
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        future, peak = pool.submit(survey_and_extract, scans, choice, Path(cache)), 0
        while not future.done():
            with suppress(psutil.Error):
                # A reader that is still being started shares its parent's memory, and would count it twice.
                readers = [child for child in process.children() if "-P" in child.cmdline()]
                peak = max(peak, sum(each.memory_info().rss for each in [process, *readers]))
            time.sleep(0.05)
        return future.result(), peak


def row(what: str, measured: str, ratio: str, target: str = "") -> None:
    print(f"| {what} | {measured} | {ratio} | {target} |", flush=True)


def encoder_rows(folder: Path, options: argparse.Namespace) -> None:
    choice, scans = find_encoder(options.encoder), slides(folder, options.slides, options.size)
    alone = bare(choice, options.device)
    first, second = whole(scans, choice, options.device, None)
    what = f"Whole extraction against bare {choice.name}"
    measured = f"{first.clock:,.1f} and {alone.clock:,.1f} tiles/s"
    row(what, measured, f"{first.clock / alone.clock:.0%}", "90%; 85% on a GPU")
    if choose_device(options.device)[0][0].type == "cpu":
        measured = f"{1000 / first.cpu:.1f} and {1000 / alone.cpu:.1f} ms a tile"
        row("The same, by CPU time", measured, f"{first.cpu / alone.cpu:.0%}")
    row("A second run against the first", f"{second.clock:,.0f} tiles/s", f"{second.clock / first.clock:.0f}×")


def worker_rows(folder: Path, options: argparse.Namespace) -> None:
    cases = {
        options.encoder: (find_encoder(options.encoder), slides(folder, 2, options.size)),
        "an encoder that costs next to nothing": (tiny_encoder(folder), slides(folder, 2, 32_000)),
    }
    for name, (choice, scans) in cases.items():
        one, two = (on_cores(count, scans, choice).clock for count in (1, 2))
        row(f"Two workers against one, {name}", f"{two:,.1f} and {one:,.1f} tiles/s", f"{two / one:.2f}×", "1.7×")


def memory_rows(folder: Path, options: argparse.Namespace) -> None:
    choice = tiny_encoder(folder)
    small, large = (peak_memory(slides(folder, 1, size, tissue_share=0.1), choice) for size in MEMORY_SIZES_PX)
    measured = " and ".join(f"{peak / 2**20:,.0f} MiB for {tiles:,} tiles" for tiles, peak in (large, small))
    row("Peak memory, 100,000 px square against a tenth of it", measured, f"{large[1] / small[1] - 1:+.0%}", "+20%")


def process_rows(folder: Path, options: argparse.Namespace) -> None:
    """One process feeds all the GPUs of a host. This is its CPU time, with nothing resized or embedded."""
    choice, scans = tiny_encoder(folder), slides(folder, 4, 28_000)
    surveys = survey_slides(scans, TILING, Machine(Path(), dry_run=True))

    def nothing(station: object, batch: torch.Tensor, slugs: list[str], sharp_only: bool = False) -> Embedded:
        return Embedded({slugs[0]: np.ones((len(batch), 1024), np.float32)}, np.ones(len(batch), bool))

    tiles = sum(found.n_tiles for found in surveys.values())
    # A GPU's pinned memory is used again. On a CPU that holds only for blocks of up to 32 MiB, as of the smaller batch.
    for batch in (GPU_BATCH, GPU_BATCH // 2):
        with patch.object(Station, "embed", nothing), patch("validator.extraction.batches.TINY_CPU_BATCH", batch):
            extract({}, [choice], TILING, Machine(folder / "warm", device="cpu"))  # which imports all that it needs
            used = time.process_time()
            extract(surveys, [choice], TILING, Machine(folder / f"cache-{batch}", device="cpu"))
            each_ms = 1000 * (time.process_time() - used) / tiles
        row(f"The process that feeds the devices, {batch} tiles a batch", f"{each_ms:.2f} CPU ms a tile", "", "0.3 ms")


def main() -> None:
    rows = {"process": process_rows, "encoder": encoder_rows, "workers": worker_rows, "memory": memory_rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--encoder", default="timm:resnet18.a1_in1k")
    parser.add_argument("--device", default="auto", help="this and --slides are for the encoder rows")
    parser.add_argument("--slides", type=int, default=4, help="for a GPU, give about 32")
    parser.add_argument("--size", type=int, default=18_000, help="pixels a side; for a GPU, give about 60000")
    parser.add_argument("--only", choices=rows)
    options = parser.parse_args()
    print(f"{cpu_count()} cores. {choose_device(options.device)[1]}\n\n| What | Measured | Ratio | Target |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else rows:
            rows[name](Path(folder), options)


if __name__ == "__main__":
    main()
