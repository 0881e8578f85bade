"""All that one machine extracts with: its devices, the threads that drive them, and its reader processes."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from validator.encoders import EncoderChoice
from validator.errors import InputError, ScanError
from validator.extraction.batches import STREAMS_PER_GPU, Embedded, Station
from validator.extraction.cache import Cache
from validator.extraction.device_check import DeviceCheck
from validator.extraction.outcomes import Extracted
from validator.extraction.reader import Tiles
from validator.profile import Tiling
from validator.runtime.devices import choose_device, default_workers, describe
from validator.runtime.machine import Machine
from validator.runtime.progress import Progress
from validator.runtime.resources import has_native_bf16, keep_freed_memory
from validator.runtime.subprocesses import Children
from validator.runtime.torch_threads import single_core_pool

Probes = dict[str, NDArray[np.float32]]  # by encoder slug, with rows of each device
# Rounding moves the probe far less than this, even in half precision. More means that the software has changed.
STALE_PROBE_DISTANCE = 1e-3
_SPOT = slice(48, 56)


def probe_tile(size_px: int) -> NDArray[np.uint8]:
    """Return a fixed pink and violet pattern, larger than a tile so that the resize is probed too.

    It is made of integers alone, so it is the same on every machine and with every release of NumPy.
    """
    y, x = np.indices((size_px * 7 // 4,) * 2, np.int64)
    nuclei = (x % 37 - 18) ** 2 + ((y + x // 37 * 11) % 43 - 21) ** 2 < 40 + (x // 37 * 7 + y // 43 * 13) % 90
    grain = (x * x * 31 + y * y * 17 + x * y * 7) % 41 - 20
    return (np.where(nuclei[..., None], (90, 50, 140), (225, 160, 195)) + grain[..., None]).astype(np.uint8)


def largest_distance(probes: Iterable[NDArray[np.float32]]) -> float:
    """Return the largest cosine distance between any two rows of some (n, width) arrays."""
    vectors = np.array(
        [np.frombuffer(row, np.float32) for row in {r.tobytes() for rows in probes for r in rows}], float
    )
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    units = vectors / np.where(norms > 0, norms, 1)
    # Half the squared chord is 1 − cos, without the cancellation that would swamp a distance of 1e-14.
    return max(float(((units - unit) ** 2).sum(axis=1).max()) / 2 for unit in units)


def numerical_floors(probes: Sequence[Probes], outcomes: Iterable[Extracted | ScanError]) -> dict[str, float]:
    """Compare this run's probes with each other, and with those that earlier runs stored beside their features."""
    bags = [outcome.bags for outcome in outcomes if isinstance(outcome, Extracted)]
    return {
        slug: largest_distance(
            [*(probe[slug] for probe in probes), *(stored for bag in bags if (stored := bag[slug].probes) is not None)]
        )
        for slug in probes[0]
    }


