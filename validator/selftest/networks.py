"""The checks of the resize, the encoder and the heads: on the CPU against known answers, and on a GPU against it."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import openslide
import torch
from PIL import Image

from validator import metrics
from validator.demo import MPP
from validator.encoders import EncoderChoice
from validator.extraction import extract, survey_slides
from validator.extraction.batches import STREAMS_PER_GPU, Station
from validator.extraction.device_check import LIMITS, errors_against_cpu
from validator.extraction.pixels import resize
from validator.features import inspect_bag, read_coords, read_features
from validator.heads.score import Ensemble, score_bags
from validator.heads.surrogates import TrainingSet, ensemble_of, plan_heads
from validator.heads.train import Group, train_heads
from validator.profile import HeadTraining, Task, Tiling
from validator.runtime.machine import Machine
from validator.selftest.known_answers import Found, generated_pixels
from validator.slides.pixels import Pixels
from validator.slides.writer import write_slide
from validator.study import Scan

TILING = Tiling()
NATIVE_PX = 445  # a tile at 0.25 µm/px
# Without dropout, whose random numbers differ from device to device.
TRAINING = HeadTraining(
    splits=1, max_epochs=6, hidden_width=32, attention_width=16, learning_rate=0.005, dropout=0, tiles_per_step=256
)
SPEED_SECONDS = 3
LEAST_SHARE, AMPLE_TILES_PER_S = 0.5, 1000


def _tiles(count: int) -> list[Pixels]:
    pixels = generated_pixels()
    corners = np.random.default_rng(0).integers(len(pixels) - NATIVE_PX, size=(count, 2))
    return [pixels[y : y + NATIVE_PX, x : x + NATIVE_PX] for x, y in corners]


def _by_pillow(tiles: list[Pixels]) -> torch.Tensor:
    size = (TILING.size_px, TILING.size_px)
    resized = [np.asarray(Image.fromarray(tile).resize(size, Image.Resampling.LANCZOS)) for tile in tiles]
    return torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2)


def resizing(device: torch.device) -> Found:
    tiles = _tiles(8)
    found = resize(torch.from_numpy(np.stack(tiles)).to(device).permute(0, 3, 1, 2), TILING.size_px).cpu()
    errors = (found.float() - _by_pillow(tiles)).abs()
    text = f"Against Pillow on the CPU, in levels of 255: a mean of {errors.mean():.3f} (limit 0.1)"
    return bool(errors.mean() <= 0.1 and errors.max() <= 2), f"{text} and at most {errors.max():.0f} (limit 2)."


def extraction(folder: Path, choice: EncoderChoice) -> Found:
    """Hold a run's own way from a slide to its features against a plain loop of OpenSlide and Pillow."""
    scan = Scan("generated", "generated", folder / "extracted.svs")
    write_slide(scan.path, generated_pixels(), MPP * TILING.size_px / NATIVE_PX)
    machine = Machine(folder / "cache", "cpu")
    surveys = survey_slides([scan], TILING, machine)
    done = extract(surveys, [choice], TILING, machine).outcomes[scan]  # type: ignore[arg-type]
    if isinstance(done, Exception):
        raise done
    path, size = done.bags[choice.slug].path, (NATIVE_PX, NATIVE_PX)
    with openslide.OpenSlide(scan.path) as slide:
        corners = np.asarray(read_coords(path), int).tolist()
        tiles = [np.asarray(slide.read_region(corner, 0, size).convert("RGB")) for corner in corners]
    expected = choice.load(torch.device("cpu"))(_by_pillow(tiles)).numpy()
    error = (np.linalg.norm(read_features(path) - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()
    return error <= 0.02, f"Features differ from a plain loop's by {error:.2%} of their length (limit 2%)."


def encoding(station: Callable[[], Station], choice: EncoderChoice) -> Found:
    (error,) = errors_against_cpu([station()], choice, _tiles(station().batch))
    precision = station().encoders[choice.slug].precision
    text = f"In {precision}, features differ from the CPU's by {error:.2%} of their length"
    return error <= LIMITS[precision], f"{text} (limit {LIMITS[precision]:.0%})."


def speed(station: Callable[[], Station], choice: EncoderChoice) -> Found:
    """With a small encoder the resize takes most of the time, which is no fault while readers could not keep up."""
    tiles, encoder = _tiles(station().batch), station().encoders[choice.slug]
    ready = _by_pillow(tiles).to(station().device)
    bare = _batches_per_s(lambda: encoder(ready).cpu()) * len(tiles)
    whole = _batches_per_s(lambda: station().embed(station().staged(tiles), [choice.slug])) * len(tiles)
    text = f"{whole:,.0f} tiles a second with the copy and the resize, which is {whole / bare:.0%} of the bare encoder"
    return whole >= min(LEAST_SHARE * bare, AMPLE_TILES_PER_S), f"{text}'s {bare:,.0f}. No slide is read for this."


def _batches_per_s(work: Callable[[], object]) -> float:
    def rate(_: int) -> float:
        work()
        count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SPEED_SECONDS or not count:
            work()
            count += 1
        return count / elapsed

    with ThreadPoolExecutor(STREAMS_PER_GPU) as threads:
        return sum(threads.map(rate, range(STREAMS_PER_GPU)))


class Heads:
    """Generated bags, in which a tenth of a positive slide's tiles stand out. The last third are never trained on."""

    def __init__(self, folder: Path) -> None:
        rng, bags = np.random.default_rng(0), []
        for number in range(60):
            features = rng.standard_normal((300, 16), dtype=np.float32)
            features[:30, 0] += 4 * (number % 2)
            with h5py.File(folder / f"{number}.h5", "w") as file:
                file["features"] = features
            bags.append(inspect_bag(folder / f"{number}.h5"))
        self.folder, self.taught, self.unseen = folder, bags[:40], bags[40:]

    def _trained(self, device: str, name: str) -> Ensemble:
        bags = {f"{number:02}": bag for number, bag in enumerate(self.taught)}
        cohort = TrainingSet({key: key for key in bags}, {"": {key: int(key) % 2 for key in bags}}, bags)
        planned = plan_heads("", Task(), cohort, TRAINING, 0, self.folder / name, cross_validate=False)
        train_heads(Group([head.job for head in planned], self.taught, TRAINING, 0, device))
        return ensemble_of(planned)

    def _scores(self, heads: Ensemble, device: str = "cpu") -> np.ndarray:
        patients = [str(number) for number in range(len(self.unseen))]
        return score_bags({"": heads}, {"": self.unseen}, patients, device)[""][""][0, :, 1]

    def learning(self) -> Found:
        area = metrics.auc(self._scores(self._trained("cpu", "cpu")), np.arange(len(self.unseen)) % 2).value
        return area >= 0.95, f"A head finds a planted signal with an AUC of {area:.2f} on unseen bags (least 0.95)."

    def training_on(self, device: torch.device) -> Found:
        ours, theirs = self._trained("cpu", "cpu"), self._trained(str(device), f"device-{device.index}")
        gap = np.abs(self._scores(theirs) - self._scores(ours)).max()
        return (
            gap <= 0.05,
            f"A head trained on it and one trained on the CPU differ by {gap:.2g} (limit 0.05).",
        )

    def scoring_on(self, device: torch.device) -> Found:
        heads = self._trained("cpu", "cpu")
        gap = np.abs(self._scores(heads, str(device)) - self._scores(heads)).max()
        return gap <= 0.002, f"One head's scores differ from the CPU's by {gap:.2g} (limit 0.002)."
