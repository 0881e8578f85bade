"""How often the whole verdict is wrong, in generated studies whose truth is known.

    python -m benchmarks.error_rates [--studies 1000] [--cells PATTERN] [--keep FILE] [--scores FILE]

A fault is turned up until the scanner reaches the first limit of the profile. That scanner must seldom pass and, being
as good as the limits ask, seldom fail. A cell stops once its rate is clear of its target.
It prints the tables of docs/evidence.md, and exits 1 if a target is missed.
"""

import argparse
import csv
import io
import json
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom
from threadpoolctl import threadpool_limits

from benchmarks.bound_errors import KI67, STEADY, profile
from benchmarks.error_rates_faults import Circumstances, Fault, generate
from benchmarks.error_rates_products import CELLS, Cell
from benchmarks.error_rates_truth import POPULATION, of_scores
from validator.acceptance.criteria import judge_criterion
from validator.measurement import Meter, Observations
from validator.measurement.judged import JudgedCases
from validator.measurement.observations import under_profile
from validator.planning import HEADS, Design, verdict_of
from validator.profile import Profile
from validator.results.verdict import ALPHA

MOST_WRONG_PASSES, MOST_WRONG_FAILS = 0.065, 0.05
PAIR = ("reference", "candidate")
REAL_SCORES = Path(__file__).parents[2] / "shared" / "data" / "real-scores" / "breast.csv"
GOOD, EVEN = Fault(noise=0.4), Fault(**asdict(STEADY))
_BATCH, _DOUBT = 100, 0.002  # a cell stops when a rate on its target would give so few, or so many, this seldom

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
    "confident reversals": (GOOD, "confident_reversals", 1),
    "hesitant reversals": (GOOD, "hesitant_reversals", 1),
    "false calls": (GOOD, "false_calls", 1),
    "shift, and days differ by 0.15": (replace(GOOD, day_spread=0.15), "shift", -6),
    "shift, and days differ by 0.3": (replace(GOOD, day_spread=0.3), "shift", -6),
    "one broken head": (GOOD, "broken_head_shift", 12),
}
OF_ONE_HEAD = tuple(FAULTS)[:-1]
GROWING = replace(EVEN, growth=0.8)
OF_VALUES = {
    "even noise": (EVEN, "noise", 12),
    "growing noise": (GROWING, "noise", 12),
    "heavy-tailed noise": (replace(EVEN, tails=5), "noise", 12),
    "reads higher": (GROWING, "shift", 12),
    "reads lower in proportion": (GROWING, "gain", 0.4),
    "rare drops": (GROWING, "drops", 0.6),
    "rare drops, little noise": (replace(GROWING, noise=0.3), "drops", 0.6),
    "rare drops, more noise": (replace(GROWING, noise=2), "drops", 0.6),
    "dip at a cut-off": (GROWING, "dip", -12),
    "narrow dip": (replace(GROWING, dip_width=2), "dip", -12),
    "low band reads higher": (GROWING, "low_shift", 12),
    "reads higher, and days differ": (replace(GROWING, day_spread=0.5), "shift", 12),
    "noise, and days differ": (replace(GROWING, day_spread=1), "noise", 12),
}
FAULTS |= OF_VALUES
OF_CALLS = ("noise", "shift down", "reversals", "noise at the threshold", "shift at the threshold")
OF_CALLS += ("false calls", "shift, and days differ by 0.3")
REVERSALS = ("reversals", "confident reversals", "hesitant reversals")
DROPS = tuple(name for name in OF_VALUES if "drops" in name)
PLAIN = ("noise", "shift up", "shift and 3% jumps")


@dataclass(frozen=True)
class Setting:
    design: Design
    faults: tuple[str, ...] = ()
    profile: str = "scores-only"
    looks: tuple[int, ...] = ()
    power: dict[int, float] | None = None  # the sizes at which a good scanner is tried, with any target
    fails: tuple[str, ...] = ()  # the faults whose wrong fails are counted too, which takes the whole rule each time
    how: Circumstances = Circumstances()  # noqa: RUF009


