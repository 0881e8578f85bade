"""How often the routine charts signal with nothing changed, and how soon they see a shift on one of three scanners.

    python -m benchmarks.control_routine --scores breast.csv [--sites 60]

The table has real patients' scores, as task,score. Each site draws from them for a baseline of 26 weeks and a year
more. With a varied case mix, each quarter's patients come unevenly from ten generated hospitals whose mean scores
differ. It exits 1 if a rate misses its goal.
"""

import argparse
import csv
import sys
from datetime import date
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from validator.acceptance.control_routine import BASELINE_WEEKS
from validator.profile import Task
from validator.qc.routine import Slides, chart_routine

SCANNERS, EACH_WEEK, WEEKS = ["A", "B", "C"], 100, BASELINE_WEEKS + 52
FIRST_MONDAY = date(2024, 1, 1).toordinal()
HOSPITALS, EVENNESS, LIKENESS = 10, 5, 0.3  # the last is the correlation of a patient's hospital with the score
MOST_FALSE_ALARMS, MOST_SLIDES = 0.6, 500


def drawn(rng, logits, *, varied):
    """Return (weeks, scanners, slides)."""
    if not varied:
        return rng.choice(logits, (WEEKS, len(SCANNERS), EACH_WEEK))
    leaning = LIKENESS * logits / logits.std() + np.sqrt(1 - LIKENESS**2) * rng.normal(size=len(logits))
    hospital = leaning.argsort().argsort() * HOSPITALS // len(logits)
    quarters = (rng.dirichlet(np.full(HOSPITALS, EVENNESS / HOSPITALS))[hospital] for _ in range(WEEKS // 13))
    return np.vstack([rng.choice(logits, (13, len(SCANNERS), EACH_WEEK), p=mix / mix.sum()) for mix in quarters])


def signals(logits):
    """Return the weeks in which each scanner signalled, and against what."""
    weeks, scanners, _ = np.indices(logits.shape).reshape(3, -1)
    scores = expit(logits.ravel())
    outputs = np.stack([1 - scores, scores], axis=1)
    slides = Slides("task", Task(), False, outputs, scanners, FIRST_MONDAY + 7 * weeks, np.arange(len(scores)))
    return {name: one.signals for name, one in chart_routine([slides], SCANNERS, {}, compared=True).scanners.items()}


def false_alarms(logits, sites, *, varied):
    """Return them for each scanner and year. Signals in the baseline count too, though its weeks do not."""
    rng = np.random.default_rng(1)
    found = [signals(drawn(rng, logits, varied=varied)) for _ in range(sites)]
    return np.mean([len(own) for site in found for own in site.values()])


def caught(logits, shift, sites, *, varied):
    """Return the median slides until the first scanner signals, and how often a peer was blamed for its drift."""
    rng, slides, blamed = np.random.default_rng(2), [], []
    for _ in range(sites):
        shifted = drawn(rng, logits, varied=varied)
        shifted[BASELINE_WEEKS:, 0] += shift
        found = signals(shifted)
        weeks = [one.week + 1 - BASELINE_WEEKS for one in found["A"] if one.week >= BASELINE_WEEKS]
        slides.append(EACH_WEEK * min(weeks, default=np.inf))
        meanwhile = range(BASELINE_WEEKS, BASELINE_WEEKS + min(weeks, default=52))
        blamed.append(any(one.against == "peers" and one.week in meanwhile for one in (*found["B"], *found["C"])))
    return np.median(slides), np.mean(blamed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=Path, required=True)
    parser.add_argument("--sites", type=int, default=60)
    arguments, missed = parser.parse_args(), False
    with arguments.scores.open() as file:
        rows = list(csv.DictReader(file))
    print(
        "| Task, case mix | False alarms | Slides to see a shift of 1 | A peer blamed | Of 0.5 |\n" + "|---" * 5 + "|"
    )
    for task in dict.fromkeys(row["task"] for row in rows):
        logits = logit(np.clip([float(row["score"]) for row in rows if row["task"] == task], 1e-6, 1 - 1e-6))
        for varied in (False, True):
            alarms = false_alarms(logits, arguments.sites, varied=varied)
            whole, half = (
                np.max([caught(logits, side * size, arguments.sites // 2, varied=varied) for side in (1, -1)], axis=0)
                for size in (1, 0.5)
            )
            missed |= alarms > MOST_FALSE_ALARMS or whole[0] > MOST_SLIDES
            mix = "varied" if varied else "steady"
            print(f"| {task}, {mix} | {alarms:.2f} | {whole[0]:.0f} | {whole[1]:.0%} | {half[0]:.0f} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
