"""Verified reports of several encoders on one study, side by side."""

from validator.report.compare.comparison import UnverifiedReports, compare_reports
from validator.report.compare.model import Comparison

__all__ = ["Comparison", "UnverifiedReports", "compare_reports"]
