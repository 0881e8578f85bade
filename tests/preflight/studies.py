"""Small studies of generated slides and features, and a way to check them in this process."""

from functools import cache

import cv2
import h5py
import numpy as np

from tests.study.folders import profile
from validator.preflight import check_study
from validator.runtime.machine import Machine
from validator.slides import write_slide
from validator.study import read_study

SIDE = 512
SHAPES = {
    "disc": [(256 + 190 * np.cos(angle), 256 + 190 * np.sin(angle)) for angle in np.linspace(0, 6.2, 30)],
    "bar": [(30, 190), (480, 190), (480, 310), (30, 310)],
    "corner": [(40, 40), (170, 40), (170, 340), (470, 340), (470, 470), (40, 470)],
    "wedge": [(40, 460), (470, 460), (250, 40)],
    "cross": [(200, 30), (310, 30), (310, 200), (480, 200), (480, 310), (310, 310),
              (310, 480), (200, 480), (200, 310), (30, 310), (30, 200), (200, 200)],
}  # fmt: skip


@cache
def _stain(seed):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((SIDE, SIDE), np.float32), (0, 0), 2)
    return (243 * np.exp(-np.clip(1 + 2 * grain, 0.3, 2)[..., None] * (0.3, 0.9, 0.4))).astype(np.uint8)


def slide(path, shape, seed=0, **device):
    inside = cv2.fillPoly(np.zeros((SIDE, SIDE), np.uint8), [np.array(SHAPES[shape], np.int32)], 1)
    write_slide(path, np.where(inside[..., None], _stain(seed), np.uint8(243)), 0.5, **device)
    return path


def bag(path, values, encoder=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = np.asarray(values, np.float32)
        file["coords"] = np.zeros((len(values), 2), np.int64)
        if encoder:
            file["features"].attrs["encoder"] = encoder


def features(root, count, scanners=("A", "B"), encoder=None):
    rng = np.random.default_rng(0)
    for scanner in scanners:
        for at in range(count):
            bag(root / "features" / scanner / f"s{at:02}.h5", rng.normal(size=(3, 4)), encoder)
    return root


def checked(root, chosen="embedding-only", reference=None):
    used = profile(chosen) if isinstance(chosen, str) else chosen
    return check_study(*read_study(root, used, reference), used, Machine(root, workers=1, dry_run=True))


def lines(result, severity):
    return [f"{one.file}: {one.reason} {one.fix}" for one in result.problems if one.severity == severity]
