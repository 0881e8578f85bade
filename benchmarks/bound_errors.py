"""How often each metric's bounds are wrong, in generated studies whose truth is known.

    python -m benchmarks.bound_errors [--studies 1000] [--cells FILE]

It prints the rates behind docs/evidence.md, and exits 1 if a rate misses its target.
"""

import argparse
import io
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.error_rates_truth import POPULATION, at_limit
from validator.acceptance import fail_level
from validator.measurement import gather_evidence
from validator.planning import HEADS, Design, Effect, simulate
from validator.profile import METRICS, Profile, load_profile

SIZES = (30, 60, 100, 384)
TARGETS = {"bound": 0.065}
GOOD = {"candidate": Effect(noise=0.4)}
COHORTS = {
    "hesitant": Design(scanners=GOOD, head=HEADS["hesitant"]),
    "confident": Design(scanners=GOOD, head=HEADS["confident"]),
    "hesitant, 85% positive, 1-3 slides": Design(scanners=GOOD, head=HEADS["hesitant"], prevalence=0.85, max_slides=3),
    "confident, 85% positive": Design(scanners=GOOD, head=HEADS["confident"], prevalence=0.85),
}
KI67 = str(Path(__file__).parents[1] / "examples" / "ki67.yaml")
STEADY = Effect(noise=1.5, shift=0.2)  # in points
READERS = {
    "even spread": (STEADY, 1),
    "spread grows with the value": (replace(STEADY, growth=0.8), 1),
    "spread grows, 1-3 slides": (replace(STEADY, growth=0.8), 3),
    "heavy tails": (replace(STEADY, tails=5), 1),
}


@dataclass(frozen=True)
class Limit:
    """A limit, and the setting of the simulated scanner that is turned within `span` until the truth lies on it."""

    metric: str
    side: str
    value: float
    knob: str
    span: tuple[float, float]

    def __str__(self) -> str:
        return f"`{self.metric}` {'≥' if self.side == 'min' else '≤'} {self.value:g}, by {self.knob.replace('_', ' ')}"


LIMITS = (
    Limit("agreement", "min", 0.85, "noise", (0.4, 6)),
    Limit("positive_agreement", "min", 0.75, "shift", (-5, 0)),
    Limit("negative_agreement", "min", 0.75, "shift", (0, 5)),
    Limit("score_bias", "max", 0.05, "shift", (0, 6)),
    Limit("score_bias", "min", -0.05, "shift", (-3, 0)),
    Limit("logit_bias", "max", 0.5, "shift", (0.3, 0.7)),
    Limit("logit_bias", "max", 0.5, "minority_shift", (0.3, 1.5)),
    Limit("threshold_bias", "max", 0.5, "shift", (0.2, 1)),
    Limit("large_change_rate", "max", 0.15, "noise", (0.4, 6)),
    Limit("lowess_mean_deviation", "max", 0.05, "shift", (-3, 0)),
    Limit("lowess_mean_deviation", "max", 0.05, "gain", (0.3, 1)),
    Limit("lowess_max_deviation", "max", 0.1, "shift", (-2, 0)),
    Limit("fleiss_kappa", "min", 0.8, "noise", (0.1, 4)),
    Limit("auc_difference", "min", -0.05, "noise", (0.4, 6)),
    Limit("auc", "min", 0.65, "separation", (0, 1)),
    Limit("mean_difference", "max", 2, "shift", (1, 3)),
    Limit("cutoff_bias", "max", 2, "shift", (1, 3)),
    Limit("cutoff_bias", "max", 2, "gain", (1, 1.2)),
    Limit("limits_of_agreement", "max", 6, "shift", (1, 5)),
    Limit("limits_of_agreement", "max", 6, "noise", (1, 6)),
    Limit("deming_slope", "max", 1.1, "gain", (1, 1.2)),
    Limit("deming_intercept", "max", 2, "shift", (1, 3)),
    Limit("weighted_kappa", "min", 0.8, "noise", (1, 20)),
    Limit("match_rate_30", "min", 0.8, "embedding_noise", (0.8, 1.6)),
    Limit("mantel", "min", 0.8, "embedding_noise", (0.2, 0.7)),
    Limit("distance_ratio", "max", 0.25, "embedding_noise", (0.4, 1)),
    Limit("distance_ratio", "max", 0.25, "offset", (0.3, 1)),
    Limit("tissue_ratio", "min", 0.9, "tissue_ratio", (0.8, 1)),
)


