"""What training heads costs: the time of a step, and the peak memory when the bags are more than it may keep.

Run it with `python -m benchmarks.head_training`. The bags are generated.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

from validator.extraction import first_device
from validator.features import inspect_bag
from validator.heads.surrogates import TrainingSet, plan_heads
from validator.heads.train import Group, train_group
from validator.profile import HeadTraining, Task

WIDTH = 1024
COHORTS = [(40, 200), (10, 5000)]  # slides, tiles a slide
BUDGET_MIB = 128


def generated_group(folder: Path, slides: int, tiles: int, device: str, budget_bytes: int | None = None) -> Group:
    """Return two heads to be trained for one epoch."""
    folder.mkdir()
    rng, bags = np.random.default_rng(0), {}
    for number in range(slides):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["features"] = rng.standard_normal((tiles, WIDTH), dtype=np.float32)
        bags[f"{number:04}"] = inspect_bag(folder / f"{number}.h5")
    cohort = TrainingSet({slide: slide for slide in bags}, {"task": {slide: int(slide) % 2 for slide in bags}}, bags)
    settings = HeadTraining(splits=2, max_epochs=1)
    jobs = [head.job for head in plan_heads("task", Task(), cohort, settings, 0, folder, cross_validate=False)]
    return Group(jobs, list(bags.values()), settings, 0, device, budget_bytes=budget_bytes)


def speed(group: Group) -> None:
    train_group(group)  # warms the file cache and torch
    wall, cpu = time.perf_counter(), time.process_time()
    train_group(group)
    steps = sum(len(job.training) for job in group.jobs)
    print(
        f"Bags of {group.bags[0].n_tiles} x {WIDTH} on {group.device}, with reading and validation: a step takes "
        f"{(time.perf_counter() - wall) / steps * 1000:.0f} ms, and {(time.process_time() - cpu) / steps * 1000:.0f} "
        "ms of CPU time"
    )


def peak_mib(folder: Path, times: int) -> float:
    train_group(generated_group(folder, times * BUDGET_MIB // 4, 1024, "cpu", BUDGET_MIB << 20))  # 4 MiB a bag
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohort", type=int, nargs=2, action="append", metavar=("SLIDES", "TILES"))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for times in (1, 10):
        context = multiprocessing.get_context("forkserver")
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, context) as fresh:
            peak = fresh.submit(peak_mib, Path(scratch, "bags"), times).result()
        print(f"Peak memory, bags of {times} times a budget of {BUDGET_MIB} MiB: {peak:.0f} MiB")
    for slides, tiles in arguments.cohort or COHORTS:
        with tempfile.TemporaryDirectory() as scratch:
            speed(generated_group(Path(scratch, "bags"), slides, tiles, first_device(arguments.device)))
