"""Resizing tiles and measuring their sharpness, on whichever device holds them."""

import functools

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_TORCH_HAS_LANCZOS = torch.__version__ >= "2.14"  # on a CPU, where it is quicker than the matrices


def resize(tiles: Tensor, size_px: int) -> Tensor:
    """Return uint8 (n, 3, h, w) tiles at `size_px` square, as Pillow's Lanczos gives them to within rounding."""
    if tiles.shape[2:] == (size_px, size_px):
        return tiles
    if tiles.device.type == "cpu" and _TORCH_HAS_LANCZOS:
        return functional.interpolate(tiles, (size_px, size_px), mode="lanczos", antialias=True)
    return resize_by_matrices(tiles, size_px)


def resize_by_matrices(tiles: Tensor, size_px: int) -> Tensor:
    """The same kernel where torch has none, as on a GPU. Like Pillow, it rounds to 8 bits after each pass."""
    across, down = (_weights(side, size_px, tiles.device) for side in (tiles.shape[3], tiles.shape[2]))
    pixels = tiles.to(torch.float32, memory_format=torch.contiguous_format)
    pixels = (pixels @ across.T).add_(0.5).floor_().clamp_(0, 255)
    return (down @ pixels).add_(0.5).floor_().clamp_(0, 255).to(torch.uint8)


@functools.lru_cache(256)
def _weights(source: int, target: int, device: torch.device) -> Tensor:
    """Return (target, source): sinc(x) sinc(x / 3) within three lobes, widened when shrinking; rows sum to 1."""
    scale = source / target
    x = (np.arange(source) + 0.5 - (np.arange(target)[:, None] + 0.5) * scale) / max(scale, 1)
    kernel = np.where(np.abs(x) < 3, np.sinc(x) * np.sinc(x / 3), 0)
    return torch.tensor(kernel / kernel.sum(axis=1, keepdims=True), dtype=torch.float32, device=device)


def sharpness(tiles: Tensor) -> Tensor:
    """Return the variance of the four-neighbour Laplacian of each tile's 8-bit luma, leaving out the border."""
    if tiles.device.type != "cpu":
        return sharpness_by_tensors(tiles)
    greys = (cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY) for tile in tiles.permute(0, 2, 3, 1).contiguous().numpy())
    deviations = [cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S)[1:-1, 1:-1])[1].item() for grey in greys]
    return torch.tensor(deviations, dtype=torch.float64) ** 2


def sharpness_by_tensors(tiles: Tensor) -> Tensor:
    """The same for a GPU, in OpenCV's integer arithmetic, so that every device calls the same tiles blurred."""
    planes = tiles.contiguous()
    luma = planes[:, 0].int().mul_(9798).add_(planes[:, 1].int(), alpha=19235).add_(planes[:, 2].int(), alpha=3735)
    luma = luma.add_(1 << 14).bitwise_right_shift_(15)  # ITU-R 601
    laplacian = luma[:, :-2, 1:-1] + luma[:, 2:, 1:-1]
    laplacian.add_(luma[:, 1:-1, :-2]).add_(luma[:, 1:-1, 2:]).sub_(luma[:, 1:-1, 1:-1], alpha=4)
    count = laplacian[0].numel()
    mean = laplacian.sum(2, dtype=torch.int32).sum(1).double() / count
    squares = laplacian.mul_(laplacian).sum(2, dtype=torch.int32).sum(1).double()  # a row of 2,046 fits in 31 bits
    return squares / count - mean**2
