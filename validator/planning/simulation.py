"""Generated studies with known truth: embeddings and scores, with no slides and no heads behind them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, logit, ndtr, softmax

from validator.acceptance import deciding_metrics, fail_level, judge
from validator.measurement import LEFT_OUT, UNLABELLED, Observations, TaskScores, gather_evidence
from validator.measurement.observations import under_profile
from validator.metrics.bias import whole_logits
from validator.metrics.strata import NEAR, NOT_ROUTINE
from validator.planning.selection import DAYS, NO_SCORE, by_entry, deal, draw
from validator.profile import Profile, Task
from validator.results.verdict import Evidence, HeadSource, Judgement

Floats = NDArray[np.float64]

Labels = NDArray[np.int64]

REFERENCE = "reference"
ROUTINE_PATIENTS = 1000
JUMP = 4
RATIO_PER_NOISE = 0.55  # the distance ratio that results, over the square of `embedding_noise`
_NEIGHBOURS = 5
_WITHIN_PATIENT = 0.7  # the share of every variance that a patient's slides have in common
_BETWEEN_HEADS = 0.3  # the share of a case's spread on which heads differ


@dataclass(frozen=True)
class Confidence:
    """A case's logit is normal, `separation` from the threshold on the side of its class, with sd `spread`."""

    separation: float
    spread: float


HEADS = {"hesitant": Confidence(1.2, 1.0), "typical": Confidence(2.5, 1.5), "confident": Confidence(5.0, 2.5)}


@dataclass(frozen=True)
class Effect:
    """How a scanner differs from the reference. Scores move in logits, and embeddings in units of the cases' spread.

    A quantity moves in the unit of its limits, and its `gain` multiplies the value.
    """

    noise: float = 0.3
    shift: float = 0
    minority_shift: float = 0  # added for the first class only
    gain: float = 1  # multiplies the distance from the threshold
    tails: float | None = None  # the noise follows Student's t with so many degrees of freedom
    jumps: float = 0  # the share of cases that move by 4 logits more
    reversals: float = 0  # the share of cases whose logits change sign
    peak_noise: float = 0  # added at the threshold, and fading within about a logit of it
    peak_shift: float = 0
    growth: float = 0  # the share of a quantity's noise that is in proportion to its value
    broken_head_shift: float = 0  # added for the last head only
    seen: Mapping[str, Floats] = field(
        default_factory=dict
    )  # by task: a pilot's differences in logits, or pairs of values
    changed_calls: float = 0.03  # of a task with calls alone: the share of slides that move to a neighbouring class
    of_task: Mapping[str, "Effect"] = field(default_factory=dict)  # where a task moves otherwise, as in its own unit
    embedding_noise: float = 0.2
    offset: float = 0  # the same vector for every case
    tissue_ratio: float = 1


@dataclass(frozen=True)
class Design:
    """`prevalence` is the share of the last class, and the others share the rest; None gives equal classes."""

    patients: int = 100
    scanners: Mapping[str, Effect] = field(default_factory=lambda: {"candidate": Effect()})
    tasks: Mapping[str, Task] = field(default_factory=lambda: {"er": Task(title="ER")})
    head: Confidence = HEADS["typical"]
    heads: int = 1
    prevalence: float | None = None
    max_slides: int = 1  # each patient has from one to this many
    width: int = 32  # of the embeddings; 0 for none
    slides: bool = False  # whether there are tissue areas
    surrogate: bool = True  # several heads were trained by a run; otherwise they are deployed, and each is judged
    scores: Mapping[str, Floats] = field(default_factory=dict)  # by task: (patients, classes), resampled for `head`
    cases: Literal["random", "drawn", "undeclared", "easy"] = "random"  # drawn from routine patients, as `select` does
    routine_patients: int = ROUTINE_PATIENTS  # or twice the cases, if that is more
    looks: int = 1
    whose: Labels | None = (
        None  # each row's patient, where `scores` are of slides. NaN is then an output that one lacks
    )
    calls_only: Collection[str] = ()  # the tasks of `scores` that are bare calls


