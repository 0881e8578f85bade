"""How often `validator compare` flags a scanner that has not changed, and one that has, in generated studies.

    python -m benchmarks.drift_alarms [--runs 400]

Every run draws new cases, which is the worst case for false alarms, and measures every metric of one task and two
scanners. It prints the rates of docs/comparing.md, and exits 1 if the false-alarm rate is above the stated one.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from validator.measurement import gather_evidence
from validator.planning import HEADS, Design, Effect, simulate
from validator.profile import METRICS
from validator.report.compare.drift import FALSE_ALARM_RATE, find_drifts
from validator.report.compare.model import Row
from validator.results.verdict import Measurement

GOOD = Effect(noise=0.3, embedding_noise=0.2)
UNCHANGED = {
    "A good scanner, 30 cases": Design(30, {"candidate": GOOD}, slides=True),
    "A good scanner, 100 cases": Design(100, {"candidate": GOOD}, slides=True),
    "A poor scanner, 60 cases": Design(60, {"candidate": Effect(1, 1, embedding_noise=0.9, offset=0.5)}, slides=True),
    "A confident head, 85% positive, 60 patients with 1 to 3 slides": Design(
        60, {"candidate": GOOD}, head=HEADS["confident"], prevalence=0.85, max_slides=3, slides=True
    ),
}
CHANGES = {
    "Scores shift by 0.25 logit": {"shift": 0.25},
    "Scores shift by 0.5 logit": {"shift": 0.5},
    "Embedding noise grows by a quarter": {"embedding_noise": 0.25},
    "Embedding noise grows by half": {"embedding_noise": 0.3},
}
Run = tuple[Measurement, ...]


def measured(design: Design, count: int, seed: int, metrics=METRICS) -> list[Run]:
    studies = (simulate(design, np.random.default_rng([seed, index])) for index in range(count))
    return [gather_evidence(study, "frozen", fail_level=0.99, metrics=metrics).measurements for study in studies]


def is_flagged(*runs: Run) -> bool:
    """Whether any metric of the last run is flagged, against the previous run or the first."""
    blank = (None,) * len(runs)
    rows = [
        Row(**values[0].model_dump(include={"metric", "scanners", "task"}), values=values, outcomes=blank, limits=blank)
        for values in zip(*runs, strict=True)
    ]
    drifts, _ = find_drifts(rows, ["run"] * len(runs), len(runs) - 1)
    return bool(drifts)


def share_flagged(earlier: list[Run], latest: list[Run]) -> float:
    """Each latest run follows two others. The lists may be one and the same."""
    return float(np.mean([is_flagged(earlier[at - 2], earlier[at - 1], run) for at, run in enumerate(latest)]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    count = parser.parse_args().runs
    print("| Nothing has changed | Runs with a flag |\n|---|---|")
    runs, rates = {}, []
    for name, design in UNCHANGED.items():
        runs[name] = measured(design, count, seed=0)
        rates.append(share_flagged(runs[name], runs[name]))
        print(f"| {name} | {rates[-1]:.1%} |", flush=True)
    print("\n| Change to the good scanner, 30 cases | Runs with a flag |\n|---|---|")
    baseline = next(iter(UNCHANGED))
    for name, change in CHANGES.items():
        design = replace(UNCHANGED[baseline], scanners={"candidate": replace(GOOD, **change)})
        print(f"| {name} | {share_flagged(runs[baseline], measured(design, count // 4, seed=1)):.0%} |", flush=True)
    return int(max(rates) > FALSE_ALARM_RATE)


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
