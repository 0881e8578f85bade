"""The report as a reader meets it, without the cost of printing a PDF."""

import html
import re

from validator.report.document import Pages, fitting_summary
from validator.report.index import Reading
from validator.report.page_one import lengths_to_try, summarise
from validator.report.pdf import Printer


def page_of(results):
    reading = Reading(results)
    return Pages(reading, "a4").for_screen(summarise(reading, lengths_to_try(reading)[0]))


def fitted_page_of(results):
    """With the summary that a run would choose, which takes one printed page."""
    reading = Reading(results)
    pages = Pages(reading, "a4")
    return pages.for_screen(fitting_summary(reading, pages, Printer()))


def section_of(page, name):
    return re.search(rf'<section id="{name}">.*?</section>', page, re.DOTALL)[0]


def words_of(page, section=None):
    """Return the text of the page or of one section, with single spaces, and no scanner's marker or drawing."""
    part = section_of(page, section) if section else page
    part = re.sub(r'<(style|script|svg)\b.*?</\1>|<span class="mark".*?</span>', "", part, flags=re.DOTALL)
    part = re.sub(r"</?(?:b|i|a|bdi|span|small|code)\b[^>]*>", "", part)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", part)).split())