@cache
def profile(name: str) -> Profile:
    return load_profile(name).profile


def cohorts_for(limit: Limit) -> dict[str, Design]:
    """Heads and classes do not touch the embeddings, so those metrics need only two cohorts."""
    family = METRICS[limit.metric].family
    if METRICS[limit.metric].takes == "values" or limit.metric == "weighted_kappa":
        return {
            name: Design(tasks=profile(KI67).tasks, scanners={"candidate": effect}, max_slides=slides, width=0)
            for name, (effect, slides) in READERS.items()
        }
    if family == "prediction":
        return {name: replace(design, width=0) for name, design in COHORTS.items()}
    plain = Design(tasks={}, width=32 if family == "geometry" else 0, slides=family == "tissue")
    return {"1 slide": plain, "1-3 slides": replace(plain, max_slides=3)}


def rates_at_limit(limit: Limit, design: Design, studies: int) -> dict[str, float]:
    """Return how often the bound that passes and the bound that fails are wrong."""
    level = fail_level(profile("breast-er"), 1)
    sign, bad = (1, 0) if limit.side == "min" else (-1, 1)
    wrong = np.zeros(2)
    for seed in range(studies):
        study = simulate(design, np.random.default_rng([seed, design.patients]))
        found = gather_evidence(study, "scores", fail_level=level, metrics={limit.metric}).measurements[0]
        bounds = ((found.lower, found.upper)[bad], (found.fail_bounds or (None, None))[1 - bad])
        within = bounds[0] is not None and sign * bounds[0] >= sign * limit.value
        outside = bounds[1] is not None and sign * bounds[1] < sign * limit.value
        wrong += [within, outside]
    return dict(zip(("bound", "fail_bound"), (wrong / studies).tolist(), strict=True))


def cells(studies: int, done: set[tuple], only: str = "") -> Iterator[dict]:
    """Yield each cell that is not `done`. One that reads above the nominal 5% is taken on to five times the studies."""
    for limit in (limit for limit in LIMITS if only in limit.metric):
        for cohort, design in cohorts_for(limit).items():
            if sizes := [size for size in SIZES if (str(limit), cohort, size) not in done]:
                tuned = at_limit(design, limit.metric, limit.value, limit.knob, limit.span, POPULATION)
            for size in sizes:
                for count in (studies, 5 * studies):
                    rates = rates_at_limit(limit, replace(tuned, patients=size), count)
                    if rates["bound"] <= 0.05:
                        break
                yield {"row": str(limit), "cohort": cohort, "size": size, "studies": count, **rates}


def table(found: list[dict], rate: str) -> str:
    """Return a Markdown table by size. Where a row has several cohorts, it shows the highest rate among them."""
    lines = ["| | " + " | ".join(map(str, SIZES)) + " |", "|---" + "|---:" * len(SIZES) + "|"]
    for row in dict.fromkeys(cell["row"] for cell in found if rate in cell):
        worst = (max(cell[rate] for cell in found if (cell["row"], cell["size"]) == (row, size)) for size in SIZES)
        lines.append(f"| {row} | " + " | ".join(f"{100 * value:.1f}" for value in worst) + " |")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000, help="per cell")
    parser.add_argument("--cells", type=Path, help="keep each cell here as a line of JSON, and go on from those it has")
    parser.add_argument("--only", default="", help="the metrics whose name holds this text")
    arguments = parser.parse_args()
    with threadpool_limits(1), arguments.cells.open("a+") if arguments.cells else io.StringIO() as kept:
        kept.seek(0)
        found = [json.loads(line) for line in kept]
        for cell in cells(
            arguments.studies, {(cell["row"], cell["cohort"], cell["size"]) for cell in found}, arguments.only
        ):
            for file in (kept, sys.stderr):
                print(json.dumps(cell), file=file, flush=True)
            found.append(cell)
    for rate in ("bound", "fail_bound"):
        print(f"## {rate} (%)\n\n{table(found, rate)}\n")
    missed = [cell for cell in found if any(cell.get(rate, 0) > target for rate, target in TARGETS.items())]
    print(f"{len(missed)} of {len(found)} cells miss a target. {time.process_time() / 60:.0f} CPU-minutes.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
