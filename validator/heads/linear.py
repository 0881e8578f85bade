"""A linear probe: one layer on a slide's embedding, or on the mean of its tiles."""

from dataclasses import dataclass

import torch
from torch import Tensor

from validator.errors import InputError
from validator.heads.bags import LoadedBag
from validator.heads.model import HeadOutput, WeightFile


@dataclass
class LinearProbe:
    weight: Tensor  # (outputs, width)
    bias: Tensor
    width: int

    def score(self, bag: LoadedBag) -> HeadOutput:
        return HeadOutput(self.weight @ bag.features.mean(dim=0).double() + self.bias)


def load_linear(file: WeightFile, device: torch.device) -> LinearProbe | None:
    if file.tensors.keys() - {"bias"} != {"weight"}:
        return None
    weight = torch.atleast_2d(file.tensors["weight"].detach())
    bias = torch.atleast_1d(file.tensors.get("bias", torch.zeros(len(weight))).detach())
    if weight.ndim != 2 or bias.shape != weight.shape[:1]:
        cause = f"Its weight has the shape {tuple(weight.shape)}, and its bias {tuple(bias.shape)}."
        raise InputError(file.path, cause, "Save the weight as (outputs, width) and the bias as (outputs,).")
    return LinearProbe(weight.to(device, torch.float64), bias.to(device, torch.float64), weight.shape[1])
