"""Whether two scanners find as much tissue."""

import numpy as np
from numpy.typing import ArrayLike

from validator.metrics.bounds import mean_of
from validator.metrics.estimate import Estimate, UndefinedError
from validator.metrics.patients import by_head


def tissue_ratio(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, *, seed: int = 0) -> Estimate:
    """Return the geometric mean of the second scanner's tissue area over the first's; bootstrap-t on the log."""
    one, other = by_head(first, second)
    if (one <= 0).any() or (other <= 0).any():
        raise UndefinedError("A scan has no tissue.")
    return mean_of(np.log(other / one), patients, seed=seed).mapped(np.exp)
