"""How many patients it takes to see a rare drop of a quantity's readings.

A few large drops are enough to break the limits of agreement, and a study that holds none of them looks like that
of a good scanner. No bound can tell the two apart, so a pass needs a study that would have held one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, isfinite, log

import numpy as np
from numpy.typing import ArrayLike, NDArray

from validator.metrics.patients import Floats, Patients
from validator.metrics.quantities import WIDTH
from validator.metrics.strata import heights
from validator.profile import Profile, Task
from validator.results.verdict import ALPHA, DropFacts

Mask = NDArray[np.bool_]

_TRIED = np.unique(np.geomspace(1, 1e7, 4000).round())  # numbers of patients, under half a percent apart


@dataclass(frozen=True)
class RareDrops:
    task: Task
    size: float  # the share of its height that a reading loses
    limits: tuple[float, float]  # on the limits of agreement: in the unit, or as logarithms of a ratio
    alpha: float = ALPHA  # how often a study may miss them

    @classmethod
    def of(cls, profile: Profile, name: str, task: Task, looks: int = 1) -> "RareDrops | None":
        """Return nothing unless the task's limits of agreement decide."""
        if task.kind != "quantity" or "limits_of_agreement" not in profile.required_of(name):
            return None
        criterion = profile.criteria_of(name)["limits_of_agreement"]
        low, high = -inf if criterion.min is None else criterion.min, inf if criterion.max is None else criterion.max
        if task.relative:
            low, high = (log(1 + limit / 100) if limit > -100 else -inf for limit in (low, high))
        return cls(task, profile.cohort.rare_drop, (low, high), ALPHA / max(looks, len(profile.looks)))

    def dropped(self, values: Floats) -> Floats:
        return values - self.size * (values if self.task.relative else heights(values))

    def facts(
        self, values: Floats, patients: ArrayLike | None, moved: Floats | float = 0, room: float = 1
    ) -> DropFacts:
        """Return the band that is furthest from the size at which its drops are either seen or harmless.

        A band's n scans miss what strikes 3 in n of them once in twenty. The limits, or the share `room` of them,
        must hold with drops at that rate. Where they do not hold even without, no size helps and none is asked.
        """
        groups = Patients(patients, len(values))
        weights, (low, high) = groups.mass / groups.count, np.multiply(self.limits, room)
        population = groups.drawn.population if groups.drawn else inf
        before = np.broadcast_to(moved, values.shape)
        after = before + (log(1 - self.size) if self.task.relative else -self.size * heights(values))

        def limits_hold(struck: Mask, rates: Floats | float) -> Mask:
            mean, square = (weights @ before**k + rates * (weights * struck @ (after**k - before**k)) for k in (1, 2))
            reach = WIDTH * np.sqrt(np.maximum(square - mean**2, 0))
            return np.asarray((low <= mean - reach) & (mean + reach <= high))

        found = []
        for among, own in self._bands(values, weights):
            count = len(np.unique(groups.index[own]))
            rates = np.minimum(-log(self.alpha) / own.sum() * count / _TRIED, 1)
            needed = int(_TRIED[~limits_hold(own, rates)].max(initial=0)) + 1 if limits_hold(own, 0) else 0
            in_routine = round(float(weights @ own) * population) if isfinite(population) else None
            found.append(DropFacts(among=among, patients=count, needed=needed, in_routine=in_routine))
        return max(found, key=lambda one: one.needed / one.patients)

    def _bands(self, values: Floats, weights: Floats) -> Iterator[tuple[str, Mask]]:
        """Where no cut-off sets the high readings apart, the highest quarter of the patients counts as a band too."""
        bands = self.task.output.calls(values[:, None])
        for band in np.unique(bands):
            yield f'in the band "{self.task.classes[band]}"' if self.task.cutoffs else "in all", bands == band
        if weights @ (bands == bands.max()) > 0.5:
            yield "with high readings", values >= np.quantile(values, 0.75, weights=weights, method="inverted_cdf")
