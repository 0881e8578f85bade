"""The model that is judged and the patients that it is judged for: one task's outputs on some scanners."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import inf

import numpy as np
from numpy.typing import NDArray

from validator.measurement.observations import Mask, Observations, TaskScores, expected, scored, scores_of
from validator.measurement.unit import Unit, unit_of
from validator.metrics.bias import whole_logits
from validator.metrics.patients import Drawn, Floats
from validator.metrics.strata import NOT_ROUTINE, Places, Strata
from validator.metrics.subgroups import at_zero
from validator.profile.tasks import TaskKind
from validator.results.verdict import FEWEST_ROUTINE

MOST_ZEROS = 0.1
_JUMP = 4  # median deviations from the median difference, which normal noise exceeds once in 140 cases
_ROUTINE_POINTS = 200  # stand for a stratum, so each case's share of changed calls is good to a quarter of a percent


def judged_scores(task: TaskScores, scanner: str, cases: Mask) -> Floats:
    """Return (judged heads, cases, outputs). Trained heads are one model, their mean; deployed ones are each judged."""
    scores = scores_of(task, scanner, cases)
    return scores.mean(axis=0, keepdims=True) if task.surrogate else scores


@dataclass(frozen=True)
class Routine:
    """The patients whom the cases speak for, and where each case lies among them."""

    outputs: Floats  # (slides, outputs)
    strata: Strata
    rows: Places  # per case: its own slide, or NOT_ROUTINE
    places: Places  # per case: its stratum
    positions: Floats  # per case: where it lies in that

    @classmethod
    def of(cls, task: TaskScores, cases: Mask, first: Floats) -> "Routine | None":
        """A case stays in the stratum from which it was drawn. Any other is placed by the first scanner's outputs."""
        if task.routine is None or task.strata is None or not cases.any():
            return None
        rows = np.full(cases.sum(), NOT_ROUTINE) if task.routine_rows is None else task.routine_rows[cases]
        outputs = np.where((rows == NOT_ROUTINE)[:, None], first, task.routine[rows])
        positions = task.output.position(outputs)
        return cls(task.routine, task.strata, rows, task.strata.of(task.output.calls(outputs), positions), positions)

    def among(self, cases: Places) -> "Routine":
        return replace(self, rows=self.rows[cases], places=self.places[cases], positions=self.positions[cases])