def real_scores(path: Path) -> dict[str, np.ndarray]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    scores = {task: [float(row["score"]) for row in rows if row["task"] == task] for task in ("er", "pr", "her2")}
    return {task: np.stack([1 - np.array(own), own], axis=1) for task, own in scores.items()}


def _two_columns(logits: np.ndarray) -> dict[str, np.ndarray]:
    return {"er": expit(logits[:, None] * [-1, 1])}


def _of_two_classes(hesitant: Design, real: dict[str, np.ndarray]) -> dict[str, Setting]:
    drawn = {"hesitant head": hesitant}
    for task, scores in real.items():
        drawn[f"real {task.upper()}"] = replace(
            hesitant, patients=150 if task == "her2" else 100, scores={"er": scores}
        )
    found = {}
    for name, design in drawn.items():
        usual, power = design.patients, dict.fromkeys((60, 100, 150, 200, 250), 0.0) | {design.patients: 0.85}
        fails = ("shift up", "less confident", "shift, and days differ by 0.3")
        found[f"{name}, drawn"] = Setting(design, OF_ONE_HEAD, power=power, fails=fails)
        found[f"{name}, 60 drawn"] = Setting(replace(design, patients=60), (*PLAIN, *REVERSALS))
        found[f"{name}, drawn, reversals explained"] = Setting(design, REVERSALS, how=Circumstances(explained=True))
        found[f"{name}, drawn, reversals withheld"] = Setting(design, REVERSALS, how=Circumstances(withheld=0.45))
        found[f"{name}, drawn, judged on calls alone"] = Setting(design, OF_CALLS, "calls-only", fails=OF_CALLS[:2])
        for title, factor in {"times 3": 3, "divided by 3": 1 / 3}.items():
            how = Circumstances(sharpened=factor)
            found[f"{name}, drawn, logits {title}"] = Setting(design, ("shift down",), power={usual: 0.85}, how=how)
        if design.scores:
            at_random = replace(design, patients=200, cases="random")
            found[f"{name}, random, logits times 3"] = Setting(
                at_random, OF_ONE_HEAD, power={200: 0}, how=Circumstances(sharpened=3)
            )

    for name, percent in product([name for name in drawn if name in ("hesitant head", "real ER")], (1, 2)):
        how, sizes = Circumstances(lost=percent / 100), dict.fromkeys((100, 200, 300), 0.0)
        found[f"{name}, drawn, {percent}% lost"] = Setting(drawn[name], power=sizes, how=how)

    rng = np.random.default_rng(0)
    logits = rng.normal(1.2, 1, 5000) * rng.choice([-1, 1], 5000)
    extreme = replace(hesitant, scores=_two_columns(logits + 6 * np.sign(logits) * (rng.random(5000) < 0.6)))
    found["60% of scores extreme, drawn"] = Setting(extreme, OF_ONE_HEAD, power={100: 0})
    found["60% of scores extreme, random"] = Setting(replace(extreme, patients=200, cases="random"), OF_ONE_HEAD)
    return found


