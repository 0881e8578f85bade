"""Write generated data for docs/example.md, a step at a time: `python examples/practice_study.py STEP FOLDER`.

Random numbers stand in for a closed product's scores. They say nothing about any real scanner or product.
"""

import argparse
import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.special import expit

_PATIENTS = np.random.default_rng(0).normal(0, 2.5, 1000)
LOGITS = {f"H26-{7001 + number}": logit for number, logit in enumerate(_PATIENTS)}


def listed_in(selection: Path) -> list[str]:
    with selection.open(encoding="utf-8") as file:
        return [row["slide_id"] for row in csv.DictReader(file) if row["role"] == "case"]


def scanned(
    slide_ids: list[str], scanner: str, seed: int, shift: float = 0, noise_sd: float = 0.08
) -> list[list[object]]:
    noise = np.random.default_rng(seed).normal(0, noise_sd, len(slide_ids))
    scores = expit(np.array([LOGITS[slide_id] for slide_id in slide_ids]) + shift + noise)
    return [[slide_id, scanner, f"{score:.6f}"] for slide_id, score in zip(slide_ids, scores, strict=True)]


def add_rows(path: Path, header: list[str], rows: list[list[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    is_new = not path.exists()
    with path.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows] if is_new else rows)


def add_visit(folder: Path, slide_ids: list[str], shift: float) -> None:
    """Each visit is dated now, and a second later than the one before at the least."""
    path = folder / "scores.csv"
    visits = len(path.read_text(encoding="utf-8").splitlines()) // len(slide_ids) if path.exists() else 0
    now = datetime.now() + timedelta(seconds=visits)
    rows = [[*row, f"{now:%Y-%m-%d %H:%M:%S}"] for row in scanned(slide_ids, "new", 10 + visits, shift)]
    add_rows(path, ["slide_id", "scanner", "score", "date"], rows)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("step", choices=["routine", "scans", "rescans", "worse-version", "controls", "faulty-controls"])
parser.add_argument("folder", type=Path)
parser.add_argument("--slides", type=Path, help="the selection.csv that lists them; by default the folder's own")
options = parser.parse_args()
folder, columns = options.folder, ["slide_id", "scanner", "score"]
target = folder / ("routine.csv" if options.step == "routine" else "scores.csv")
if target.exists() and not options.step.endswith("controls"):
    parser.error(f"{target} exists already.")

if options.step == "routine":
    add_rows(target, columns, [[slide_id, "old", f"{expit(logit):.6f}"] for slide_id, logit in LOGITS.items()])
else:
    slides = listed_in(options.slides or folder / "selection.csv")
    if options.step == "scans":
        add_rows(target, columns, scanned(slides, "old", 1) + scanned(slides, "new", 2))
    elif options.step == "rescans":
        add_rows(target, columns, scanned(slides, "new", 3, noise_sd=0.03))
    elif options.step == "worse-version":
        add_rows(target, columns, scanned(slides, "old", 4, shift=0.3) + scanned(slides, "new", 5, shift=2))
    else:
        add_visit(folder, slides[:10], shift=1.5 if options.step == "faulty-controls" else 0)
