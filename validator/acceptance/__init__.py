"""Evidence and a profile to verdicts. It is a pure function, and quick to import, because `verify` repeats it."""

from validator.acceptance.criteria import fail_level
from validator.acceptance.feasibility import obstacles
from validator.acceptance.preconditions import PRECONDITIONS
from validator.acceptance.rules import RULES
from validator.acceptance.verdicts import concerns, deciding_metrics, judge

__all__ = ["PRECONDITIONS", "RULES", "concerns", "deciding_metrics", "fail_level", "judge", "obstacles"]
