"""`Results` to the report's three files, through templates that escape every value."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from validator.errors import InputError
from validator.profile import METRICS
from validator.report import format as numbers
from validator.report.conduct import judged_scanners, result_in_words
from validator.report.control_suggestion import suggested_controls
from validator.report.effects import in_order, jumps, plainly
from validator.report.index import Reading
from validator.report.outputs import output_lines
from validator.report.page_one import Summary, lengths_to_try, summarise
from validator.report.pdf import Box, Printer
from validator.report.reasons import by_task, reasons
from validator.report.sections.cases import listed_cases, losses, tissue_by_case, with_every_case
from validator.report.sections.changes import changes_shown, other_reversals
from validator.report.sections.criteria import conditions, criteria_blocks
from validator.report.sections.diagnosis import corrections, explanations, with_mask
from validator.report.sections.geometry import geometry_figures
from validator.report.sections.predictions import prediction_figures
from validator.report.sections.quantities import quantity_figures
from validator.report.spreadsheet import cases_csv
from validator.report.steps import to_settle
from validator.results import Results
from validator.results.diagnosis import CAUSE_TITLES, METHOD_TITLES
from validator.runtime.resources import bundled
from validator.wording import counted, listed, with_unit

_FORMATTERS = (
    *(numbers.number, numbers.estimate, numbers.interval, numbers.limit_text, numbers.title),
    *(numbers.plain_title, numbers.other_parts),
    *(numbers.decimal, numbers.percent, numbers.significant, counted, listed, with_unit, numbers.moment),
)

# No font has these. Text pasted from a word processor holds some, and they stand for a break.
_CONTROLS = {code: " " for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) != "\n"}

_MOST_CHANGES = {"print": 80, "screen": 300}

PAPERS = ("a4", "letter")


def environment() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(bundled("templates")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.globals.update({formatter.__name__: formatter for formatter in _FORMATTERS})
    templates.globals.update(METRICS=METRICS, shipped=shipped)
    templates.filters.update(shortened=numbers.shortened)
    return templates


def shipped(name: str) -> Markup:
    """Return a style sheet or script of the templates folder, to be placed in a page as it is."""
    return Markup((bundled("templates") / name).read_text(encoding="utf-8"))


def stylesheet() -> Markup:
    """Return the type, tables, figures and verdict badges that every page of the product shares."""
    return shipped("base.css")


class Pages:
    def __init__(self, reading: Reading, paper: str, missing: Iterable[str] = ()) -> None:
        """In print, a character in `missing` is spelled as its code point, which keeps a name exact without a font."""
        self._spelled = {ord(character): f"[U+{ord(character):04X}]" for character in sorted(missing)}
        self._reading = reading
        self._common = {"r": reading.results, "reading": reading, "paper": paper}

    def page_one(self, summary: Summary) -> str:
        return self._for_print(self._common | {"page_one_only": True}, summary)

    def for_screen(self, summary: Summary) -> str:
        content = self._common | self._sections | self._cases("screen")
        return _template().render(content, summary=summary, medium="screen", missing=())

    def for_print(self, summary: Summary) -> str:
        return self._for_print(self._common | self._sections | self._cases("print"), summary)

    def _for_print(self, content: dict[str, Any], summary: Summary) -> str:
        html = _template().render(content, summary=summary, medium="print", missing=list(self._spelled.values()))
        return html.translate(_CONTROLS | self._spelled)

    def _cases(self, medium: str) -> dict[str, Any]:
        """A screen has room for more changed calls, and a row for each case."""
        changes, in_all = changes_shown(self._reading, _MOST_CHANGES[medium])
        first = {one.case: one for one in reversed(changes)}
        rows = listed_cases(self._reading, first) if medium == "screen" else []
        return {
            "changes": changes,
            "changes_in_all": in_all,
            "first_changes": first,
            "other_reversals": other_reversals(self._reading, changes),
            "case_rows": {one.case: one for one in rows},
        }

    @cached_property
    def _sections(self) -> dict[str, Any]:
        reading = self._reading
        return {
            "page_one_only": False,
            "conditions": conditions(reading),
            "controls": suggested_controls(reading.results),
            "criteria": criteria_blocks(reading),
            "predictions": prediction_figures(reading),
            "quantities": quantity_figures(reading),
            "geometry": geometry_figures(reading),
            "conduct": judged_scanners(reading),
            "losses": losses(reading),
            "every_case": with_every_case(reading),
            "tissue": {case: [(one, with_mask(one)) for one in own] for case, own in tissue_by_case(reading).items()},
            "explanations": explanations(reading),
            "corrections": corrections(reading),
        }


@cache
def _template() -> Template:
    templates = environment()
    templates.globals.update(CAUSE_TITLES=CAUSE_TITLES, METHOD_TITLES=METHOD_TITLES)
    templates.globals.update(reasons=reasons, by_task=by_task, to_settle=to_settle, plainly=plainly)
    templates.globals.update(in_order=in_order, output_lines=output_lines, jumps=jumps, result_in_words=result_in_words)
    return templates.get_template("report/report.html")


@dataclass(frozen=True)
class Rendered:
    html: bytes
    pdf: bytes
    cases_csv: bytes
    signature_boxes: dict[str, Box]  # "Review" and "Approval"


def render(results: Results, *, attachments: dict[str, bytes], paper: str = "a4") -> Rendered:
    """Return the unsealed report. The PDF is PDF/A-3b and embeds `attachments` under their names."""
    if paper.lower() not in PAPERS:
        raise InputError("--paper", f'There is no paper size "{paper}".', "Write a4 or letter.")
    printer, reading = Printer(), Reading(results)
    missing: set[str] = set()
    while True:
        pages = Pages(reading, paper.lower(), missing)
        summary = fitting_summary(reading, pages, printer)
        printed = printer.print(pages.for_print(summary), attachments, results.created)
        # Only printing tells for certain which characters have no font. They are spelled out on the next turn.
        if printed.missing <= missing:
            break
        missing |= printed.missing
    return Rendered(
        html=pages.for_screen(summary).encode(),
        pdf=printed.pdf,
        cases_csv=cases_csv(results),
        signature_boxes={name: printed.boxes[f"box-{name.lower()}"] for name in ("Review", "Approval")},
    )


def fitting_summary(reading: Reading, pages: Pages, printer: Printer) -> Summary:
    """Return the longest summary that takes one page. That depends on the paper, the names and the fonts at hand."""
    for length in lengths_to_try(reading):
        summary = summarise(reading, length)
        if printer.page_count(pages.page_one(summary)) == 1:
            break
    return summary
