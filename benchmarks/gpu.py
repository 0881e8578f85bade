"""All that only a GPU can show, in one table and under eight minutes. It needs no network and no weights.

    python -m benchmarks.gpu [--only checks|encoders|heads ...] [--encoder NAME ...] [--slides N]

The slides and bags are generated, and the weights are random. With no GPU it runs at a toy size, whose figures mean
nothing. It exits 1 if a row could not be measured or a check failed; a missed target of speed does not count.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import openslide
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.extraction import bare
from benchmarks.generated_slides import generate_slide
from benchmarks.head_training import SAMPLED, cohort_of, planned
from benchmarks.random_encoders import random_encoder, timm_model
from validator import demo
from validator.encoders import EncoderChoice
from validator.encoders.entry import Input
from validator.extraction import choose_device
from validator.heads.train import train_group
from validator.profile import Tiling
from validator.runtime.resources import cpu_count
from validator.slides import Survey, survey

TILING = Tiling()
PAPER_HEADS, PAPER_CASES = 50, 384


@dataclass(frozen=True)
class Size:
    encoders: tuple[str, ...]
    architecture: dict[str, int]
    slides: int
    side_px: int
    seconds: float  # for each loop that is stopped by the clock
    loader_batch: int
    heads: int
    bag_tiles: int


FULL = Size(("resnet50-imagenet", "uni", "uni2-h"), {}, 32, 48_000, 4, 64, PAPER_HEADS, 4000)
TOY = Size(("uni",), {"depth": 1}, 2, 4000, 0.2, 2, 2, 100)


class Row(NamedTuple):
    what: str
    measured: str
    target: str = ""
    broken: bool = False


def command(*arguments: object) -> tuple[dict, float]:
    """Return what a new process of the command prints as JSON, and its seconds."""
    started = time.perf_counter()
    words = [sys.executable, "-c", "from validator.cli import main; main()", *map(str, arguments), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode in (1, 2):
        raise RuntimeError(f"validator {arguments[0]} exited {done.returncode}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout), time.perf_counter() - started


def check_rows(folder: Path, size: Size, device: str) -> Iterator[Row]:
    """The self-test and the demos run side by side, since their answers count and their times do not."""
    path, _ = random_encoder(folder, size.encoders[-1], device, **size.architecture)
    weights = folder / "demo.safetensors"
    save_file(timm.create_model(demo.ENCODER.removeprefix("timm:")).state_dict(), weights)
    with ThreadPoolExecutor() as pool:
        places = ("cuda", "cpu") if device == "cuda" else ()
        demos = [
            pool.submit(command, "demo", "--out", folder / at, "--weights", weights, "--device", at) for at in places
        ]
        checks = command("selftest", "--out", folder / "selftest", "--encoder", path)[0]["checks"]
        for check in checks:
            if check["name"].startswith("gpu_") or check["outcome"] == "fail":
                measured = f"{check['outcome']}: {check['detail']}"
                yield Row(f"Self-test, {check['name']}", measured, "pass", check["outcome"] == "fail")
        if demos:
            ours, theirs = (verdicts(one.result()[0]) for one in demos)
            yield Row("The demo's verdicts", f"{ours}; on the CPU, {theirs}", "The same", ours != theirs)


def verdicts(results: dict) -> str:
    return ", ".join(f"{name} {one['verdict']}" for name, one in results["scanners"].items())


class UsualTiles(Dataset):
    """OpenSlide, Pillow and torchvision, a tile at a time, as most pipelines read."""

    def __init__(self, surveys: dict[Path, Survey], recipe: Input) -> None:
        self.tiles = [(path, at, found.tile_px) for path, found in surveys.items() for at in found.positions().tolist()]
        self.slides: dict[Path, openslide.OpenSlide] = {}
        resize = transforms.Resize(recipe.resize, transforms.InterpolationMode(recipe.interpolation))
        steps = [
            transforms.CenterCrop(recipe.size),
            transforms.ToTensor(),
            transforms.Normalize(recipe.mean, recipe.std),
        ]
        self.prepare = transforms.Compose([resize, *steps])

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> torch.Tensor:
        path, corner, size = self.tiles[index]
        if path not in self.slides:
            self.slides[path] = openslide.OpenSlide(path)
        tile = self.slides[path].read_region(corner, 0, size).convert("RGB")
        return self.prepare(tile.resize((TILING.size_px, TILING.size_px), Image.Resampling.LANCZOS))


def usual_loop(choice: EncoderChoice, surveys: dict[Path, Survey], size: Size, device: str) -> float:
    """Return the tiles a second of a DataLoader on all cores, in the same precision. Its start is not counted."""
    model, workers = timm_model(choice.entry, device), cpu_count()
    reduced = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(choice.precision_on(torch.device(device)))
    tiles = UsualTiles(surveys, choice.entry.input)
    loader = DataLoader(tiles, size.loader_batch, num_workers=workers, pin_memory=device == "cuda")
    rounds = []  # the time at which every worker has given one more batch
    with torch.inference_mode(), torch.autocast(device, reduced, enabled=reduced is not None):
        for number, batch in enumerate(loader, 1):
            features = model(batch.to(device, non_blocking=True))
            (features[0].mean((2, 3)) if isinstance(features, list) else features).cpu()
            if number % workers == 0:
                rounds.append(time.perf_counter())
            if len(rounds) > 3 and rounds[-1] - rounds[2] > 2 * size.seconds:
                break
    timed = rounds[2:]  # the first two rounds were read ahead while the model warmed up
    return (len(timed) - 1) * workers * size.loader_batch / (timed[-1] - timed[0])


def surveyed_slides(data: Path, count: int, side_px: int) -> dict[Path, Survey]:
    (data / "slides" / "A").mkdir(parents=True)

    def made(seed: int) -> tuple[Path, Survey]:
        path = generate_slide(data / "slides" / "A" / f"{seed}.svs", side_px, seed=seed)
        return path, survey(path, TILING)

    with ThreadPoolExecutor(cpu_count()) as pool:
        return dict(pool.map(made, range(count)))


def encoder_rows(folder: Path, size: Size, device: str) -> Iterator[Row]:
    """A real study takes hours, so the start is also taken out: it is the time of the command on one small slide."""
    surveys = surveyed_slides(folder / "study", size.slides, size.side_px)
    surveyed_slides(folder / "start", 1, 2000)
    tiles = sum(found.n_tiles for found in surveys.values())
    for name in size.encoders:
        path, choice = random_encoder(folder, name, device, **size.architecture)
        precision = choice.precision_on(torch.device(device))
        flags = ("--encoder", path, "--out", folder / name, "--device", device, "--precision", precision)
        start, whole = (command("extract", "--data", folder / data, *flags)[1] for data in ("start", "study"))
        alone, usual = bare(choice, device, size.seconds).clock, usual_loop(choice, surveys, size, device)
        what, rate, steady = f"{name} in {precision}", tiles / whole, tiles / (whole - start)
        measured = (
            f"{tiles:,} tiles in {whole:.0f} s, {rate:,.0f} a second; {steady:,.0f} without its start of {start:.0f} s"
        )
        yield Row(f"{what}, the whole command", measured)
        measured = f"{rate / alone:.0%} of {alone:,.0f} a second; {steady / alone:.0%} without the start"
        yield Row(f"{what}, against the bare encoder", measured, "85%")
        measured = f"{rate / usual:.1f} times {usual:,.0f} a second; {steady / usual:.1f} without the start"
        yield Row(f"{what}, against the DataLoader loop", measured, "2 times")


def head_rows(folder: Path, size: Size, device: str) -> Iterator[Row]:
    """Time a few epochs on 20 bags, and scale them to the paper's cases and to the fewest and the most epochs."""
    cohort, seconds = cohort_of(folder, 20, size.bag_tiles, 1536), []
    for number, epochs in enumerate((1, 1, 3)):  # the first warms the device, and the second tells the cost of saving
        group, _ = planned(folder / str(number), cohort, SAMPLED, splits=size.heads, max_epochs=epochs)
        started = time.perf_counter()
        train_group(replace(group, device=device))
        seconds.append(time.perf_counter() - started)
    step_s = (seconds[2] - seconds[1]) / 2 / sum(job.steps for job in group.jobs)
    epoch_minutes = step_s * PAPER_HEADS * PAPER_CASES / 60
    fewest, most = epoch_minutes * SAMPLED.min_epochs, epoch_minutes * SAMPLED.max_epochs
    measured = f"{1000 * step_s:.2f} ms a step, so {fewest:.0f} to {most:.0f} minutes"
    yield Row(f"{PAPER_HEADS} heads on {PAPER_CASES} slides", measured, "60 minutes")


def main() -> int:
    parts = {"checks": check_rows, "encoders": encoder_rows, "heads": head_rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--encoder", nargs="+", help="listed names")
    parser.add_argument("--slides", type=int)
    options, started = parser.parse_args(), time.perf_counter()
    devices, note = choose_device("auto")
    size = FULL if devices[0].type == "cuda" else TOY
    size = replace(size, encoders=options.encoder or size.encoders, slides=options.slides or size.slides)
    print(f"{note} {cpu_count()} cores, torch {torch.__version__}.\n")
    print("| What | Measured | Target |\n|---|---|---|", flush=True)
    broken = False
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            try:
                for row in parts[name](Path(folder), size, devices[0].type):
                    print(f"| {row.what} | {row.measured} | {row.target} |", flush=True)
                    broken |= row.broken
            except Exception:  # noqa: BLE001 - time on a GPU is dear, so the other parts still run
                traceback.print_exc()
                broken = True
    print(f"\nIt took {time.perf_counter() - started:.0f} s.")
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
