"""The ways into extraction. They import torch when they are called."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import count, groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from validator.errors import ScanError
from validator.extraction.cache import Cache
from validator.extraction.outcomes import Extracted, Extraction
from validator.profile import Tiling
from validator.runtime.devices import choose_device
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.runtime.watch import refuse_if_lost

if TYPE_CHECKING:
    from validator.encoders import EncoderChoice
    from validator.extraction.engine import Engine
    from validator.slides import Survey
    from validator.study import Scan


def extract(
    surveys: Mapping[Scan, Survey],
    encoders: Sequence[EncoderChoice],
    tiling: Tiling,
    machine: Machine,
    progress: Progress = SILENT,
) -> Extraction:
    """Return every slide's features for every encoder, reading each slide once and only if the cache lacks them.

    A slide that cannot be read has a `ScanError` as its outcome. A fault that is not one slide's, such as a full disk
    or features that are not finite, is raised as an `InputError`.
    """
    from validator.extraction import dask
    from validator.extraction.engine import start_engine
    from validator.runtime.dask import connect

    turns, store = _turns(surveys), Cache(machine.cache.absolute())
    with store.in_use():
        if machine.scheduler and surveys:
            with connect(machine.scheduler, progress) as cluster:
                setup = dask.Setup(tuple(encoders), tiling, store, machine)
                extraction = dask.extract_on(cluster, surveys, turns, setup, progress)
        else:
            with start_engine(encoders, tiling, store, machine, progress) as engine:
                extraction = _extract_here(surveys, turns, engine, progress)
    if reused := extraction.work["slides_reused"]:
        progress.note(f"The features of {reused:,} of {len(surveys):,} slides came from the cache.")
    for outcome in extraction.outcomes.values():
        if isinstance(outcome, ScanError):
            progress.note(f"excluded: {outcome.source}: {outcome.cause}")
    return extraction


def _turns(scans: Iterable[Scan]) -> dict[Scan, int]:
    """Return each slide's place among its scanner's, which decides the device that it starts on."""
    places: dict[str | None, Iterator[int]] = defaultdict(count)
    return {scan: next(places[scan.scanner]) for scan in scans}


def _extract_here(
    surveys: Mapping[Scan, Survey], turns: dict[Scan, int], engine: Engine, progress: Progress
) -> Extraction:
    from validator.extraction.engine import numerical_floors
    from validator.extraction.slide import extract_slide

    # First the cache, so that the rate and the time left are those of real work.
    outcomes: dict[Scan, Extracted | ScanError] = {**_recall(surveys, engine, progress)}
    # The largest first, so that the run does not end with one reader on a large slide.
    if rest := sorted((scan for scan in surveys if scan not in outcomes), key=lambda scan: -surveys[scan].n_tiles):
        threads = max(1, engine.workers // len(rest))
        with progress.stage("Extracting", sum(surveys[scan].n_tiles for scan in rest), "tiles") as advance:
            extracted = engine.children.map(
                lambda scan: extract_slide(scan, surveys[scan], engine, advance, turns[scan], threads),
                rest,
                engine.workers,
            )
            with closing(extracted):
                for index, outcome in extracted:
                    if isinstance(outcome, ScanError):
                        refuse_if_lost(rest[index].path)
                    outcomes[rest[index]] = outcome
    floors = numerical_floors([engine.probes, engine.probe(full_batch=True)], outcomes.values())
    return Extraction({scan: outcomes[scan] for scan in surveys}, engine.records, floors, engine.description)


def _recall(surveys: Mapping[Scan, Survey], engine: Engine, progress: Progress) -> dict[Scan, Extracted]:
    from validator.extraction.slide import recall_slide

    scans, found = list(surveys), {}
    if all(engine.cache.has_features(slug) for slug in engine.records):
        recalled = engine.children.map(lambda scan: recall_slide(scan, surveys[scan], engine), scans, engine.workers)
        with progress.stage("Checking the cache", len(scans), "slides") as advance, closing(recalled):
            for index, outcome in recalled:
                if outcome:
                    found[scans[index]] = outcome
                advance(1)
    return found


def tile_embedder(
    choice: EncoderChoice, tiling: Tiling, device: str = "auto"
) -> Callable[[Sequence[NDArray[np.uint8]]], NDArray[np.float32]]:
    """Return a function from (h, w, 3) tiles of any sizes to (n, width), by extraction's own resize and encoder."""
    from validator.extraction.batches import Station
    from validator.extraction.device_check import DeviceCheck

    station = Station(choose_device(device)[0][0], [choice], tiling)
    check = DeviceCheck([station], [choice])

    def embed(tiles: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        features = [np.empty((0, station.encoders[choice.slug].width), np.float32)]
        for _, group in groupby(tiles, key=np.shape):
            alike = list(group)
            for start in range(0, len(alike), station.batch):
                check(alike[start : start + station.batch])
                batch = station.staged(alike[start : start + station.batch])
                features.append(station.embed(batch, [choice.slug]).features[choice.slug])
        return np.concatenate(features)

    return embed
