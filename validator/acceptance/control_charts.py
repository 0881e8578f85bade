"""The rules of one control chart: the same slides on one scanner, visit after visit, each against its target.

A visit's values are (..., controls), NaN where absent. Leading axes are independent charts, so that the published rates
come from this very code. A sealed record is verified with it: a change to any number here needs a new `QC_RULES`.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# In allowances, but for the two that say "spreads".
LEAST_SPREAD = 0.25
ONE_SLIDE_SPREADS, ONE_SLIDE_AT_MOST = 10, 6
SCATTER_SPREADS = 1.6
CREEP_SLACK, CREEP_LIMIT = 0.6, 0.4
NOISY_SPREAD = 0.5  # above this, the error of a one-scan target would alarm again and again
SCANS_IN_TARGET = 3
_HAIR = 1e-9


def needs_early_rescans(spread: float | None, allowance: float) -> bool:
    return spread is not None and spread > NOISY_SPREAD * allowance


@dataclass(frozen=True)
class Reading:
    """One visit on one chart."""

    moved: Floats  # (..., controls): the value less its target
    mean: Floats  # (...,): NaN where no control could show a shift
    far: Mask  # (..., controls): those that broke a rule alone
    broken: dict[str, Mask]  # by rule, (...,)

    @property
    def alarm(self) -> Mask:
        return np.logical_or.reduce(list(self.broken.values()))


class Watch:
    """A chart as it stands between two visits."""

    def __init__(self, targets: Floats, allowance: float, spread: float | None, coarse: Floats | float = 0) -> None:
        """`spread` is that of the validation's differences. A `coarse` control is tested alone, less its rounding."""
        self.targets = targets.copy()
        self.allowance = allowance
        self.spread = allowance if spread is None else max(spread, LEAST_SPREAD * allowance)
        self.one_slide = min(ONE_SLIDE_SPREADS * self.spread, ONE_SLIDE_AT_MOST * allowance)
        self._coarse = np.broadcast_to(coarse, targets.shape)
        self._noisy = needs_early_rescans(spread, allowance)
        self._scans = np.ones(targets.shape)
        self._sums = np.zeros((2, *targets.shape[:-1]))  # of the rises and of the falls

    @property
    def has_targets(self) -> bool:
        return bool((np.isfinite(self.targets) & (self._coarse == 0)).any())

    def read(self, values: Floats) -> Reading:
        moved = values - self.targets
        fine = np.where(self._coarse == 0, moved, np.nan)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            mean = np.nanmean(fine, axis=-1)
            scattered = self._scattered(fine)
        far = np.abs(moved) > self.one_slide + self._coarse
        shifted = np.abs(mean) > self.allowance + _HAIR
        broken = {
            "allowance": shifted,
            "one_slide": far.any(axis=-1),
            "scatter": scattered,
            "creep": self._crept(mean) & ~shifted,
        }
        return Reading(moved, mean, far, broken)

    def _scattered(self, moved: Floats) -> Mask:
        """The largest distance is left out, since one poor scan is for the rule on one slide."""
        controls = np.isfinite(moved).sum(axis=-1)
        apart = np.abs(moved - np.nanmedian(moved, axis=-1, keepdims=True))
        but_largest = np.nansum(apart, axis=-1) - np.nanmax(apart, axis=-1)
        return (controls > 2) & (but_largest > SCATTER_SPREADS * self.spread * (controls - 2))

    def _crept(self, mean: Floats) -> Mask:
        """A tabular CUSUM whose sum is capped, so that a scanner that has come back is in control at once."""
        limit = CREEP_LIMIT * self.allowance
        excess = np.stack([mean, -mean]) - CREEP_SLACK * self.allowance
        self._sums = np.where(np.isnan(mean), self._sums, np.maximum(np.minimum(self._sums, limit) + excess, 0))
        return np.asarray((self._sums > limit + _HAIR).any(axis=0) & ~np.isnan(mean))

    def take_targets(self, values: Floats) -> None:
        """Give a target to each control that has none."""
        self.targets = np.where(np.isnan(self.targets), values, self.targets)

    def average_in(self, values: Floats, validated: Mask) -> None:
        """Add an early rescan to the `validated` targets, if the validation was so noisy that they need it."""
        joins = validated & np.isfinite(values) & (self._scans < SCANS_IN_TARGET) & self._noisy
        self._scans = self._scans + joins
        self.targets = np.where(joins, self.targets + (values - self.targets) / self._scans, self.targets)


class DistanceWatch(Watch):
    """A distance has its noise on one side, and differs in size between controls, so only the limits on size apply."""

    def read(self, values: Floats) -> Reading:
        reading = super().read(values)
        return replace(reading, broken={rule: reading.broken[rule] for rule in ("allowance", "one_slide")})


class CallWatch(Watch):
    """Bare calls have no size, so any change is an alarm."""

    def read(self, values: Floats) -> Reading:
        moved = values - self.targets
        changed = np.abs(moved) > 0
        share = np.where(np.isfinite(moved).any(axis=-1), changed.mean(axis=-1), np.nan)
        return Reading(moved, share, changed, {"call_changed": np.asarray(changed.any(axis=-1))})
