"""Evidence and a profile to verdicts. It is a pure function, and quick to import, because `verify` repeats it."""

from validator.acceptance.criteria import fail_level, judge_criterion
from validator.acceptance.preconditions import PRECONDITIONS
from validator.acceptance.verdicts import RULES, concerns, judge

__all__ = ["PRECONDITIONS", "RULES", "concerns", "fail_level", "judge", "judge_criterion"]
