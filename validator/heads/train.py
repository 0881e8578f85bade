"""Training many ABMIL heads in step, so that one reading of a bag serves them all: here, or on a cluster."""

import json
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from validator.features import Bag
from validator.heads.abmil import Abmil, AbmilShape
from validator.heads.bags import BagStore, LoadedBag, head_threads, memory_budget
from validator.profile import HeadTraining
from validator.runtime.dask import connect
from validator.runtime.files import sha256_file, sha256_json, written_whole
from validator.runtime.progress import SILENT, Progress

TRAINER_VERSION = 2  # part of every head's cache key: raise it when the same inputs would give another head

HEADS_AT_ONCE = 50
HEADS_PER_CLUSTER_JOB = 5
SAVE_EVERY_S = 300


@dataclass(frozen=True)
class HeadJob:
    """`training` and `validation` map a bag's index to its class. `path` is named after all that shapes the head."""

    path: Path
    shape: AbmilShape
    seed: int
    training: Mapping[int, int]
    validation: Mapping[int, int]

    def best_epoch(self) -> int | None:
        """Return the epoch that was kept, or None unless the head is finished and its file intact."""
        try:
            receipt = json.loads(self.path.with_suffix(".json").read_bytes())
            return int(receipt["best_epoch"]) if receipt["sha256"] == sha256_file(self.path) else None
        except (OSError, ValueError, KeyError):
            return None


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


def train_heads(
    group: Group,
    scheduler: str | None = None,
    worker_device: Callable[[], str] = lambda: "cpu",
    progress: Progress = SILENT,
) -> int:
    """Train those that the cache lacks, and return how many they were. A cluster's workers find their own device."""
    missing = list({job.path: job for job in group.jobs if job.best_epoch() is None}.values())
    if not missing:
        return 0
    if scheduler is None:
        with progress.stage("Training heads", len(missing) * group.settings.max_epochs, "epochs") as advance:
            train_group(replace(group, jobs=missing), advance)
        return len(missing)
    # Workers have another working folder.
    jobs = [replace(job, path=job.path.absolute()) for job in missing]
    group = replace(group, bags=[replace(bag, path=bag.path.absolute()) for bag in group.bags])
    starts = range(0, len(jobs), HEADS_PER_CLUSTER_JOB)
    parts = [replace(group, jobs=jobs[start : start + HEADS_PER_CLUSTER_JOB]) for start in starts]
    with connect(scheduler, progress) as cluster, progress.stage("Training heads", len(missing), "heads") as done:
        for index, _ in cluster.run(partial(_train_on_worker, worker_device), parts):
            done(len(parts[index].jobs))
    return len(missing)


def _train_on_worker(device: Callable[[], str], group: Group) -> None:
    train_group(replace(group, device=device()))


def train_group(group: Group, advance: Callable[[int], None] = lambda epochs: None) -> None:
    """Train and save each head. `advance` counts `max_epochs` for a head in all, however early it stops."""
    device = torch.device(group.device)
    store = BagStore(group.bags, device, group.budget_bytes or memory_budget(device))
    with head_threads(device, group.workers) as each:
        for start in range(0, len(group.jobs), HEADS_AT_ONCE):
            learners = [Learner(job, group.settings, device) for job in group.jobs[start : start + HEADS_AT_ONCE]]
            advance(sum(learner.epoch for learner in learners))
            saved = time.monotonic()
            while learners:
                epoch = min(learner.epoch for learner in learners)  # resumed heads may be ahead of the others
                due = [learner for learner in learners if learner.epoch == epoch]
                _run_epoch(due, store, derived_seed(group.seed, "order", epoch), each)
                advance(len(due))
                for learner in [learner for learner in due if learner.finished]:
                    learner.save_head()
                    learners.remove(learner)
                    advance(group.settings.max_epochs - learner.epoch)
                if time.monotonic() - saved >= SAVE_EVERY_S:
                    list(each(Learner.save_state, learners))
                    saved = time.monotonic()


def _run_epoch(learners: list["Learner"], store: BagStore, seed: int, each: Callable) -> None:
    for learner in learners:
        learner.start_epoch()
    training = {index for learner in learners for index in learner.job.training}
    shuffled = np.random.default_rng(seed).permutation(len(store.bags)).tolist()
    for block in store.blocks(index for index in shuffled if index in training):
        list(each(partial(Learner.learn, block=block), learners))
    for block in store.blocks(sorted({index for learner in learners for index in learner.job.validation})):
        list(each(partial(Learner.validate, block=block), learners))
    for learner in learners:
        learner.end_epoch()


def derived_seed(*parts: object) -> int:
    return int(sha256_json(parts)[:15], 16)


class Learner:
    """One head in training. Between two epochs it can be saved, and it resumes from there to the same result."""

    def __init__(self, job: HeadJob, settings: HeadTraining, device: torch.device) -> None:
        self.job, self.settings = job, settings
        self.state_path = job.path.with_suffix(".state")
        self.head = Abmil(job.shape, device)
        self.head.initialise(job.seed)
        self.optimiser = torch.optim.Adam(
            self.head.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.generator = torch.Generator(device)
        self.epoch, self.best_epoch, self.best_loss, self.best = 0, 0, inf, self._weights()
        self.losses: list[Tensor] = []
        self._resume()

    @property
    def finished(self) -> bool:
        stalled = self.epoch >= self.settings.min_epochs and self.epoch - self.best_epoch >= self.settings.patience
        return stalled or self.epoch >= self.settings.max_epochs

    def start_epoch(self) -> None:
        self.generator.manual_seed(derived_seed(self.job.seed, self.epoch))
        self.losses.clear()

    def learn(self, block: Mapping[int, LoadedBag]) -> None:
        for index, bag in block.items():
            if index in self.job.training:
                logits = self.head(bag.features, self.settings.dropout, self.generator).values
                _cross_entropy(logits, self.job.training[index]).backward()
                self.optimiser.step()
                self.optimiser.zero_grad()

    def validate(self, block: Mapping[int, LoadedBag]) -> None:
        for index, bag in block.items():
            if index in self.job.validation:
                self.losses.append(_cross_entropy(self.head.score(bag).values, self.job.validation[index]))

    def end_epoch(self) -> None:
        self.epoch += 1
        loss = float(torch.stack(self.losses).mean())
        if loss < self.best_loss:
            self.best_epoch, self.best_loss, self.best = self.epoch, loss, self._weights()

    def save_head(self) -> None:
        with written_whole(self.job.path) as scratch:
            scratch.write_bytes(safetensors.torch.save(self.best))
        with written_whole(self.job.path.with_suffix(".json")) as scratch:
            scratch.write_text(json.dumps({"best_epoch": self.best_epoch, "sha256": sha256_file(self.job.path)}))
        self.state_path.unlink(missing_ok=True)

    def save_state(self) -> None:
        reached = (self.epoch, self.best_epoch, self.best_loss, self.best)
        with written_whole(self.state_path) as scratch, scratch.open("wb") as file:
            torch.save((reached, self.head.state_dict(), self.optimiser.state_dict()), file)

    def _resume(self) -> None:
        try:
            reached, weights, moments = torch.load(self.state_path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            return
        self.epoch, self.best_epoch, self.best_loss, self.best = reached
        self.head.load_state_dict(weights)
        self.optimiser.load_state_dict(moments)

    def _weights(self) -> dict[str, Tensor]:
        return {name: part.to("cpu", copy=True) for name, part in self.head.state_dict().items()}


def _cross_entropy(logits: Tensor, label: int) -> Tensor:
    return -logits.log_softmax(0)[label]
