"""The report, drawn from `Results` alone, so that what is shown is what is signed."""

from validator.report.numbers import interval, limit_text, number
from validator.report.palette import Mark, heat_colours, scanner_marks
from validator.report.plot import Axis, Plot
from validator.report.printing import check_renderer
from validator.report.rendering import PAPERS, Rendered, render
from validator.report.templating import environment, stylesheet
from validator.report.terminal import verdict_lines

__all__ = [
    "PAPERS",
    "Axis",
    "Mark",
    "Plot",
    "Rendered",
    "check_renderer",
    "environment",
    "heat_colours",
    "interval",
    "limit_text",
    "number",
    "render",
    "scanner_marks",
    "stylesheet",
    "verdict_lines",
]
