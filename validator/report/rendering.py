"""`Results` to the report's three files."""

from dataclasses import dataclass

from validator.errors import InputError
from validator.report.pages import Pages
from validator.report.printing import Box, Printer
from validator.report.reading import Reading
from validator.report.spreadsheet import cases_csv
from validator.report.summary import Summary, lengths_to_try, summarise
from validator.results import Results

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
