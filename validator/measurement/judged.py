"""The model that is judged and the patients that it is judged for: one task's outputs on some scanners."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from validator.measurement.observations import Mask, Observations, TaskScores, scored, scores_of
from validator.metrics.patients import Drawn, Floats
from validator.results.verdict import FEWEST_IN_STRATUM, FEWEST_ROUTINE

_ROUTINE_POINTS = 200  # stand for a stratum, so each case's share of changed calls is good to a quarter of a percent


def judged_scores(task: TaskScores, scanner: str, cases: Mask) -> Floats:
    """Return (judged heads, cases, outputs). Trained heads are one model, their mean; deployed ones are each judged."""
    scores = scores_of(task, scanner, cases)
    return scores.mean(axis=0, keepdims=True) if task.surrogate else scores


@dataclass(frozen=True)
class JudgedCases:
    task: TaskScores
    heads: list[Floats]  # by scanner: (heads, cases, outputs)
    patients: NDArray[np.int64]
    labels: NDArray[np.int64]
    lost: Mask  # the second scanner has no score, and the case counts as a changed call
    each_head: bool = False  # judge trained heads one by one too

    @classmethod
    def of(cls, observations: Observations, task: TaskScores, scanners: tuple[str, ...]) -> "JudgedCases":
        cases = scored(observations, task, scanners)
        heads = [scores_of(task, scanner, cases) for scanner in scanners]
        return cls(task, heads, observations.patients[cases], task.labels[cases], np.zeros(cases.sum(), dtype=bool))

    def with_losses(self, observations: Observations, pair: tuple[str, ...]) -> "JudgedCases":
        """Add the cases that only the first scanner scored. Those that are gone are spread over its scores."""
        known = scored(observations, self.task, pair[:1])
        if not len(self.patients):
            return self
        missing = ~scored(observations, self.task, pair)[known]
        first = scores_of(self.task, pair[0], known)
        ranks = ((np.arange(observations.gone) + 0.5) / max(observations.gone, 1) * known.sum()).astype(int)
        rows = np.append(np.flatnonzero(missing), np.argsort(first[0, :, -1])[ranks])
        strangers = observations.patients.max() + 1 + np.arange(observations.gone)
        return replace(
            self,
            heads=[np.concatenate([own, first[:, rows]], axis=1) for own in self.heads],
            patients=np.concatenate([self.patients, observations.patients[known][missing], strangers]),
            labels=np.append(self.labels, self.task.labels[known][rows]),
            lost=np.append(self.lost, np.ones(len(rows), dtype=bool)),
        )

    def labelled(self) -> "JudgedCases":
        known = self.labels >= 0
        heads = [own[:, known] for own in self.heads]
        return replace(
            self, heads=heads, patients=self.patients[known], labels=self.labels[known], lost=self.lost[known]
        )

    @cached_property
    def outputs(self) -> list[Floats]:
        """By scanner: (judged heads, cases, outputs)."""
        as_one = self.task.surrogate and not self.each_head
        return [own.mean(axis=0, keepdims=True) for own in self.heads] if as_one else self.heads

    @cached_property
    def working(self) -> Floats:
        """The outputs on the scale on which differences are taken, as (scanners, judged heads, cases, columns)."""
        return self.task.output.to_working(np.stack(self.outputs))

    @cached_property
    def reversed(self) -> Mask:
        return np.logical_or.reduce(self.task.output.reversed(self.outputs[0], self.outputs[1]))

    @cached_property
    def strata(self) -> NDArray[np.intp] | None:
        """Each case's stratum of the routine patients, by the first scanner's score."""
        if self.task.strata is None or self.task.calls_only or not len(self.patients):
            return None
        kind, first = self.task.output, self.heads[0].mean(axis=0)
        return self.task.strata.of(kind.calls(first), kind.margins(kind.to_working(first)))

    @cached_property
    def fewest_in_stratum(self) -> int | None:
        if self.task.strata is None or self.strata is None:
            return None
        needed = self.task.strata.needed
        patients = np.bincount(
            np.unique(self.patients * len(needed) + self.strata) % len(needed), minlength=len(needed)
        )
        return int(np.where(self.task.strata.shares > 0, patients, 0)[needed].min())

    @cached_property
    def drawn(self) -> Drawn | None:
        """The patients with their weights, where they are enough to speak for the routine ones."""
        if self.task.routine is None or self.task.strata is None or self.strata is None:
            return None
        if len(self.task.routine) < FEWEST_ROUTINE or (self.fewest_in_stratum or 0) < FEWEST_IN_STRATUM:
            return None
        return Drawn(self.patients, self.strata, self.task.strata.shares)

    @cached_property
    def on_routine(self) -> list[Floats]:
        """A pair's (routine patients, cases, outputs): each case's difference, applied to the patients of its stratum.

        A case so tells more than whether its own call changed. A reversal stays as it is, since its size follows from
        its own score and would not carry the others as far. A quantity has no scale on which differences carry over.
        """
        assert self.task.strata is not None
        assert self.task.routine is not None
        kind, peers = self.task.output, self.task.strata.spread(_ROUTINE_POINTS)[:, self.strata]
        moved = kind.from_working(kind.to_working(self.task.routine)[peers] + self.working[1] - self.working[0])
        own = self.reversed[:, None]
        return [np.where(own, self.outputs[0], self.task.routine[peers]), np.where(own, self.outputs[1], moved)]
