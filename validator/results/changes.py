"""The calls that changed between two scanners, which a pathologist reviews."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from validator.results.figures import CaseScore
from validator.results.validation import Results

if TYPE_CHECKING:  # `verify` comes this way, and loads no numerical library
    from validator.profile.tasks import Outputs, TaskKind


@dataclass(frozen=True)
class ChangedCall:
    case: str
    task: str
    scanners: tuple[str, str]
    calls: tuple[str, str]
    outputs: tuple[Outputs, Outputs] | None  # None for bare calls
    head: int | None  # from 1, of heads that are judged one by one: the one that moved most
    reversal: bool

    @property
    def size(self) -> float:
        return _distance(*self.outputs) if self.outputs else 0

    def column(self, kind: TaskKind) -> int:
        """Return the measured output that moved most."""
        before, after = self.outputs or ((), ())
        return max(kind.measured.values(), key=lambda column: abs(after[column] - before[column]))


def changed_calls(results: Results) -> list[ChangedCall]:
    """Return one for each case, task and pair of scanners: reversals first, and then the largest changes."""
    reversals = {
        (case, task, frozenset(pair.scanners))
        for pair in results.pair_facts
        for task, facts in pair.tasks.items()
        for case in facts.reversals
    }
    pairs, found = results.compared_pairs, []
    for record in results.figures.cases:
        for task, scores in record.scores.items():
            for pair in (pair for pair in pairs if scores.keys() >= set(pair)):
                reversal = (record.case, task, frozenset(pair)) in reversals
                changes = [
                    ChangedCall(record.case, task, pair, calls, outputs, head, reversal)
                    for head, calls, outputs in _by_head(results.tasks[task].output, scores[pair[0]], scores[pair[1]])
                    if calls[0] != calls[1]
                ]
                found += [max(changes, key=lambda one: one.size)] if changes else []
    return sorted(found, key=lambda one: (not one.reversal, -one.size, one.case))


def _by_head(
    kind: TaskKind, first: CaseScore, second: CaseScore
) -> Iterator[tuple[int | None, tuple[str, str], tuple[Outputs, Outputs] | None]]:
    import numpy as np

    for head, outputs in enumerate(zip(first.by_head, second.by_head, strict=False), 1):
        before, after = kind.calls(np.array(outputs))
        yield head, (kind.classes[before], kind.classes[after]), outputs
    both = (first.probabilities, second.probabilities) if first.probabilities and second.probabilities else None
    yield None, (first.call, second.call), both


def _distance(first: Outputs, second: Outputs) -> float:
    return max(abs(one - other) for one, other in zip(first, second, strict=True))
