"""Verified reports side by side: several encoders on one study, or one set of scanners over time."""

from validator.report.compare.comparison import UnverifiedReports, compare_reports
from validator.report.compare.model import Comparison

__all__ = ["Comparison", "UnverifiedReports", "compare_reports"]
