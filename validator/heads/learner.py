"""One ABMIL head in training: its step, its early stopping, and the files that it resumes from and ends in."""

import json
import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import ceil, inf
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from validator.heads.abmil import SLICE_TILES, Abmil, AbmilShape
from validator.heads.bags import LoadedBag
from validator.profile import HeadTraining
from validator.runtime.files import sha256_file, sha256_json, written_whole

# On a CPU a step is cut into slices, so that few heads fill many cores. The cut depends on the tiles alone.
MOST_SLICES = 8
FEWEST_SLICE_TILES = 128


def derived_seed(*parts: object) -> int:
    return int(sha256_json(parts)[:15], 16)


@dataclass(frozen=True)
class HeadJob:
    """`training` and `validation` map a bag's index to its class. `path` is named after all that shapes the head."""

    path: Path
    shape: AbmilShape
    seed: int
    training: Mapping[int, int]
    validation: Mapping[int, int]

    @property
    def steps(self) -> int:
        """The bags that it takes in one epoch."""
        return len(self.training) + len(self.validation)

    def best_epoch(self) -> int | None:
        """Return the epoch that was kept, or None unless the head is finished and its file intact."""
        try:
            receipt = json.loads(self.path.with_suffix(".json").read_bytes())
            return int(receipt["best_epoch"]) if receipt["sha256"] == sha256_file(self.path) else None
        except (OSError, ValueError, KeyError):
            return None


class Learner:
    """Between any two bags it can be saved, and it resumes from there to the same result.

    `spread` is a `map` over the cores, which the slices of all heads share.
    """

    def __init__(
        self, job: HeadJob, settings: HeadTraining, device: torch.device, spread: Callable[..., Iterator] = map
    ) -> None:
        self.job, self.settings, self.spread = job, settings, spread
        self.state_path = job.path.with_suffix(".state")
        self.head = Abmil(job.shape, device)
        self.head.initialise(job.seed)
        self.optimiser = torch.optim.Adam(
            self.head.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.epoch, self.best_epoch, self.best_loss, self.best = 0, 0, inf, self._weights()
        self.taken: set[int] = set()  # the bags of this epoch so far
        self.loss = 0.0  # their sum, of those for validation
        self._resume()

    @property
    def finished(self) -> bool:
        stalled = self.epoch >= self.settings.min_epochs and self.epoch - self.best_epoch >= self.settings.patience
        return stalled or self.epoch >= self.settings.max_epochs

    @property
    def steps_done(self) -> int:
        return self.epoch * self.job.steps + len(self.taken)

    def awaits(self, index: int, learning: bool) -> bool:
        return index in (self.job.training if learning else self.job.validation) and index not in self.taken

    def take(self, index: int, bag: LoadedBag) -> None:
        """Learn from a bag of the training part, or add the loss of one for validation."""
        learning, tiles = index in self.job.training, len(bag.features)
        wanted = 1 if bag.features.is_cuda else min(tiles // FEWEST_SLICE_TILES, MOST_SLICES)
        slices = bag.features.tensor_split(max(wanted, ceil(tiles / SLICE_TILES)))
        each = self.spread if wanted > 1 else map

        def summary(number: int) -> Tensor:
            seed = derived_seed(self.job.seed, self.epoch, index, number)
            generator = torch.Generator(bag.features.device).manual_seed(seed)
            with torch.set_grad_enabled(learning):
                return self.head.pool(slices[number], self.settings.dropout * learning, generator).summary

        summaries = list(each(summary, range(len(slices))))
        if learning:
            self._step(summaries, self.job.training[index], each)
        else:
            with torch.no_grad():
                self.loss += float(self._cross_entropy(torch.stack(summaries), self.job.validation[index]))
        self.taken.add(index)

    def _step(self, summaries: list[Tensor], label: int, each: Callable[..., Iterator]) -> None:
        """Go back through each slice on a core of its own, and add up the gradients in the slices' order."""
        joined = torch.stack(summaries).detach().requires_grad_()
        self._cross_entropy(joined, label).backward()
        below = [part for part in self.head.parameters() if part.grad is None]
        for gradients in each(torch.autograd.grad, summaries, [below] * len(summaries), joined.grad):
            for part, gradient in zip(below, gradients, strict=True):
                part.grad = gradient if part.grad is None else part.grad.add_(gradient)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def _cross_entropy(self, summaries: Tensor, label: int) -> Tensor:
        return -self.head.classify(summaries).log_softmax(0)[label]

    def end_epoch(self) -> None:
        self.epoch += 1
        if self.loss < self.best_loss:
            self.best_epoch, self.best_loss, self.best = self.epoch, self.loss, self._weights()
        self.taken, self.loss = set(), 0.0

    def save_head(self) -> None:
        with written_whole(self.job.path) as scratch:
            scratch.write_bytes(safetensors.torch.save(self.best))
        with written_whole(self.job.path.with_suffix(".json")) as scratch:
            scratch.write_text(json.dumps({"best_epoch": self.best_epoch, "sha256": sha256_file(self.job.path)}))
        self.state_path.unlink(missing_ok=True)

    def save_state(self) -> None:
        reached = (self.epoch, self.best_epoch, self.best_loss, self.best, self.taken, self.loss)
        with written_whole(self.state_path) as scratch, scratch.open("wb") as file:
            torch.save((reached, self.head.state_dict(), self.optimiser.state_dict()), file)

    def _resume(self) -> None:
        try:
            reached, weights, moments = torch.load(self.state_path, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            return
        self.epoch, self.best_epoch, self.best_loss, self.best, self.taken, self.loss = reached
        self.head.load_state_dict(weights)
        self.optimiser.load_state_dict(moments)

    def _weights(self) -> dict[str, Tensor]:
        return {name: part.to("cpu", copy=True) for name, part in self.head.state_dict().items()}
