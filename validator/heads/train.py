"""Training many heads in step, so that one reading of a bag serves them all."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.optim.adam import adam

from validator.features import Bag
from validator.heads.abmil import Shape, Weights, cross_entropy_gradient, initial_weights, logits, save_weights
from validator.heads.bags import BagStore, head_threads, memory_budget
from validator.profile import HeadTraining
from validator.runtime.files import sha256_file, sha256_json, written_whole

HEADS_AT_ONCE = 50
SAVE_EVERY_S = 300


@dataclass(frozen=True)
class HeadJob:
    """`training` and `validation` map a bag's index to its class. `path` is named after all that shapes the head."""

    path: Path
    shape: Shape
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


def derived_seed(*parts: object) -> int:
    return int(sha256_json(parts)[:15], 16)


class Learner:
    def __init__(self, job: HeadJob, settings: HeadTraining, device: torch.device) -> None:
        self.job, self.settings = job, settings
        self.weights = initial_weights(job.shape, job.seed).to(device)
        self.gradient = Weights(job.shape, torch.zeros_like(self.weights.flat))
        self.state = {
            "weights": self.weights.flat,
            "best": self.weights.flat.clone(),
            "mean": torch.zeros_like(self.weights.flat),
            "square": torch.zeros_like(self.weights.flat),
            "steps": torch.zeros((), device=device),
        }
        self.epoch, self.best_epoch, self.best_loss = 0, 0, inf
        self.losses: list[Tensor] = []
        self.generator = torch.Generator(device)
        self._resume()

    @property
    def finished(self) -> bool:
        stalled = self.epoch >= self.settings.min_epochs and self.epoch - self.best_epoch >= self.settings.patience
        return stalled or self.epoch >= self.settings.max_epochs

    def start_epoch(self) -> None:
        self.generator.manual_seed(derived_seed(self.job.seed, self.epoch))
        self.losses.clear()

    def learn(self, block: Mapping[int, Tensor]) -> None:
        for index, bag in block.items():
            if index in self.job.training:
                label = self.job.training[index]
                cross_entropy_gradient(self.weights, bag, label, self.settings.dropout, self.generator, self.gradient)
                self._adam_step()

    def _adam_step(self) -> None:
        adam(
            [self.weights.flat],
            [self.gradient.flat],
            [self.state["mean"]],
            [self.state["square"]],
            [],
            [self.state["steps"]],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.settings.learning_rate,
            weight_decay=self.settings.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def validate(self, block: Mapping[int, Tensor]) -> None:
        for index, bag in block.items():
            if index in self.job.validation:
                self.losses.append(-logits(self.weights, bag).log_softmax(0)[self.job.validation[index]])

    def end_epoch(self) -> None:
        self.epoch += 1
        loss = float(torch.stack(self.losses).mean())
        if loss < self.best_loss:
            self.best_epoch, self.best_loss = self.epoch, loss
            self.state["best"].copy_(self.weights.flat)

    def save_head(self) -> None:
        save_weights(Weights(self.job.shape, self.state["best"]), self.job.path)
        with written_whole(self.job.path.with_suffix(".json")) as scratch:
            scratch.write_text(json.dumps({"best_epoch": self.best_epoch, "sha256": sha256_file(self.job.path)}))
        self._state_path.unlink(missing_ok=True)

    @property
    def _state_path(self) -> Path:
        return self.job.path.with_suffix(".state")

    def save_state(self) -> None:
        counters = torch.tensor([self.epoch, self.best_epoch, self.best_loss], dtype=torch.float64)
        with written_whole(self._state_path) as scratch:
            scratch.write_bytes(safetensors.torch.save(self.state | {"counters": counters}))

    def _resume(self) -> None:
        try:
            saved = safetensors.torch.load(self._state_path.read_bytes())
        except (FileNotFoundError, safetensors.SafetensorError):
            return
        epoch, best_epoch, self.best_loss = saved["counters"].tolist()
        self.epoch, self.best_epoch = int(epoch), int(best_epoch)
        for name, tensor in self.state.items():
            tensor.copy_(saved[name])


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


def _run_epoch(learners: list[Learner], store: BagStore, seed: int, each: Callable) -> None:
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
