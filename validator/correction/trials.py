"""Trials of each correction, on tiles, features or scores, with every patient held out of the fit that corrects it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from validator.correction.fits import CLIP, FeatureMap, Floats, Recalibration, fit_recalibration
from validator.correction.gain import MIN_PATIENTS, Gain, Mask, Paired, gain, held_out, patient_means, unit
from validator.measurement import Observations, TaskScores, gather_evidence
from validator.measurement.observations import embedded, scored
from validator.metrics.patients import Patients
from validator.profile import METRICS
from validator.results.verdict import Measurement

Pair = tuple[str, str]

# Those over all scanners are left out: they would need every scanner corrected at once.
_MEASURED = [name for name, metric in METRICS.items() if metric.scope != "all"]


class NotTried(Exception):
    """The message is a sentence for the report."""


@dataclass(frozen=True)
class Trial:
    measurements: tuple[Measurement, ...]
    gain: Gain
    fitted: bool = True
    tensors: dict[str, NDArray] = field(default_factory=dict)  # the fit on all patients, where it can be saved
    metadata: dict[str, str] = field(default_factory=dict)


def _need_patients(patients: NDArray) -> None:
    if (count := len(set(patients.tolist()))) < MIN_PATIENTS:
        raise NotTried(f"It needs at least {MIN_PATIENTS} patients on both scanners, and there are {count}.")


class Tiles(Protocol):
    """What is needed of the diagnosis's tile sample. Each array has a row for each tile pair."""

    def patients(self, pair: Pair) -> NDArray[np.int64]: ...
    def as_scanned(self, pair: Pair) -> Paired: ...
    def with_icc_profiles(self, pair: Pair) -> Paired | None: ...
    def with_fitted_colours(self, pair: Pair, folds: Sequence[Mask]) -> Paired: ...
    def measure(self, pair: Pair, vectors: Paired) -> tuple[Measurement, ...]: ...


@dataclass(frozen=True)
class TileTrials:
    tiles: Tiles
    pair: Pair
    seed: int

    def of_icc_profiles(self, already_applied: bool) -> Trial:
        if already_applied:
            raise NotTried("The run already applies the embedded profiles.")
        _need_patients(self.tiles.patients(self.pair))
        if (vectors := self.tiles.with_icc_profiles(self.pair)) is None:
            raise NotTried("Neither scanner's files carry a usable ICC profile.")
        return self._judged(vectors, fitted=False)

    def of_colour_transform(self) -> Trial:
        patients = self.tiles.patients(self.pair)
        _need_patients(patients)
        return self._judged(self.tiles.with_fitted_colours(self.pair, list(held_out(patients, self.seed))), fitted=True)

    def _judged(self, after: Paired, fitted: bool) -> Trial:
        before = self.tiles.as_scanned(self.pair)
        change = gain(
            (unit(before[0]), unit(before[1])), (unit(after[0]), unit(after[1])), self.tiles.patients(self.pair)
        )
        return Trial(self.tiles.measure(self.pair, after), change, fitted)


@dataclass(frozen=True)
class SlideTrials:
    observations: Observations
    pair: tuple[str, str]
    fail_level: float
    seed: int

    def of_features(self, fit: Callable[[Floats, Floats], FeatureMap]) -> Trial:
        cases = embedded(self.observations, self.pair)
        patients = self.observations.patients[cases]
        _need_patients(patients)
        wanted, features = (self.observations.embeddings[scanner][cases] for scanner in self.pair)

        def fit_on(rows: Mask) -> FeatureMap:
            return fit(patient_means(features[rows], patients[rows]), patient_means(wanted[rows], patients[rows]))

        corrected = np.empty_like(features)
        for held in held_out(patients, self.seed):
            corrected[held] = fit_on(~held)(features[held])
        final = fit_on(np.ones(len(patients), np.bool_))
        return Trial(
            self._measure(cases, embeddings=dict(zip(self.pair, (wanted, corrected), strict=True))),
            gain((unit(wanted), unit(features)), (unit(wanted), unit(corrected)), patients),
            tensors={"shift": final.shift, "left": final.left, "right": final.right},
            metadata={"formula": "x + shift + (x @ left) @ right"},
        )

    def of_scores(self, name: str) -> Trial:
        task = self.observations.tasks[name]
        if task.calls_only:
            raise NotTried("The product gives calls and no scores.")
        cases = scored(self.observations, task, self.pair)
        patients = self.observations.patients[cases]
        _need_patients(patients)
        wanted, scores = (task.probabilities[scanner][:, cases] for scanner in self.pair)
        weights = Patients(patients, len(patients)).weights

        def fit_on(rows: Mask) -> list[Recalibration]:
            return [
                fit_recalibration(own[rows], aim[rows], weights[rows]) for own, aim in zip(scores, wanted, strict=True)
            ]

        corrected = np.empty_like(scores)
        for held in held_out(patients, self.seed):
            corrected[:, held] = [fit(own[held]) for fit, own in zip(fit_on(~held), scores, strict=True)]
        final = fit_on(np.ones(len(patients), np.bool_))
        probabilities = dict(zip(self.pair, (wanted, corrected), strict=True))
        return Trial(
            self._measure(cases, tasks={name: replace(task, probabilities=probabilities, labels=task.labels[cases])}),
            gain((_by_case(wanted), _by_case(scores)), (_by_case(wanted), _by_case(corrected)), patients),
            tensors={
                "slope": np.array([fit.slope for fit in final]),
                "intercept": np.array([fit.intercept for fit in final]),
            },
            metadata={
                "formula": f"softmax(slope[head] * log(max(p, {CLIP:g})) + intercept[head])",
                "task": name,
                "classes": json.dumps(task.classes),
            },
        )

    def _measure(
        self, cases: Mask, embeddings: dict[str, Floats] | None = None, tasks: dict[str, TaskScores] | None = None
    ) -> tuple[Measurement, ...]:
        """Measure as the run did. The arrays hold only `cases`."""
        corrected = Observations(
            cases=tuple(name for name, taken in zip(self.observations.cases, cases, strict=True) if taken),
            patients=self.observations.patients[cases],
            present=dict.fromkeys(self.pair, cases[cases]),
            reference=self.observations.reference,
            embeddings=embeddings or {},
            tasks=tasks or {},
        )
        found = gather_evidence(corrected, "none", fail_level=self.fail_level, seed=self.seed, metrics=_MEASURED)
        return tuple(measurement for measurement in found.measurements if self.pair[1] in measurement.scanners)


def _by_case(scores: Floats) -> Floats:
    """Turn (heads, cases, classes) into one row a case."""
    return scores.transpose(1, 0, 2).reshape(scores.shape[1], -1)
