"""Trying a frozen head on made-up bags, so that one that cannot work is refused before a night of extraction."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from validator.errors import InputError
from validator.features import Bag, read_features
from validator.heads.bags import LoadedBag
from validator.heads.description import FrozenHead
from validator.heads.score import Ensemble

_TILES = (301, 130, 131, 200)  # no one padding or square fits all of these
_SHIFTS = (0, 1, 20, -20)  # far enough apart that logits leave 0 to 1


def try_head(head: FrozenHead, width: int, bags: Sequence[Bag]) -> None:
    """Where the features came as files, the smallest and largest are tried too, and slide embeddings alone."""
    ensemble = Ensemble.frozen(head, range(len(head.description.classes) or 1))
    trials = list(made_up(width, [1] * len(_TILES) if bags and all(bag.n_tiles == 1 for bag in bags) else _TILES))
    by_size = sorted((bag for bag in bags if bag.width == width), key=lambda bag: bag.n_tiles)
    trials += [LoadedBag(bag.path, torch.from_numpy(read_features(bag.path))) for bag in by_size[:1] + by_size[1:][-1:]]
    for member in ensemble.members:
        model = member.load()
        if model.width not in (None, width):
            cause = f"It was made for another encoder: it takes {model.width} features, and there are {width}."
            raise InputError(member.path, cause, "Use the encoder that the head was trained on.")
        outputs = [model.score(bag).values.double().numpy() for bag in trials]
        ensemble.check(member, outputs)
        if not np.allclose(outputs[0], model.score(trials[0]).values.double().numpy(), atol=1e-5):
            cause = "It gives different outputs for the same bag, as a model does whose dropout is still on."
            raise InputError(member.path, cause, "Call model.eval() before the export.")


def made_up(width: int, counts: Sequence[int], device: torch.device | str = "cpu") -> Iterator[LoadedBag]:
    rng = np.random.default_rng(0)
    for tiles, shift in zip(counts, _SHIFTS, strict=False):
        features = rng.standard_normal((tiles, width)) + shift * np.random.default_rng(1).standard_normal(width)
        bag = LoadedBag(Path("a trial"), torch.from_numpy(features).float().to(device))
        grid = 256.0 * np.column_stack(np.divmod(np.arange(tiles), 16))
        vars(bag).update(coords=grid, coords_um=grid)  # there is no file to read them from
        yield bag
