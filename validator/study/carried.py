"""extraction.json: what `validator extract` saw in the slides, and their features could not show again."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from validator.errors import InputError
from validator.results.verdict import Flag
from validator.yamlfile import Strict

FILE_NAME = "extraction.json"


class Refusal(Strict):
    slide_id: str
    scanner: str | None  # None in the training cohort
    reason: str


class Carried(Strict):
    format: Literal[1] = 1
    flags: tuple[Flag, ...] = ()  # their cases are slide ids
    refusals: tuple[Refusal, ...] = ()
    numerical_floor: float | None = None

    @property
    def reasons(self) -> dict[tuple[str | None, str], str]:
        return {(refusal.scanner, refusal.slide_id): refusal.reason for refusal in self.refusals}


def read_carried(path: Path) -> Carried:
    try:
        return Carried.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(path, "It is damaged, or from a later release.", 'Run "validator extract" again.') from None
