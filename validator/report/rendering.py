"""`Results` to the report's three files."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Template

from validator.errors import InputError
from validator.report.cases import agreement_with_losses, discordant, losses, tissue_by_case
from validator.report.conditions import conditions
from validator.report.criteria import criteria_blocks
from validator.report.diagnosis import corrections, explanations
from validator.report.geometry import geometry_figures
from validator.report.predictions import prediction_figures
from validator.report.printing import Box, Printer
from validator.report.reading import Reading, outcome_of
from validator.report.reasons import decided_by, reasons
from validator.report.spreadsheet import cases_csv
from validator.report.summary import Summary, lengths_to_try, summarise
from validator.report.templating import environment
from validator.report.tissue import with_mask
from validator.results import Results
from validator.results.diagnosis import CAUSE_TITLES, METHOD_TITLES

PAPERS = ("a4", "letter")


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
    template = _template()
    page = {"r": results, "reading": reading, "medium": "print", "paper": paper.lower(), "missing": ()}
    content = _content(reading) | {"summary": _fitting_summary(reading, template, printer, page)}

    printed = printer.print(template.render(content | page), attachments, results.created)
    if printed.missing:
        # A glyph that no font has would break PDF/A. Its code point keeps the name exact, and the report says so.
        spelled = {ord(character): f"[U+{ord(character):04X}]" for character in printed.missing}
        html = template.render(content | page | {"missing": sorted(spelled.values())}).translate(spelled)
        printed = printer.print(html, attachments, results.created)
    return Rendered(
        html=template.render(content | page | {"medium": "screen"}).encode(),
        pdf=printed.pdf,
        cases_csv=cases_csv(results),
        signature_boxes={name: printed.boxes[f"box-{name.lower()}"] for name in ("Review", "Approval")},
    )


@cache
def _template() -> Template:
    templates = environment()
    templates.globals.update(CAUSE_TITLES=CAUSE_TITLES, METHOD_TITLES=METHOD_TITLES)
    templates.globals.update(outcome_of=outcome_of, reasons=reasons, decided_by=decided_by)
    return templates.get_template("report/report.html")


def _content(reading: Reading) -> dict[str, Any]:
    return {
        "page_one_only": False,
        "criteria": criteria_blocks(reading),
        "predictions": prediction_figures(reading),
        "geometry": geometry_figures(reading),
        "explanations": explanations(reading),
        "corrections": corrections(reading),
        "conditions": conditions(reading),
        "worst_case": agreement_with_losses(reading),
        "losses": losses(reading),
        "discordant": discordant(reading),
        "tissue": {case: [(one, with_mask(one)) for one in views] for case, views in tissue_by_case(reading).items()},
    }


def _fitting_summary(reading: Reading, template: Template, printer: Printer, page: dict[str, Any]) -> Summary:
    for length in lengths_to_try(reading):
        summary = summarise(reading, length)
        if printer.page_count(template.render(page, summary=summary, page_one_only=True)) == 1:
            break
    return summary