def settings(real: dict[str, np.ndarray]) -> dict[str, Setting]:
    hesitant = Design(patients=60, head=HEADS["hesitant"], width=0)
    found = _of_two_classes(replace(hesitant, patients=100, cases="drawn"), real)
    grade, panel = (
        replace(hesitant, tasks=profile(name).tasks, head=HEADS["typical"]) for name in ("breast-grade", "breast-panel")
    )
    three = replace(grade, tasks={"grade": grade.tasks["grade"]}, patients=100)
    sizes = dict.fromkeys((60, 100, 150), 0.0)
    ki67 = replace(hesitant, tasks=profile(KI67).tasks, patients=150)
    skewed = {"ki67": np.random.default_rng(0).lognormal(2.6, 0.8, (20_000, 1)).clip(0, 100)}
    few_high = {"ki67": np.random.default_rng(0).lognormal(2.48, 0.68, (20_000, 1)).clip(0, 100)}
    ki67_drawn, drawn_power = replace(ki67, cases="drawn"), {100: 0, 150: 0.85, 200: 0, 250: 0, 300: 0}
    of_values = {"faults": tuple(OF_VALUES), "profile": KI67, "fails": ("growing noise", "reads higher")}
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
        "Ki-67, random": Setting(ki67, power={150: 0, 400: 0, 550: 0}, **of_values),
        "Ki-67, drawn": Setting(ki67_drawn, power=drawn_power, **of_values),
        "Ki-67, skewed, drawn": Setting(replace(ki67_drawn, scores=skewed), power=drawn_power, **of_values),
        "Ki-67, skewed, drawn from 400": Setting(replace(ki67_drawn, scores=skewed, routine_patients=400), **of_values),
        "Ki-67, few high values, drawn": Setting(replace(ki67_drawn, scores=few_high), power=drawn_power, **of_values),
        # At 150 the first four seldom hold enough high values to pass at all, so they are tried where they do.
        "Ki-67, 550 random": Setting(replace(ki67, patients=550), tuple(OF_VALUES), KI67),
        "Ki-67, 250 drawn": Setting(replace(ki67_drawn, patients=250), **of_values),
        "Ki-67, 300 drawn": Setting(replace(ki67_drawn, patients=300), tuple(OF_VALUES), KI67),
        "Ki-67, 300 drawn, drops withheld": Setting(
            replace(ki67_drawn, patients=300), DROPS, KI67, how=Circumstances(withheld=15)
        ),
        "Ki-67, skewed, 200 drawn": Setting(replace(ki67_drawn, scores=skewed, patients=200), **of_values),
        "Ki-67, skewed, drawn and rescanned": Setting(
            replace(ki67_drawn, scores=skewed), profile=KI67, power=drawn_power, how=Circumstances(rescanned=0.7)
        ),
    }


def on_predictions(name: str) -> Profile:
    """Return the profile's required criteria on predictions, for whatever tasks a study has."""
    whole = profile(name)
    kept = {key: whole.criteria[key] for key, metric in whole.required.items() if metric.family == "prediction"}
    return whole.model_copy(update={"criteria": kept, "tasks": {}})


def on_first_limit(setting: Setting, fault: str, population: int = POPULATION) -> tuple[Fault, str] | None:
    """Return the scanner whose truth, for the first task's routine patients, is on a limit and inside the rest."""
    start, knob, end = FAULTS[fault]
    design, rule = setting.design, on_predictions(setting.profile)
    largest_unit = 1 if design.cases in ("undeclared", "easy") else np.inf
    everyone = replace(design, tasks=dict([*design.tasks.items()][:1]), cases="random", max_slides=1)
    how = replace(setting.how, withheld=np.inf)

    def excesses(value: float, size: int) -> dict[str, float]:
        scanner, rng = replace(start, **{knob: value}), np.random.default_rng(1)
        (task,) = generate(replace(everyone, patients=size), scanner, how, rng, np.arange(size)).tasks.values()
        found = {}
        for name, criterion in rule.criteria.items():
            values = np.array(of_scores(name, task, largest_unit))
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


def looks_at(setting: Setting, effect: Fault, seed: int) -> list[Observations]:
    def generated(effect: Fault) -> Observations:
        return generate(setting.design, effect, setting.how, np.random.default_rng([seed, setting.design.patients]))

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
    days = {name: own[:count] for name, own in study.days.items()}
    return replace(
        study, cases=study.cases[:count], patients=study.patients[:count], present=present, tasks=tasks, days=days
    )


def verdicts(setting: Setting, effect: Fault, seeds: range, only_if: str | None = None) -> Counter[str]:
    """Count each study's first decisive verdict. With `only_if`, count only passes, which need that criterion's."""
    rule, found = on_predictions(setting.profile), Counter[str]()

    def may_pass(study: Observations) -> bool:
        """Most studies on a limit miss one of two criteria, which spares measuring the rest."""
        name, task = next(iter(under_profile(study, rule).tasks.items()))
        cases, meter = JudgedCases.of(study, task, PAIR), Meter(1 - ALPHA / study.looks, 1 - ALPHA, raw=False)
        screens = [metric for metric in dict.fromkeys(("net_change", only_if)) if metric in rule.criteria]
        judged = (judge_criterion(meter.of_task(cases, one, PAIR, name), rule.criteria[one]) for one in screens)
        return all(one.outcome == "pass" for one in judged)

    for seed in seeds:
        judged = (
            verdict_of(one, rule).verdict for one in looks_at(setting, effect, seed) if not only_if or may_pass(one)
        )
        found[next((verdict for verdict in judged if verdict != "inconclusive"), "inconclusive")] += 1
    return found


