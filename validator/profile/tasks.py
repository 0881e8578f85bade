"""The kinds of thing that a model predicts. A kind says how its outputs are read, called, measured and shown.

A scan's outputs are one row of numbers; for classes, the probability of each, and for a quantity its one value.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray
from scipy.special import expit, log_expit, logit, softmax

from validator.errors import InputError
from validator.metrics.bias import centred, clipped_logits, whole_logits
from validator.metrics.patients import Patients
from validator.metrics.strata import Bands, Strata
from validator.wording import listed, quoted, with_unit

Outputs = tuple[float, ...]

_SUM_TOLERANCE = 0.05  # for each class: what rounding to one decimal can cost
_HAIR = 1e-9
_REVERSAL = 0.5
_FURTHEST = 30  # logits, beyond which a score would round to 1


@dataclass(frozen=True)
class Words:
    """What a report calls the parts of a task."""

    model: str = "classifier"
    results: str = "predictions"
    classes: str = "Classes"
    becomes: str = " to"  # between a call and the one that it changed to
    would_change: str = "calls would change"
    not_fitted: str = "The threshold was not fitted"


@dataclass(frozen=True)
class TaskKind(ABC):
    classes: tuple[str, ...]  # the calls that it can make

    words: ClassVar[Words] = Words()
    # Its outputs are probabilities of classes: they have logits and curves, and cases can have labels to train on.
    probabilities: ClassVar[bool] = True

    @property
    @abstractmethod
    def measured(self) -> dict[str, int]:
        """The outputs that are compared between scanners, one at a time, by name."""

    @property
    def width(self) -> int:
        """The number of a scan's outputs."""
        return len(self.classes)

    @property
    def cutoffs(self) -> tuple[float, ...]:
        """The scores at which the call changes."""
        return ()

    @abstractmethod
    def calls(self, outputs: ndarray) -> ndarray:
        """Turn (..., outputs) into places in `classes`."""

    @abstractmethod
    def to_working(self, outputs: ndarray) -> ndarray:
        """Turn (..., outputs) into (..., columns) on the scale on which differences add: logits, or a unit."""

    @abstractmethod
    def from_working(self, working: ndarray) -> ndarray:
        """Undo `to_working`."""

    @abstractmethod
    def margins(self, working: ndarray, like: ndarray | None = None) -> ndarray:
        """Return how far each call lies from the next. With `like`, how far its call holds here: below 0 it is lost."""

    @abstractmethod
    def reversed(self, first: ndarray, second: ndarray) -> ndarray:
        """Tell which calls changed, with a score that moved by more than a half."""

    @abstractmethod
    def parsed(self, score: float | None, each: Sequence[float | None], place: str) -> Outputs | None:
        """Return the outputs that a table's row gives as one `score`, or as one for `each` class."""

    @abstractmethod
    def as_called(self, outputs: Outputs, call: int, rounding: float) -> Outputs | None:
        """Return outputs that give the product's own `call`, if only their rounding kept them from it."""

    @abstractmethod
    def context(self, outputs: Sequence[ndarray], column: int) -> dict[str, Any]:
        """Return what a metric of one output may ask for by keyword, given each scanner's (heads, cases, outputs)."""

    @abstractmethod
    def score(self, outputs: Outputs) -> float:
        """Return the one number that is shown beside a call."""

    @abstractmethod
    def rule(self, low: float = 0, high: float = 1) -> str:
        """Return what the call is, to end a sentence, for scores on a scale from `low` to `high`."""

    def clipped(self, outputs: ndarray) -> ndarray:
        """Bring outputs that rounding took past their range back into it."""
        return outputs.clip(0, 1)

    def logits(self, outputs: ndarray) -> ndarray:
        """Return `to_working` with nothing clipped."""
        return self.to_working(outputs)

    def in_unit(self, outputs: ndarray, unit: float) -> ndarray:
        """Return outputs with the same calls, whose logits from another call are divided by the unit."""
        return self.from_working(self.logits(outputs) / unit)

    def opposite(self, outputs: ndarray) -> ndarray:
        """Return outputs that make the next call as surely as these make theirs. A quantity has none, and stays."""
        return np.roll(outputs, 1, axis=-1)

    def carried(self, routine: ndarray, first: ndarray, second: ndarray) -> ndarray:
        """Return the routine outputs, moved as the first scanner's outputs moved on the second."""
        before, after = self.to_working(np.stack([first, second]))
        return self.from_working(self.to_working(routine) + after - before)

    def combined(self, outputs: ndarray, patients: Patients, rule: str | None) -> ndarray:
        """Turn one head's (slides, outputs) into (patients, outputs). `highest` takes the worst slide whole."""
        if rule in ("mean", "sum"):
            return (patients.mean if rule == "mean" else patients.sum)(outputs.T).T
        expected_class = outputs @ np.arange(1, self.width + 1)  # for a quantity, its value
        order = np.lexsort((expected_class, self.calls(outputs), patients.index))
        return np.asarray(outputs[order[np.cumsum(patients.sizes) - 1]])

    def logit_sd(self, working: ndarray) -> float | None:
        """Return the spread of (heads, cases, columns) for the head whose logits vary least."""
        return float(working.std(axis=1).max(axis=-1).min())

    def position(self, outputs: ndarray) -> ndarray:
        """Return what a call's strata are cut along."""
        return self.margins(self.logits(outputs))

    def strata(self, routine: ndarray, patients: ndarray | None = None) -> Strata:
        """Return the strata of routine slides, given their outputs and whose they are."""
        return Strata(self.classes, self.calls(routine), self.position(routine), Patients(patients, len(routine)))

    @property
    def columns(self) -> dict[str, int]:
        """The outputs that a table of cases holds, by the name of their column."""
        several = len(self.measured) > 1
        return {f"score_{name}" if several else "score": column for name, column in self.measured.items()}


