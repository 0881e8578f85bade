"""Write generated data for docs/example.md: `python examples/practice_study.py FOLDER [--only plan|scans]`.

Random numbers stand in for the features of 80 cases on two scanners, and a head that is built to read them stands in
for a deployed one. They say nothing about any real scanner or encoder.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from safetensors.numpy import save_file

CASES, TILES, WIDTH = 80, 8, 1024
IDS = [f"H26-{7001 + number}" for number in range(CASES)]


def write_plan(folder: Path) -> None:
    """Write what a laboratory has before it scans: the list of cases and the head."""
    folder.mkdir(parents=True)
    (folder / "selection.csv").write_text("\n".join(["slide_id", *IDS]) + "\n")

    # The two hidden units hold the negative and the positive part of the first feature, and attention is even.
    layers = {
        "embed": np.outer([-1, 1], np.eye(1, WIDTH)),
        "attention_tanh": np.zeros((1, 2)),
        "attention_sigmoid": np.zeros((1, 2)),
        "attention_score": np.zeros((1, 1)),
        "classifier": np.eye(2),
    }
    tensors = {f"{name}.weight": weight.astype(np.float32) for name, weight in layers.items()}
    tensors |= {f"{name}.bias": np.zeros(len(weight), np.float32) for name, weight in layers.items()}
    (folder / "heads").mkdir()
    save_file(tensors, folder / "heads" / "er.safetensors")


def write_scans(folder: Path) -> None:
    """Write each scanner's features, and the labels."""
    rng = np.random.default_rng(0)
    positive = np.arange(CASES) % 2 == 1
    centres = np.zeros((CASES, WIDTH))
    centres[:, 0] = np.where(positive, 1, -1) * rng.uniform(0.1, 3, CASES)  # the logit that the head will give
    centres[:, 1:9] = rng.normal(0, 1, (CASES, 8))  # what tells one case from another

    for scanner in ("old", "new"):
        (folder / "features" / scanner).mkdir(parents=True)
        for slide_id, centre in zip(IDS, centres, strict=True):
            noise = rng.normal(0, 0.02, (TILES, WIDTH))
            noise[:, 0] += rng.normal(0, 0.15)
            with h5py.File(folder / "features" / scanner / f"{slide_id}.h5", "w") as file:
                file["features"] = (centre + noise).astype(np.float32)

    rows = [
        f"{slide_id},{'positive' if truth else 'negative'}\n" for slide_id, truth in zip(IDS, positive, strict=True)
    ]
    (folder / "labels.csv").write_text("slide_id,er\n" + "".join(rows))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--only", choices=["plan", "scans"], help="write one step's files")
options = parser.parse_args()

if options.only == "scans":
    if {path.name for path in options.folder.glob("*")} & {"features", "slides", "labels.csv"}:
        parser.error(f"{options.folder} already has scans or labels.")
elif options.folder.exists():
    parser.error("Name a folder that does not exist yet.")

if options.only != "scans":
    write_plan(options.folder)
if options.only != "plan":
    write_scans(options.folder)
