"""A three-dimensional table of colours, and its text in the Cube LUT format that imaging software shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

SIZE = 33
_SIZE_KEY = "LUT_3D_SIZE"


@dataclass(frozen=True, eq=False)
class ColourTable:
    values: NDArray[np.float32]  # (blue, green, red, 3): R, G and B on 0 to 1, so red changes fastest, as in the file

    @classmethod
    def of(cls, transform: Callable[[NDArray], NDArray]) -> Self:
        """Tabulate a function of (..., 3) colours on 0 to 255, to the digits that the file keeps."""
        steps = np.linspace(0, 255, SIZE)
        grid = np.stack(np.meshgrid(steps, steps, steps, indexing="ij")[::-1], axis=-1)
        return cls(np.clip(transform(grid) / 255, 0, 1).round(5).astype(np.float32))

    @classmethod
    def from_cube(cls, content: bytes) -> Self:
        """Read what `to_cube` wrote."""
        size, *numbers = content.rpartition(_SIZE_KEY.encode())[2].split()
        return cls(np.array(numbers, np.float64).astype(np.float32).reshape(*[int(size)] * 3, 3))

    def to_cube(self, comments: Mapping[str, str]) -> bytes:
        """Comments are escaped to ASCII, which is all that the format allows."""
        lines = [f"# {key}: {value.encode('unicode_escape').decode()}"[:250] for key, value in comments.items()]
        lines.append(f"{_SIZE_KEY} {len(self.values)}")
        lines += [f"{red:.5f} {green:.5f} {blue:.5f}" for red, green, blue in self.values.reshape(-1, 3).tolist()]
        return "\n".join([*lines, ""]).encode()

    @cached_property
    def digest(self) -> str:
        return sha256(self.values.tobytes()).hexdigest()

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Recolour a tile or a batch of them, by trilinear interpolation."""
        image = Image.fromarray(pixels.reshape(-1, *pixels.shape[-2:]))
        return np.array(image.filter(ImageFilter.Color3DLUT(len(self.values), self.values))).reshape(pixels.shape)
