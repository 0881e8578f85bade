"""How often the whole verdict is wrong, in generated studies whose truth is known.

    python -m benchmarks.error_rates [--studies 1000] [--cells FILE] [--scores FILE]

A fault is turned up until the scanner reaches the first limit of the profile. That scanner must seldom pass and, being
as good as the limits ask, seldom fail. It prints the tables of docs/evidence.md, and exits 1 if a target is missed.
"""

import argparse
import csv
import io
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from benchmarks.bound_errors import KI67, STEADY, profile
from benchmarks.error_rates_truth import POPULATION, of_scores
from validator.acceptance.criteria import judge_criterion
from validator.measurement import Observations
from validator.planning import HEADS, Design, Effect, simulate, verdict_of
from validator.planning.simulation import evidence_of
from validator.profile import Profile

MOST_WRONG_PASSES, MOST_WRONG_FAILS = 0.065, 0.05
REAL_SCORES = Path(__file__).parents[2] / "shared" / "data" / "real-scores" / "breast.csv"
GOOD = Effect(noise=0.4)

# The scanner, the setting that is turned up from its value there, and how far it may go.
FAULTS = {
    "noise": (GOOD, "noise", 12),
    "shift up": (GOOD, "shift", 6),
    "shift down": (GOOD, "shift", -6),
    "less confident": (GOOD, "gain", 0.02),
    "heavy tails": (replace(GOOD, tails=3), "noise", 12),
    "jumps": (GOOD, "jumps", 0.8),
    "shift and 3% jumps": (replace(GOOD, jumps=0.03), "shift", 6),
    "reversals": (GOOD, "reversals", 0.6),
    "noise at the threshold": (GOOD, "peak_noise", 12),
    "shift at the threshold": (GOOD, "peak_shift", 12),
    "one broken head": (GOOD, "broken_head_shift", 12),
}
OF_ONE_HEAD = tuple(FAULTS)[:-1]
GROWING = replace(STEADY, growth=0.8)
OF_VALUES = {
    "even noise": (STEADY, "noise", 12),
    "growing noise": (GROWING, "noise", 12),
    "heavy-tailed noise": (replace(STEADY, tails=5), "noise", 12),
    "reads higher": (GROWING, "shift", 12),
    "reads lower in proportion": (GROWING, "gain", 0.4),
}
FAULTS |= OF_VALUES
OF_CALLS = ("noise", "shift down", "reversals", "noise at the threshold", "shift at the threshold")
PLAIN = ("noise", "shift up", "shift and 3% jumps")


@dataclass(frozen=True)
class Setting:
    design: Design
    faults: tuple[str, ...] = ()
    profile: str = "scores-only"
    looks: tuple[int, ...] = ()
    power: dict[int, float] | None = None  # the sizes at which a good scanner is tried, with any target
    fails: tuple[
        str, ...
    ] = ()  # the faults for which wrong fails are counted too, which takes the whole rule each time


def real_scores(path: Path) -> dict[str, np.ndarray]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    scores = {task: [float(row["score"]) for row in rows if row["task"] == task] for task in ("er", "pr", "her2")}
    return {task: np.stack([1 - np.array(own), own], axis=1) for task, own in scores.items()}


