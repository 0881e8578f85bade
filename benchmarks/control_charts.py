"""How often `validator qc` stops a scanner that has not changed, and how soon it catches one that has.

    python -m benchmarks.control_charts [--series 2000]

Every measure has a rescan noise of each slide's own and a spread that the day's slides share, both 0.1 in the
measure's unit. It prints the rates of docs/evidence.md, and exits 1 if one misses its target.
"""

import argparse
import sys

import numpy as np

from validator.acceptance.control_charts import distances_from_baseline
from validator.acceptance.control_status import charts_of, out_of_control
from validator.qc.periods import DISTANCE_STEP, EMBEDDING
from validator.qc.pixels import PIXELS
from validator.qc.scores import LOGIT_ALLOWANCE
from validator.results.control import Measure

NOISE = 0.1
TAILS = {"Normal": None, "Heavy (t, 5)": 5, "Heavy (t, 3)": 3}
JUDGED_VISITS = 12
WIDTH = 12
SCORE = {"score": Measure(title="Score", unit="logits", family="score", allowance=LOGIT_ALLOWANCE)}
EVERY_CHART = SCORE | {"embedding": EMBEDDING} | PIXELS
MOST_FALSE_ALARMS = 0.02
# Each change, the visit by which it must be caught, and the target.
CHANGES = {
    "All shift by 1, next visit": (lambda logits, noise: logits + 1, 1, 0.99),
    "One slide moves by 4, next visit": (lambda logits, noise: logits + 4 * (np.arange(5) == 0), 1, 0.99),
    "All shift by 0.5, by the third visit": (lambda logits, noise: logits + 0.5, 3, 0.90),
    "All shift by 0.3, by the third visit": (lambda logits, noise: logits + 0.3, 3, 0),
    "The rescan noise triples, by the third visit": (lambda logits, noise: logits + 8**0.5 * noise, 3, 0),
}


def draw(rng, tails, *shape):
    """Return noise with a standard deviation of NOISE, whatever its tails."""
    return NOISE * (rng.standard_t(tails, shape) * np.sqrt(1 - 2 / tails) if tails else rng.normal(size=shape))


def unchanged(rng, tails, measures, series, visits, controls):
    """Return (series, visits, controls) for each measure. A day, or a poor scan, moves an embedding as a whole."""
    values = {
        name: draw(rng, tails, series, visits, controls) + draw(rng, tails, series, visits, 1) for name in measures
    }
    if "embedding" in measures:
        slides, directions = rng.normal(size=(2, series, controls, 1, WIDTH))
        own = draw(rng, tails, series, controls, visits, 1) * rng.normal(size=(series, controls, visits, WIDTH))
        embeddings = slides + own + directions * draw(rng, tails, series, 1, visits, 1)
        values["embedding"] = distances_from_baseline(embeddings).swapaxes(1, 2)
    return values


def alarms(values, measures, baseline):
    """Return (series, visits after the baseline). No floor under the colour, sharpness or tissue spares an alarm."""
    steps = {name: np.zeros(1) for name in values}
    if "embedding" in values:
        steps["embedding"] = DISTANCE_STEP * np.median(values["embedding"][:, :baseline], axis=1)
    charts = charts_of(measures, {name: (own, steps[name], None) for name, own in values.items()}, baseline)
    return out_of_control(charts)[:, baseline:]


def false_alarms(tails, measures, controls, baseline, series):
    values = unchanged(np.random.default_rng(1), tails, measures, series, baseline + JUDGED_VISITS, controls)
    return alarms(values, measures, baseline).mean()


def caught(tails, measures, change, visits, baseline, series):
    """The change is to the scores alone, and is caught only by their own chart."""
    rng = np.random.default_rng(2)
    logits = unchanged(rng, tails, SCORE, series, baseline + visits, 5)["score"]
    logits[:, baseline:] = change(logits[:, baseline:], draw(rng, tails, series, visits, 5))
    silent = np.zeros((1, *logits.shape[1:]))
    arrays = {name: (logits if name == "score" else silent, np.zeros(1), None) for name in measures}
    return out_of_control({"score": charts_of(measures, arrays, baseline)["score"]})[:, baseline:].any(axis=1).mean()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=2000)
    series, missed = parser.parse_args().series, False
    rule = "|---" * (len(TAILS) + 1) + "|"
    print(f"| Out of control per visit, with nothing changed | {' | '.join(TAILS)} |\n{rule}")
    for baseline, controls in ((10, 5), (10, 10), (10, 20), (5, 5), (5, 20)):
        for charts, measures in (("one score", SCORE), ("all seven charts", EVERY_CHART)):
            rates = [false_alarms(tails, measures, controls, baseline, series) for tails in TAILS.values()]
            missed |= max(rates) > MOST_FALSE_ALARMS
            cells = " | ".join(f"{rate:.1%}" for rate in rates)
            print(f"| {controls} controls, {charts}, a baseline of {baseline} | {cells} |", flush=True)
    quantity = {"score": SCORE["score"].model_copy(update={"allowance": None})}
    designs = {"one score": (SCORE, 10), "all seven charts": (EVERY_CHART, 10)}
    others = {"one score, a baseline of 5": (SCORE, 5), "one score with no allowance": (quantity, 10)}
    for design, (measures, baseline) in (designs | others).items():
        print(f"\n| Caught with five controls, {design} | {' | '.join(TAILS)} |\n{rule}")
        for name, (change, visits, target) in CHANGES.items():
            rates = [caught(tails, measures, change, visits, baseline, series) for tails in TAILS.values()]
            missed |= design in designs and min(rates) < target
            print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
