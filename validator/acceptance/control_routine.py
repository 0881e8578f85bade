"""The rules on routine scores: each scanner's weekly means, against its own past and against the other scanners.

A sealed record is verified with it: a change to any number here needs a new `QC_RULES`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from math import log
from typing import Literal

import numpy as np

from validator.acceptance.control_charts import Floats
from validator.results.control import RoutineChart, RoutineScores, RoutineSeries, RoutineStatus, Signal

BASELINE_WEEKS = 26
FEWEST_WEEKS, FEWEST_PATIENTS = 8, 100  # a baseline that is still growing is used from this size on
SLACK, LIMIT = 0.5, 6.0  # of the tabular CUSUM, in standard deviations
CASE_MIX = 0.09  # the least variance between a scanner's own weeks, as a share of that between patients
_LATELY = _APART = 13  # weeks

Against = Literal["own_past", "peers"]


@dataclass(frozen=True)
class _Series:
    """Weekly values with their sampling variances, NaN in a week that has none."""

    values: Floats
    variances: Floats

    def scores(self, patients: Floats, least_between: float) -> Floats:
        """Return each week's distance from the baseline before it, in standard deviations."""
        weeks = np.flatnonzero(np.isfinite(self.values))
        found = np.full(len(self.values), np.nan)
        for size in range(FEWEST_WEEKS, len(weeks)):
            baseline = weeks[:size]
            if patients[baseline].sum() < FEWEST_PATIENTS:
                continue
            complete = size >= BASELINE_WEEKS
            judged = weeks[size:] if complete else weeks[size : size + 1]
            centre, between, error = _fitted(self.values[baseline], self.variances[baseline])
            spread = np.sqrt(self.variances[judged] + max(between, least_between) + error)
            found[judged] = (self.values[judged] - centre) / spread
            if complete:
                break
        return found


def _fitted(values: Floats, variances: Floats) -> tuple[float, float, float]:
    """Return the centre, the variance between weeks by DerSimonian and Laird's method, and the centre's variance."""
    weights = 1 / variances
    total = weights.sum()
    centre = weights @ values / total
    excess = weights @ (values - centre) ** 2 - (len(values) - 1)
    between = max(excess / (total - weights @ weights / total), 0)
    return float(centre), float(between), float(1 / total + between / len(values))


class _Charted:
    """One routine chart, with each scanner's weeks before its latest baseline left out."""

    def __init__(self, chart: RoutineChart, weeks: Sequence[date], restarts: dict[str, date]) -> None:
        self.variance = chart.variance
        self.patients: dict[str, Floats] = {}
        self.means: dict[str, Floats] = {}
        for name, weekly in chart.scanners.items():
            current = np.array([monday > restarts.get(name, date.min) for monday in weeks])
            self.patients[name] = np.where(current, weekly.patients, 0).astype(float)
            self.means[name] = np.where(current, np.array(weekly.means, float), np.nan)
        self.scores = cache(self._scores)

    def _scores(self, scanner: str, peers: tuple[str, ...]) -> Floats:
        """With no `peers`, it is the chart of its own past."""
        own = self.patients[scanner]
        with np.errstate(divide="ignore", invalid="ignore"):
            if not peers:
                return _Series(self.means[scanner], self.variance / own).scores(own, CASE_MIX * self.variance)
            theirs = np.array([self.patients[name] for name in peers])
            others = theirs.sum(axis=0)
            pooled = np.nansum(theirs * [self._centred(name) for name in peers], axis=0) / others
            variances = self.variance / own + self.variance / others
            return _Series(self.means[scanner] - pooled, variances).scores(np.minimum(own, others), 0)

    def _centred(self, scanner: str) -> Floats:
        """Peers may differ by a constant, which must not move their mean when their shares of the work change."""
        baseline = np.flatnonzero(self.patients[scanner])[:FEWEST_WEEKS]
        if not len(baseline):
            return self.means[scanner]
        return self.means[scanner] - np.average(self.means[scanner][baseline], weights=self.patients[scanner][baseline])

    def is_established(self, scanner: str) -> bool:
        judged = np.isfinite(self.scores(scanner, ())).any()
        return bool(judged and np.count_nonzero(self.patients[scanner]) > BASELINE_WEEKS)


