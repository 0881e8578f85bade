"""What every kind of head is: loaded from a weight file, it takes a bag and gives outputs."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from validator.errors import InputError
from validator.heads.bags import LoadedBag


class HeadOutput(NamedTuple):
    values: Tensor  # (outputs,), as the model gives them: `score.Ensemble` says what they mean
    attention: Tensor | None = None  # (tiles,), summing to 1


class Head(Protocol):
    width: int  # of the features that it takes
    outputs: int

    def score(self, bag: LoadedBag) -> HeadOutput:
        """Run on one core, or on the device that the head was loaded for. Other heads are reading the same bag."""


@dataclass(frozen=True)
class WeightFile:
    """What a loader is given. Only one that asks for `tensors` has the file read as a state dict."""

    path: Path

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """The state dict, without the `module` levels that DataParallel adds to its keys."""
        fix = "it with torch.save(model.state_dict(), ...)."
        damage = (OSError, EOFError, KeyError, IndexError, RuntimeError, pickle.UnpicklingError)
        try:
            if self.path.suffix.lower() == ".safetensors":
                return _unwrapped(safetensors.torch.load_file(self.path))
            content = torch.load(self.path, map_location="cpu", weights_only=True)
        except (*damage, safetensors.SafetensorError):
            cause = "It cannot be read as plain tensors: it is missing or damaged, or holds Python objects."
            raise InputError(self.path, cause, f"Copy it again, or save {fix}") from None
        if isinstance(content, dict):
            content = content.get("state_dict", content)
        if not isinstance(content, dict) or not all(isinstance(value, Tensor) for value in content.values()):
            raise InputError(self.path, "It is not a state dict.", f"Save {fix}")
        return _unwrapped(content)


def _unwrapped(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {".".join(part for part in str(key).split(".") if part != "module"): value for key, value in tensors.items()}
