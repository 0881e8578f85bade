"""Extraction on this machine."""

from collections.abc import Sequence
from contextlib import closing

from validator.encoders import EncoderChoice
from validator.errors import ScanError
from validator.extraction.cache import Cache
from validator.extraction.devices import choose_device, default_workers
from validator.extraction.engine import Engine, Probes
from validator.extraction.jobs import Extracted, Extraction, Task
from validator.extraction.probe import largest_distance
from validator.extraction.slide import extract_slide, recall_slide
from validator.profile import Tiling
from validator.progress import Progress


def start_engine(
    choices: Sequence[EncoderChoice], tiling: Tiling, cache: Cache, device: str, workers: int | None, progress: Progress
) -> Engine:
    devices, note = choose_device(device)
    progress.note(note)
    resident = [choice.weights_path for choice in choices if devices[0].type == "cpu" and choice.weights_path.is_file()]
    workers = workers or default_workers(sum(path.stat().st_size for path in resident))
    return Engine(devices, choices, tiling, cache, workers)


def extract_here(tasks: Sequence[Task], engine: Engine, progress: Progress) -> Extraction:
    outcomes: dict[int, Extracted | ScanError] = {}
    # First the cache, so that the rate and the time left are those of real work.
    if any((engine.cache.root / "features").glob("*/*.h5")):
        recalled = engine.children.map(lambda task: recall_slide(task, engine), tasks, engine.workers)
        with progress.stage("Checking the cache", len(tasks), "slides") as advance, closing(recalled):
            for index, found in recalled:
                if found:
                    outcomes[index] = found
                advance(1)
    if rest := [index for index in range(len(tasks)) if index not in outcomes]:
        with progress.stage("Extracting", sum(tasks[index].survey.n_tiles for index in rest), "tiles") as advance:
            extracted = engine.children.map(lambda i: extract_slide(tasks[i], engine, advance), rest, engine.workers)
            outcomes |= {rest[position]: outcome for position, outcome in extracted}
    ordered = [outcomes[index] for index in range(len(tasks))]
    probes = [engine.probes, engine.probe(full_batch=True)]
    return Extraction(ordered, engine.records, numerical_floors(probes, ordered), engine.description)


def numerical_floors(probes: Sequence[Probes], outcomes: Sequence[Extracted | ScanError]) -> dict[str, float]:
    """Compare this run's probes with each other, and with those that earlier runs stored beside their features."""
    bags = [outcome.bags for outcome in outcomes if isinstance(outcome, Extracted)]
    return {
        slug: largest_distance(
            [*(probe[slug] for probe in probes), *(stored for bag in bags if (stored := bag[slug].probes) is not None)]
        )
        for slug in probes[0]
    }
