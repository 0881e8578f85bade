"""The report as HTML, for the screen and for the printer. Both have the same content."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from jinja2 import Template

from validator.report.cases import agreement_with_losses, discordant, losses, tissue_by_case
from validator.report.conditions import conditions
from validator.report.criteria import criteria_blocks
from validator.report.diagnosis import corrections, explanations
from validator.report.geometry import geometry_figures
from validator.report.predictions import prediction_figures
from validator.report.reading import Reading, evaluated
from validator.report.reasons import by_task, reasons
from validator.report.summary import Summary
from validator.report.templating import environment
from validator.report.tissue import with_mask
from validator.results.diagnosis import CAUSE_TITLES, METHOD_TITLES

# No font has these. Text pasted from a word processor holds some, and they stand for a break.
_CONTROLS = {code: " " for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) != "\n"}


class Pages:
    def __init__(self, reading: Reading, paper: str, missing: Iterable[str] = ()) -> None:
        """In print, a character in `missing` is spelled as its code point, which keeps a name exact without a font."""
        self._spelled = {ord(character): f"[U+{ord(character):04X}]" for character in sorted(missing)}
        self._reading = reading
        self._common = {"r": reading.results, "reading": reading, "paper": paper}

    def page_one(self, summary: Summary) -> str:
        return self._for_print(self._common | {"page_one_only": True}, summary)

    def for_screen(self, summary: Summary) -> str:
        return _template().render(self._common | self._sections, summary=summary, medium="screen", missing=())

    def for_print(self, summary: Summary) -> str:
        return self._for_print(self._common | self._sections, summary)

    def _for_print(self, content: dict[str, Any], summary: Summary) -> str:
        html = _template().render(content, summary=summary, medium="print", missing=list(self._spelled.values()))
        return html.translate(_CONTROLS | self._spelled)

    @cached_property
    def _sections(self) -> dict[str, Any]:
        reading = self._reading
        return {
            "page_one_only": False,
            "conditions": conditions(reading),
            "criteria": criteria_blocks(reading),
            "predictions": prediction_figures(reading),
            "geometry": geometry_figures(reading),
            "losses": losses(reading),
            "worst_case": agreement_with_losses(reading),
            "discordant": discordant(reading),
            "tissue": {case: [(one, with_mask(one)) for one in own] for case, own in tissue_by_case(reading).items()},
            "explanations": explanations(reading),
            "corrections": corrections(reading),
        }


@cache
def _template() -> Template:
    templates = environment()
    templates.globals.update(CAUSE_TITLES=CAUSE_TITLES, METHOD_TITLES=METHOD_TITLES)
    templates.globals.update(evaluated=evaluated, reasons=reasons, by_task=by_task)
    return templates.get_template("report/report.html")