def settings(real: dict[str, np.ndarray]) -> dict[str, Setting]:
    hesitant = Design(patients=60, head=HEADS["hesitant"], width=0)
    drawn = {"hesitant head": (replace(hesitant, cases="drawn"), {60: 0.85, 100: 0})}
    for task, scores in real.items():
        size, power = (100, {60: 0, 100: 0.8}) if task == "her2" else (60, {60: 0.85, 100: 0})
        drawn[f"real {task.upper()}"] = replace(hesitant, patients=size, scores={"er": scores}, cases="drawn"), power
    found = {}
    for name, (design, power) in drawn.items():
        found[f"{name}, drawn"] = Setting(design, OF_ONE_HEAD, power=power, fails=("shift up", "less confident"))
        found[f"{name}, drawn, judged on calls alone"] = Setting(design, OF_CALLS, "calls-only", fails=OF_CALLS[:2])
    if real:
        found["real ER, random"] = Setting(replace(drawn["real ER"][0], patients=100, cases="random"), OF_ONE_HEAD)
    grade, panel = (
        replace(hesitant, tasks=profile(name).tasks, head=HEADS["typical"]) for name in ("breast-grade", "breast-panel")
    )
    three = replace(grade, tasks={"grade": grade.tasks["grade"]}, patients=100)
    sizes = dict.fromkeys((60, 100, 150), 0.0)
    ki67 = replace(hesitant, tasks=profile(KI67).tasks, patients=100, scanners={"candidate": GROWING})
    of_values = {"faults": tuple(OF_VALUES), "profile": KI67, "power": sizes, "fails": tuple(OF_VALUES)[1::2]}
    return found | {
        "hesitant head, random": Setting(hesitant, OF_ONE_HEAD, power={60: 0, 100: 0}, fails=("noise", "heavy tails")),
        "confident head, random": Setting(
            replace(hesitant, head=HEADS["confident"]), OF_ONE_HEAD, power={60: 0}, fails=("jumps",)
        ),
        "hesitant head, 85% positive, 1-3 slides": Setting(
            replace(hesitant, patients=384, prevalence=0.85, max_slides=3), PLAIN
        ),
        "hesitant head, sampling not declared": Setting(
            replace(hesitant, patients=100, cases="undeclared"), PLAIN, power={100: 0}
        ),
        "hesitant head, easy cases": Setting(replace(hesitant, cases="easy"), OF_CALLS),
        "five trained heads": Setting(replace(hesitant, heads=5, patients=100), PLAIN),
        "five deployed heads": Setting(
            replace(hesitant, heads=5, surrogate=False, patients=100), ("noise", "one broken head"), fails=("noise",)
        ),
        "three classes, random": Setting(three, PLAIN, fails=("noise",)),
        "three classes, drawn": Setting(replace(three, cases="drawn"), PLAIN),
        "five tasks, the first faulty": Setting(replace(panel, patients=150), PLAIN[:2], "breast-panel"),
        "three planned looks": Setting(
            replace(hesitant, patients=150, looks=3), PLAIN, looks=(60, 100, 150), fails=("shift up",)
        ),
        "`breast-grade`, drawn": Setting(replace(grade, cases="drawn"), profile="breast-grade", power=sizes),
        "`breast-panel`, drawn": Setting(replace(panel, cases="drawn"), profile="breast-panel", power=sizes),
        "Ki-67, random": Setting(ki67, **of_values),
        "Ki-67, drawn": Setting(replace(ki67, cases="drawn"), **of_values),
    }


def on_predictions(name: str) -> Profile:
    """Return the profile's required criteria on predictions, for whatever tasks a study has."""
    whole = profile(name)
    kept = {key: whole.criteria[key] for key, metric in whole.required.items() if metric.family == "prediction"}
    return whole.model_copy(update={"criteria": kept, "tasks": {}})


def on_first_limit(
    design: Design, fault: str, rule: Profile, population: int = POPULATION
) -> tuple[Effect, str] | None:
    """Return the scanner whose truth, for the first task's routine patients, is on a limit and inside the rest."""
    start, knob, end = FAULTS[fault]
    everyone = replace(design, tasks=dict([*design.tasks.items()][:1]), cases="random", max_slides=1)

    def excesses(value: float, size: int) -> dict[str, float]:
        scanners = {"candidate": replace(start, **{knob: value})}
        (task,) = simulate(replace(everyone, patients=size, scanners=scanners), 1).tasks.values()
        found = {}
        for name, criterion in rule.criteria.items():
            values = np.array(of_scores(name, task))
            low, high = (
                (criterion.min - values.min() if criterion.min else -1),
                (values.max() - criterion.max if criterion.max else -1),
            )
            found[name] = max(low, high) / (criterion.max or 1 - criterion.min)
        return found

    def excess(value: float, size: int) -> float:
        return max(excesses(value, size).values())

    rough = population // 15
    steps = getattr(start, knob) + (end - getattr(start, knob)) * np.array([0, 0.02, 0.06, 0.15, 0.4, 1])
    beyond = next((at for at, value in enumerate(steps) if excess(value, rough) > 0), 0)
    if not beyond:
        return None
    low, high = steps[beyond - 1 : beyond + 1]
    value, step = brentq(excess, low, high, args=(rough,), xtol=abs(high - low) / 200), (high - low) / 10
    slope = (excess(value + step, rough) - excess(value - step, rough)) / (2 * step)
    value -= excess(value, population) / slope
    at_limit = excesses(value, population)
    value -= max(at_limit.values()) / slope
    return replace(start, **{knob: value}), max(at_limit, key=at_limit.get)


def looks_at(setting: Setting, effect: Effect, seed: int) -> list[Observations]:
    def generated(effect: Effect) -> Observations:
        return simulate(
            replace(setting.design, scanners={"candidate": effect}),
            np.random.default_rng([seed, setting.design.patients]),
        )

    study = generated(effect)
    if setting.faults and len(study.tasks) > 1:
        study = replace(study, tasks=generated(GOOD).tasks | dict([*study.tasks.items()][:1]))
    return [_first_cases(study, count) for count in setting.looks] or [study]


