"""Trials of the corrections that act on a slide's features or scores."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from validator.correction.feature_maps import FeatureMap, Floats
from validator.correction.folds import Mask, held_out, patient_means
from validator.correction.gain import gain, unit
from validator.correction.recalibration import CLIP, Recalibration, fit_recalibration
from validator.correction.trial import NotTried, Trial, need_patients
from validator.measurement import Observations, TaskScores, gather_evidence
from validator.measurement.cases import embedded, scored
from validator.metrics.patients import Patients
from validator.profile import METRICS
from validator.results.verdict import Measurement

# Those over all scanners are left out: they would need every scanner corrected at once.
_MEASURED = [name for name, metric in METRICS.items() if metric.scope != "all"]


@dataclass(frozen=True)
class SlideTrials:
    observations: Observations
    pair: tuple[str, str]
    fail_level: float
    seed: int

    def of_features(self, fit: Callable[[Floats, Floats], FeatureMap]) -> Trial:
        cases = embedded(self.observations, self.pair)
        patients = self.observations.patients[cases]
        need_patients(patients)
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
        need_patients(patients)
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