def class_counts(task: Task, patients: int, prevalence: float | None) -> dict[str, int]:
    """Return the patients of each class. A left-out class takes an equal share first."""
    left_out = dict.fromkeys(task.left_out, patients // (len(task.classes) + len(task.left_out)))
    kept, classes = patients - sum(left_out.values()), len(task.classes)
    last = 1 / classes if prevalence is None or classes == 1 else prevalence
    edges = np.round(kept * np.append(np.linspace(0, 1 - last, classes), 1)).astype(int)
    return dict(zip(task.classes, np.diff(edges).tolist(), strict=True)) | left_out


def simulate(design: Design, seed: int | np.random.Generator = 0) -> Observations:
    """Return one study, whose reference scanner is called "reference"."""
    rng = np.random.default_rng(seed)
    if design.whose is not None:
        return _of_whole_patients(design, design.whose, rng)
    picked = design.cases in {"drawn", "easy"}
    count = max(design.routine_patients, 2 * design.patients) if picked else design.patients
    draws = _Draws(rng, np.repeat(np.arange(count), rng.integers(1, design.max_slides + 1, count)))
    resampled = rng.random(count) if design.scores else None
    references = {name: _reference(design, name, task, draws, resampled) for name, task in design.tasks.items()}
    routine: dict[str, dict[str, np.ndarray]] = {name: {} for name in design.tasks}
    if picked:
        firsts = np.unique(draws.patients, return_index=True)[1]
        past = {
            name: _outputs(design.tasks[name], logits[:, firsts]).mean(axis=0)
            for name, (_, logits) in references.items()
        }
        chosen = _pick(design, past, {name: own[firsts] for name, (own, _) in references.items()}, rng)
        cases = np.isin(draws.patients, chosen)
        references = {name: (labels[cases], logits[:, cases]) for name, (labels, logits) in references.items()}
        rows = np.where(np.isin(np.flatnonzero(cases), firsts), draws.patients[cases], NOT_ROUTINE)
        if design.cases == "drawn":
            routine = {name: {"routine": outputs, "routine_rows": rows} for name, outputs in past.items()}
        draws = _Draws(rng, np.unique(draws.patients[cases], return_inverse=True)[1])
    tasks = {name: _scores(design, name, *references[name], draws, routine[name]) for name in design.tasks}
    return Observations(
        cases=tuple(f"case-{index}" for index in range(len(draws.patients))),
        patients=draws.patients,
        present={name: np.ones(len(draws.patients), dtype=bool) for name in (REFERENCE, *sorted(design.scanners))},
        reference=REFERENCE,
        tasks=tasks,
        days=dict.fromkeys(design.scanners, _days(tasks, draws)),
        embeddings=_embeddings(design, draws) if design.width else {},
        tissue_mm2=_tissue(design, draws) if design.slides else {},
        sampling="random" if design.cases == "random" else None,
        looks=design.looks,
    )


def _of_whole_patients(design: Design, whose: Labels, rng: np.random.Generator) -> Observations:
    """Resample patients with all their slides. Drawn ones are drawn by their combined results, as `select` does."""
    count = max(design.routine_patients, 2 * design.patients) if design.cases == "drawn" else design.patients
    by_patient = np.split(np.argsort(whose, kind="stable"), np.cumsum(np.bincount(whose))[:-1])
    resampled = [by_patient[one] for one in rng.integers(len(by_patient), size=count)]
    rows, patients = np.concatenate(resampled), np.repeat(np.arange(count), list(map(len, resampled)))
    past = {name: own[rows] for name, own in design.scores.items()}
    given = {name: np.isfinite(own).all(axis=1) for name, own in past.items()}

    cases, routine = np.ones(len(rows), dtype=bool), {name: dict[str, np.ndarray]() for name in past}
    if design.cases == "drawn":
        members = []
        for name, task in design.tasks.items():
            places, outputs = by_entry(task, past[name][given[name]], patients[given[name]], count)
            strata = task.output.strata(outputs)
            members.append((strata, np.where(places == NO_SCORE, NO_SCORE, strata.members[places])))
        cases = np.isin(patients, draw(members, design.patients, rng))
        for name, own in given.items():
            own_rows = np.where(own, np.cumsum(own) - 1, NOT_ROUTINE)[cases]
            routine[name] = {"routine": past[name][own], "routine_patients": patients[own], "routine_rows": own_rows}

    # Each slide moves by itself, which changes a patient's highest result most often.
    draws, tasks = _Draws(rng, np.arange(cases.sum())), {}
    enrolled = np.unique(patients[cases], return_inverse=True)[1]
    for name, task in design.tasks.items():
        absent = ~given[name][cases]
        outputs = np.where(absent[:, None], past[name][given[name]][0], past[name][cases])
        latent = _generator(design, name).latent(task, outputs)[None]
        tasks[name] = _scores(design, name, np.full(len(absent), UNLABELLED), latent, draws, routine[name])
        for own in tasks[name].probabilities.values():
            own[:, absent] = np.nan
    return Observations(
        cases=tuple(f"case-{index}" for index in range(len(enrolled))),
        patients=enrolled,
        present={name: np.ones(len(enrolled), dtype=bool) for name in (REFERENCE, *sorted(design.scanners))},
        reference=REFERENCE,
        tasks=tasks,
        days=dict.fromkeys(design.scanners, (rng.permutation(design.patients) % DAYS)[enrolled]),
        sampling=None if design.cases == "drawn" else "random",
        looks=design.looks,
    )


def _days(tasks: Mapping[str, TaskScores], draws: "_Draws") -> Labels:
    """Drawn cases are dealt to their days as `select` deals them, and others come in any order."""
    task = next(iter(tasks.values()), None)
    if task is None or task.strata is None or task.routine_rows is None:
        return draws.rng.permutation(len(draws.patients)) % DAYS
    days = deal(dict(enumerate(task.strata.members[task.routine_rows].tolist())))
    return np.array([days[case] for case in range(len(days))])


def evidence_of(observations: Observations, profile: Profile, metrics: Collection[str]) -> Evidence:
    trained = any(task.surrogate for task in observations.tasks.values())
    level = fail_level(profile, len(observations.tasks))
    source: HeadSource = "training_cohort" if trained else "frozen"
    return gather_evidence(under_profile(observations, profile), source, fail_level=level, metrics=metrics, raw=False)


def verdict_of(observations: Observations, profile: Profile) -> Judgement:
    """Judge a generated study by the whole rule, measuring only what can decide it."""
    return judge(evidence_of(observations, profile, deciding_metrics(profile)), profile)


@dataclass(frozen=True)
class _Draws:
    rng: np.random.Generator
    patients: NDArray[np.int64]

    def normal(self, *shape: int) -> Floats:
        """Return standard normal values as (cases, *shape), correlated within a patient."""
        shared = self.rng.standard_normal((self.patients[-1] + 1, *shape))
        if len(shared) == len(self.patients):
            return shared
        own = self.rng.standard_normal((len(self.patients), *shape))
        return _WITHIN_PATIENT**0.5 * shared[self.patients] + (1 - _WITHIN_PATIENT) ** 0.5 * own

    def by_head(self, heads: int, columns: int) -> Floats:
        """Return standard normal values as (heads, cases, columns), correlated between heads too."""
        common = self.normal(1, columns)
        if heads > 1:
            common = (1 - _BETWEEN_HEADS) ** 0.5 * common + _BETWEEN_HEADS**0.5 * self.normal(heads, columns)
        return common.swapaxes(0, 1)


def _reference(design: Design, name: str, task: Task, draws: _Draws, resampled: Floats | None) -> tuple[Labels, Floats]:
    """Return the labels, and (heads, cases, classes) logits that are equal on the threshold, or else values."""
    generator = _GENERATORS[task.kind]
    if resampled is not None and name in design.scores:
        outputs = design.scores[name][(resampled * len(design.scores[name])).astype(int)[draws.patients]]
        return np.full(len(outputs), UNLABELLED), np.tile(generator.latent(task, outputs), (design.heads, 1, 1))
    counts = list(class_counts(task, draws.patients[-1] + 1, design.prevalence).values())
    truth = draws.rng.permutation(np.repeat(np.arange(len(counts)), counts))[draws.patients]
    return generator.reference(design, task, truth, draws)


class _Classes:
    """Generates logits. `latent` and `outputs` turn a model's outputs into what is generated, and back."""

    def latent(self, task: Task, outputs: Floats) -> Floats:
        logits = log_expit(whole_logits(outputs))
        logits[:, -1] -= logit(task.threshold)
        return logits

    def outputs(self, task: Task, latent: Floats) -> Floats:
        if len(task.classes) > 2:
            return softmax(latent, axis=2)
        return task.output.from_working(latent[..., 1:] - latent[..., :1] + logit(task.threshold))

    def reference(self, design: Design, task: Task, truth: Labels, draws: _Draws) -> tuple[Labels, Floats]:
        """The difference between two classes has the stated separation, spread and noise."""
        classes = len(task.classes)
        labels = np.where(truth < classes, truth, LEFT_OUT)
        own = design.head.separation * (labels[:, None] == np.arange(classes))
        return labels, own + design.head.spread * draws.by_head(design.heads, classes) / 2**0.5

    def rescan(self, effect: Effect, name: str, task: Task, labels: Labels, latent: Floats, draws: _Draws) -> Floats:
        return self.outputs(task, _moved(effect, name, labels, latent, draws))


class _Values:
    """Generates a quantity's values as they are."""

    def latent(self, task: Task, outputs: Floats) -> Floats:
        return outputs

    def outputs(self, task: Task, latent: Floats) -> Floats:
        return latent

    def reference(self, design: Design, task: Task, truth: Labels, draws: _Draws) -> tuple[Labels, Floats]:
        return np.full(len(truth), UNLABELLED), np.tile(_in_bands(task, truth, draws)[:, None], (design.heads, 1, 1))

    def rescan(self, effect: Effect, name: str, task: Task, labels: Labels, latent: Floats, draws: _Draws) -> Floats:
        return _read_again(effect, name, task, latent, draws)


class _Calls(_Values):
    """Generates bare calls, which are one-hot."""

    def rescan(self, effect: Effect, name: str, task: Task, labels: Labels, latent: Floats, draws: _Draws) -> Floats:
        calls, last = latent.argmax(axis=2), latent.shape[2] - 1
        step = np.where(calls == 0, 1, np.where(calls == last, -1, draws.rng.choice([-1, 1], calls.shape)))
        return np.eye(last + 1)[calls + step * (ndtr(draws.normal()) < effect.changed_calls)]


_GENERATORS: dict[str, _Classes | _Values] = {"classes": _Classes(), "quantity": _Values()}


def _generator(design: Design, name: str) -> _Classes | _Values:
    return _Calls() if name in design.calls_only else _GENERATORS[design.tasks[name].kind]


def _in_bands(task: Task, bands: NDArray[np.int64], draws: _Draws) -> Floats:
    """Values lie evenly within a band, from zero if the cut-offs are positive. The last band has a long tail."""
    if not task.cutoffs:
        return np.exp(draws.normal())
    first, last = task.cutoffs[0], task.cutoffs[-1]
    reach = max(abs(first), abs(last), last - first) or 1
    edges = np.array([0 if first > 0 else first - reach, *task.cutoffs, last + reach / 2])
    place = ndtr(draws.normal())
    return edges[bands] + np.diff(edges)[bands] * np.where(bands == len(task.cutoffs), -np.log(place), place)


def _outputs(task: Task, latent: Floats) -> Floats:
    return _GENERATORS[task.kind].outputs(task, latent)


def _pick(
    design: Design, past: Mapping[str, Floats], labels: Mapping[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    kinds = {name: task.output for name, task in design.tasks.items()}
    if design.cases == "easy":
        margins = np.min([kind.margins(kind.to_working(past[name])) for name, kind in kinds.items()], axis=0)
        return np.argsort(margins <= NEAR, kind="stable")[: design.patients]
    strata = {name: kind.strata(past[name]) for name, kind in kinds.items()}
    members = [(own, np.where(labels[name] == LEFT_OUT, NO_SCORE, own.members)) for name, own in strata.items()]
    return draw(members, design.patients, rng)


def _scores(design: Design, name: str, labels: Labels, logits: Floats, draws: _Draws, routine: dict) -> TaskScores:
    task, generator = design.tasks[name], _generator(design, name)
    scores = {REFERENCE: generator.outputs(task, logits)}
    for scanner, effect in design.scanners.items():
        own = effect if name in effect.seen else effect.of_task.get(name, effect)
        scores[scanner] = generator.rescan(own, name, task, labels, logits, draws)
    surrogate = design.surrogate and name not in design.scores and task.output.probabilities
    return TaskScores.of(
        name, task, scores, labels, surrogate=surrogate, calls_only=name in design.calls_only, **routine
    )


def _noise(effect: Effect, like: Floats, draws: _Draws) -> Floats:
    noise = draws.by_head(len(like), like.shape[2])
    if effect.tails:
        noise *= np.sqrt((effect.tails - 2) / draws.rng.chisquare(effect.tails, (like.shape[1], 1)))
    return noise


def _read_again(effect: Effect, name: str, task: Task, values: Floats, draws: _Draws) -> Floats:
    if name in effect.seen:
        # A difference depends on the value, so each case takes that of a pilot's case with a like one.
        before, after = effect.seen[name][np.argsort(effect.seen[name][:, 0])].T
        like = np.searchsorted(before, values) + draws.rng.integers(-_NEIGHBOURS, _NEIGHBOURS, values.shape)
        return values + (after - before)[np.clip(like, 0, len(before) - 1)]
    size = 1 - effect.growth + effect.growth * np.abs(values / (max(task.cutoffs, default=0) or 1))
    moved = effect.shift + effect.noise * size * _noise(effect, values, draws)
    return effect.gain * (values * np.exp(moved / 100) if task.relative else values + moved)


def _moved(effect: Effect, name: str, labels: Labels, logits: Floats, draws: _Draws) -> Floats:
    if name in effect.seen:
        seen = draws.rng.choice(effect.seen[name], len(labels))
        return logits + np.pad(seen, ((0, 0), (logits.shape[2] - seen.shape[1], 0)))
    noise = _noise(effect, logits, draws) / 2**0.5
    ranked = np.sort(logits, axis=2)
    peak = np.exp(-((ranked[..., -1] - ranked[..., -2]) ** 2) / 2)
    moved = effect.gain * logits + (effect.noise + effect.peak_noise * peak[..., None]) * noise
    moved[..., -1] += effect.shift + effect.minority_shift * (labels == 0) + effect.peak_shift * peak
    moved[-1, :, -1] += effect.broken_head_shift
    if effect.jumps or effect.reversals:
        luck = draws.rng.random(len(labels))
        moved[..., -1] += JUMP * (luck < effect.jumps)
        moved[:, luck > 1 - effect.reversals] *= -1
    return moved


def _embeddings(design: Design, draws: _Draws) -> dict[str, Floats]:
    """A few directions carry most of the variance, and some cases suffer more noise than others."""
    scales = np.arange(1, design.width + 1) ** -0.5
    scales /= np.linalg.norm(scales)
    centre = np.full(design.width, 1.5 / design.width**0.5)
    direction = np.resize([1.0, -1.0], design.width) / design.width**0.5
    vectors = {REFERENCE: centre + scales * draws.normal(design.width)}
    for scanner, effect in design.scanners.items():
        noise = effect.embedding_noise * np.exp(0.25 * draws.normal(1)) * scales * draws.normal(design.width)
        vectors[scanner] = vectors[REFERENCE] + noise + effect.offset * direction
    return vectors


def _tissue(design: Design, draws: _Draws) -> dict[str, Floats]:
    areas = {REFERENCE: 100 * np.exp(0.6 * draws.normal())}
    for scanner, effect in design.scanners.items():
        missed = 0.03 * (draws.normal() ** 2 - 1)  # skewed: a few slides lose much
        areas[scanner] = areas[REFERENCE] * effect.tissue_ratio * np.exp(-missed)
    return areas
