"""Small slides, a small encoder, and what it takes to watch an extraction."""

import contextlib
import ctypes

import cv2
import numpy as np

from validator.extraction.reader import read_tiles
from validator.profile import Tiling
from validator.runtime.progress import Progress
from validator.slides import survey, write_slide
from validator.study import Scan

TILING = Tiling(size_px=64, mpp=0.87)  # 111 px of a slide at 0.5 µm/px


def tissue(seed, blur_from=None):
    """Return a square of speckled tissue on glass, out of focus from the row `blur_from` down."""
    rng = np.random.default_rng(seed)
    pixels = np.full((780, 780, 3), 242, np.uint8)
    stain = cv2.GaussianBlur(rng.normal(size=(444, 444)), (0, 0), 1.5) * 120
    pixels[111:555, 111:555] = np.clip(np.array([190, 110, 170]) + stain[..., None], 0, 255)
    if blur_from is not None:
        pixels[blur_from:] = cv2.GaussianBlur(pixels, (0, 0), 9)[blur_from:]
    return pixels


def scan_of(path, scanner, mpp=None):
    return Scan(path.stem, scanner, path, mpp)


def slide(path, seed, scanner="A", blur_from=None, tiling=TILING, **options):
    """Write a slide of 16 tiles, and return its scan and survey."""
    write_slide(path, tissue(seed, blur_from), 0.5, **options)
    return scan_of(path, scanner), survey(path, tiling)


def small_encoder(folder, name, seed):
    import timm
    import torch
    from safetensors.torch import save_file

    from validator.encoders import find_encoder

    shape = {"patch_size": 16, "embed_dim": 24, "depth": 1, "num_heads": 2, "img_size": 48}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = timm.create_model("vit_tiny_patch16_224", num_classes=0, **shape)
    save_file(network.state_dict(), folder / f"{name}.safetensors")
    (folder / f"{name}.yaml").write_text(
        f"name: {name}\n"
        f"architecture: { ({'timm': 'vit_tiny_patch16_224'} | shape) }\n"
        f"weights: [{{file: {name}.safetensors}}]\n"
        "input: {resize: 48, interpolation: bilinear, mean: [0.5, 0.5, 0.5], std: [0.25, 0.25, 0.25]}\n"
        "pooling: patch-mean\n"
        "width: 24\n"
    )
    return find_encoder(str(folder / f"{name}.yaml"))


def digests(extraction):
    return [{slug: bag.sha256 for slug, bag in outcome.bags.items()} for outcome in extraction.outcomes.values()]


def reused(extraction):
    return [outcome.reused for outcome in extraction.outcomes.values()]


def read_or_crash(path, *arguments):
    for tiles in read_tiles(path, *arguments):
        yield tiles
        if "crash" in path.name:
            ctypes.string_at(0)


class Watcher(Progress):
    """Keeps each stage's [done, total] and the notes, and calls `on_tiles` with the tiles done so far."""

    def __init__(self, on_tiles=lambda done: None):
        self.stages, self.notes, self.on_tiles = {}, [], on_tiles

    @contextlib.contextmanager
    def stage(self, name, total, unit):
        steps = []

        def advance(done):
            steps.append(done)
            if unit == "tiles":
                self.on_tiles(sum(steps))

        yield advance
        self.stages[name] = [sum(steps), total]

    def note(self, text):
        self.notes.append(text)
