"""The generated study: drawn tissue on a reference scanner, its twin, and one with shifted colour and sharpness."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml
from numpy.typing import NDArray

from validator.errors import InputError
from validator.runtime.progress import SILENT, Progress
from validator.runtime.resources import cpu_count
from validator.slides.writer import write_slide
from validator.yamlfile import read_yaml

ENCODER = "timm:resnet18.a1_in1k"

SIDE_PX = 1024
MPP = 0.435
# Optical densities in red, green and blue.
HAEMATOXYLIN = np.array([0.65, 0.70, 0.29], dtype=np.float32)
EOSIN = np.array([0.13, 0.99, 0.33], dtype=np.float32)

Plane = NDArray[np.float32]


def write_study(folder: Path, cases: int = 80, training: int = 60, progress: Progress = SILENT) -> None:
    """Write `cases` slides on each scanner and a training cohort on the reference. The bytes are always the same."""
    settings = folder / "study.yaml"
    if any(folder.glob("*")) and not (settings.is_file() and read_yaml(settings).get("generated") == "true"):
        raise InputError(folder, "It holds files that the demo did not write.", "Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    settings.write_text(yaml.safe_dump(_settings(), sort_keys=False))

    jobs = [(folder, False, number) for number in range(cases)] + [(folder, True, number) for number in range(training)]
    rows: dict[bool, list[str]] = {False: [], True: []}
    with ThreadPoolExecutor(cpu_count()) as pool, progress.stage("Generating tissue", len(jobs), "cases") as advance:
        for (_, for_training, _), row in zip(jobs, pool.map(lambda job: _write_case(*job), jobs), strict=True):
            rows[for_training].append(row)
            advance(1)
    (folder / "labels.csv").write_text("slide_id,er\n" + "".join(rows[False]))
    if training:
        (folder / "training" / "labels.csv").write_text("slide_id,er\n" + "".join(rows[True]))


def _write_case(folder: Path, for_training: bool, number: int) -> str:
    """Write one case's slides and return its row of labels.csv. The classes overlap, as real ones do."""
    rng = np.random.default_rng([for_training, number])
    positive = number % 2 == 1
    tissue = generate_tissue(rng, phenotype=float(np.clip(rng.normal(0.75 if positive else 0.25, 0.16), 0, 1)))
    slide_id = f"{'train' if for_training else 'case'}-{number + 1:03}"
    for name in [REFERENCE] if for_training else SCANNERS:
        parent = folder / "training" / "slides" if for_training else folder / "slides" / name
        write_slide(parent / f"{slide_id}.svs", SCANNERS[name].scan(tissue, rng), MPP)
    return f"{slide_id},{'positive' if positive else 'negative'}\n"


def _settings() -> dict[str, object]:
    return {
        "generated": True,
        "site": {"name": "Demonstration with generated data"},
        "reason": "Two simulated scanners are compared with a simulated reference.",
        "intended_use": "None: the tissue, the labels and the scanners are generated.",
        "case_selection": "Generated, with as many positive as negative cases.",
        "label_source": "Generated. The label follows the size and darkness of the drawn nuclei.",
        "encoder": ENCODER,
        "reference": REFERENCE,
        "scanners": {name: {"make": "Generated", "model": scanner.model} for name, scanner in SCANNERS.items()},
    }


def _noise(rng: np.random.Generator, rows: int, columns: int | None = None) -> Plane:
    """Return smooth noise of about unit variance, with this many bumps down and across."""
    coarse = rng.standard_normal((rows, columns or rows), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC), dtype=np.float32)


def _outline(rng: np.random.Generator) -> Plane:
    """Return a lobed section, so that no two slides have one shape."""
    angle = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    lobes = sum(rng.normal(0, 0.3 / k) * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in range(2, 8))
    radius = np.clip(0.36 * np.exp(lobes), 0.16, 0.47) * SIDE_PX
    points = SIDE_PX / 2 + np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    mask = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    cv2.fillPoly(mask, [points.astype(np.int32)], (255,), cv2.LINE_AA)
    return np.divide(mask, 255, dtype=np.float32)