def until_clear(verdicts_of: Callable[[range], Counter[str]], targets: dict[str, float], most: int) -> Counter[str]:
    """Count verdicts in batches, until each one's rate is clearly above or below its target."""
    found = Counter[str]()
    while (count := found.total()) < most:
        tails = [(binom.cdf(found[key], count, at), binom.sf(found[key] - 1, count, at)) for key, at in targets.items()]
        if count and all(min(both) < _DOUBT for both in tails):
            break
        found += verdicts_of(range(count, min(count + _BATCH, most)))
    return found


def rates_of(setting: Setting, column: int | str, most: int) -> dict:
    """Return the rates of a good scanner at a size, or of a fault on its first limit."""
    if isinstance(column, int):
        sized = replace(setting, faults=(), design=replace(setting.design, patients=column))
        found = until_clear(
            partial(verdicts, sized, GROWING if setting.profile == KI67 else GOOD), {"pass": 0.85}, most
        )
        return {"studies": found.total(), "good_passes": found["pass"] / found.total(), "target": setting.power[column]}
    reached = on_first_limit(setting, column)
    if reached is None:
        return {}
    (effect, limit), with_fails = reached, column in setting.fails
    targets = {"pass": MOST_WRONG_PASSES} | ({"fail": MOST_WRONG_FAILS} if with_fails else {})
    found = until_clear(partial(verdicts, setting, effect, only_if=None if with_fails else limit), targets, most)
    rates = {"passes": found["pass"] / found.total()} | ({"fails": found["fail"] / found.total()} if with_fails else {})
    return {"limit": limit, "at": getattr(effect, FAULTS[column][1]), "studies": found.total()} | rates


def rates_of_product(cell: Cell, most: int) -> dict:
    def verdicts_of(seeds: range) -> Counter[str]:
        return Counter(verdict_of(cell.study(np.random.default_rng(seed)), cell.profile).verdict for seed in seeds)

    found = until_clear(verdicts_of, {"pass": MOST_WRONG_PASSES if cell.power is None else 0.85}, most)
    passes, fails = (found[verdict] / found.total() for verdict in ("pass", "fail"))
    if cell.power is not None:
        return {"studies": found.total(), "good_passes": passes, "target": cell.power}
    return {"studies": found.total(), "passes": passes} | ({} if cell.beyond else {"fails": fails})


def cells(every: dict[str, Setting], pattern: str, most: int, done: set[tuple]) -> Iterator[dict]:
    for name, setting in every.items():
        for column in (*(setting.power or ()), *setting.faults):
            if (name, column) not in done and re.search(pattern, f"{name}: {column}"):
                yield {"setting": name, "column": column} | rates_of(setting, column, most)
    for (name, column), make in CELLS.items():
        if (name, column) not in done and re.search(pattern, f"{name}: {column}"):
            yield {"setting": name, "column": column} | rates_of_product(make(), most)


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
    parser.add_argument("--studies", type=int, default=2000, help="the most for a cell")
    parser.add_argument("--keep", type=Path, help="keep each cell here as a line of JSON, and go on from those it has")
    parser.add_argument("--scores", type=Path, default=REAL_SCORES, help="real scores of er, pr and her2: task,score")
    parser.add_argument("--cells", default="", help='a regular expression on "setting: fault" or "setting: size"')
    arguments = parser.parse_args()
    if not arguments.scores.is_file():
        print(f"There is no {arguments.scores}, so the settings with real scores are left out.", file=sys.stderr)
    every = settings(real_scores(arguments.scores) if arguments.scores.is_file() else {})
    with threadpool_limits(1), arguments.keep.open("a+") if arguments.keep else io.StringIO() as kept:
        kept.seek(0)
        found, started = [json.loads(line) for line in kept], time.process_time()
        for cell in cells(
            every, arguments.cells, arguments.studies, {(cell["setting"], cell["column"]) for cell in found}
        ):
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
