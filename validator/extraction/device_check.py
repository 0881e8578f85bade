"""Holding a GPU's features against the CPU's, on the first tiles that it is given."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.errors import InputError
from validator.extraction.batches import Station

TILES = 4
# By working precision: how far a tile's features may lie from the CPU's, as a share of their length.
LIMITS = {"fp32": 0.05, "fp16": 0.05, "bf16": 0.15}


def errors_against_cpu(
    stations: Sequence[Station], choice: EncoderChoice, tiles: Sequence[NDArray[np.uint8]]
) -> list[float]:
    """Return each station's largest error. It embeds the whole batch, as its kernels may differ with the size."""
    rows = np.unique(np.linspace(0, len(tiles) - 1, TILES).round().astype(int))
    cpu = Station(torch.device("cpu"), [replace(choice, precision="fp32")], stations[0].tiling)
    expected = cpu.embed(cpu.staged([tiles[row] for row in rows]), [choice.slug]).features[choice.slug]
    lengths = np.maximum(np.linalg.norm(expected, axis=1), 1e-12)
    found = (station.embed(station.staged(tiles), [choice.slug]).features[choice.slug][rows] for station in stations)
    return [float((np.linalg.norm(features - expected, axis=1) / lengths).max()) for features in found]


class DeviceCheck:
    """Call it with each batch before it is embedded. Until one has passed, every thread waits or is refused."""

    def __init__(self, stations: Sequence[Station], choices: Sequence[EncoderChoice]) -> None:
        self._stations, self._choices = stations, choices
        self.due = stations[0].is_gpu
        self._refusal: InputError | None = None
        self._lock = threading.Lock()

    def __call__(self, tiles: Sequence[NDArray[np.uint8]]) -> None:
        with self._lock:
            if self.due:
                self._refusal, self.due = self._judge(tiles), False
        if self._refusal:
            raise self._refusal

    def _judge(self, tiles: Sequence[NDArray[np.uint8]]) -> InputError | None:
        for choice in self._choices:
            for station, error in zip(self._stations, errors_against_cpu(self._stations, choice, tiles), strict=True):
                precision = station.encoders[choice.slug].precision
                if not error <= LIMITS[precision]:
                    cause = (
                        f"In {precision}, its features of {choice.name} differ from the CPU's by {error:.1%} of their "
                        f"length, and the limit is {LIMITS[precision]:.0%}."
                    )
                    fix = 'Run "validator selftest" to find the step, or choose another device.'
                    if precision != "fp32":
                        fix += " Or give --precision fp32."
                    return InputError(f"--device {station.device}", cause, fix)
        return None
