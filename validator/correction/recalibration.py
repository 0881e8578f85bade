"""Logistic recalibration of one head's scores toward its scores on the reference scanner. It needs no labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = NDArray[np.float64]

CLIP = 1e-6
_RIDGE = 1e-3  # toward no change; it decides only where the scores are all 0 or 1


@dataclass(frozen=True)
class Recalibration:
    """softmax(slope * log p + intercept), which for two classes is a straight line between logits."""

    slope: float
    intercept: Floats  # (classes,)

    def log(self, probabilities: Floats) -> Floats:
        return log_softmax(self.slope * _log(probabilities) + self.intercept, axis=-1)

    def __call__(self, probabilities: Floats) -> Floats:
        return np.exp(self.log(probabilities))


def fit_recalibration(probabilities: Floats, wanted: Floats, weights: Floats) -> Recalibration:
    """Minimise the weighted cross-entropy against `wanted`. Both are (cases, classes)."""
    logs = _log(probabilities)

    def loss(change: Floats) -> tuple[float, Floats]:
        fitted = Recalibration(1 + change[0], change[1:]).log(probabilities)
        errors = weights[:, None] * (np.exp(fitted) - wanted)
        gradient = np.array([np.sum(errors * logs), *errors.sum(axis=0)])
        return -weights @ np.sum(wanted * fitted, axis=1) + _RIDGE * change @ change / 2, gradient + _RIDGE * change

    change = minimize(loss, np.zeros(1 + wanted.shape[1]), jac=True, method="L-BFGS-B", options={"ftol": 1e-12}).x
    return Recalibration(float(1 + change[0]), change[1:])


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, CLIP))
