"""A short sealed record: an HTML page, and a PDF of one page with the two signature boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from validator.report.document import environment
from validator.report.pdf import Box, Printer
from validator.version import __version__

_CONTROLS = dict.fromkeys((*range(32), *range(127, 160)), " ")


@dataclass(frozen=True)
class Sheet:
    html: bytes
    pdf: bytes
    signature_boxes: dict[str, Box]


def render_sheet(
    template: str,
    record: Any,
    content: Mapping[str, Any],
    attachments: dict[str, bytes],
    paper: str = "a4",
    rooms: Sequence[Mapping[str, Any]] = ({},),
) -> Sheet:
    """`template` extends sheet.html. In print it is also given the first of `rooms` with which it fits one page."""
    page, printer = environment().get_template(template), Printer()
    common = {"r": record, "paper": paper.lower(), "release": __version__, **content}
    spelled: dict[int, str] = {}
    remaining = list(rooms)
    while True:
        html = page.render(common | dict(remaining[0]), medium="print").translate(_CONTROLS | spelled)
        printed = printer.print(html, attachments, record.created)
        boxes = {name: printed.boxes[f"box-{name.lower()}"] for name in ("Review", "Approval")}
        if missing := {ord(character) for character in printed.missing} - spelled.keys():
            spelled |= {code: f"[U+{code:04X}]" for code in missing}
        elif printed.boxes["end"][0] and len(remaining) > 1:
            del remaining[0]
        else:
            return Sheet(page.render(common, medium="screen").encode(), printed.pdf, boxes)
