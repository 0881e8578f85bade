"""The error-rate cells of a product with several outputs, and of subgroups. Each limit is found from its definition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.error_rates_truth import of_scores
from examples.prostate_export import CHANGED_GRADES, CORES, NOISE, NOISE_MM, Cores, biopsies, rescanned
from validator.measurement import UNLABELLED, Observations, TaskScores
from validator.planning import Design, Effect, simulate
from validator.profile import Criterion, Profile, Task, load_profile

PAIR = ("reference", "candidate")
PRODUCT = load_profile(Path(__file__).parents[1] / "examples" / "prostate.yaml").profile
PATIENTS, POPULATION = 300, 20_000
_ON_THE_LIMIT_MM = 1 / 1.96  # the noise whose limits of agreement are ±1 mm

Rng = np.random.Generator
Scanner = Callable[[Cores, Rng, float], Cores]


@dataclass(frozen=True)
class Cell:
    profile: Profile
    study: Callable[[Rng], Observations]
    power: float | None = None  # of a good scanner: the least share of passes. Any other lies on or beyond a limit.
    beyond: bool = False  # so a fail is right


def _two_columns(logits: np.ndarray) -> np.ndarray:
    return expit(logits[..., None] * [-1, 1])


def _outputs(cores: Cores) -> dict[str, np.ndarray]:
    """Return (patients, cores, outputs) as the product reports them: a benign core has no grade, and a length of 0."""
    cancer = cores.logits[..., None] >= 0
    return {
        "cancer": _two_columns(cores.logits),
        "grade": np.where(cancer, np.eye(3)[cores.grades - 1], np.nan),
        "length": cancer * cores.lengths[..., None],
    }


def _task(name: str, task: Task, outputs: list[np.ndarray]) -> TaskScores:
    flat = {scanner: own.reshape(1, -1, own.shape[-1]) for scanner, own in zip(PAIR, outputs, strict=True)}
    labels = np.full(flat["reference"].shape[1], UNLABELLED)
    return TaskScores.of(name, task, flat, labels, calls_only=name == "grade")


def _study(tasks: dict[str, TaskScores], patients: np.ndarray, **more) -> Observations:
    return Observations(
        cases=tuple(map(str, range(len(patients)))),
        patients=patients,
        present=dict.fromkeys(PAIR, np.ones(len(patients), dtype=bool)),
        reference="reference",
        tasks=tasks,
        sampling="random",
        days={"candidate": patients % 5},
        **more,
    )


def _of_product(rule: Profile, scanner: Scanner, value: float, patients: int, rng: Rng) -> Observations:
    first = biopsies(patients, rng)
    both = _outputs(first), _outputs(scanner(first, rng, value))
    tasks = {name: _task(name, task, [own[name] for own in both]) for name, task in rule.tasks.items()}
    return _study(tasks, np.repeat(np.arange(patients), first.logits.shape[1]))


def _judging(name: str, **changes) -> Profile:
    """Return the product's profile with that task alone to decide. The cancer call stays, where it is the condition."""
    task = PRODUCT.tasks[name].model_copy(update=changes)
    anything = Criterion(min=0.01, origin="None", rationale="It decides nothing here.")
    calls = {key: one for key, one in PRODUCT.criteria_of(name).items() if name != "grade" or "agreement" in key}
    tasks = {name: task.model_copy(update={"criteria": calls | task.criteria})}
    if task.only_if:
        tasks["cancer"] = Task(classes=("benign", "cancer"), criteria={"agreement": anything})
    return PRODUCT.model_copy(update={"tasks": tasks, "criteria": {}})


def _shifted(cores: Cores, rng: Rng, value: float) -> Cores:
    return rescanned(cores, rng, shift=value)


def _false_cores(cores: Cores, rng: Rng, value: float) -> Cores:
    """So large a share of the benign cores comes out just positive."""
    again = rescanned(cores, rng)
    struck = (rng.random(cores.logits.shape) < value) & (again.logits < 0)
    return again._replace(logits=np.where(struck, 0.3, again.logits))


