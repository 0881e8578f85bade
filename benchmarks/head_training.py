"""Training the 50 heads of five tasks, against one after another with bags read from disk; and peak memory.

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
import torch
from sklearn.metrics import roc_auc_score

from tests.heads.reference import ReferenceHead
from validator.features import inspect_bag, read_features
from validator.heads.abmil import as_layers, initial_weights
from validator.heads.surrogates import Cohort, Compute, plan_heads, score_with_planned
from validator.heads.train import Group, train_group
from validator.profile import HeadTraining, Task

TASKS = [f"task{number}" for number in range(5)]
WIDTH = 1024
COHORTS = [(40, 200, 3), (10, 5000, 1)]  # slides, tiles a slide, epochs


def generate_cohort(folder: Path, slides: int, tiles: int, seed: int) -> Cohort:
    """Each task shifts a fifth of a slide's tiles along a direction of its own, by a noisy amount."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    directions = np.random.default_rng(0).standard_normal((len(TASKS), WIDTH)).astype(np.float32)
    signs = np.array([rng.permutation(slides) % 2 for _ in TASKS])
    bags = {}
    for number in range(slides):
        features = rng.standard_normal((tiles, WIDTH), dtype=np.float32)
        features[: tiles // 5] += np.float32(signs[:, number] - 0.5 + rng.normal(0, 0.4, len(TASKS))) @ directions
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["features"] = features
        bags[f"{number:04}"] = inspect_bag(folder / f"{number}.h5")
    labels = {task: dict(zip(bags, row.tolist(), strict=True)) for task, row in zip(TASKS, signs, strict=True)}
    return Cohort({slide: slide for slide in bags}, labels, bags)


def train_plainly(job, bags, settings, device):
    """Torch modules, autograd and Adam with their defaults, on all cores, from the product's starting weights."""
    torch.manual_seed(job.seed)
    rng = np.random.default_rng(job.seed)
    head = ReferenceHead(WIDTH, dropout=settings.dropout).to(device)
    head.load_state_dict(as_layers(initial_weights(job.shape, job.seed)))
    optimiser = torch.optim.Adam(head.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)
    best_loss, best = np.inf, None
    for _ in range(settings.max_epochs):
        head.train()
        for index in rng.permutation(list(job.training)):
            optimiser.zero_grad()
            head.loss(read(bags[index], device), job.training[index]).backward()
            optimiser.step()
        head.eval()
        with torch.no_grad():
            loss = sum(float(head.loss(read(bags[index], device), label)) for index, label in job.validation.items())
        if loss < best_loss:
            best_loss, best = loss, {name: value.clone() for name, value in head.state_dict().items()}
    head.load_state_dict(best)
    return head


def read(bag, device):
    return torch.from_numpy(read_features(bag.path)).to(device)


def planned_group(cohort, settings, cache, device, tasks, **options):
    plans = {task: plan_heads(task, Task(), cohort, settings, 0, cache, cross_validate=False) for task in tasks}
    jobs = [head.job for planned in plans.values() for head in planned]
    return plans, Group(jobs, list(cohort.bags.values()), settings, 0, device, **options)


def speed(folder: Path, slides: int, tiles: int, epochs: int, device: str) -> None:
    cohort, unseen = generate_cohort(folder / "a", slides, tiles, 1), generate_cohort(folder / "b", 60, 50, 2)
    plans, group = planned_group(cohort, HeadTraining(max_epochs=epochs), folder / "heads", device, TASKS)
    train_plainly(group.jobs[0], group.bags, HeadTraining(max_epochs=1), device)  # warms the file cache and torch

    started = time.perf_counter()
    plain = {task: [train_plainly(h.job, group.bags, group.settings, device) for h in plans[task]] for task in TASKS}
    baseline_s, started = time.perf_counter() - started, time.perf_counter()
    train_group(group)
    product_s = time.perf_counter() - started

    scores = score_with_planned(plans, list(unseen.bags.values()), list(unseen.bags), Compute(device))
    truth = {task: list(unseen.labels[task].values()) for task in TASKS}
    product_auc = np.mean([roc_auc_score(truth[task], head[:, 1]) for task in TASKS for head in scores[task]])
    tests = [read(bag, device) for bag in unseen.bags.values()]
    with torch.no_grad():
        plain_auc = np.mean(
            [roc_auc_score(truth[t], [float(head(bag).diff()) for bag in tests]) for t in TASKS for head in plain[t]]
        )
    print(
        f"50 heads, {slides} bags of {tiles} x {WIDTH}, {epochs} epochs, {device}: baseline {baseline_s:.1f} s "
        f"(AUC {plain_auc:.3f}), product {product_s:.1f} s (AUC {product_auc:.3f}), {baseline_s / product_s:.2f}x"
    )


def peak_mib(folder: Path, slides: int, budget_mib: int) -> float:
    cohort = generate_cohort(folder, slides, 1024, 3)  # 4 MiB a bag
    settings = HeadTraining(splits=2, max_epochs=1)
    train_group(planned_group(cohort, settings, folder, "cpu", TASKS[:1], budget_bytes=budget_mib << 20)[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory(folder: Path, budget_mib: int = 128) -> None:
    for times in (1, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
            peak = fresh.submit(peak_mib, folder / f"x{times}", times * budget_mib // 4, budget_mib).result()
        print(f"Peak memory, bags of {times} times a budget of {budget_mib} MiB: {peak:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohort", type=int, nargs=3, action="append", metavar=("SLIDES", "TILES", "EPOCHS"))
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        memory(Path(scratch))
    for slides, tiles, epochs in arguments.cohort or COHORTS:
        with tempfile.TemporaryDirectory() as scratch:
            speed(Path(scratch), slides, tiles, epochs, arguments.device)
