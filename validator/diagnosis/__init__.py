"""Where and why a scanner differs, from tiles that show the same tissue on each."""

from validator.diagnosis.diagnoses import Diagnosed, diagnose

__all__ = ["Diagnosed", "diagnose"]
