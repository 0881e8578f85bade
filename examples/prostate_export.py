"""Write a generated prostate product's export, to practise on: a likelihood, a grade and a length for each core.

    python examples/prostate_export.py data [--patients 300] [--routine 0] [--shift 0]

docs/scores.md takes it from `validator init` to an approved report. No value is of a real patient.
"""

import argparse
import csv
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

CORES = "ABCDEFGHIJKL"
HEADER = ["Accession", "Core", "MRN", "Device", "Scanned", "Likelihood", "Grade group", "Tumour (mm)"]
NOISE, CHANGED_GRADES, NOISE_MM = 0.3, 0.03, 0.25  # between two scanners: logits, a share of cores, and millimetres


class Cores(NamedTuple):
    """Each is (patients, cores). The product reports a grade and a length only where it calls a cancer."""

    logits: np.ndarray
    grades: np.ndarray
    lengths: np.ndarray


def biopsies(patients: int, rng: np.random.Generator) -> Cores:
    """Half of the patients have cancer, in a core or several. A patient's cores are mostly of one grade."""
    shape = patients, len(CORES)
    extent = rng.beta(1.5, 4, (patients, 1)) * (rng.random((patients, 1)) < 0.5)
    cancer = rng.random(shape) < extent
    logits = np.where(cancer, rng.normal(3, 1.5, shape), rng.normal(-4, 1.3, shape))
    grades = np.maximum(rng.choice([1, 2, 3], (patients, 1), p=[0.35, 0.35, 0.3]) - (rng.random(shape) < 0.25), 1)
    return Cores(logits, grades, rng.lognormal(1.3, 0.6, shape).clip(1, 18))


def rescanned(cores: Cores, rng: np.random.Generator, shift: float = 0) -> Cores:
    shape = cores.logits.shape
    step = np.where(cores.grades == 2, rng.choice([-1, 1], shape), 2 - cores.grades)
    return Cores(
        cores.logits + rng.normal(shift, NOISE, shape),
        cores.grades + step * (rng.random(shape) < CHANGED_GRADES),
        (cores.lengths + rng.normal(0, NOISE_MM, shape)).clip(0.1),
    )


def rows(cores: Cores, device: str, first_patient: int, first_day: date) -> Iterator[list[object]]:
    likelihoods = expit(cores.logits).round(4)
    for (patient, core), likelihood in np.ndenumerate(likelihoods):
        number, day = first_patient + patient, first_day + timedelta(patient % 5)
        results = [cores.grades[patient, core], f"{cores.lengths[patient, core]:.1f}"] if likelihood >= 0.5 else ["", 0]
        yield [f"P26-{number}", CORES[core], f"M{7 * number:07}", device, day, f"{likelihood:.4f}", *results]


def write(path: Path, *scans: Iterator[list[object]]) -> None:
    with path.open("x", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER, *(row for own in scans for row in own)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--patients", type=int, default=300)
    parser.add_argument("--routine", type=int, default=0, help="also write so many past patients, for plan and select")
    parser.add_argument("--shift", type=float, default=0, help="what the second scanner adds to every logit")
    arguments, rng = parser.parse_args(), np.random.default_rng(1)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    first = biopsies(arguments.patients, rng)
    second = rescanned(first, rng, arguments.shift)
    scans = rows(first, "Old", 30_000, date(2026, 3, 2)), rows(second, "New", 30_000, date(2026, 3, 9))
    write(arguments.folder / "export.csv", *scans)
    if arguments.routine:
        write(arguments.folder / "routine.csv", rows(biopsies(arguments.routine, rng), "Old", 10_000, date(2026, 1, 5)))


if __name__ == "__main__":
    main()
