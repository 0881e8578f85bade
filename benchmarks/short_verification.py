"""How often a short verification passes a scanner that has not changed, and one that has.

    python -m benchmarks.short_verification [--scores FILE] [--studies 2000]

A validation of 100 cases is generated, mostly near the threshold as `select` draws them, and then 30 rescans over three
days. Noise is each scan's own. The validation, and each day, add a shift with a spread of 0.1. FILE has the columns
task and score, and gives the patients' scores; without it they are generated. It exits 1 if a rate misses its target.
"""

import argparse
import csv
import sys
from collections import defaultdict
from datetime import date
from itertools import product

import numpy as np
from scipy.special import logit

from validator.acceptance.short import ALLOWANCE, DAYS, choose, judge_series, spread
from validator.planning.selection import draw
from validator.profile import Task
from validator.results.short import Rescan, Series

CASES, DAY_SPREAD, TAILS = 100, 0.1, (None, 3)
LEAST_PASSES, MOST_WRONG_PASSES, MOST_NOISE = 0.88, 0.05, 0.2
CHANGES = {
    "Unchanged": [(0, 1, 1)],
    "Shift of 0.5": [(0.5, 1, 1), (-0.5, 1, 1)],
    "Gain of 1.25 or 0.8": [(0, 1.25, 1), (0, 0.8, 1)],
    "Tripled noise": [(0, 1, 3)],
}


def noise_of(rng, sd, tails, count):
    return sd * (rng.standard_t(tails, count) * np.sqrt(1 - 2 / tails) if tails else rng.normal(size=count))


def passes(rng, true, sd, tails, shift, gain, noisier):
    stored = true + noise_of(rng, sd, tails, CASES) + rng.normal(0, DAY_SPREAD)
    on_reference = true + noise_of(rng, sd, tails, CASES)
    chosen = choose({str(case): score for case, score in enumerate(stored)})
    days, own = rng.normal(0, DAY_SPREAD, DAYS), noise_of(rng, sd * noisier, tails, len(chosen))
    rescans = []
    for at, (case, near) in enumerate(chosen.items()):
        now = gain * true[int(case)] + shift + days[at % DAYS] + own[at]
        rescans.append(
            Rescan(case=case, near=near, day=date(2026, 1, 1 + at % DAYS), stored=stored[int(case)], now=now)
        )
    validated = spread([(stored - on_reference).tolist()])
    series = Series(task="", unit=1, allowance=ALLOWANCE, validated_spread=validated, rescans=rescans)
    return all(rule.outcome == "pass" for rule in judge_series(series))


def cohorts_of(rng, scores, count=20):
    strata = Task().output.strata(np.column_stack([1 - scores, scores]))
    return [logit(scores[draw([(strata, strata.members)], CASES, rng)]) for _ in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=argparse.FileType())
    parser.add_argument("--studies", type=int, default=2000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    patients = defaultdict(list)
    for row in csv.DictReader(options.scores) if options.scores else ():
        patients[row["task"]].append(float(row["score"]))
    patients = patients or {"generated": 1 / (1 + np.exp(rng.normal(0, 2.5, 1000)))}
    tasks = [cohorts_of(rng, np.clip(scores, 1e-6, 1 - 1e-6)) for scores in patients.values()]

    missed = False
    print(f"| Noise | {' | '.join(CHANGES)} |")
    for sd in (0.1, 0.2, 0.3):
        cells = []
        for name, changes in CHANGES.items():
            rates = [
                np.mean([passes(rng, cohorts[at % len(cohorts)], sd, tails, *change) for at in range(options.studies)])
                for cohorts, tails, change in product(tasks, TAILS, changes)
            ]
            cells.append(f"{min(rates):.1%} to {max(rates):.1%}")
            on_target = min(rates) >= LEAST_PASSES if name == "Unchanged" else max(rates) <= MOST_WRONG_PASSES
            missed |= sd <= MOST_NOISE and name != "Tripled noise" and not on_target
        print(f"| {sd} | {' | '.join(cells)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
