"""Cross-fitting: every patient is corrected by a fit that never saw them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

FOLDS = 5
MIN_PATIENTS = 2 * FOLDS

Mask = NDArray[np.bool_]


def held_out(patients: NDArray[np.int64], seed: int) -> Iterator[Mask]:
    """Yield, for each fold, which entries it holds. All of a patient's entries are in one fold."""
    distinct, index = np.unique(patients, return_inverse=True)
    folds = np.random.default_rng(seed).permutation(len(distinct))[index] % FOLDS
    for fold in range(FOLDS):
        yield folds == fold


def patient_sums(values: NDArray, patients: NDArray[np.int64]) -> NDArray[np.float64]:
    """Add up the rows of each patient, in the order of their numbers."""
    distinct, index = np.unique(patients, return_inverse=True)
    sums = np.zeros((len(distinct), *values.shape[1:]))
    np.add.at(sums, index, values)
    return sums


def patient_means(values: NDArray, patients: NDArray[np.int64]) -> NDArray[np.float64]:
    return patient_sums(values, patients) / patient_sums(np.ones((len(values), 1)), patients)
