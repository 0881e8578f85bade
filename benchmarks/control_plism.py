"""`validator qc` on real tissue: five PLISM fields rescanned by simulation, then replaced by other real scanners'.

    python -m benchmarks.control_plism --plism FOLDER --out DIR [--encoder timm:resnet18.a1_in1k]

FOLDER holds a folder of fields for each PLISM scanner. After ten simulated rescans of the AT2's fields, another
scanner's fields take turns with further rescans. It exits 1 unless just the other scanners are out of control, both on
all charts and on the embedding's alone, which is all that feature files would give.
"""

import argparse
import sys
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from validator.pipeline.control import quality_control
from validator.pipeline.inputs import RunSettings
from validator.report.control_findings import Watched, findings
from validator.slides import write_slide

HOME, FIELDS = "AT2", ("field03", "field07", "field11", "field20", "field26")
MPP, MARGIN_PX = 0.2175, 256


def field_of(folder, name):
    return np.asarray(Image.open(folder / f"{name}.webp").convert("RGB"))


def scan(field, glass, rng, gain, blur_px):
    """Mirror a field into four tiles on glass, somewhere else each time, with the day's light and focus and noise."""
    block = np.pad(field, ((0, len(field)), (0, len(field)), (0, 0)), mode="symmetric")
    side = len(block) + 2 * MARGIN_PX
    slide = np.full((side, side, 3), glass, np.float32)
    y, x = MARGIN_PX + rng.integers(-24, 25, 2)
    slide[y : y + len(block), x : x + len(block)] = block
    slide = cv2.GaussianBlur(slide, (0, 0), blur_px * rng.uniform(0.85, 1.15)) * gain * rng.normal(1, 0.002, 3)
    return np.clip(slide + rng.standard_normal(slide.shape, np.float32), 0, 255).round().astype(np.uint8)


def write_visits(plism, data):
    """Return the scanner whose fields each visit has."""
    others = sorted(path.name for path in plism.iterdir() if path.is_dir() and path.name != HOME)
    sources = [HOME] * 10 + [name for other in others for name in (HOME, other)]
    rng, first = np.random.default_rng(0), date.today() - timedelta(weeks=len(sources))
    for week, source in enumerate(sources):
        glass = np.median(field_of(plism / source, "field14").reshape(-1, 3), axis=0)
        gain, blur_px = rng.normal(1, 0.004) * rng.normal(1, 0.002, 3), rng.uniform(0.3, 0.5)
        for name in FIELDS:
            pixels = scan(field_of(plism / source, name), glass, rng, gain, blur_px)
            write_slide(data / "controls" / HOME / str(first + timedelta(weeks=week)) / f"{name}.svs", pixels, MPP)
    return sources


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plism", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--encoder", default="timm:resnet18.a1_in1k")
    arguments = parser.parse_args()
    data = arguments.out / "data"
    sources = write_visits(arguments.plism, data)
    done = quality_control(RunSettings(profile="", data=data, out=arguments.out, encoders=(arguments.encoder,)))
    (period,), wrong = Watched.of(done.record, HOME).periods, False
    print("| Fields from | Status | The embedding alone, in allowances | What it showed |\n|---|---|---|---|")
    for at, (source, visit) in enumerate(zip(sources, period.visits, strict=True)):
        embedding = period.readings[at]["embedding"]
        wrong |= {visit.status == "out_of_control", bool(embedding.alarm)} != {source != HOME}
        alone = f"{embedding.mean:+.2f}{', alarm' if embedding.alarm else ''}"
        print(f"| {source} | {visit.status} | {alone} | {' '.join(findings(period, at))} |")
    print(f"\n{done.folder}")
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
