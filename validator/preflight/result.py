"""What `check` answers."""

from typing import Literal, Self

from pydantic import BaseModel

from validator.errors import Problem
from validator.preflight.checks import Checked
from validator.preflight.identity import compared_pairs, flag_problems
from validator.preflight.summary import StudySummary
from validator.results.verdict import Flag


class CheckResult(BaseModel, frozen=True):
    format: Literal[1] = 1
    can_run: bool
    pass_possible: bool
    problems: tuple[Problem, ...]  # what a run would refuse, exclude or flag
    warnings: tuple[Problem, ...]  # advice
    flags: tuple[Flag, ...]
    summary: StudySummary | None
    notes: tuple[str, ...]

    @classmethod
    def of(cls, checked: Checked) -> Self:
        study, summary = checked.study, checked.summary
        flagged = set(flag_problems(study, checked.flags)) if study else set()
        advice = {problem for problem in checked.problems if problem.severity == "warning"} - flagged
        return cls(
            can_run=bool(study and compared_pairs(study) and not checked.errors),
            pass_possible=bool(summary and summary.pass_possible and not checked.errors),
            problems=tuple(problem for problem in checked.problems if problem not in advice),
            warnings=tuple(problem for problem in checked.problems if problem in advice),
            flags=checked.flags,
            summary=summary,
            notes=checked.notes,
        )