@dataclass(frozen=True)
class TwoClasses(TaskKind):
    """The second class is the positive one. A score on the threshold is positive."""

    threshold: float

    @property
    def measured(self) -> dict[str, int]:
        return {self.classes[1]: 1}

    @property
    def cutoffs(self) -> tuple[float, ...]:
        return (self.threshold,)

    def calls(self, outputs: ndarray) -> ndarray:
        return (outputs[..., 1] >= self.threshold - 1e-12).astype(int)

    def to_working(self, outputs: ndarray) -> ndarray:
        return clipped_logits(outputs[..., 1:])

    def logits(self, outputs: ndarray) -> ndarray:
        return whole_logits(outputs[..., 1:])

    def in_unit(self, outputs: ndarray, unit: float) -> ndarray:
        """The threshold becomes a half."""
        side = np.where(self.calls(outputs), 1, -1)[..., None]
        margins = np.abs(self.logits(outputs) - logit(self.threshold)) / unit
        return self.from_working(side * margins.clip(_HAIR, _FURTHEST))

    def from_working(self, working: ndarray) -> ndarray:
        positive = expit(working)
        return np.concatenate([1 - positive, positive], axis=-1)

    def margins(self, working: ndarray, like: ndarray | None = None) -> ndarray:
        side = (working if like is None else like)[..., 0] >= logit(self.threshold) - 1e-12
        return np.where(side, 1, -1) * (working[..., 0] - logit(self.threshold))

    def opposite(self, outputs: ndarray) -> ndarray:
        return self.from_working(2 * logit(self.threshold) - self.logits(outputs))

    def reversed(self, first: ndarray, second: ndarray) -> ndarray:
        moved = np.abs(centred(second[..., 1], self.threshold) - centred(first[..., 1], self.threshold))
        return (self.calls(first) != self.calls(second)) & (moved > _REVERSAL + _HAIR)

    def parsed(self, score: float | None, each: Sequence[float | None], place: str) -> Outputs | None:
        if score is None:
            score = each[1] if each[0] is None else _one_for_each(self.classes, each, place)[1]
        return None if score is None else (1 - score, score)

    def as_called(self, outputs: Outputs, call: int, rounding: float) -> Outputs | None:
        score = self.threshold if call else self.threshold - _HAIR
        return (1 - score, score) if abs(outputs[1] - self.threshold) < rounding * (1 - _HAIR) else None

    def context(self, outputs: Sequence[ndarray], column: int) -> dict[str, Any]:
        return {"threshold": self.threshold}

    def score(self, outputs: Outputs) -> float:
        return outputs[1]

    def rule(self, low: float = 0, high: float = 1) -> str:
        return f"{self.classes[1]} from a score of {low + self.threshold * (high - low):g}"


