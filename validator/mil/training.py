"""Training many heads in step, so that one reading of a bag serves them all."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from validator.features import Bag
from validator.mil.bags import BagStore, head_threads, memory_budget
from validator.mil.learner import HeadJob, Learner, derived_seed
from validator.profile import HeadTraining

HEADS_AT_ONCE = 50
SAVE_EVERY_S = 300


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
