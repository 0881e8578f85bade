"""Extraction on this machine."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from validator.encoders import EncoderChoice
from validator.errors import ScanError
from validator.extraction.cache import Cache
from validator.extraction.devices import choose_device, default_workers
from validator.extraction.engine import Engine, Probes, largest_distance
from validator.extraction.outcomes import Extracted, Extraction, Task
from validator.extraction.slide import extract_slide, recall_slide
from validator.profile import Tiling
from validator.runtime.progress import Progress


def start_engine(
    choices: Sequence[EncoderChoice], tiling: Tiling, cache: Cache, device: str, workers: int | None, progress: Progress
) -> Engine:
    devices, note = choose_device(device)
    progress.note(note)
    resident = [choice.weights_path for choice in choices if devices[0].type == "cpu" and choice.weights_path.is_file()]
    workers = workers or default_workers(sum(path.stat().st_size for path in resident))
    return Engine(devices, choices, tiling, cache, workers)


def extract_here(tasks: Sequence[Task], engine: Engine, progress: Progress) -> Extraction:
    # First the cache, so that the rate and the time left are those of real work.
    outcomes: dict[int, Extracted | ScanError] = {**_recall(tasks, engine, progress)}
    # The largest first, so that the run does not end with one reader on a large slide.
    if rest := sorted(set(range(len(tasks))) - set(outcomes), key=lambda i: (-tasks[i].survey.n_tiles, i)):
        threads = max(1, engine.workers // len(rest))
        todo = [replace(tasks[index], reader_threads=threads) for index in rest]
        with progress.stage("Extracting", sum(task.survey.n_tiles for task in todo), "tiles") as advance:
            extracted = engine.children.map(lambda task: extract_slide(task, engine, advance), todo, engine.workers)
            outcomes |= {rest[position]: outcome for position, outcome in extracted}
    ordered = [outcomes[index] for index in range(len(tasks))]
    probes = [engine.probes, engine.probe(full_batch=True)]
    return Extraction(ordered, engine.records, numerical_floors(probes, ordered), engine.description)


def _recall(tasks: Sequence[Task], engine: Engine, progress: Progress) -> dict[int, Extracted]:
    found: dict[int, Extracted] = {}
    if all(engine.cache.has_features(slug) for slug in engine.records):
        recalled = engine.children.map(lambda task: recall_slide(task, engine), tasks, engine.workers)
        with progress.stage("Checking the cache", len(tasks), "slides") as advance, closing(recalled):
            for index, outcome in recalled:
                if outcome:
                    found[index] = outcome
                advance(1)
    return found


def numerical_floors(probes: Sequence[Probes], outcomes: Sequence[Extracted | ScanError]) -> dict[str, float]:
    """Compare this run's probes with each other, and with those that earlier runs stored beside their features."""
    bags = [outcome.bags for outcome in outcomes if isinstance(outcome, Extracted)]
    return {
        slug: largest_distance(
            [*(probe[slug] for probe in probes), *(stored for bag in bags if (stored := bag[slug].probes) is not None)]
        )
        for slug in probes[0]
    }
