"""How often `validator qc` stops a scanner that has not changed, and how soon it catches one that has.

    python -m benchmarks.control_charts [--series 20000]

Every scan has a noise of its own, and each day a spread of 0.1 that its slides share. The targets are the generated
validation's scores, with two early rescans in the noisy design. It exits 1 if a rate misses its goal.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from validator.acceptance.control_charts import Watch
from validator.acceptance.control_limits import LOGIT_ALLOWANCE

DAY_SPREAD = 0.1
VISITS = 12
MOST_FALSE_ALARMS = 0.02


class Design(NamedTuple):
    noise: float
    controls: int
    early_rescans: int
    tails: int | None  # the degrees of freedom of Student's t

    def __str__(self) -> str:
        return f"{self.noise}, {self.controls} controls, {'heavy' if self.tails else 'normal'}"


class Change(NamedTuple):
    size: Callable[[int, int], object]  # of the visit since it began, from 1, and the number of controls
    within: int  # visits
    goal: float


DESIGNS = [Design(*design, tails) for design in ((0.1, 5, 0), (0.3, 10, 2)) for tails in (None, 3)]
CHANGES = {
    "A step of 1, at once": Change(lambda visit, controls: 1, 1, 0.99),
    "One slide by 4, at once": Change(lambda visit, controls: 4 * (np.arange(controls) == 0), 1, 0.99),
    "A step of 0.5, by the third visit": Change(lambda visit, controls: 0.5, 3, 0.85),
    "A creep to 1, by the tenth visit": Change(lambda visit, controls: visit / 10, 10, 0.99),
    "A step of 0.3, by the third visit": Change(lambda visit, controls: 0.3, 3, 0),
}


def scans(rng, design, series):
    """Return one day's errors, (series, controls), with the same standard deviation whatever the tails."""
    shape, tails = (series, design.controls + 1), design.tails
    unit = rng.standard_t(tails, shape) * np.sqrt(1 - 2 / tails) if tails else rng.normal(size=shape)
    return design.noise * unit[:, 1:] + DAY_SPREAD * unit[:, :1]


def validated(rng, design, series):
    """Return charts that are ready for the first visit after their targets. An early rescan counts if in control."""
    watch = Watch(scans(rng, design, series), LOGIT_ALLOWANCE, spread=design.noise * np.sqrt(2))
    for _ in range(design.early_rescans):
        values = scans(rng, design, series)
        watch.average_in(values, ~watch.read(values).alarm[:, None])
    return watch


def false_alarms(design, series):
    rng = np.random.default_rng(1)
    watch = validated(rng, design, series)
    return np.mean([watch.read(scans(rng, design, series)).alarm for _ in range(VISITS)])


def caught(design, change, series, after=0):
    """The change begins `after` so many steady visits."""
    rng = np.random.default_rng(2)
    watch = validated(rng, design, series)
    for _ in range(after):
        watch.read(scans(rng, design, series))
    sizes = (change.size(visit, design.controls) for visit in range(1, change.within + 1))
    return np.any([watch.read(scans(rng, design, series) + size).alarm for size in sizes], axis=0).mean()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=20_000)
    series = parser.parse_args().series
    print(f"| Noise, controls, tails | {' | '.join(map(str, DESIGNS))} |\n{'|---' * (len(DESIGNS) + 1)}|")
    rates = [false_alarms(design, series) for design in DESIGNS]
    missed = max(rates) > MOST_FALSE_ALARMS
    print(f"| False alarms for each visit | {' | '.join(f'{rate:.1%}' for rate in rates)} |")
    for name, change in CHANGES.items():
        rates = [min(caught(design, change, series, after) for after in (0, 5)) for design in DESIGNS]
        missed |= min(rates) < change.goal
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