def _regraded(steps: tuple[int, ...], cores: Cores, rng: Rng, value: float) -> Cores:
    moved = rng.choice(steps, cores.grades.shape) * (rng.random(cores.grades.shape) < value)
    return rescanned(cores, rng)._replace(grades=(cores.grades + moved).clip(1, 3))


def _remeasured(shift: float, cores: Cores, rng: Rng, value: float) -> Cores:
    """The cancer calls stay, so that the lengths alone differ. Scores that were copies would bar any pass."""
    logits = np.copysign(rescanned(cores, rng).logits, cores.logits)
    return Cores(logits, cores.grades, cores.lengths + rng.normal(shift, value, cores.lengths.shape))


def _excess(rule: Profile, name: str, scanner: Scanner, value: float) -> float:
    """Return how far the population lies beyond its first limit, on the patients' highest results or on the cores."""
    rng = np.random.default_rng(1)
    first = biopsies(POPULATION, rng)
    second = scanner(first, rng, value)
    if name == "cancer":
        views = [[_two_columns(own.logits.max(axis=1)) for own in (first, second)]]
        views.append([_two_columns(own.logits[:, 0]) for own in (first, second)])
    else:
        both = (first.logits >= 0) & (second.logits >= 0)
        graded = both.any(axis=1)
        highest = [(own.grades * both).max(axis=1)[graded] for own in (first, second)]
        one_core = [own.grades[np.arange(POPULATION), both.argmax(axis=1)][graded] for own in (first, second)]
        views = [[np.eye(3)[own - 1] for own in grades] for grades in (highest, one_core)]
    excesses = []
    for outputs in views:
        for metric in rule.required_of(name):
            criterion = rule.criteria_of(name)[metric]
            values = np.array(of_scores(metric, _task(name, rule.tasks[name], outputs)))
            excesses += [criterion.min - values.min()] if criterion.min else []
            excesses += [values.max() - criterion.max] if criterion.max else []
    return max(excesses)


def _on_limit(name: str, scanner: Scanner, end: float) -> Cell:
    rule = _judging(name)
    value = brentq(partial(_excess, rule, name, scanner), 0, end, xtol=abs(end) / 1000)
    return Cell(rule, partial(_of_product, rule, scanner, value, PATIENTS))


def _of_lengths(shift: float, **changes) -> Cell:
    rule = _judging("length", **changes)
    return Cell(rule, partial(_of_product, rule, partial(_remeasured, shift), (1 - shift) * _ON_THE_LIMIT_MM, PATIENTS))


def _dropped(cores: Cores, rng: Rng, value: float) -> Cores:
    """So large a share of the longest quarter reads 0.3 times its length."""
    struck = (cores.lengths >= np.quantile(cores.lengths, 0.75)) & (rng.random(cores.lengths.shape) < value)
    return _remeasured(0, cores._replace(lengths=cores.lengths * np.where(struck, 0.3, 1)), rng, NOISE_MM)


def _with_drops(patients: int) -> Cell:
    def excess(value: float) -> float:
        rng = np.random.default_rng(1)
        first = biopsies(5 * POPULATION, rng)
        moved = _dropped(first, rng, value).lengths - first.lengths
        return 1.96 * moved.std() - moved.mean() - 1

    rule = _judging("length")
    return Cell(rule, partial(_of_product, rule, _dropped, brentq(excess, 0, 0.2, xtol=1e-4), patients))


def _with_subgroups(patients: int, shift: float, declared: bool, rng: Rng) -> Observations:
    """A tenth of the cases are biopsies, which move by `shift` units. Two other columns have no effect."""
    logits = rng.normal(1.2, 1, patients) * rng.choice([-1, 1], patients)
    unit = np.median(np.abs(np.random.default_rng(0).normal(1.2, 1, POPULATION))) / 1.25
    biopsy = np.arange(patients) < patients / 10
    moved = logits + unit * shift * biopsy + rng.normal(0, 0.4, patients)
    columns = {"specimen": np.where(biopsy, "biopsy", "resection")}
    columns |= {"site": rng.choice(list("abc"), patients), "stainer": rng.choice(list("abcde"), patients)}
    return _study(
        {"er": _task("er", Task(), [_two_columns(logits), _two_columns(moved)])},
        rng.permutation(patients),
        columns=columns,
        subgroups={"specimen": ("biopsy", "resection")} if declared else {},
    )