class _Sums:
    """The two-sided CUSUMs of every scanner and chart, against one thing."""

    def __init__(self, against: Against, limit: float) -> None:
        self.against, self.limit = against, limit
        self.sums: dict[tuple[str, int, bool], float] = {}

    def add(self, scanner: str, chart: int, score: float) -> None:
        for rising in (True, False) if np.isfinite(score) else ():
            key = scanner, chart, rising
            self.sums[key] = max(self.sums.get(key, 0) + (score if rising else -score) - SLACK, 0)

    def beyond(self) -> list[tuple[str, int, bool]]:
        return [key for key, total in self.sums.items() if total > self.limit]

    def reset(self, scanners: Iterable[str]) -> None:
        names = set(scanners)
        self.sums = {key: total for key, total in self.sums.items() if key[0] not in names}


def routine_statuses(routine: RoutineScores) -> dict[str, RoutineSeries]:
    charts = [_Charted(chart, routine.weeks, routine.restarts) for chart in routine.charts]
    signals: dict[str, list[Signal]] = {name: [] for name in routine.last_days}
    for scanner, signal in _signals(routine, charts):
        signals[scanner].append(signal)
    found = {}
    for name, own in signals.items():
        established = any(chart.is_established(name) for chart in charts)
        status: RoutineStatus = "drifted" if own else "steady" if established else "too_few"
        found[name] = RoutineSeries(status=status, signals=own)
    return found


def _signals(routine: RoutineScores, charts: Sequence[_Charted]) -> Iterator[tuple[str, Signal]]:
    """A scanner that parts from its peers is not one of them for a while, so that they are not blamed for its drift.

    Two scanners have only each other, and stay compared.
    """
    scanners = list(routine.last_days)
    limit = LIMIT + log(len({chart.task for chart in routine.charts}))  # more tasks bring no more false alarms
    own_past, with_peers = _Sums("own_past", limit), _Sums("peers", limit)
    apart_until: dict[str, int] = {}
    for week in range(len(routine.weeks)):
        sound = [name for name in scanners if routine.compared and apart_until.get(name, 0) <= week]
        for scanner in scanners:
            peers = tuple(name for name in sound if name != scanner)
            for at, chart in enumerate(charts):
                own_past.add(scanner, at, chart.scores(scanner, ())[week])
                if peers:
                    with_peers.add(scanner, at, chart.scores(scanner, peers)[week])
        for scanner, (at, rising) in {name: (at, rising) for name, at, rising in own_past.beyond()}.items():
            yield scanner, Signal(week=week, chart=at, against="own_past", rising=rising)
            own_past.reset([scanner])
        if with_peers.beyond():
            scanner, at, rising = max(with_peers.beyond(), key=with_peers.sums.__getitem__)
            if scanner in sound:
                scanner, rising = _odd_one(charts[at], sound, week)
            yield scanner, Signal(week=week, chart=at, against="peers", rising=rising)
            with_peers.reset(scanners if scanner in sound else [scanner])
            if len(set(sound) - {scanner}) > 1:
                apart_until[scanner] = week + _APART


def _odd_one(chart: _Charted, scanners: Sequence[str], week: int) -> tuple[str, bool]:
    """Return the scanner whose step best explains the last weeks, and whether it rose.

    Two scanners part from each other alike, and then their own pasts decide.
    """
    steps = {
        name: _likeliest_step(chart.scores(name, tuple(one for one in scanners if one != name)), week)
        for name in scanners
    }

    def evidence(name: str) -> tuple[float, float]:
        own = _likeliest_step(chart.scores(name, ()), week)
        return round(abs(steps[name]), 6), own if steps[name] > 0 else -own

    odd = max(scanners, key=evidence)
    return odd, steps[odd] > 0


def _likeliest_step(scores: Floats, week: int) -> float:
    """Return, in standard errors, the mean of that run of weeks up to this one which lies furthest from zero."""
    backwards = np.nan_to_num(scores[week::-1][:_LATELY])
    runs = np.cumsum(backwards) / np.sqrt(np.arange(1, len(backwards) + 1))
    return float(runs[np.abs(runs).argmax()])
