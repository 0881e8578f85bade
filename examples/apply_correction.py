"""Apply a saved correction to features or scores, with nothing but NumPy, h5py and safetensors.

python examples/apply_correction.py correction-mean_shift-gt450.safetensors slide.h5 corrected.h5
python examples/apply_correction.py correction-logistic_recalibration-gt450-er.safetensors 0.31 0.62

A corrected pipeline is a new pipeline. It needs a study of its own, on new patients.
"""

import sys

import h5py
import numpy as np
from safetensors.numpy import load_file


def correct_features(features: np.ndarray, correction: dict[str, np.ndarray]) -> np.ndarray:
    """Correct (tiles, width) features. In a mean shift, `left` and `right` are empty."""
    return features + correction["shift"] + (features @ correction["left"]) @ correction["right"]


def correct_scores(probabilities: np.ndarray, correction: dict[str, np.ndarray], head: int = 0) -> np.ndarray:
    """Correct one head's (cases, classes) probabilities."""
    logits = correction["slope"][head] * np.log(np.maximum(probabilities, 1e-6)) + correction["intercept"][head]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    correction = load_file(sys.argv[1])
    if "shift" in correction:
        with h5py.File(sys.argv[2]) as source, h5py.File(sys.argv[3], "x") as target:
            target["features"] = correct_features(source["features"][:], correction)
            source.copy("coords", target)  # with its attributes, which give the tile size
    else:
        positive = np.array(sys.argv[2:], float)
        print(*correct_scores(np.column_stack([1 - positive, positive]), correction)[:, 1].round(4))