def _subgroups(patients: int, shift: float, *, declared: bool, **more) -> Cell:
    return Cell(load_profile("scores-only").profile, partial(_with_subgroups, patients, shift, declared), **more)


def _without_columns(patients: int) -> Cell:
    cell = _subgroups(patients, 0, declared=False, power=0)
    return replace(cell, study=lambda rng: replace(cell.study(rng), columns={}))


def _drawn_product(patients: int, power: float) -> Cell:
    """The patients are drawn from routine ones, as `select` draws them."""
    outputs = _outputs(biopsies(POPULATION, np.random.default_rng(0)))
    outputs["length"][outputs["length"] == 0] = np.nan
    good = Effect(noise=NOISE, changed_calls=CHANGED_GRADES, of_task={"length": Effect(noise=NOISE_MM)})
    design = Design(
        patients=patients,
        scanners={"candidate": good},
        tasks=PRODUCT.tasks,
        scores={name: own.reshape(-1, own.shape[-1]) for name, own in outputs.items()},
        whose=np.repeat(np.arange(POPULATION), len(CORES)),
        calls_only=["grade"],
        cases="drawn",
    )
    return Cell(PRODUCT, partial(simulate, design), power)


def _good_product(patients: int, power: float) -> Cell:
    return Cell(PRODUCT, partial(_of_product, PRODUCT, _shifted, 0, patients), power)


# By setting, and by fault or size. A cell is made only when it is run, since finding its limit takes time.
CELLS: dict[tuple[str, str | int], Callable[[], Cell]] = {
    ("prostate, all three outputs, drawn", 240): partial(_drawn_product, 240, 0),
    ("prostate, all three outputs, drawn", 390): partial(_drawn_product, 390, 0.85),  # as `plan` finds
    ("prostate, all three outputs, random", PATIENTS): partial(_good_product, PATIENTS, 0),
    ("prostate, all three outputs, random", 390): partial(_good_product, 390, 0),
    ("prostate, all three outputs, random", 450): partial(_good_product, 450, 0.85),
    ("prostate, `highest`", "shift up"): partial(_on_limit, "cancer", _shifted, 2),
    ("prostate, `highest`", "false cores"): partial(_on_limit, "cancer", _false_cores, 0.05),
    ("prostate, ordered grade", "noise"): partial(_on_limit, "grade", partial(_regraded, (-1, 1)), 0.9),
    ("prostate, ordered grade", "shift up"): partial(_on_limit, "grade", partial(_regraded, (1,)), 0.9),
    ("prostate, length with `only_if`", "even noise"): partial(_of_lengths, 0),
    ("prostate, length with `only_if`", "reads higher"): partial(_of_lengths, 0.5),
    ("prostate, length with `only_if`", "rare drops"): partial(_with_drops, PATIENTS),
    ("prostate, length with `only_if`, 450 patients", "rare drops"): partial(_with_drops, 450),
    ("prostate, length with its zeros", "even noise"): partial(_of_lengths, 0, only_if=None),
    ("no subgroup or screened column", 200): partial(_without_columns, 200),
    ("declared subgroup", 200): partial(_subgroups, 200, 0, declared=True, power=0.85),
    ("declared subgroup", "a tenth shifted"): partial(_subgroups, 200, -0.5, declared=True),
    ("three screened columns", 200): partial(_subgroups, 200, 0, declared=False, power=0.85),
    ("three screened columns", "a tenth shifted by 1.3"): partial(_subgroups, 200, -1.3, declared=False, beyond=True),
}
