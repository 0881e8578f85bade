"""How often the check of production scores stops a site whose tiles lie elsewhere, and one that is set up wrongly.

    python -m benchmarks.production_scores FOLDER

FOLDER holds one scanner's PLISM fields, of 512 px. Each gives four tiles, and a slide is six fields. Heads are random
linear probes on ResNet-18. A moved grid also takes in other tissue here, so it moves scores more than on a real slide.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from scipy.special import expit

from validator.heads.production_scores import HALVES, TOLERANCE, unexplained

TILE, FIELDS, SLIDES, TRIALS = 192, 6, 40, 300
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def features_of(folder: Path) -> dict[str, np.ndarray]:
    """Return (fields, tiles, width) as this product makes them, and then as each other pipeline does."""
    fields = [Image.open(path).convert("RGB") for path in sorted(folder.iterdir()) if path.stem != "field14"]  # glass

    def tiles(start: int = 0, size: int = TILE) -> np.ndarray:
        boxes = [(x, y, x + size, y + size) for x in (start, start + size) for y in (start, start + size)]
        cut = [[field.crop(box).resize((TILE, TILE), Image.Resampling.BILINEAR) for box in boxes] for field in fields]
        return np.array(cut) / 255

    pipelines = {
        "own": (tiles() - MEAN) / STD,
        "Grid moved by a quarter of a tile": (tiles(TILE // 4) - MEAN) / STD,
        "Grid moved by half a tile": (tiles(TILE // 2) - MEAN) / STD,
        "Twice the magnification": (tiles(size=TILE // 2) - MEAN) / STD,
        "No normalisation": tiles(),
        "Mean and deviation of 0.5": 2 * tiles() - 1,
        "Red and blue swapped": (tiles()[..., ::-1] - MEAN) / STD,
    }
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval().requires_grad_(False)
    return {
        name: np.array([network(torch.tensor(field).float().permute(0, 3, 1, 2)).numpy() for field in pixels])
        for name, pixels in pipelines.items()
    }


def trials(features: dict[str, np.ndarray], scans: int, rng: np.random.Generator) -> dict[str, list[tuple]]:
    """Return, for each pipeline and trial: the mean difference, any beyond the tolerance, and a stop."""
    own = features["own"].mean(axis=1)
    _, sizes, axes = np.linalg.svd(own - own.mean(axis=0), full_matrices=False)
    found: dict[str, list[tuple]] = {}
    for trial in range(TRIALS):
        probe = axes[:8].T @ (rng.normal(size=8) / np.sqrt(sizes[:8]))
        slides = [rng.choice(len(own), FIELDS, p=rng.dirichlet(np.full(len(own), 0.3))) for _ in range(SLIDES)]
        raw = {name: (values @ probe)[slides].reshape(SLIDES, -1) for name, values in features.items()}
        gain = (0.5, 1, 2)[trial % 3] / raw["own"].mean(axis=1).std()  # from a hesitant head to a confident one
        logits = {name: gain * (values[:scans] - raw["own"].mean()) for name, values in raw.items()}
        tiles = logits.pop("own")
        ours, count = expit(tiles.mean(axis=1)), tiles.shape[1]
        halves = [expit(tiles[:, rng.permutation(count)[: count // 2]].mean(axis=1)) for _ in range(HALVES)]
        theirs = {name: expit(values.mean(axis=1)) for name, values in logits.items()}
        for name, scores in (theirs | {"Classes swapped": 1 - theirs["Grid moved by a quarter of a tile"]}).items():
            given, computed = (np.column_stack([1 - one, one]) for one in (scores, ours))
            stop = unexplained(given, computed, np.std(halves, axis=0)[:, None], np.full(scans, count))
            found.setdefault(name, []).append(
                (abs(scores - ours).mean(), abs(scores - ours).max() > TOLERANCE, bool(stop))
            )
    return found


if __name__ == "__main__":
    made = features_of(Path(sys.argv[1]))
    few, many = (trials(made, scans, np.random.default_rng(0)) for scans in (3, 10))
    print("| The site's pipeline | Mean difference | Any of 10 beyond 0.02 | Stopped, 3 scans | Stopped, 10 scans |")
    for name in many:
        difference, beyond, stopped = np.mean(many[name], axis=0)
        print(f"| {name} | {difference:.3f} | {beyond:.0%} | {np.mean(few[name], axis=0)[2]:.0%} | {stopped:.0%} |")
