"""The report, drawn from `Results` alone, so that what is shown is what is signed."""

from validator.report.document import PAPERS, Rendered, environment, render, stylesheet
from validator.report.format import limit_text, number
from validator.report.page_one import verdict_lines
from validator.report.pdf import check_renderer
from validator.report.plot import Axis, Mark, Plot, heat_colours, scanner_marks

__all__ = [
    "PAPERS",
    "Axis",
    "Mark",
    "Plot",
    "Rendered",
    "check_renderer",
    "environment",
    "heat_colours",
    "limit_text",
    "number",
    "render",
    "scanner_marks",
    "stylesheet",
    "verdict_lines",
]
