"""What the statistics cost for a study of the paper's size, and how each step grows with ten times the cases.

    python -m benchmarks.statistics_cost

Times are CPU seconds on one thread. It exits 1 if a step outgrows the case-by-case distance matrix.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

from threadpoolctl import threadpool_limits

from validator.measurement import figure_data, gather_evidence
from validator.metrics.distances import unit_rows
from validator.planning import Design, Effect, simulate
from validator.profile import METRICS, load_profile

CASES, WIDTH, HEADS = 384, 1536, 10


def seconds(step: Callable[[], object]) -> float:
    started = time.process_time()
    step()
    return time.process_time() - started


def peak_megabytes(step: Callable[[], object]) -> float:
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def steps(cases: int) -> dict[str, Callable[[], object]]:
    """Return the steps for one pair and one task. Narrow embeddings let the case-by-case work show."""
    study = simulate(Design(patients=cases, heads=HEADS, width=128, slides=True))

    def matrix() -> object:
        (units,) = unit_rows(study.embeddings["reference"])
        return 1 - units @ units.T

    def of(*names: str) -> Callable[[], object]:
        return partial(gather_evidence, study, "frozen", fail_level=0.99, metrics=names)

    return {
        "One distance matrix": matrix,
        "Distances": of("cosine_distance", "distance_ratio", "intra_scanner_distance"),
        "Match rates": of("match_rate", "match_rate_30"),
        "Mantel correlation": of("mantel"),
        "Intersection over K": of("iok"),
        "Predictions": of(*(name for name, metric in METRICS.items() if metric.family == "prediction")),
        "Figure data": partial(figure_data, study, 0),
    }


def main() -> int:
    scanners = dict.fromkeys("abcd", Effect())
    tasks = load_profile("breast-panel").profile.tasks
    study = simulate(Design(patients=CASES, scanners=scanners, tasks=tasks, heads=HEADS, width=WIDTH, slides=True))
    whole = seconds(lambda: (gather_evidence(study, "frozen", fail_level=0.99), figure_data(study, 0)))
    print(f"{CASES} cases, 5 scanners, 5 tasks, {HEADS} heads, width {WIDTH}: {whole:.0f} s\n")

    print(f"| Step | {CASES} cases | {10 * CASES:,} cases | Time grows | Memory grows |\n|---|---:|---:|---:|---:|")
    growth = []
    with threadpool_limits(1):
        for (name, small), large in zip(steps(CASES).items(), steps(10 * CASES).values(), strict=True):
            memory = peak_megabytes(small), peak_megabytes(large)
            took = min(seconds(small) for _ in range(5)), seconds(large)
            growth.append((took[1] / took[0], memory[1] / memory[0]))
            costs = " | ".join(f"{1000 * t:,.0f} ms, {m:.0f} MB" for t, m in zip(took, memory, strict=True))
            print(f"| {name} | {costs} | {growth[-1][0]:.0f} × | {growth[-1][1]:.0f} × |", flush=True)
    (matrix_time, _), *others = growth
    return int(any(took > max(matrix_time, 100) or memory > 100 for took, memory in others))


if __name__ == "__main__":
    sys.exit(main())
