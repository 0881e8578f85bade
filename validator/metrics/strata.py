"""Routine patients in strata, so that cases drawn mostly near the threshold can speak for them all.

A patient's margin is how far the score lies from another call. Each call has three strata: its nearest 15%, the next
25%, and the rest.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from validator.metrics.patients import Floats

Places = NDArray[np.intp]

NEAR, NEAREST = 1.5, 0.75  # margins, in logits
_EDGES = (0.15, 0.40)
_OF_A_DRAW = (0.3, 0.3, 0.4)
_HESITANT = 1.2


class Strata:
    """Ties can leave a call fewer than three, and a call that no routine patient has gets one with no share."""

    def __init__(self, calls: Places, margins: Floats, classes: int) -> None:
        self._edges = np.full((classes, len(_EDGES)), np.inf)
        for call in np.unique(calls):
            own = np.sort(margins[calls == call])
            edges = np.unique(own[np.ceil(np.multiply(_EDGES, len(own)) - 1e-9).astype(int) - 1])
            edges = edges[edges < own[-1]]
            self._edges[call, : len(edges)] = edges + 1e-9
        self.members = self.of(calls, margins)
        self.shares = np.bincount(self.members, minlength=classes * len(_OF_A_DRAW)) / len(calls)
        self._order = np.lexsort((margins, self.members))

    def of(self, calls: Places, margins: Floats) -> Places:
        return calls * len(_OF_A_DRAW) + (margins[:, None] > self._edges[calls]).sum(axis=1)

    @staticmethod
    def named(stratum: int, classes: tuple[str, ...]) -> str:
        call, distance = divmod(stratum, len(_OF_A_DRAW))
        return f"{classes[call]}, {('near', 'middle', 'far')[distance]}"

    @property
    def needed(self) -> NDArray[np.bool_]:
        """The strata in which a study must have cases."""
        return (self.shares > 0) | (np.arange(len(self.shares)) % len(_OF_A_DRAW) == 0)

    @property
    def quotas(self) -> Floats:
        """Each stratum's share of a draw. The calls have equal shares."""
        quotas = (self.shares.reshape(-1, len(_OF_A_DRAW)) > 0) * _OF_A_DRAW
        return (quotas / np.maximum(quotas.sum(axis=1, keepdims=True), 1e-9)).ravel() / len(quotas)

    def spread(self, points: int) -> Places:
        """Return routine patients as (points, strata), evenly spaced in each stratum by their margin."""
        sizes = np.bincount(self.members, minlength=len(self.shares))
        places = np.cumsum(sizes) - sizes + ((np.arange(points)[:, None] + 0.5) / points * sizes).astype(int)
        return self._order[np.minimum(places, len(self._order) - 1)]


def hesitant_change(differences: Floats) -> Floats:
    """Return the share of a hesitant head's calls (logits of ±1.2 ± 1) that each difference in logits would change."""
    size = np.abs(differences)
    return (ndtr(size - _HESITANT) + ndtr(size + _HESITANT) - 1) / 2