@dataclass(frozen=True)
class SeveralClasses(TaskKind):
    """Each class is measured against the rest. The first of a tie is the call."""

    @property
    def measured(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.classes)}

    def calls(self, outputs: ndarray) -> ndarray:
        return outputs.argmax(axis=-1)

    def to_working(self, outputs: ndarray) -> ndarray:
        return np.log(expit(clipped_logits(outputs)))

    def logits(self, outputs: ndarray) -> ndarray:
        return log_expit(whole_logits(outputs))

    def from_working(self, working: ndarray) -> ndarray:
        return softmax(working, axis=-1)

    def margins(self, working: ndarray, like: ndarray | None = None) -> ndarray:
        ranked = np.take_along_axis(working, np.argsort(-(working if like is None else like), kind="stable"), axis=-1)
        return ranked[..., 0] - ranked[..., 1]

    def reversed(self, first: ndarray, second: ndarray) -> ndarray:
        return (self.calls(first) != self.calls(second)) & (np.abs(second - first).max(axis=-1) > _REVERSAL + _HAIR)

    def parsed(self, score: float | None, each: Sequence[float | None], place: str) -> Outputs | None:
        if score is None and all(one is None for one in each):
            return None
        given = _one_for_each(self.classes, each, place)
        return tuple(one / sum(given) for one in given)

    def as_called(self, outputs: Outputs, call: int, rounding: float) -> Outputs | None:
        if outputs[call] < max(outputs):
            return None
        return tuple((one + _HAIR * (column == call)) / (1 + _HAIR) for column, one in enumerate(outputs))

    def context(self, outputs: Sequence[ndarray], column: int) -> dict[str, Any]:
        """A probability below a half can be the call, so a case's side is that of the scanners' joint call."""
        return {"above": self.calls(np.prod(outputs, axis=0)) == column}

    def score(self, outputs: Outputs) -> float:
        return max(outputs)

    def rule(self, low: float = 0, high: float = 1) -> str:
        return "the class with the largest probability"


@dataclass(frozen=True)
class Quantity(TaskKind):
    """A number in its own unit. Its call is its band, and a value on a cut-off is in the higher one."""

    edges: tuple[float, ...]
    unit: str
    relative: bool

    words = Words(
        model="model",
        results="readings",
        classes="Bands",
        becomes=", then",
        would_change="patients would change band",
        not_fitted="No cut-off was fitted",
    )
    probabilities = False

    @property
    def measured(self) -> dict[str, int]:
        return {"value": 0}

    @property
    def width(self) -> int:
        return 1

    @property
    def cutoffs(self) -> tuple[float, ...]:
        return self.edges

    def calls(self, outputs: ndarray) -> ndarray:
        return np.searchsorted(self.edges, outputs[..., 0] + 1e-12, side="right")

    def clipped(self, outputs: ndarray) -> ndarray:
        return outputs

    def position(self, outputs: ndarray) -> ndarray:
        return outputs[..., 0]

    def strata(self, routine: ndarray, patients: ndarray | None = None) -> Strata:
        return Bands(self.classes, self.calls(routine), routine[:, 0], Patients(patients, len(routine)), self.relative)

    def carried(self, routine: ndarray, first: ndarray, second: ndarray) -> ndarray:
        if self.relative and (first > 0).all():
            return routine * second / first
        return routine + second - first

    def logit_sd(self, working: ndarray) -> None:
        return None

    def to_working(self, outputs: ndarray) -> ndarray:
        return outputs

    def from_working(self, working: ndarray) -> ndarray:
        return working

    def margins(self, working: ndarray, like: ndarray | None = None) -> ndarray:
        band, edges = self.calls(working if like is None else like), np.array([-np.inf, *self.edges, np.inf])
        return np.minimum(working[..., 0] - edges[band], edges[band + 1] - working[..., 0])

    def reversed(self, first: ndarray, second: ndarray) -> ndarray:
        """A value says nothing of how sure it is. A large move counts in the limits of agreement."""
        return np.zeros(first.shape[:-1], dtype=bool)

    def parsed(self, score: float | None, each: Sequence[float | None], place: str) -> Outputs | None:
        return None if score is None else (score,)

    def as_called(self, outputs: Outputs, call: int, rounding: float) -> Outputs | None:
        low, high = (-np.inf, *self.edges, np.inf)[call : call + 2]
        value = min(max(outputs[0], low), high - _HAIR)
        return (value,) if abs(value - outputs[0]) < rounding * (1 - _HAIR) else None

    def context(self, outputs: Sequence[ndarray], column: int) -> dict[str, Any]:
        return {"relative": self.relative}

    def score(self, outputs: Outputs) -> float:
        return outputs[0]

    def rule(self, low: float = 0, high: float = 1) -> str:
        if not self.edges:
            return "the value itself, with no cut-off"
        return f"the value's band, with a higher one from {listed(with_unit(edge, self.unit) for edge in self.edges)}"


def _one_for_each(classes: tuple[str, ...], each: Sequence[float | None], place: str) -> list[float]:
    given = [one for one in each if one is not None]
    if len(given) < len(each):
        cause = f"This task has {len(each)} classes, and the row has a score for {len(given)} of them."
        raise InputError(place, cause, f"Fill in the columns {quoted((f'score_{name}' for name in classes), 10)}.")
    if abs(sum(given) - 1) > _SUM_TOLERANCE * len(given) + _HAIR:
        cause = f"The scores of its classes add up to {sum(given):.0%} of the range, not 100%."
        raise InputError(place, cause, "Give the probability of each class.")
    return given
