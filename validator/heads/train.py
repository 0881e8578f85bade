"""Training many ABMIL heads in step, so that one reading of a bag serves them all: here, or on a cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from validator.features import Bag
from validator.features.bags import MAX_TILES
from validator.heads.bags import FIXED_DRAW, BagStore, LoadedBag, head_threads, memory_budget
from validator.heads.learner import MOST_SLICES, HeadJob, Learner, derived_seed
from validator.profile import HeadTraining
from validator.runtime.dask import connect
from validator.runtime.devices import first_device
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress

TRAINER_VERSION = 3  # part of every head's cache key: raise it when the same inputs would give another head

HEADS_AT_ONCE = 50
HEADS_PER_CLUSTER_JOB = 5
SAVE_EVERY_S = 180


@dataclass(frozen=True)
class Group:
    """Heads that one device trains together. A head comes out the same in any group."""

    jobs: Sequence[HeadJob]
    bags: Sequence[Bag]
    settings: HeadTraining
    seed: int
    device: str
    workers: int | None = None
    budget_bytes: int | None = None

    @property
    def most_tiles(self) -> int:
        return MAX_TILES if self.settings.tiles_per_step == "all" else self.settings.tiles_per_step


def train_heads(group: Group, machine: Machine | None = None, progress: Progress = SILENT) -> int:
    """Train those that the cache lacks, and return how many they were. A cluster's workers find their own device."""
    missing = list({job.path: job for job in group.jobs if job.best_epoch() is None}.values())
    if not missing:
        return 0
    if machine is None or not machine.scheduler:
        steps = group.settings.max_epochs * sum(job.steps for job in missing)
        with progress.stage("Training heads", steps, "steps") as advance:
            train_group(replace(group, jobs=missing), advance)
        return len(missing)
    # Workers have another working folder.
    jobs = [replace(job, path=job.path.absolute()) for job in missing]
    group = replace(group, bags=[replace(bag, path=bag.path.absolute()) for bag in group.bags])
    starts = range(0, len(jobs), HEADS_PER_CLUSTER_JOB)
    parts = [replace(group, jobs=jobs[start : start + HEADS_PER_CLUSTER_JOB]) for start in starts]
    with (
        connect(machine.scheduler, progress) as cluster,
        progress.stage("Training heads", len(missing), "heads") as done,
    ):
        for index, _ in cluster.run(partial(_train_on_worker, machine), parts):
            done(len(parts[index].jobs))
    return len(missing)


def _train_on_worker(machine: Machine, group: Group) -> None:
    train_group(replace(group, device=first_device(machine.device)))


def train_group(group: Group, advance: Callable[[int], None] = lambda steps: None) -> None:
    """Train and save each head. `advance` counts the steps of `max_epochs` in all, however early a head stops."""
    device = torch.device(group.device)
    budget = group.budget_bytes or memory_budget(device)
    store = BagStore(group.bags, device, budget, most_tiles=group.most_tiles, seed=derived_seed(group.seed, "tiles"))
    held, stepping = _heads_that_fit(group, budget)
    with (
        head_threads(device, min(stepping, group.workers or stepping)) as each,
        head_threads(device, group.workers) as spread,
    ):
        for start in range(0, len(group.jobs), held):
            learners = [Learner(job, group.settings, device, spread) for job in group.jobs[start : start + held]]
            advance(sum(learner.steps_done for learner in learners))
            saved = time.monotonic()
            for index, bag, wanting in _lessons(learners, store, group.seed, advance):
                for _ in each(partial(Learner.take, index=index, bag=bag), wanting):
                    advance(1)
                if time.monotonic() - saved >= SAVE_EVERY_S:
                    list(each(Learner.save_state, learners))
                    saved = time.monotonic()


def _heads_that_fit(group: Group, budget: int) -> tuple[int, int]:
    """Return how many heads may be held at once, and how many be in a step. Each gets half as much as the bags."""
    shape, tiles = group.jobs[0].shape, min(group.most_tiles, max(bag.n_tiles for bag in group.bags))
    held = 4 * 4 * shape.weights  # the weights, Adam's two moments, and the best weights so far
    stepping = 4 * (tiles * 4 * (shape.hidden + shape.attention) + (1 + MOST_SLICES) * shape.weights)
    return min(max(budget // 2 // held, 1), HEADS_AT_ONCE), max(budget // 2 // stepping, 1)


def _lessons(
    learners: list[Learner], store: BagStore, seed: int, advance: Callable[[int], None]
) -> Iterator[tuple[int, LoadedBag, list[Learner]]]:
    """Yield each bag with the heads that take it now, epoch after epoch. A finished head is saved, and leaves."""
    while learners:
        epoch = min(learner.epoch for learner in learners)  # resumed heads may be ahead of the others
        due = [learner for learner in learners if learner.epoch == epoch]
        shuffled = np.random.default_rng(derived_seed(seed, "order", epoch)).permutation(len(store.bags)).tolist()
        for learning, order, draw in ((True, shuffled, 1 + epoch), (False, sorted(shuffled), FIXED_DRAW)):
            wanting = {index: [one for one in due if one.awaits(index, learning)] for index in order}
            for block in store.blocks(filter(wanting.get, order), draw):
                yield from ((index, bag, wanting[index]) for index, bag in block.items())
        for learner in due:
            learner.end_epoch()
            if learner.finished:
                learner.save_head()
                learners.remove(learner)
                advance(learner.settings.max_epochs * learner.job.steps - learner.steps_done)
