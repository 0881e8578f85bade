"""Features saved with `torch.save`: CLAM's bare tensor, and TRIDENT's pickled NumPy array."""

import threading
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from validator.errors import ScanError


class _Pickled:
    """Stands in for NumPy's classes while a file loads, and only records what it is given.

    Allowing the real ones would let a file build an array of objects, that is, pointers, from bytes of its choice.
    """

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> Any:
        _, shape, dtype, fortran, data = self.state
        kind = np.dtype(dtype.state[1] + dtype.arguments[0])
        return np.frombuffer(data, kind).reshape(shape, order="F" if fortran else "C")  # refuses object types


class _Rows:
    """A memory-mapped tensor, converted a slice at a time, since NumPy has no bfloat16."""

    dtype = np.dtype(np.float32)

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor, self.shape = tensor, tuple(tensor.shape)

    def __getitem__(self, which: Any) -> Any:
        return self.tensor[which].to(torch.float32, copy=True).numpy()


_NUMPY = ("numpy.ndarray", "numpy.dtype", "numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct")
# An empty array's data is pickled as a call of bytes(), which with an argument would allocate any amount.
_ALLOWED: list[Any] = [*((_Pickled, name) for name in _NUMPY), (lambda: b"", "builtins.bytes")]
_ALLOW_LIST = threading.Lock()  # torch keeps one list for the whole process


def load_without_objects(path: Path) -> Any:
    """Return a checkpoint's tensors and plain values. An inert stand-in takes the place of every other object.

    Training code saves its arguments, paths and NumPy numbers beside the weights, and none of them is needed.
    """
    with _ALLOW_LIST, warnings.catch_warnings(action="ignore"):
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
        with torch.serialization.safe_globals([(_Pickled, name) for name in named]):
            return torch.load(path, map_location="cpu", weights_only=True)


def load_torch_file(path: Path) -> tuple[Any, str]:
    """Return the values, and the tool whose layout they have."""
    try:
        with _ALLOW_LIST, torch.serialization.safe_globals(_ALLOWED), warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        if isinstance(content, dict):
            content = content.get("features", content.get("feats"))
        if isinstance(content, _Pickled):
            return content.array(), "TRIDENT"
        if isinstance(content, torch.Tensor) and content.layout == torch.strided:
            tensor = content.detach()
            return (_Rows(tensor) if tensor.is_floating_point() else tensor.numpy()), "CLAM"
    except PermissionError:
        raise
    except Exception as error:
        raise ScanError(
            path,
            "The feature file is damaged, or holds objects that are not safe to load.",
            "Copy the file again, or save the features as one plain tensor or as HDF5.",
        ) from error
    raise ScanError(path, "The file holds no tensor of features.", "Save one tensor of shape (tiles, width).")
