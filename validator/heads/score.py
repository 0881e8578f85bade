"""Loading heads of any kind, and scoring bags with them. Frozen and trained heads both go this way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from validator.features import Bag
from validator.heads.abmil import load_abmil
from validator.heads.bags import BagStore, LoadedBag, head_threads, memory_budget
from validator.heads.model import Head, WeightFile
from validator.runtime.progress import SILENT, Progress

# A loader gives None for a file of another kind. ABMIL's is last: it says what a file that none takes is lacking.
LOADERS: tuple[Callable[[WeightFile, torch.device], Head | None], ...] = (load_abmil,)


def load_head(path: Path, device: str = "cpu") -> Head:
    file = WeightFile(path)
    return next(head for load in LOADERS if (head := load(file, torch.device(device))) is not None)


@dataclass(frozen=True)
class Member:
    """Under cross-validation, the folds of one repeat fill one row, each for the patients that it never saw."""

    path: Path
    row: int
    patients: frozenset[str] | None = None  # None for all


@dataclass(frozen=True)
class Ensemble:
    """The heads of one task, and what their outputs mean."""

    members: Sequence[Member]
    order: Sequence[int]  # for each of the task's classes, the output that stands for it
    combine: str = "separate"

    def probabilities(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn logits (rows, cases, outputs) into (heads, cases, classes). Rows that are combined become one head."""
        logits = outputs[..., self.order]
        if self.combine == "mean_logit":
            return softmax(logits.mean(axis=0, keepdims=True), axis=-1)
        each = softmax(logits, axis=-1)
        return each.mean(axis=0, keepdims=True) if self.combine == "mean_probability" else each


def score_bags(
    ensembles: Mapping[str, Ensemble],
    bags: Mapping[str, Sequence[Bag | None]],
    patients: Sequence[str],
    device: str = "cpu",
    workers: int | None = None,
    progress: Progress = SILENT,
) -> dict[str, dict[str, NDArray[np.float64]]]:
    """Return (heads, cases, classes) by task and scanner, NaN where a case has no bag. Each bag is read once.

    `bags` lists each scanner's cases in the order of `patients`.
    """
    scans = [(scanner, case, bag) for scanner, own in bags.items() for case, bag in enumerate(own) if bag]
    heads, outputs = [], {}
    for task, ensemble in ensembles.items():
        heads += [(task, member, load_head(member.path, device)) for member in ensemble.members]
        shape = (ensemble.members[-1].row + 1, len(patients), len(ensemble.order))
        outputs[task] = {scanner: np.full(shape, np.nan) for scanner in bags}

    def fill(entry: tuple[str, Member, Head], block: dict[int, LoadedBag]) -> None:
        task, member, head = entry
        for index, bag in block.items():
            scanner, case, _ = scans[index]
            if member.patients is None or patients[case] in member.patients:
                outputs[task][scanner][member.row, case] = head.score(bag).values.cpu().numpy()

    where = torch.device(device)
    store = BagStore([bag for _, _, bag in scans], where, memory_budget(where), keep=False)
    with progress.stage("Scoring", len(scans), "scans") as advance, head_threads(where, workers) as each:
        for block in store.blocks(range(len(scans))):
            list(each(partial(fill, block=block), heads))
            advance(len(block))
    return {
        task: {scanner: ensembles[task].probabilities(found) for scanner, found in own.items()}
        for task, own in outputs.items()
    }
