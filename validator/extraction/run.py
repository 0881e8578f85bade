"""The ways into extraction. They import torch when they are called."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from validator.extraction.cache import Cache, writing_to
from validator.extraction.devices import choose_device
from validator.extraction.outcomes import Extracted, Extraction, SlideJob, tasks_for
from validator.profile import Tiling
from validator.runtime.files import written_whole
from validator.runtime.progress import SILENT, Progress

if TYPE_CHECKING:
    from validator.features import Bag

if TYPE_CHECKING:
    from validator.encoders import EncoderChoice
    from validator.slides import Survey


def export_features(bag: Bag, destination: Path) -> None:
    """Copy a cached file. It is not a link, so that editing or deleting either leaves the other as it was."""
    with writing_to(destination.parent), written_whole(destination) as scratch:
        shutil.copyfile(bag.path, scratch)


def extract(
    jobs: Sequence[SlideJob],
    surveys: Sequence[Survey],
    encoders: Sequence[EncoderChoice],
    tiling: Tiling,
    cache: Path,
    *,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = SILENT,
) -> Extraction:
    """Return every slide's features for every encoder, reading each slide once and only if the cache lacks them.

    A slide that cannot be read has a `ScanError` as its outcome. A fault that is not one slide's, such as a full disk
    or features that are not finite, is raised as an `InputError`.
    """
    from validator.extraction import dask, local
    from validator.runtime.dask import connect

    tasks, store = tasks_for(jobs, surveys), Cache(cache.absolute())
    with store.in_use():
        if scheduler and tasks:
            with connect(scheduler, progress) as cluster:
                setup = dask.Setup(tuple(encoders), tiling, store, device, workers)
                extraction = dask.extract_on(cluster, tasks, setup, progress)
        else:
            with local.start_engine(encoders, tiling, store, device, workers, progress) as engine:
                extraction = local.extract_here(tasks, engine, progress)
    if reused := sum(isinstance(outcome, Extracted) and outcome.reused for outcome in extraction.outcomes):
        progress.note(f"The features of {reused:,} of {len(tasks):,} slides came from the cache.")
    return extraction


def tile_embedder(
    choice: EncoderChoice, tiling: Tiling, device: str = "auto"
) -> Callable[[Sequence[NDArray[np.uint8]]], NDArray[np.float32]]:
    """Return a function from (h, w, 3) tiles of any sizes to (n, width), by extraction's own resize and encoder."""
    from validator.extraction.batches import Station

    station = Station(choose_device(device)[0][0], [choice], tiling)

    def embed(tiles: Sequence[NDArray[np.uint8]]) -> NDArray[np.float32]:
        features = [np.empty((0, station.encoders[choice.slug].width), np.float32)]
        for _, group in groupby(tiles, key=np.shape):
            alike = list(group)
            for start in range(0, len(alike), station.batch):
                batch = station.staged(alike[start : start + station.batch])
                features.append(station.embed(batch, [choice.slug]).features[choice.slug])
        return np.concatenate(features)

    return embed
