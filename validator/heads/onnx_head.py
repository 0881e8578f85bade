"""A head of any architecture, exported to ONNX and run by ONNX Runtime on one CPU core."""

import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from validator.errors import InputError
from validator.heads.bags import LoadedBag
from validator.heads.files import EXPORT, files_of, is_onnx
from validator.heads.model import Head, HeadOutput, WeightFile
from validator.runtime.resources import memory_bytes

MEMORY_SHARE = 0.75
_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_NUMBERS = _FLOATS | {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_BY_LABEL = {"seq(map(int64,tensor(float)))", "seq(map(string,tensor(float)))"}  # as skl2onnx gives probabilities
_NAMED = {"logits": r"logits?", "probabilities": r"(y_|output_)?prob(s|a|ability|abilities)?", "value": r"value"}
_NO_MEMORY = re.compile(r"(?i)failed to allocate|bad_alloc|available memory|out of memory")
_ANY_COUNT = "with a dynamic tile axis. A model that cannot be, such as TransMIL, is judged by its scores.csv."


class OnnxHead:
    """Its inputs are the bag and, if it has a second, the coordinates.

    Its result is the output that is named for what the description says it gives, or else the first of numbers.
    """

    def __init__(self, file: WeightFile) -> None:
        self.path, self.micrometres, self.classes = file.path, file.micrometres, file.classes
        self.session = _session(file)
        self.options = _runtime().RunOptions()
        # Without this, the memory of the largest bag would be kept.
        self.options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self.options.log_severity_level = 4
        self.inputs = self.session.get_inputs()
        self._check_inputs()
        self.tiles, self.width = (size if isinstance(size, int) else None for size in self.inputs[0].shape[-2:])
        names = [one.name for one in self.session.get_outputs() if one.type in _FLOATS or one.type in _BY_LABEL]
        results = [name for name in names if name.lower() != "attention"]
        if not results:
            raise InputError(self.path, "It gives no scores: none of its outputs holds fractions.", EXPORT)
        named = [name for name in results if re.fullmatch(_NAMED[file.output or "logits"], name.lower())]
        self.wanted = [(named or results)[0], *(name for name in names if name not in results)]

    def _check_inputs(self) -> None:
        if not self.inputs or self.inputs[0].type not in _FLOATS or len(self.inputs[0].shape) not in (2, 3):
            taken = ", ".join(f"{one.name} {tuple(one.shape)}" for one in self.inputs) or "nothing"
            cause = (
                f"It takes {taken}. A head takes a bag, (tiles, width) or (1, tiles, width), and may take its places."
            )
            raise InputError(self.path, cause, EXPORT)
        bag, *others = self.inputs
        for position, one in enumerate(others):
            if position > 0 or not _takes_coordinates(one, bag):
                cause = f'Its input "{one.name}" {tuple(one.shape)} is not coordinates, the only input besides the bag.'
                fix = "Export it without that input. A bag is given whole, so it needs no mask."
                raise InputError(self.path, cause, fix)

    def score(self, bag: LoadedBag) -> HeadOutput:
        tiles = len(bag.features)
        if self.tiles not in (None, tiles):
            cause = f"It runs only at the tile count of its export ({self.tiles:,}), and scans have other counts."
            raise InputError(self.path, cause, f"Export it {_ANY_COUNT}")
        given = [bag.features.cpu().numpy(), *(self._coordinates(bag) for _ in self.inputs[1:])]
        feed = {
            one.name: np.asarray(array, _NUMBERS[one.type])[(None,) * (len(one.shape) - 2)]
            for one, array in zip(self.inputs, given, strict=True)
        }
        values, *attention = self._run(feed, tiles)
        if isinstance(values, list):
            values = np.array([self._in_order(row) for row in values])
        if values.squeeze().ndim > 1 or (values.size == tiles and tiles > 10):
            cause = f'Its output "{self.wanted[0]}" has the shape {values.shape} for a bag of {tiles:,} tiles.'
            raise InputError(self.path, cause, "Export it so that its first output is the result for the whole slide.")
        if not np.isfinite(values).all():
            cause = f"It gives NaN or infinity for {bag.path.name}, a bag of {tiles:,} tiles."
            raise InputError(self.path, cause, "Export it in float32, from a checkpoint whose weights are finite.")
        return HeadOutput(torch.from_numpy(values.reshape(-1)), _shares(attention[0], tiles) if attention else None)

    def _run(self, feed: dict[str, NDArray[Any]], tiles: int) -> list[Any]:
        """Run on another thread, since a thread that is inside the runtime cannot take a signal."""
        with ThreadPoolExecutor(1) as thread, stoppable([self]):
            running = thread.submit(self.session.run, self.wanted, feed, self.options)
            error = running.exception()
        if error is None:
            return list(running.result())
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            cause = f"Memory ran out on a bag of {tiles:,} tiles. ONNX Runtime says: {_said(error)}"
            fix = "Lower --workers, use a machine with more memory, or judge the model by its scores.csv."
        else:
            cause = f"It fails on a bag of {tiles:,} tiles. ONNX Runtime says: {_said(error)}"
            fix = f"If it runs only at the tile count of its export, export it {_ANY_COUNT}"
        raise InputError(self.path, cause, fix) from error

    def _in_order(self, by_label: dict[Any, float]) -> list[float]:
        """Labels that are the description's classes are taken by name, and others in scikit-learn's sorted order."""
        by_name = {str(label).casefold(): share for label, share in by_label.items()}
        names = [name.casefold() for name in self.classes]
        if set(names) == by_name.keys():
            return [by_name[name] for name in names]
        return [by_label[label] for label in sorted(by_label)]

    def _coordinates(self, bag: LoadedBag) -> NDArray[np.float64]:
        coords = bag.coords_um if self.micrometres else bag.coords
        if coords is None:
            unit = " in micrometres" * self.micrometres
            cause = f"It takes the tiles' coordinates{unit}, and {bag.path} does not give them."
            raise InputError(self.path, cause, "Supply slides, or the HDF5 features that the deployed pipeline writes.")
        return coords


def load_onnx(file: WeightFile, device: torch.device) -> OnnxHead | None:
    return OnnxHead(file) if is_onnx(file.path) else None


@contextmanager
def stoppable(heads: Iterable[Head]) -> Iterator[None]:
    """On an interrupt or an error, end what these heads are computing, so that their threads can be waited for."""
    try:
        yield
    except BaseException:
        for head in heads:
            if isinstance(head, OnnxHead):
                head.options.terminate = True
        raise


def _takes_coordinates(given: Any, bag: Any) -> bool:
    """A mask has one value for each tile, and so one axis fewer than the bag or a last axis of 1."""
    if given.type not in _NUMBERS or len(given.shape) not in (2, 3):
        return False
    last = given.shape[-1]
    return bool(last == 2) if isinstance(last, int) else len(given.shape) == len(bag.shape)


@cache
def _runtime() -> Any:
    """All heads draw on one bounded pool, so a greedy one gets an error before the kernel kills the run."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    arena, default = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    limit = onnxruntime.OrtArenaCfg({"max_mem": int(MEMORY_SHARE * memory_bytes()), "arena_extend_strategy": 1})
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", arena, 0, default), limit)
    return onnxruntime


def _session(file: WeightFile) -> Any:
    files_of(file.path)
    # The runtime reports to its maker unless this is set before it starts. Its own call is too late for some events.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False  # bags differ in size, so no plan of the memory would serve twice
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(file.path, options, providers=["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:
        cause = f"It is damaged, or ONNX Runtime cannot load it: {_said(error)}"
        raise InputError(file.path, cause, "Copy it again, or export it again.") from error


def _said(error: BaseException) -> str:
    return textwrap.shorten(re.sub(r"/onnxruntime_src/\S+ [^(]*\([^)]*\)", "", str(error)), 400)


def _shares(attention: NDArray[np.floating], tiles: int) -> torch.Tensor | None:
    """Average the branches, of which CLAM-MB and DSMIL have one for each class. Raw scores go through a softmax."""
    if tiles not in attention.shape or not np.isfinite(attention).all():
        return None
    branches = np.moveaxis(attention, attention.shape.index(tiles), -1).reshape(-1, tiles).astype(np.float32)
    if branches.min() < 0 or not np.allclose(branches.sum(axis=1), 1, atol=0.01):
        branches = softmax(branches, axis=1)
    return torch.from_numpy(branches.mean(axis=0))