def _ellipses(rng: np.random.Generator, where: NDArray[np.bool_], count: int, radius: float, stretch: float) -> Plane:
    canvas = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
    centres = rng.integers(0, SIDE_PX, (count, 2))
    for x, y in centres[where[centres[:, 1], centres[:, 0]]].tolist():
        size = 2 * radius * rng.lognormal(0, 0.18)
        box = ((x, y), (size * stretch, size / stretch), rng.uniform(0, 180))
        cv2.ellipse(canvas, box, (rng.uniform(170, 255),), cv2.FILLED, cv2.LINE_AA)
    return np.divide(canvas, 255, dtype=np.float32)


def generate_tissue(rng: np.random.Generator, phenotype: float) -> NDArray[np.float32]:
    """Return the share of light let through (rows, columns, 3). From phenotype 0 to 1, nuclei grow large and dark."""
    nests = _noise(rng, int(rng.integers(7, 16))) > rng.uniform(-0.6, 0.3)
    tumour = _ellipses(rng, nests, int(rng.uniform(1500, 2600)), 5.5 + 4 * phenotype, 1.15)
    fibroblasts = _ellipses(rng, ~nests, int(rng.uniform(200, 900)), 4, 2)
    lymphocytes = _ellipses(rng, _noise(rng, 6) > 0.5, int(rng.uniform(0, 1.2) ** 2 * 3000), 4, 1)
    fat = _ellipses(rng, ~nests, int(rng.uniform(0, 1) ** 2 * 150), rng.uniform(14, 34), 1.1) > 0.3

    chromatin = 1 + 0.22 * _noise(rng, 300)
    nuclei = np.maximum(tumour * chromatin * (0.95 + 0.55 * phenotype), np.maximum(fibroblasts, 1.8 * lymphocytes))
    haematoxylin = rng.uniform(0.9, 1.2) * (nuclei + np.where(nests, 0.2, 0.05).astype(np.float32))
    fibres = _noise(rng, *rng.permutation([int(rng.integers(90, 240)), int(rng.integers(14, 50))]).tolist())
    stroma = np.clip(0.62 + rng.uniform(0.12, 0.3) * fibres, 0.08, None)
    eosin = rng.uniform(0.65, 1.25) * np.where(nests, 0.45 + 0.07 * _noise(rng, 200), stroma) * (1 - 0.6 * tumour)

    density = haematoxylin[..., None] * HAEMATOXYLIN + eosin[..., None] * EOSIN
    return np.exp(-density * (_outline(rng) * ~fat)[..., None], dtype=np.float32)


@dataclass(frozen=True)
class _SimulatedScanner:
    model: str
    glass: tuple[float, float, float] = (243, 243, 243)
    gamma: tuple[float, float, float] = (1, 1, 1)
    blur_px: float = 0.8
    noise: float = 2.0
    offset_px: tuple[int, int] = (0, 0)

    def scan(self, tissue: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.uint8]:
        light = cv2.GaussianBlur(np.roll(tissue, self.offset_px, axis=(0, 1)), (0, 0), self.blur_px)
        pixels = np.power(light, self.gamma, dtype=np.float32) * np.array(self.glass, np.float32)
        pixels += self.noise * rng.standard_normal((*tissue.shape[:2], 1), dtype=np.float32)
        return np.clip(pixels + 0.5, 0, 255).astype(np.uint8)


REFERENCE = "Reference"
SCANNERS = {
    REFERENCE: _SimulatedScanner("Simulated reference"),
    "Twin": _SimulatedScanner("Simulated twin of the reference"),
    "Shifted": _SimulatedScanner(
        "Simulated, with other colour and softer focus",
        glass=(238, 238, 245),
        gamma=(1.4, 1.15, 1.0),
        blur_px=1.2,
        offset_px=(-3, 2),
    ),
}
