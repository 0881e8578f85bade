"""Routine patients in strata, so that cases drawn mostly where calls change can speak for them all.

Each call has three strata, cut along a slide's position: its margin from another call, or a quantity's value. Every
slide of a patient is in the stratum of its own score, and the patient's slides share a weight of one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from validator.metrics.patients import Floats, Patients

Places = NDArray[np.intp]

NEAR, NEAREST = 1.5, 0.75  # margins, in logits
NOT_ROUTINE = -1  # in place of a row of the routine slides
COVERAGE, FEWEST_IN_STRATUM = 60, 2  # a stratum needs this many cases times its share, and no fewer than these
_STEP = 1e4  # of urgency, which no distance from a quota reaches
NEEDED = 8 * _STEP  # the urgency of what a pass needs
_PER_CALL = 3
_HESITANT = 1.2

_ROOM_FOR_RESCANS = 1.2  # a rescan moves some borderline cases to another call
_IN_PROPORTION = 0.6  # of a draw follows the routine patients, and the rest the quotas
_MARGIN_EDGES = (0.15, 0.40)
_MARGIN_QUOTAS = (0.3, 0.3, 0.4)
_NEAR_CUTOFF_SHARE, _NEAR_CUTOFF_PATIENTS = 0.0125, 12
_BESIDE_CUTOFFS, _BESIDE_EACH = 0.25, 10  # the share of a quantity's draw, and the least on each side of each
_SKETCH, _BEYOND_CHANCE = 100, 3.7  # the points that stand for a stratum, and standard errors
_LATER_SLIDES, _FEWEST_LATER = 20, 3


@dataclass(frozen=True)
class Strata:
    """The arrays have one entry for each routine slide. Ties can leave a stratum empty."""

    classes: tuple[str, ...]
    calls: Places
    positions: Floats
    patients: Patients

    _PARTS = ("near", "middle", "far")
    _PER_CALL_DRAWN = 20  # as the built-in profiles ask

    def _edges_of(self, call: int, positions: Floats, reached: Floats) -> Floats:
        """Cut off a call's nearest 15% and the next 25%. `reached` counts the patients up to each sorted position."""
        edges = np.unique(positions[np.searchsorted(reached, np.multiply(_MARGIN_EDGES, reached[-1]) - 1e-9)])
        edges = edges[edges < positions[-1]]
        return np.append(edges + 1e-9, [np.inf] * (len(_MARGIN_EDGES) - len(edges)))

    @cached_property
    def quotas(self) -> Floats:
        """Each stratum's share of a draw. The calls have equal shares."""
        quotas = (self.shares.reshape(-1, _PER_CALL) > 0) * _MARGIN_QUOTAS
        return (quotas / np.maximum(quotas.sum(axis=1, keepdims=True), 1e-9)).ravel() / len(quotas)

    @cached_property
    def _edges(self) -> Floats:
        edges = np.full((len(self.classes), _PER_CALL - 1), np.inf)
        order = np.argsort(self.positions)
        for call in np.unique(self.calls):
            own = order[self.calls[order] == call]
            edges[call] = self._edges_of(call, self.positions[own], np.cumsum(self.patients.weights[own]))
        return edges

    def of(self, calls: Places, positions: Floats) -> Places:
        return calls * _PER_CALL + (positions[:, None] > self._edges[calls]).sum(axis=1)

    @cached_property
    def members(self) -> Places:
        return self.of(self.calls, self.positions)

    @cached_property
    def shares(self) -> Floats:
        return np.bincount(self.members, self.patients.weights, len(self.classes) * _PER_CALL) / self.patients.count

    def __len__(self) -> int:
        return len(self.classes) * _PER_CALL

    def named(self, stratum: int) -> str:
        call, part = divmod(stratum, _PER_CALL)
        return f"{self.classes[call]}, {self._PARTS[part]}"

    @cached_property
    def fewest(self) -> Places:
        """The patients without whom a stratum cannot be weighed."""
        return np.minimum(FEWEST_IN_STRATUM, self.counted(self.members, self.patients.index))

    @cached_property
    def needs(self) -> Places:
        """The patients that a pass needs in each stratum. With fewer, a fault of the confident ones could be missed."""
        return np.maximum(np.floor(COVERAGE * self.shares + 1e-9).astype(int), self.fewest)

    def urgency(self, taken: Floats, turn: int) -> Floats:
        """Rank the strata for a draw's next case, given the cases that each has. Each step outranks all below it."""
        of_call = np.repeat(taken.reshape(-1, _PER_CALL).sum(axis=1), _PER_CALL)
        needed_for_a_pass = taken < self.needs
        call_is_too_rare = of_call < self._PER_CALL_DRAWN
        behind_its_share = taken < self._due(turn) - 1e-9
        call_has_no_room = of_call < self._due_to_a_call(turn)
        steps = 4 * call_is_too_rare + 2 * behind_its_share + call_has_no_room
        behind_its_quota = (self.quotas * turn - taken) / np.sqrt(np.maximum(self.quotas, 1e-9))
        return np.asarray(NEEDED * needed_for_a_pass + _STEP * steps + behind_its_quota)

    def _due(self, turn: int) -> Floats:
        """Return the cases that each stratum gets before any is filled by its quota."""
        return max(COVERAGE, _IN_PROPORTION * turn) * self.shares

    def _due_to_a_call(self, turn: int) -> float:
        return self._PER_CALL_DRAWN * _ROOM_FOR_RESCANS

    def counted(self, places: Places, patients: NDArray[np.integer]) -> Places:
        """Return the number of patients in each stratum, given each case's stratum and patient."""
        strata = len(self.classes) * _PER_CALL
        return np.bincount(np.unique(patients * strata + places) % strata, minlength=strata)

    def missing(self, places: Places, positions: Floats, patients: NDArray[np.integer], rows: Places) -> dict[str, int]:
        """Return, by name, the cases that a study lacks. `rows` are its cases among the routine slides."""
        short = self.needs - self.counted(places, patients)
        found = {self.named(int(stratum)): int(short[stratum]) for stratum in np.flatnonzero(short > 0)}
        for stratum in np.flatnonzero((short <= 0) & (self.shares > 0)).tolist():
            found |= self._shunned(stratum, positions[places == stratum])

        # Each patient's first slide alone may be only the biopsies.
        first_slides = np.unique(self.patients.index, return_index=True)[1]
        later_share = 1 - self.patients.weights[first_slides].mean()
        needed, later = int(_LATER_SLIDES * later_share + 1e-9), int(np.sum(~np.isin(rows, first_slides)))
        if needed >= _FEWEST_LATER and later < needed:
            found["not the patient's first slide"] = needed - later
        return found

    def _shunned(self, stratum: int, positions: Floats) -> dict[str, int]:
        """Return the cases that one end of a stratum lacks, if it has far fewer than any draw would give it."""
        routine, found = self._sketch[:, stratum], {}
        for end, sign in {"lower": -1, "upper": 1}.items():
            edges = sign * routine[:: _SKETCH // 10, None] + 1e-9
            share, seen = np.mean(sign * routine > edges, axis=1), np.sum(sign * positions > edges, axis=1)
            expected = len(positions) * share
            least = np.minimum(expected / 3, expected - _BEYOND_CHANCE * np.sqrt(expected * (1 - share)))
            if (lacking := int(np.max(np.floor(least) - seen))) > 0:
                found[f"{self.named(stratum)}, {end} part"] = lacking
        return found

    @cached_property
    def _sketch(self) -> Floats:
        return self.positions[self.spread(_SKETCH)]

    def spread(self, points: int) -> Places:
        """Return routine slides as (points, strata), evenly spaced among each stratum's patients."""
        order = np.lexsort((self.positions, self.members))
        reached = np.cumsum(self.patients.weights[order]) / self.patients.count
        wanted = np.cumsum(self.shares) - self.shares + (np.arange(points)[:, None] + 0.5) / points * self.shares
        return order[np.minimum(np.searchsorted(reached, wanted), len(order) - 1)]


@dataclass(frozen=True)
class Bands(Strata):
    """A quantity's strata: in each band, the patients beside each of its cut-offs, and the rest."""

    relative: bool = False

    _PARTS = ("low end", "far", "high end")
    _PER_CALL_DRAWN = 30

    def _edges_of(self, call: int, positions: Floats, reached: Floats) -> Floats:
        has_below, has_above = call > 0, call < len(self.classes) - 1
        wanted = max(_NEAR_CUTOFF_SHARE * self.patients.count, _NEAR_CUTOFF_PATIENTS)
        near = min(wanted, reached[-1] / (1 + has_below + has_above))
        last_low = positions[np.searchsorted(reached, near - 1e-9)]
        first_high = positions[min(np.searchsorted(reached, reached[-1] - near + 1e-9), len(positions) - 1)]
        low = last_low + 1e-9 if has_below else -np.inf
        high = first_high - 1e-9 if has_above else np.inf
        return np.array([low, max(low, high)])

    @property
    def _is_near(self) -> NDArray[np.bool_]:
        return np.arange(len(self)) % _PER_CALL != 1

    def _due(self, turn: int) -> Floats:
        return np.maximum(COVERAGE * self.shares, _BESIDE_EACH * self._is_near)

    def _due_to_a_call(self, turn: int) -> float:
        """A band in which drops do no harm still needs more cases in a larger study, for the bound on its loss."""
        return turn / 2 / len(self.classes)

    @cached_property
    def quotas(self) -> Floats:
        """The strata beside the cut-offs have equal shares, and the others follow the harm of a drop in their band."""
        harm = self.patients.weights * (1 if self.relative else heights(self.positions) ** 2 + 1e-12)
        of_band = np.repeat(np.bincount(self.calls, harm, len(self.classes)), _PER_CALL)
        near, far = self._is_near * (self.shares > 0), of_band * ~self._is_near * (self.shares > 0)
        quotas = _BESIDE_CUTOFFS * near / max(near.sum(), 1) + (1 - _BESIDE_CUTOFFS) * far / (far.sum() or 1)
        return np.asarray(quotas / quotas.sum())


def heights(values: Floats) -> Floats:
    """Return how far each reading could drop: to the lowest of them, since not every scale starts at zero."""
    return np.asarray(values - values.min())


def hesitant_change(differences: Floats) -> Floats:
    """Return the share of a hesitant head's calls (logits of ±1.2 ± 1) that each difference in logits would change."""
    size = np.abs(differences)
    return (ndtr(size - _HESITANT) + ndtr(size + _HESITANT) - 1) / 2
