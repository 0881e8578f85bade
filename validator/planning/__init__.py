"""How many cases a study needs, from generated studies that are judged by the real rules."""

from validator.planning.feasibility import obstacles
from validator.planning.simulation import HEADS, Design, Effect, Head, class_counts, simulate, verdict_of
from validator.planning.sizes import Plan, Size, plan_study

__all__ = [
    "HEADS",
    "Design",
    "Effect",
    "Head",
    "Plan",
    "Size",
    "class_counts",
    "obstacles",
    "plan_study",
    "simulate",
    "verdict_of",
]
