"""An encoder's own resize, crop and normalisation, on whichever device holds the tiles."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from validator.encoders.entry import Input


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
        pixels = _resized(tiles.contiguous().float(), self.recipe.resize, self.recipe.interpolation)
        start = round((self.recipe.resize - self.recipe.size) / 2)  # torchvision's rounding of an odd margin
        kept = slice(start, start + self.recipe.size)
        return pixels[:, :, kept, kept].div(255).sub_(self.mean).div_(self.std)


def _resized(pixels: Tensor, side: int, interpolation: str) -> Tensor:
    """Pillow filters across and then down, and goes back to 8 bits after each pass. One 2-D pass overshoots edges."""
    for shape in ((pixels.shape[2], side), (side, side)):
        if shape != pixels.shape[2:]:
            pixels = functional.interpolate(pixels, shape, mode=interpolation, antialias=True)
            pixels = pixels.add_(0.5).floor_().clamp_(0, 255)
    return pixels
