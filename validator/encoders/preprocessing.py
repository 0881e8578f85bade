"""An encoder's own resize, crop and normalisation, on whichever device holds the tiles.

The authors resize with Pillow. torch's filters differ from it by a grey level or two, and from one device to another,
so a CPU uses Pillow too, and a GPU repeats its whole-number arithmetic, which gives the same bytes.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from validator.encoders.entry import Input

FRACTION_BITS = 22


class Preprocessing(nn.Module):
    """uint8 (n, 3, side, side) to float32 (n, 3, size, size), as torchvision's transforms do it to a Pillow image."""

    mean: Tensor
    std: Tensor

    def __init__(self, recipe: Input) -> None:
        super().__init__()
        self.recipe = recipe
        self.register_buffer("mean", torch.tensor(recipe.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(recipe.std).view(3, 1, 1), persistent=False)

    def forward(self, tiles: Tensor) -> Tensor:
        if tiles.dtype != torch.uint8 or tiles.ndim != 4 or tiles.shape[1:3] != (3, tiles.shape[3]):
            raise ValueError(f"need uint8 tiles of shape (n, 3, side, side), got {tiles.dtype} {tuple(tiles.shape)}")
        recipe = self.recipe
        if tiles.shape[3] != recipe.resize:
            resize = _by_pillow if tiles.device.type == "cpu" else resize_by_tensors
            tiles = resize(tiles, recipe.resize, recipe.interpolation)
        start = round((recipe.resize - recipe.size) / 2)  # torchvision's rounding of an odd margin
        kept = slice(start, start + recipe.size)
        return tiles[:, :, kept, kept].float().div_(255).sub_(self.mean).div_(self.std)


def _by_pillow(tiles: Tensor, side: int, interpolation: str) -> Tensor:
    images = map(Image.fromarray, tiles.permute(0, 2, 3, 1).numpy())
    resized = [np.asarray(image.resize((side, side), Image.Resampling[interpolation.upper()])) for image in images]
    return torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2)


def resize_by_tensors(tiles: Tensor, side: int, interpolation: str) -> Tensor:
    taps = _taps(tiles.shape[3], side, interpolation, tiles.device)
    across = _filtered(tiles.permute(3, 0, 2, 1), *taps)  # (x, n, y, 3)
    return _filtered(across.permute(2, 1, 0, 3), *taps).permute(1, 3, 0, 2)


def _filtered(pixels: Tensor, sources: Tensor, weights: Tensor) -> Tensor:
    """Resize the first axis, and round to 8 bits."""
    lines = pixels.to(torch.int32, memory_format=torch.contiguous_format)
    total = lines.new_full((sources.shape[1], *lines.shape[1:]), 1 << (FRACTION_BITS - 1))
    for source, weight in zip(sources, weights, strict=True):
        total.addcmul_(lines.index_select(0, source), weight.view(-1, 1, 1, 1))
    return total.bitwise_right_shift_(FRACTION_BITS).clamp_(0, 255).to(torch.uint8)


@lru_cache(maxsize=64)
def _taps(before: int, after: int, interpolation: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return which lines make up each new one, and their fixed-point weights. Both are (taps, after)."""
    scale = before / after
    stretch = max(scale, 1)  # a wider filter when shrinking is the antialiasing
    reach = stretch * (1 if interpolation == "bilinear" else 2)
    centres = (np.arange(after) + 0.5) * scale
    first, end = ((centres + side * reach + 0.5).astype(np.int64).clip(0, before) for side in (-1, 1))
    sources = first + np.arange((end - first).max())[:, None]
    weights = _kernel(np.abs((sources - centres + 0.5) * (1 / stretch)), interpolation) * (sources < end)
    weights /= weights.sum(axis=0)
    fixed = (weights * (1 << FRACTION_BITS) + np.copysign(0.5, weights)).astype(np.int32)
    return torch.from_numpy(sources.clip(max=before - 1)).to(device), torch.from_numpy(fixed).to(device)


def _kernel(distance: NDArray[np.float64], interpolation: str) -> NDArray[np.float64]:
    if interpolation == "bilinear":
        return np.maximum(1 - distance, 0)
    near = (1.5 * distance - 2.5) * distance * distance + 1  # Keys' cubic with a = -0.5
    far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))
