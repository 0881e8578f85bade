"""The outcome of checking a data folder."""

from dataclasses import dataclass, field

from validator.errors import Problem, ScanError
from validator.features import Bag
from validator.preflight.summary import Summary
from validator.results.verdict import Flag
from validator.slides import Survey
from validator.study import Scan, Study


@dataclass(frozen=True)
class Checked:
    """With an error among the problems, `study` is absent or incomplete and must not be run.

    `surveys` and `bags` cover the training cohort too. The cases of a flag are slide ids.
    """

    study: Study | None
    problems: tuple[Problem, ...]
    surveys: dict[Scan, Survey | ScanError] = field(default_factory=dict)
    bags: dict[Scan, Bag | ScanError] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    summary: Summary | None = None
    notes: tuple[str, ...] = ()  # what else was found in order, such as the weights and the key

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if problem.severity == "error")

    @property
    def refused(self) -> bool:
        """Tell whether anything that was supplied cannot be used. A scan that is simply absent is not refused."""
        outcomes = (*self.surveys.values(), *self.bags.values())
        return bool(self.errors) or any(isinstance(outcome, ScanError) for outcome in outcomes)