class Engine:
    def __init__(
        self,
        devices: Sequence[torch.device],
        choices: Sequence[EncoderChoice],
        tiling: Tiling,
        cache: Cache,
        workers: int,
    ) -> None:
        self.tiling, self.cache, self.workers = tiling, cache, workers
        self.kind, self.description = devices[0].type, describe(devices)
        self.stations = [Station(device, choices, tiling) for device in devices]
        keep_freed_memory()
        self.records = {slug: encoder.record() for slug, encoder in self.stations[0].encoders.items()}
        if any(
            station.encoders[slug].record() != record
            for station in self.stations
            for slug, record in self.records.items()
        ):
            cause = f"These GPUs would compute in different precisions: {self.description}."
            raise InputError("--device", cause, "Choose GPUs of one kind with CUDA_VISIBLE_DEVICES or cuda:N.")
        threads = STREAMS_PER_GPU if self.stations[0].is_gpu else workers
        self._pools = [single_core_pool(threads) for _ in devices]
        self._slots = threads * len(devices)
        self._slides_in_flight = 0
        self._lock = threading.Lock()
        self.check = DeviceCheck(self.stations, choices)
        self.children = Children()
        self.probes = self.probe(full_batch=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.children.close()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)
        self.stations.clear()
        torch.cuda.empty_cache()  # the heads come next

    def probe(self, full_batch: bool) -> Probes:
        """Embed the probe tile on every device: alone, or last in a batch, as kernels may differ with the size.

        Rounding repeats exactly on the same tile. So in reduced precision, the batch's first tile counts too, which
        has one small spot one level brighter.
        """
        tile = probe_tile(self.tiling.size_px)
        nudged = tile.copy()
        nudged[_SPOT, _SPOT] += 1
        futures = []
        for station, pool in zip(self.stations, self._pools, strict=True):
            tiles = [nudged, *[tile] * (station.batch - 1)] if full_batch else [tile]
            futures.append(pool.submit(station.embed, station.staged(tiles), [*self.records]))
        probes = {}
        for slug, record in self.records.items():
            rows = [0, -1] if full_batch and record.precision != "fp32" else [-1]
            probes[slug] = np.concatenate([future.result().features[slug][rows] for future in futures])
        return probes

    def embed(
        self, tiles: Iterable[Tiles], slugs: Sequence[str], sharp_only: bool, turn: int
    ) -> Generator[tuple[Embedded, NDArray[np.int64]], None, None]:
        """Yield one slide's features and corners in order, while its next batches are being read and embedded.

        The batches go to the devices in rotation, so that every slide, and so every scanner, is spread evenly over
        them. Neither the batches nor their devices depend on the number of workers, as long as `tiles` come in whole
        batches. They are not copied again, since this one process feeds every device.
        """
        pending: deque[tuple[Future[Embedded], NDArray[np.int64]]] = deque()
        with self._lock:
            self._slides_in_flight += 1
        try:
            for pixels, coords in _batches(tiles, self.stations[0].batch):
                device = turn % len(self.stations)
                turn += 1
                self.check(list(pixels))
                station = self.stations[device]
                future = self._pools[device].submit(station.embed, torch.from_numpy(pixels), slugs, sharp_only)
                pending.append((future, coords))
                # Enough ahead to keep every thread busy, even when this slide is the last.
                while len(pending) > 1 + self._slots // self._slides_in_flight:
                    future, corners = pending.popleft()
                    yield future.result(), corners
            for future, corners in pending:
                yield future.result(), corners
        finally:
            with self._lock:
                self._slides_in_flight -= 1
            for future, _ in pending:
                future.cancel()


def _batches(tiles: Iterable[Tiles], size: int) -> Iterator[Tiles]:
    for pixels, coords in tiles:
        for start in range(0, len(pixels), size):
            yield pixels[start : start + size], coords[start : start + size]


def start_engine(
    choices: Sequence[EncoderChoice], tiling: Tiling, cache: Cache, machine: Machine, progress: Progress
) -> Engine:
    devices, note = choose_device(machine.device)
    progress.note(note)
    resident = [choice.weights_path for choice in choices if devices[0].type == "cpu" and choice.weights_path.is_file()]
    workers = machine.workers or default_workers(sum(path.stat().st_size for path in resident))
    for choice in choices:
        progress.note(_precision_note(choice, devices[0]))
    return Engine(devices, choices, tiling, cache, workers)


def _precision_note(choice: EncoderChoice, device: torch.device) -> str:
    """A study keeps its precision when it moves to another device, which may be slow at it."""
    precision, usual = choice.precision_on(device), replace(choice, precision=None).precision_on(device)
    is_slow = precision != usual and (precision == "fp32" or device.type == "cpu")
    if is_slow and not (precision == "bf16" and has_native_bf16()):
        return f"{choice.name} computes in {precision}. Here --precision {usual} may be several times as fast."
    return f"{choice.name} computes in {precision}."
