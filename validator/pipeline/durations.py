"""How long each stage will take on this host, from a few seconds of the same work."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from validator.errors import ValidatorError
from validator.extraction import choose_device, reader
from validator.extraction.cache import Cache, stamp_of
from validator.features import Bag
from validator.heads.description import FrozenHead
from validator.pipeline.inputs import Inputs
from validator.preflight import Checked
from validator.registration.register import Budget
from validator.registration.tiles import CutJob, cut_case
from validator.runtime.devices import default_workers, first_device
from validator.runtime.resources import cpu_count
from validator.runtime.subprocesses import Children
from validator.runtime.torch_threads import single_core_pool
from validator.slides import Survey
from validator.study import Scan
from validator.wording import duration

MEASURED_S = 0.3
LONG_S = 7 * 86_400
MOST_TIMED_TILES = 2048
EXPERIMENT_PASSES = 12  # how often the diagnosis embeds each tile of its experiments


def duration_notes(inputs: Inputs, checked: Checked) -> list[str]:
    """Return lines for the operator. A scan that fails here is named when its own turn comes."""
    try:
        stages = estimated_seconds(inputs, checked)
    except ValidatorError:
        return []
    if not stages:
        return []
    machine, total = inputs.machine, sum(stages.values())
    each = ", ".join(f"{stage} {duration(seconds)}" for stage, seconds in stages.items())
    where = "on this host alone" if machine.scheduler else "on this host"
    estimate = f"Time: about {duration(total)} {where} ({each}), and a few minutes for the report."
    if total <= LONG_S or machine.scheduler:
        return [estimate]
    long = f"warning: This run would take {duration(total)}"
    if first_device(machine.own_device) == "cpu":
        return [estimate, f"{long} on the CPU. A GPU, or a cluster (--scheduler), is faster."]
    return [estimate, f"{long}. A cluster (--scheduler) is faster."]


def estimated_seconds(inputs: Inputs, checked: Checked) -> dict[str, float]:
    """Slides whose features are in the cache are left out. Heads that are in it are not."""
    surveys = checked.readable
    bags = {scan: one for scan, one in checked.bags.items() if isinstance(one, Bag)}
    tiles = {scan: one.n_tiles for scan, one in surveys.items()} | {scan: one.n_tiles for scan, one in bags.items()}
    widths = [encoder.width for encoder in inputs.encoders] or [bag.width for bag in bags.values()][:1]
    stages = dict(_of_slides(inputs, surveys)) if inputs.encoders and surveys else {}
    if inputs.study.tasks and not inputs.study.own_scores:
        for width in widths:
            for stage, seconds in _of_heads(inputs, tiles, width):
                stages[stage] = stages.get(stage, 0) + seconds
    return stages


def _seconds_each(work: Callable[[int], object], threads: int) -> float:
    """Return the time from one finished piece of work to the next, while all threads are at it."""

    def rate(thread: int) -> float:
        started, done = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < MEASURED_S or not done:
            work(thread)
            done += 1
        return done / elapsed

    with single_core_pool(threads, flush_denormals=True) as pool:
        first = sum(pool.map(rate, range(threads)))
        return 1 / (first if first < threads / (3 * MEASURED_S) else sum(pool.map(rate, range(threads))))  # now warm


def _of_slides(inputs: Inputs, surveys: dict[Scan, Survey]) -> Iterator[tuple[str, float]]:
    from validator.extraction.batches import STREAMS_PER_GPU, Station
    from validator.extraction.slide import HASHES

    machine, tiling, cache = inputs.machine, inputs.profile.tiling, Cache(inputs.machine.cache)
    stamps = {scan: stamp for scan in surveys if (stamp := stamp_of(scan.path))}
    cached = all(cache.has_features(encoder.slug) for encoder in inputs.encoders)
    due = [scan for scan, stamp in stamps.items() if not (cached and cache.recall(HASHES, stamp.key))]
    if not due:
        return
    devices, workers = choose_device(machine.own_device)[0], min(machine.workers or default_workers(), cpu_count())
    by_size, station = sorted(due, key=lambda scan: surveys[scan].n_tiles), Station(devices[0], inputs.encoders, tiling)
    typical = by_size[len(by_size) // 2]
    batch = station.staged([np.zeros((*surveys[typical].tile_px[::-1], 3), np.uint8)] * station.batch)
    threads = STREAMS_PER_GPU if station.is_gpu else workers
    embed_s = _seconds_each(lambda _: station.embed(batch, [*station.encoders]), threads) / len(batch) / len(devices)

    read_s = 0.0
    with Children() as children:
        for scanner in {scan.scanner for scan in due}:
            own = [scan for scan in by_size if scan.scanner == scanner]
            scan = own[len(own) // 2]
            arguments = (scan.path, scan.mpp, surveys[scan], tiling)
            open_s, tile_s, byte_s = children.call(scan.path, reader.time_reading, *arguments)
            read_s += sum(2 * open_s + tile_s * surveys[one].n_tiles + byte_s * stamps[one].size for one in own)
        parts = (read_s / workers, embed_s * sum(surveys[scan].n_tiles for scan in due))
        yield "extraction", max(parts) if station.is_gpu else sum(parts)

        site = [scan for scan in surveys if scan.scanner]
        case = next((scan.slide_id for scan in by_size[len(by_size) // 2 :] if scan.scanner), None)
        pair = {scan: surveys[scan] for scan in [scan for scan in site if scan.slide_id == case][:2]}
        if inputs.profile.registration.enabled and len(pair) == 2:
            scanners = len({scan.scanner for scan in site})
            tiles = sum(surveys[scan].n_tiles for scan in site) // scanners
            budget = Budget.for_study(len(site) // scanners, tiles, inputs.profile.registration.max_tiles)
            with TemporaryDirectory(prefix=".validator-") as scratch:
                started = time.perf_counter()
                children.call(typical.path, cut_case, CutJob(pair, "", 1, 0, False, False, Path(scratch, "cut")))
                align_s = (time.perf_counter() - started) / 2 * (budget.cases + 2 * budget.map_cases) * scanners
            extra = EXPERIMENT_PASSES * budget.experiment_tiles + 2 * budget.map_cases * budget.map_tiles
            embedded = budget.cases * budget.tiles_per_case * scanners + extra * (scanners - 1)
            yield "diagnosis", align_s / workers + embed_s * embedded


def _of_heads(inputs: Inputs, tiles: dict[Scan, int], width: int) -> Iterator[tuple[str, float]]:
    """Early stopping ends between the fewest and the most epochs, and the geometric mean of the two is taken."""
    from validator.heads.abmil import AbmilShape
    from validator.heads.bags import LoadedBag
    from validator.heads.learner import HeadJob, Learner
    from validator.heads.score import Ensemble
    from validator.heads.trial import made_up

    study, training = inputs.study, inputs.profile.heads
    device = choose_device(inputs.machine.own_device)[0][0]
    threads = 1 if device.type == "cuda" else min(inputs.machine.workers or cpu_count(), cpu_count())
    site = [count for scan, count in tiles.items() if scan.scanner]
    if not site:
        return

    def bag_of(size: float) -> LoadedBag:
        return next(made_up(width, [min(round(size), MOST_TIMED_TILES)], device))

    if inputs.heads:
        bag = bag_of(fmean(site))

        def seconds_of(head: FrozenHead) -> float:
            model = Ensemble.frozen(head, ()).members[0].load(str(device))
            return _seconds_each(lambda _: model.score(bag).values.cpu(), threads) * len(head.weight_files)

        yield "scoring", sum(map(seconds_of, inputs.heads.values())) / len(bag.features) * sum(site)
        return
    home = None if study.training else study.scanners[0]
    taught = {scan.slide_id: count for scan, count in tiles.items() if scan.scanner == home}
    labels = (study.training or study).labels
    lessons = [count for task in study.tasks for key, count in taught.items() if labels[task].get(key, -1) >= 0]
    if not lessons:
        return
    most = np.inf if training.tiles_per_step == "all" else training.tiles_per_step
    step_tiles = float(np.minimum(lessons, most).mean())
    bag, shape = bag_of(step_tiles), AbmilShape(width, training.hidden_width, training.attention_width, 2)
    job = HeadJob(Path("/nonexistent"), shape, 0, {0: 0}, {})
    learners = [Learner(job, training, device) for _ in range(threads)]
    step_s = _seconds_each(lambda thread: learners[thread].take(0, bag), threads) * step_tiles / len(bag.features)
    score_s = _seconds_each(lambda _: learners[0].head.score(bag).values.cpu(), threads) / len(bag.features)
    fewest = min(max(training.min_epochs, training.patience + 1), training.max_epochs)
    steps = len(lessons) * training.splits * (1 if study.training else training.folds - 1)
    held = training.validation_share
    epoch_s = steps * ((1 - held) * step_s + held * score_s * step_tiles)
    yield "training", epoch_s * (fewest * training.max_epochs) ** 0.5
    scored: float = sum(site) * len(study.tasks)
    if study.training:
        scored += held * sum(lessons)
    yield "scoring", score_s * training.splits * scored
