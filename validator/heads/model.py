"""What every kind of head is: loaded from a weight file, it takes a bag and gives outputs."""

import pickle
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import safetensors
import safetensors.torch
from torch import Tensor

from validator.errors import InputError
from validator.features.torch_files import load_without_objects
from validator.heads.bags import LoadedBag
from validator.heads.files import files_of

_SAVE = "it with torch.save(model.state_dict(), ...)."
_WRAPPERS = {"module", "_orig_mod"}  # the levels that DataParallel and torch.compile add to keys
_OF_THE_LOSS = re.compile(r"(\w*_)?(loss(_\w*)?|criterion|class_weights?|pos_weight)")


class HeadOutput(NamedTuple):
    values: Tensor  # (outputs,), as the model gives them: `score.Ensemble` says what they mean
    attention: Tensor | None = None  # (tiles,), summing to 1


class Head(Protocol):
    @property
    def width(self) -> int | None:
        """Of the features that it takes, where its file says."""

    def score(self, bag: LoadedBag) -> HeadOutput:
        """Run on one core, or on the device that the head was loaded for. Other heads are reading the same bag."""


@dataclass(frozen=True)
class WeightFile:
    """What a loader is given. Only one that asks for `tensors` has the file read as a state dict."""

    path: Path
    micrometres: bool = False  # the unit of the coordinates that it takes; otherwise they come as they are stored
    output: str | None = None  # what its description says that it gives
    classes: tuple[str, ...] = ()

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """The network's own state dict, without what Lightning or a training loop put around it."""
        files_of(self.path)
        damage = (OSError, EOFError, KeyError, IndexError, TypeError, ValueError, RuntimeError, pickle.UnpicklingError)
        try:
            load = safetensors.torch.load_file if self.path.suffix.lower() == ".safetensors" else load_without_objects
            tensors = _unwrapped(self._state(load(self.path)))
        except (*damage, safetensors.SafetensorError):
            cause = "It cannot be read as plain tensors: it is missing or damaged, or holds Python objects."
            raise InputError(self.path, cause, f"Copy it again, or save {_SAVE}") from None
        if not all(part.isfinite().all() for part in tensors.values()):
            fix = "Use a checkpoint from before training diverged."
            raise InputError(self.path, "Its weights hold NaN or infinity.", fix)
        return tensors

    def _state(self, content: Any) -> dict[str, Tensor]:
        if _is_state(content):
            return content
        inside = {key: one for key, one in content.items() if _is_state(one)} if isinstance(content, dict) else {}
        found = ["state_dict"] if "state_dict" in inside else [key for key in inside if not _of_the_loss(key)]
        if len(found) > 1:
            cause = f"It holds several networks ({', '.join(map(str, found))}), and nothing says which is deployed."
            raise InputError(self.path, cause, f"Load the deployed one, and save {_SAVE}")
        if not found:
            cause = "It is not a state dict: it holds Python objects, such as a whole model, which could run code."
            raise InputError(self.path, cause, f"Save {_SAVE}")
        return inside[found[0]]


def _is_state(content: Any) -> bool:
    return isinstance(content, dict) and bool(content) and all(isinstance(one, Tensor) for one in content.values())


def _of_the_loss(key: object) -> bool:
    return any(map(_OF_THE_LOSS.fullmatch, str(key).split(".")))


def _unwrapped(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Only what all keys begin with is a wrapper's. A tensor beside the network may change its scores, so it stays."""
    levels = {key: [part for part in str(key).split(".") if part not in _WRAPPERS] for key in tensors}
    kept = {key: parts for key, parts in levels.items() if not _of_the_loss(key)}
    by_level = zip(*(parts[:-1] for parts in kept.values()), strict=False)
    common = len(list(takewhile(lambda names: len(set(names)) == 1, by_level)))
    return {".".join(parts[common:]): tensors[key] for key, parts in kept.items()}
