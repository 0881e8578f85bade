"""What would fix a scanner: corrections fitted on the paired slides, and judged on patients that they never saw."""

from validator.correction.corrections import Corrected, correct

__all__ = ["Corrected", "correct"]
