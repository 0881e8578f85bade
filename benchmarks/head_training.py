"""What training heads on samples of each bag saves, and what it loses. The bags are generated.

python -m benchmarks.head_training [--only time|cores|memory|auc]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from validator.extraction import first_device
from validator.features import Bag, inspect_bag
from validator.features.own_format import Origin, writing_bag
from validator.heads.bags import MEMORY_SHARE
from validator.heads.score import score_bags
from validator.heads.surrogates import PlannedHead, TrainingSet, ensemble_of, plan_heads
from validator.heads.train import Group, train_group
from validator.metrics import auc
from validator.profile import HeadTraining, Task, Tiling, load_profile

TILES, WIDTH = 20_000, 1536
SAMPLED = load_profile("breast-er").profile.heads
WHOLE = SAMPLED.model_copy(update={"tiles_per_step": "all"})
ORIGIN = Origin(encoder_name="none", fingerprint="0", tiling=Tiling(), precision="fp32", slide_sha256="", cache_key="")
# The share of a positive slide's tiles that carry the signal, and how far they lie from the rest.
SIGNALS = [(1.0, 0.6), (0.02, 4.0), (0.02, 2.5), (0.02, 3.25)]
SLIDE_SPREAD = 0.3


def cohort_of(
    folder: Path, slides: int, tiles: int, width: int, signal: tuple[float, float] = (0, 0), seed: int = 0
) -> TrainingSet:
    """Tiles have unit noise about their slide's own mean. The tiles with the signal lie together, as a tumour does."""
    rng, bags = np.random.default_rng(seed), dict[str, Bag]()
    for number in range(slides):
        features = rng.standard_normal((tiles, width), dtype=np.float32) + rng.normal(0, SLIDE_SPREAD, width)
        count = round(signal[0] * tiles) * (number % 2)
        start = rng.integers(tiles - count + 1)
        features[start : start + count] += signal[1] / width**0.5
        path = folder / f"{seed}-{tiles}-{number}.h5"
        with writing_bag(path, ORIGIN, np.zeros((1, width), np.float32), expected_tiles=tiles) as writer:
            writer.append(features.astype(np.float32), np.zeros((tiles, 2), np.int64))
        bags[f"{number:04}"] = inspect_bag(path)
    return TrainingSet({slide: slide for slide in bags}, {"task": {slide: int(slide) % 2 for slide in bags}}, bags)


def planned(
    folder: Path, cohort: TrainingSet, settings: HeadTraining, **changes: float
) -> tuple[Group, list[PlannedHead]]:
    settings = settings.model_copy(update=changes)
    heads = plan_heads("task", Task(), cohort, settings, 0, folder, cross_validate=False)
    return Group([head.job for head in heads], list(cohort.bags.values()), settings, 0, first_device("auto")), heads


def seconds(group: Group) -> tuple[float, float]:
    """Return the wall and CPU time of an epoch, with reading and validation."""
    wall, cpu = time.perf_counter(), time.process_time()
    train_group(group)
    epochs = group.settings.max_epochs
    return (time.perf_counter() - wall) / epochs, (time.process_time() - cpu) / epochs


def of_time(folder: Path) -> None:
    small, large = (cohort_of(folder, 10, tiles, WIDTH) for tiles in (TILES // 10, TILES))
    seconds(planned(folder, small, SAMPLED, splits=1, max_epochs=1)[0])  # warms torch
    tenth, sampled = (seconds(planned(folder, one, SAMPLED, splits=1, max_epochs=5)[0])[1] for one in (small, large))
    whole = seconds(planned(folder, large, WHOLE, splits=1, max_epochs=1)[0])[1]
    print(f"One head, ten bags of {TILES} x {WIDTH}, CPU seconds an epoch: {whole:.2f} whole, {sampled:.2f} sampled")
    print(f"Sampling takes {whole / sampled:.1f} times less (target 8)")
    print(f"Ten times the tiles take {sampled / tenth:.2f} times as long (target 2)")


def of_cores(folder: Path) -> None:
    group, _ = planned(folder, cohort_of(folder, 10, TILES // 10, WIDTH), SAMPLED, splits=1, max_epochs=10)
    seconds(replace(group, settings=group.settings.model_copy(update={"max_epochs": 1})))
    one, every = (seconds(replace(group, workers=workers))[0] for workers in (1, None))
    print(f"One head trains {one / every:.2f} times as fast on all cores as on one")


def peak_mib(group: Group) -> float:
    train_group(group)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def of_memory(folder: Path) -> None:
    cohort = cohort_of(folder, 6, TILES, WIDTH)
    for settings, heads in ((SAMPLED, 50), (WHOLE, 3)):
        group, _ = planned(folder, cohort, settings, splits=heads, max_epochs=2)
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
            peak = fresh.submit(peak_mib, replace(group, budget_bytes=int(MEMORY_SHARE * 2**31))).result()
        print(f"{heads} heads, {settings.tiles_per_step} tiles a step, a limit of 2,048 MiB: a peak of {peak:.0f} MiB")


def of_auc(folder: Path) -> None:
    """The network is narrow and learns fast, so that whole bags can be afforded."""
    narrow = {"hidden_width": 64, "attention_width": 32, "learning_rate": 1e-3, "splits": 3, "max_epochs": 20}
    for signal in SIGNALS:
        cohort, unseen = (cohort_of(folder, count, TILES, 64, signal, seed) for seed, count in enumerate((100, 300)))
        labels, patients, found = list(unseen.labels["task"].values()), list(unseen.patients), []
        for settings in (WHOLE, SAMPLED):
            group, heads = planned(folder, cohort, settings, **narrow)
            train_group(group)
            scores = score_bags({"task": ensemble_of(heads)}, {"": list(unseen.bags.values())}, patients)["task"][""]
            found.append(auc(scores, labels, patients).value)
        print(f"A signal of {signal[1]} in {signal[0]:.0%} of tiles: AUC {found[0]:.3f} whole, {found[1]:.3f} sampled")


if __name__ == "__main__":
    parts = {"time": of_time, "cores": of_cores, "memory": of_memory, "auc": of_auc}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
