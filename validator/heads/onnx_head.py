"""A head of any architecture, exported to ONNX and run by ONNX Runtime on one CPU core."""

import os
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from validator.errors import InputError
from validator.heads.bags import LoadedBag
from validator.heads.files import EXPORT, files_of, is_onnx
from validator.heads.model import HeadOutput, WeightFile

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_NUMBERS = _FLOATS | {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_ANY_COUNT = (
    "Export it with a dynamic tile axis. A model that cannot be, such as TransMIL, is judged by its scores.csv."
)


class OnnxHead:
    """Its inputs are the bag and, if it has a second, the coordinates. Its first output of numbers is the result."""

    def __init__(self, file: WeightFile) -> None:
        self.path, self.micrometres = file.path, file.micrometres
        self.session = _session(file)
        self.inputs = self.session.get_inputs()
        bag, *others = self.inputs or [None]
        fits = bag and bag.type in _FLOATS and len(others) < 2 and all(one.type in _NUMBERS for one in others)
        if not fits or any(len(one.shape) not in (2, 3) for one in self.inputs):
            taken = ", ".join(f"{one.name} {tuple(one.shape)}" for one in self.inputs) or "nothing"
            cause = (
                f"It takes {taken}. A head takes a bag, (tiles, width) or (1, tiles, width), and may take its places."
            )
            raise InputError(self.path, cause, EXPORT)
        self.tiles, self.width = (size if isinstance(size, int) else None for size in self.inputs[0].shape[-2:])
        names = [one.name for one in self.session.get_outputs() if one.type in _FLOATS]
        results = [name for name in names if name.lower() != "attention"]
        if not results:
            raise InputError(self.path, "It gives no scores: none of its outputs holds fractions.", EXPORT)
        self.wanted = [results[0], *(name for name in names if name not in results)]

    def score(self, bag: LoadedBag) -> HeadOutput:
        tiles = len(bag.features)
        if self.tiles not in (None, tiles):
            cause = f"It runs only at the tile count of its export ({self.tiles:,}), and scans have other counts."
            raise InputError(self.path, cause, _ANY_COUNT)
        given = [bag.features.cpu().numpy(), *(self._coordinates(bag) for _ in self.inputs[1:])]
        feed = {
            one.name: np.asarray(array, _NUMBERS[one.type])[(None,) * (len(one.shape) - 2)]
            for one, array in zip(self.inputs, given, strict=True)
        }
        try:
            values, *attention = self.session.run(self.wanted, feed)
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = f"It fails on a bag of {tiles:,} tiles, so it may run only at the tile count of its export"
            raise InputError(self.path, f"{cause}. ONNX Runtime says: {_said(error)}", _ANY_COUNT) from error
        if values.squeeze().ndim > 1 or (values.size == tiles and tiles > 10):
            cause = f'Its first output, "{self.wanted[0]}", has the shape {values.shape} for a bag of {tiles:,} tiles.'
            raise InputError(self.path, cause, "Export it so that its first output is the result for the whole slide.")
        if not np.isfinite(values).all():
            cause = f"It gives NaN or infinity for {bag.path.name}, a bag of {tiles:,} tiles."
            raise InputError(self.path, cause, "Export it in float32, from a checkpoint whose weights are finite.")
        return HeadOutput(torch.from_numpy(values.reshape(-1)), _shares(attention[0], tiles) if attention else None)

    def _coordinates(self, bag: LoadedBag) -> NDArray[np.float64]:
        coords = bag.coords_um if self.micrometres else bag.coords
        if coords is None:
            unit = " in micrometres" * self.micrometres
            cause = f"It takes the tiles' coordinates{unit}, and {bag.path} does not give them."
            raise InputError(self.path, cause, "Supply slides, or the HDF5 features that the deployed pipeline writes.")
        return coords


def load_onnx(file: WeightFile, device: torch.device) -> OnnxHead | None:
    return OnnxHead(file) if is_onnx(file.path) else None


def _session(file: WeightFile) -> Any:
    files_of(file.path)
    # The runtime reports to its maker unless this is set before it starts. The call below is too late for some events.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # each head of an ensemble would keep the memory of its largest bag
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(file.path, options, providers=["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:
        cause = f"It is damaged, or ONNX Runtime cannot load it: {_said(error)}"
        raise InputError(file.path, cause, "Copy it again, or export it again.") from error


def _said(error: Exception) -> str:
    return " ".join(str(error).split())[-300:]


def _shares(attention: NDArray[np.floating], tiles: int) -> torch.Tensor | None:
    """Average the branches, of which CLAM-MB and DSMIL have one for each class. Raw scores go through a softmax."""
    if tiles not in attention.shape or not np.isfinite(attention).all():
        return None
    branches = np.moveaxis(attention, attention.shape.index(tiles), -1).reshape(-1, tiles).astype(np.float32)
    if branches.min() < 0 or not np.allclose(branches.sum(axis=1), 1, atol=0.01):
        branches = softmax(branches, axis=1)
    return torch.from_numpy(branches.mean(axis=0))
