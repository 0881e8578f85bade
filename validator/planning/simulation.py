"""Generated studies with known truth: embeddings and scores, with no slides and no heads behind them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from validator.acceptance import deciding_metrics, fail_level, judge
from validator.measurement import LEFT_OUT, Observations, TaskScores, gather_evidence
from validator.profile import Profile, Task
from validator.results.verdict import Judgement

REFERENCE = "reference"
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
    """How a scanner differs from the reference. Scores move in logits, and embeddings in units of the cases' spread."""

    noise: float = 0.3
    shift: float = 0
    minority_shift: float = 0  # added for the first class only
    gain: float = 1  # multiplies the distance from the threshold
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


def class_counts(task: Task, patients: int, prevalence: float | None) -> dict[str, int]:
    """Return the patients of each class. A left-out class takes an equal share first."""
    left_out = dict.fromkeys(task.left_out, patients // (len(task.classes) + len(task.left_out)))
    kept, classes = patients - sum(left_out.values()), len(task.classes)
    last = 1 / classes if prevalence is None else prevalence
    edges = np.round(kept * np.append(np.linspace(0, 1 - last, classes), 1)).astype(int)
    return dict(zip(task.classes, np.diff(edges).tolist(), strict=True)) | left_out


def simulate(design: Design, seed: int | np.random.Generator = 0) -> Observations:
    """Return one study, whose reference scanner is called "reference"."""
    rng = np.random.default_rng(seed)
    draw = _Draws(rng, np.repeat(np.arange(design.patients), rng.integers(1, design.max_slides + 1, design.patients)))
    cases = len(draw.patients)
    return Observations(
        cases=tuple(f"case-{index}" for index in range(cases)),
        patients=draw.patients,
        present={name: np.ones(cases, dtype=bool) for name in (REFERENCE, *sorted(design.scanners))},
        reference=REFERENCE,
        tasks={name: _scores(design, name, task, draw) for name, task in design.tasks.items()},
        embeddings=_embeddings(design, draw) if design.width else {},
        tissue_mm2=_tissue(design, draw) if design.slides else {},
    )


def verdict_of(observations: Observations, profile: Profile) -> Judgement:
    """Judge a generated study by the whole rule, measuring only what can decide it."""
    evidence = gather_evidence(
        observations,
        "training_cohort" if profile.tasks else "scores",
        fail_level=fail_level(profile, len(observations.tasks)),
        metrics=deciding_metrics(profile),
    )
    return judge(evidence, profile)


@dataclass(frozen=True)
class _Draws:
    rng: np.random.Generator
    patients: NDArray[np.int64]

    def normal(self, *shape: int) -> NDArray[np.float64]:
        """Return standard normal values as (cases, *shape), correlated within a patient."""
        shared = self.rng.standard_normal((self.patients[-1] + 1, *shape))
        if len(shared) == len(self.patients):
            return shared
        own = self.rng.standard_normal((len(self.patients), *shape))
        return _WITHIN_PATIENT**0.5 * shared[self.patients] + (1 - _WITHIN_PATIENT) ** 0.5 * own

    def by_head(self, heads: int, columns: int) -> NDArray[np.float64]:
        """Return standard normal values as (heads, cases, columns), correlated between heads too."""
        common = self.normal(1, columns)
        if heads > 1:
            common = (1 - _BETWEEN_HEADS) ** 0.5 * common + _BETWEEN_HEADS**0.5 * self.normal(heads, columns)
        return common.swapaxes(0, 1)


def _scores(design: Design, name: str, task: Task, draw: _Draws) -> TaskScores:
    counts = list(class_counts(task, design.patients, design.prevalence).values())
    truth = draw.rng.permutation(np.repeat(np.arange(len(counts)), counts))[draw.patients]
    classes = len(task.classes)
    labels = np.where(truth < classes, truth, LEFT_OUT)
    # The logit of each class, scaled so that the difference between two has the stated separation, spread and noise.
    own = design.head.separation * (labels[:, None] == np.arange(classes))
    logits = own + design.head.spread * draw.by_head(design.heads, classes) / 2**0.5

    def probabilities(values: NDArray[np.float64]) -> NDArray[np.float64]:
        if classes > 2:
            return softmax(values, axis=2)
        positive = expit(values[..., 1] - values[..., 0] + np.log(task.threshold / (1 - task.threshold)))
        return np.stack([1 - positive, positive], axis=2)

    scores = {REFERENCE: probabilities(logits)}
    for scanner, effect in design.scanners.items():
        moved = effect.gain * logits + effect.noise * draw.by_head(design.heads, classes) / 2**0.5
        moved[..., -1] += effect.shift + effect.minority_shift * (labels == 0)
        scores[scanner] = probabilities(moved)
    return TaskScores(task.title or name, task.classes, task.threshold, scores, labels)


def _embeddings(design: Design, draw: _Draws) -> dict[str, NDArray[np.float64]]:
    """A few directions carry most of the variance, and some cases suffer more noise than others."""
    scales = np.arange(1, design.width + 1) ** -0.5
    scales /= np.linalg.norm(scales)
    centre = np.full(design.width, 1.5 / design.width**0.5)
    direction = np.resize([1.0, -1.0], design.width) / design.width**0.5
    vectors = {REFERENCE: centre + scales * draw.normal(design.width)}
    for scanner, effect in design.scanners.items():
        noise = effect.embedding_noise * np.exp(0.25 * draw.normal(1)) * scales * draw.normal(design.width)
        vectors[scanner] = vectors[REFERENCE] + noise + effect.offset * direction
    return vectors


def _tissue(design: Design, draw: _Draws) -> dict[str, NDArray[np.float64]]:
    areas = {REFERENCE: 100 * np.exp(0.6 * draw.normal())}
    for scanner, effect in design.scanners.items():
        missed = 0.03 * (draw.normal() ** 2 - 1)  # skewed: a few slides lose much
        areas[scanner] = areas[REFERENCE] * effect.tissue_ratio * np.exp(-missed)
    return areas
