"""How many patients it takes to see a rare drop of a quantity's readings.

A few large drops are enough to break the limits of agreement, and a study that holds none of them looks like that
of a good scanner. No bound can tell the two apart, so a pass needs a study that would have held one.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import ArrayLike

from validator.metrics.patients import Floats, Patients
from validator.metrics.quantities import WIDTH
from validator.metrics.strata import Places, heights

_TRIED = np.unique(np.geomspace(1, 1e7, 4000).round())  # sizes of a study, under half a percent apart


@dataclass(frozen=True)
class RareDrops:
    size: float  # the share of its height that a reading loses
    limits: tuple[float, float]  # on the limits of agreement, as `differences` are
    relative: bool
    alpha: float  # how often a study may miss them

    def patients_needed(
        self, values: Floats, bands: Places, patients: ArrayLike, moved: Floats | float = 0, room: float = 1
    ) -> int:
        """Return the patients, chosen as these were, with whom drops in one band are either seen or harmless.

        A band's n scans miss what strikes 3 in n of them once in twenty. The limits, or the share `room` of them,
        must hold with drops at that rate. Where they do not hold even without, no size helps and none is asked.
        """
        groups = Patients(patients, len(values))
        weights, (low, high) = groups.mass / groups.count, np.multiply(self.limits, room)
        before = np.broadcast_to(moved, values.shape)
        after = before + (log(1 - self.size) if self.relative else -self.size * heights(values))
        mean, square = weights @ before, weights @ before**2

        def hold(mean: Floats, square: Floats) -> np.ndarray:
            reach = WIDTH * np.sqrt(np.maximum(square - mean**2, 0))
            return (low <= mean - reach) & (mean + reach <= high)

        needed = 0
        for own in (bands == band for band in np.unique(bands)) if hold(mean, square) else ():
            rates = np.minimum(-log(self.alpha) / own.sum() * groups.count / _TRIED, 1)
            shift, growth = (weights * own) @ (after - before), (weights * own) @ (after**2 - before**2)
            too_few = _TRIED[~hold(mean + rates * shift, square + rates * growth)]
            needed = max(needed, int(too_few.max(initial=0)) + 1)
        return needed
