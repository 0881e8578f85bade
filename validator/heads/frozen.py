"""Scoring with heads that a study names."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from validator.errors import InputError
from validator.features import Bag
from validator.heads.abmil import Weights, load_weights
from validator.heads.bags import probabilities, score_bags
from validator.heads.description import FrozenHead, class_order
from validator.heads.surrogates import Compute
from validator.profile import Task


def frozen_weights(head: FrozenHead, width: int | None) -> list[Weights]:
    """Load the head's files, and refuse any that does not fit its description or features of this width."""
    loaded = [load_weights(path) for path in head.weight_files]
    classes = len(head.description.classes)
    for path, weights in zip(head.weight_files, loaded, strict=True):
        if weights.shape.classes != classes:
            cause = f"It has {weights.shape.classes} outputs, and its description lists {classes} classes."
            raise InputError(path, cause, "Correct the description.")
        if width is not None and weights.shape.width != width:
            cause = f"It was made for another encoder: it takes {weights.shape.width} features, and there are {width}."
            raise InputError(path, cause, "Use the encoder that the head was trained on.")
    return loaded


def score_with_frozen(
    heads: Mapping[str, FrozenHead], tasks: Mapping[str, Task], bags: Sequence[Bag], compute: Compute
) -> dict[str, NDArray[np.float64]]:
    """Return each task's probabilities (heads, bags, classes), with the classes in the task's order."""
    weights = [part for head in heads.values() for part in frozen_weights(head, bags[0].width)]
    allowed = np.ones((len(weights), len(bags)), dtype=bool)
    with compute.progress.stage("Scoring", len(bags), "scans") as advance:
        found = iter(score_bags(weights, bags, allowed, torch.device(compute.device), compute.workers, advance))
    scores = {}
    for name, head in heads.items():
        stacked = np.stack([next(found) for _ in head.weight_files])[..., class_order(head, tasks[name])]
        scores[name] = probabilities(stacked, head.description.combine or "separate")
    return scores