def _first_cases(study: Observations, count: int) -> Observations:
    tasks = {
        name: replace(
            task,
            labels=task.labels[:count],
            probabilities={key: own[:, :count] for key, own in task.probabilities.items()},
        )
        for name, task in study.tasks.items()
    }
    present = {name: own[:count] for name, own in study.present.items()}
    return replace(study, cases=study.cases[:count], patients=study.patients[:count], present=present, tasks=tasks)


def verdicts(setting: Setting, effect: Effect, seeds: range, only_if: str | None = None) -> Counter[str]:
    """Count each study's first decisive verdict. With `only_if`, count only passes, which need that criterion's."""
    rule, found = on_predictions(setting.profile), Counter[str]()

    def may_pass(study: Observations) -> bool:
        first = replace(study, tasks=dict([*study.tasks.items()][:1]))
        measured = evidence_of(first, rule, {only_if}).measurements[0]
        return judge_criterion(measured, rule.criteria[only_if]).outcome == "pass"

    for seed in seeds:
        judged = (
            verdict_of(one, rule).verdict for one in looks_at(setting, effect, seed) if not only_if or may_pass(one)
        )
        found[next((verdict for verdict in judged if verdict != "inconclusive"), "inconclusive")] += 1
    return found


def cells(every: dict[str, Setting], studies: int, done: set[tuple]) -> Iterator[dict]:
    """Yield each cell that is not `done`. One that reads above 5% is taken on to five times the studies."""
    for name, setting in every.items():
        for size, target in (setting.power or {}).items():
            if (name, size) not in done:
                sized = replace(setting, faults=(), design=replace(setting.design, patients=size))
                good = GROWING if setting.profile == KI67 else GOOD
                passes = verdicts(sized, good, range(studies))["pass"] / studies
                yield {"setting": name, "column": size, "studies": studies, "good_passes": passes, "target": target}
        for fault in (fault for fault in setting.faults if (name, fault) not in done):
            cell = {"setting": name, "column": fault, "size": setting.design.patients}
            if reached := on_first_limit(setting.design, fault, on_predictions(setting.profile)):
                effect, limit = reached
                only_if, count = None if fault in setting.fails else limit, studies
                found = verdicts(setting, effect, range(count), only_if)
                if max(found["pass"], found["fail"]) > 0.05 * count:
                    found, count = found + verdicts(setting, effect, range(count, 5 * count), only_if), 5 * count
                cell |= {"limit": limit, "at": getattr(effect, FAULTS[fault][1]), "studies": count}
                cell |= {"passes": found["pass"] / count} | ({} if only_if else {"fails": found["fail"] / count})
            yield cell


def table(found: list[dict], rate: str) -> str:
    rated = {(cell["setting"], cell["column"]): f"{100 * cell[rate]:.1f}" for cell in found if rate in cell}
    rows, columns = (list(dict.fromkeys(key[at] for key in rated)) for at in (0, 1))
    lines = [["", *map(str, columns)], ["---", *["---:"] * len(columns)]]
    lines += [[row, *(rated.get((row, column), "") for column in columns)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def misses(cell: dict) -> bool:
    wrong = cell.get("passes", 0) > MOST_WRONG_PASSES or cell.get("fails", 0) > MOST_WRONG_FAILS
    return wrong or cell.get("good_passes", 1) < cell.get("target", 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=1000, help="per cell")
    parser.add_argument("--cells", type=Path, help="keep each cell here as a line of JSON, and go on from those it has")
    parser.add_argument("--scores", type=Path, default=REAL_SCORES, help="real scores of er, pr and her2: task,score")
    parser.add_argument("--only", default="", help="the settings whose name holds this text")
    arguments = parser.parse_args()
    if not arguments.scores.is_file():
        print(f"There is no {arguments.scores}, so the settings with real scores are left out.", file=sys.stderr)
    every = settings(real_scores(arguments.scores) if arguments.scores.is_file() else {})
    chosen = {name: setting for name, setting in every.items() if arguments.only in name}
    with threadpool_limits(1), arguments.cells.open("a+") if arguments.cells else io.StringIO() as kept:
        kept.seek(0)
        found, started = [json.loads(line) for line in kept], time.process_time()
        for cell in cells(chosen, arguments.studies, {(cell["setting"], cell["column"]) for cell in found}):
            cell["cpu_s"], started = round(time.process_time() - started, 1), time.process_time()
            for file in (kept, sys.stderr):
                print(json.dumps(cell), file=file, flush=True)
            found.append(cell)
    for rate in ("passes", "fails", "good_passes"):
        print(f"## {rate} (%)\n\n{table(found, rate)}\n")
    minutes = sum(cell["cpu_s"] for cell in found) / 60
    print(f"{sum(map(misses, found))} of {len(found)} cells miss a target. {minutes:.0f} CPU-minutes.")
    return int(any(map(misses, found)))


if __name__ == "__main__":
    sys.exit(main())
