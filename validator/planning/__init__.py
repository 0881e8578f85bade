"""How many cases a study needs, from generated studies that are judged by the real rules."""

from validator.planning.simulation import HEADS, Confidence, Design, Effect, class_counts, simulate, verdict_of
from validator.planning.sizes import Plan, Size, plan_study

__all__ = [
    "HEADS",
    "Confidence",
    "Design",
    "Effect",
    "Plan",
    "Size",
    "class_counts",
    "plan_study",
    "simulate",
    "verdict_of",
]
