"""Quality control: the same few slides, scanned again and again, on control charts."""

from validator.qc.stages import ControlRun, quality_control

__all__ = ["ControlRun", "quality_control"]