@dataclass(frozen=True)
class JudgedCases:
    task: TaskScores
    kind: TaskKind
    heads: list[Floats]  # by scanner: (heads, cases, outputs)
    as_one: bool  # the heads' mean is judged, and not each
    places: Places  # among the study's cases
    patients: NDArray[np.int64]
    labels: NDArray[np.int64]
    lost: Mask  # the second scanner has no score, and the case counts as a changed call
    days: NDArray[np.int64]  # of the last scanner's scans; those with no date share one
    routine: Routine | None
    unit: Unit | None
    sampled: bool  # the cases are declared random or consecutive, and so speak of other patients too

    @classmethod
    def of(
        cls, observations: Observations, task: TaskScores, scanners: tuple[str, ...], each_head: bool = False
    ) -> "JudgedCases":
        """With `each_head`, trained heads are judged one by one too."""
        cases = scored(observations, task, scanners)
        heads = [scores_of(task, scanner, cases) for scanner in scanners]
        return cls(
            task=task,
            kind=task.output,
            heads=heads,
            as_one=task.surrogate and not each_head,
            places=np.flatnonzero(cases),
            patients=observations.patients[cases],
            labels=task.labels[cases],
            lost=np.zeros(cases.sum(), dtype=bool),
            days=observations.days.get(scanners[-1], np.full(len(cases), -1))[cases],
            routine=Routine.of(task, cases, heads[0].mean(axis=0)),
            unit=unit_of(observations, task, each_head) if cases.any() else None,
            sampled=observations.sampling is not None,
        )

    def among(self, cases: Places) -> "JudgedCases":
        return replace(
            self,
            heads=[own[:, cases] for own in self.heads],
            places=self.places[cases],
            patients=self.patients[cases],
            labels=self.labels[cases],
            lost=self.lost[cases],
            days=self.days[cases],
            routine=self.routine and self.routine.among(cases),
        )

    def labelled(self) -> "JudgedCases":
        return self.among(np.flatnonzero(self.labels >= 0))

    @cached_property
    def without_zeros(self) -> "JudgedCases":
        """A quantity's cases without those that are zero on every scanner, where they would dilute the differences."""
        zero = ~np.stack(self.outputs).any(axis=(0, 1, 3))
        return self.among(np.flatnonzero(~zero)) if zero.sum() > MOST_ZEROS * len(self.patients) else self

    def of_head(self, head: int) -> "JudgedCases":
        return replace(self, heads=[own[head, None] for own in self.outputs])

    def with_losses(self, observations: Observations, pair: tuple[str, ...]) -> "JudgedCases":
        """Add the cases that only the first scanner scored. Those that are gone are spread over its scores.

        Each has the bad result that could have been taken out: its call changes, and its score reverses or drops.
        """
        if not len(self.patients):
            return self
        known = JudgedCases.of(observations, self.task, pair[:1])
        known = known.among(np.flatnonzero(expected(observations, self.task, pair)[known.places]))
        paired = scored(observations, self.task, pair)[known.places]
        ranks = ((np.arange(observations.gone) + 0.5) / max(observations.gone, 1) * len(paired)).astype(int)
        gone = np.argsort(known.heads[0][0, :, -1])[ranks]
        every = known.among(np.concatenate([np.flatnonzero(paired), np.flatnonzero(~paired), gone]))
        first, drops = every.heads[0], self.task.drops
        second = drops.dropped(first) if drops else self.kind.opposite(first)
        added = [own[:, len(self.patients) :] for own in (first, second)]
        strangers = observations.patients.max() + 1 + np.arange(observations.gone)
        return replace(
            every,
            heads=[np.concatenate(parts, axis=1) for parts in zip(self.heads, added, strict=True)],
            patients=np.append(every.patients[: len(paired)], strangers),
            lost=np.arange(len(every.patients)) >= len(self.patients),
        )

    @cached_property
    def to_pass(self) -> "JudgedCases":
        """The cases in the unit in which they are judged."""
        return self._in_unit(self.unit.to_pass) if self.unit else self

    @cached_property
    def to_fail(self) -> "JudgedCases":
        """The cases in the larger unit, in which a fail must hold too."""
        return self._in_unit(self.unit.to_fail) if self.unit else self

    def _in_unit(self, unit: float) -> "JudgedCases":
        return replace(
            self,
            kind=self.task.settings.model_copy(update={"threshold": 0.5}).output,
            heads=list(self.kind.in_unit(np.stack(self.outputs), unit)),
            routine=self.routine and replace(self.routine, outputs=self.kind.in_unit(self.routine.outputs, unit)),
            unit=None,
        )

    @cached_property
    def outputs(self) -> list[Floats]:
        """By scanner: (judged heads, cases, outputs)."""
        return [own.mean(axis=0, keepdims=True) for own in self.heads] if self.as_one else self.heads

    @cached_property
    def working(self) -> Floats:
        """The outputs on the scale on which differences are taken, as (scanners, judged heads, cases, columns)."""
        return self.kind.to_working(np.stack(self.outputs))

    @cached_property
    def columns(self) -> dict[str, Floats]:
        """By head and class where there are several, (2, cases): the values, or the logits from the threshold.

        A case that both scanners put at the same end of the scale, or at zero, can show no bias and is NaN.
        """
        found = {}
        heads, measured = len(self.outputs[0]), self.kind.measured
        for head, (title, column) in product(range(heads), measured.items()):
            values = np.stack([own[head, :, column] for own in self.to_pass.outputs])
            ends = [0, 1] if self.kind.probabilities else [0]
            blind = (values[0] == values[1]) & np.isin(self.outputs[0][head, :, column], ends)
            names = [f"head {head + 1}" if heads > 1 else "", f"class {title}" if len(measured) > 1 else ""]
            values = whole_logits(values) if self.kind.probabilities else values
            found[", ".join(filter(None, names))] = np.where(blind, np.nan, values)
        return found

    @cached_property
    def biases(self) -> dict[str, Floats]:
        """For each of `columns`, every case's difference: as it would be at the threshold, or as a quantity has it."""
        if self.kind.probabilities:
            return {name: at_zero(*values) for name, values in self.columns.items()}
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = {name: np.log(own) if self.task.settings.relative else own for name, own in self.columns.items()}
            return {name: second - first for name, (first, second) in scaled.items()}

    @cached_property
    def changed(self) -> Mask:
        first, second = map(self.kind.calls, self.outputs)
        return np.asarray((first != second).any(axis=0) | self.lost)

    @cached_property
    def reversed(self) -> Mask:
        return np.logical_or.reduce(self.kind.reversed(self.outputs[0], self.outputs[1]))

    @cached_property
    def jumped(self) -> Mask:
        """The cases whose difference is far from that of the others which moved at all."""
        (moved,) = self.working[1] - self.working[0]
        some = moved.any(axis=1)
        if not some.any():
            return np.asarray(some)
        deviations = np.abs(moved - np.median(moved[some], axis=0)).max(axis=1)
        return np.asarray(some & (deviations > _JUMP * np.median(deviations[some]) + 1e-9))

    @cached_property
    def drawn_at(self) -> Floats:
        """Of one head, (cases, outputs): each case's routine outputs, or else the first scanner's."""
        if self.routine is None:
            return np.asarray(self.outputs[0][0])
        rows = self.routine.rows
        return np.where((rows == NOT_ROUTINE)[:, None], self.outputs[0][0], self.routine.outputs[rows])

    @cached_property
    def missing(self) -> dict[str, int]:
        """The cases that it takes to cover the routine patients, by stratum."""
        if self.routine is None:
            return {}
        return self.routine.strata.missing(
            self.routine.places, self.routine.positions, self.patients, self.routine.rows
        )

    @cached_property
    def drawn(self) -> Drawn | None:
        """The patients with their weights, where they are enough to be weighed."""
        if self.routine is None or self.routine.strata.patients.count < FEWEST_ROUTINE:
            return None
        strata, places = self.routine.strata, self.routine.places
        too_few = (strata.counted(places, self.patients) < strata.fewest).any()
        unlike_any = (strata.shares[places] == 0).any()
        return None if too_few or unlike_any else self._weighed(self.routine)

    def _weighed(self, routine: Routine) -> Drawn:
        population = routine.strata.patients.count if self.routine or self.sampled else inf
        return Drawn(self.patients, routine.places, routine.strata.shares, population)

    @cached_property
    def on_routine(self) -> tuple[list[Floats], Drawn]:
        """Of one head on a pair, (routine patients, cases, outputs): each case's difference, applied to its stratum.

        A case so tells more than whether its own call changed. A reversal or a jump stays as it is, since its size may
        follow from its own score, and would not carry the others as far. Cases that cannot be weighed stand for
        themselves.
        """
        (first, second), routine = self.outputs, self.routine
        if routine is None or self.drawn is None:
            strata = self.kind.strata(first[0], self.patients)
            routine = Routine(first[0], strata, np.arange(len(self.patients)), strata.members, strata.positions)
        peers = routine.outputs[routine.strata.spread(_ROUTINE_POINTS)[:, routine.places]]
        moved, own = self.kind.carried(peers, first, second), (self.reversed | self.jumped)[:, None]
        return [np.where(own, first, peers), np.where(own, second, moved)], self._weighed(routine)
