"""HTML to PDF/A-3b. This is the only module that loads WeasyPrint, and with it Pango."""

import contextlib
import io
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from validator.errors import InputError

Box = tuple[int, tuple[float, float, float, float]]
_POINTS_PER_PIXEL = 0.75


@dataclass(frozen=True)
class Printed:
    pdf: bytes
    boxes: dict[str, Box]  # by element id: the page's index, and left, bottom, right, top in PDF points
    missing: set[str]  # characters that no installed font has; a PDF with any is not PDF/A


def check_renderer() -> None:
    """Refuse now, rather than after hours of extraction, if no PDF could be written."""
    try:
        # WeasyPrint prints advice of its own on stdout, which belongs to --json.
        with contextlib.redirect_stdout(io.StringIO()):
            import weasyprint  # noqa: F401
    except OSError:
        raise InputError(
            "Pango",
            "This system library lays out the PDF report, and it is not installed.",
            "Debian or Ubuntu: sudo apt-get install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 "
            "fonts-noto-core fonts-dejavu-core. Fedora or RHEL: sudo dnf install pango. macOS: brew install pango.",
        ) from None


class Printer:
    """Lays out pages, and finds the installed fonts only once."""

    def __init__(self) -> None:
        check_renderer()
        from weasyprint.text.fonts import FontConfiguration

        self._fonts = FontConfiguration()

    def _lay_out(self, html: str) -> Any:
        from weasyprint import HTML, URLFetcher

        fetcher = URLFetcher(allowed_protocols={"data"}, fail_on_errors=True)
        return HTML(string=html, url_fetcher=fetcher).render(font_config=self._fonts, pdf_variant="pdf/a-3b")

    def page_count(self, html: str) -> int:
        return len(self._lay_out(html).pages)

    def print(self, html: str, attachments: dict[str, bytes], created: datetime) -> Printed:
        from weasyprint import Attachment

        document = self._lay_out(html)
        attached = [
            Attachment(string=content, name=name, created=created, modified=created, relationship="Data")
            for name, content in attachments.items()
        ]
        pdf = document.write_pdf(pdf_variant="pdf/a-3b", attachments=attached)
        boxes = {
            name: (index, _in_points(box, page.height))
            for index, page in enumerate(document.pages)
            for name, box in page.anchors.items()
        }
        return Printed(pdf, boxes, {chr(code) for font in document.fonts.values() for code in font.missing})


def _in_points(box: tuple[float, float, float, float], page_height: float) -> tuple[float, float, float, float]:
    left, top, right, bottom = (edge * _POINTS_PER_PIXEL for edge in box)
    height = page_height * _POINTS_PER_PIXEL
    return left, height - bottom, right, height - top
