"""The answer of `status`: which model is cleared on which scanner on one day. It is derived, and never stored."""

from datetime import date
from typing import Literal

from pydantic import Field

from validator.yamlfile import Strict

Clearance = Literal["not_cleared", "suspended", "overdue", "cleared", "awaiting_decision"]
FIRST_THAT_FITS: tuple[Clearance, ...] = ("not_cleared", "suspended", "overdue", "cleared", "awaiting_decision")
NOT_STATED = "not stated"
UNDECIDED_REFERENCE = "It is the reference, which a validation does not judge, and nobody has accepted it."


class Span(Strict):
    """Days on which a scanner was thought cleared, because a change was recorded late."""

    first: date
    last: date
    record: str = Field(description="The change.")

    def __str__(self) -> str:
        return f"It was wrongly thought cleared from {self.first} to {self.last}: {self.record} was recorded late."


class Cell(Strict):
    """One version of a model on one scanner."""

    product: str
    version: str
    fingerprint: str
    scanner: str
    status: Clearance
    reason: str
    next: str = Field(description="What to do, with its command.")
    records: tuple[str, ...] = Field(description="The ids of the records that the status rests on.")
    due: date | None = Field(None, description="Of the next control check or review, whichever comes first.")
    conditions: tuple[str, ...] = Field((), description="What narrows the clearance. `reason` repeats them.")
    thresholds: dict[str, tuple[float, ...]] = Field({}, description="By task, as validated; a quantity's cut-offs.")
    attempts: int = Field(0, description="Validations of this version on this scanner.")
    evidence: str | None = Field(None, description="The latest validation whose acceptance stands.")
    accepted: date | None = None
    withdrawn: bool = False
    wrongly_cleared: tuple[Span, ...] = ()

    @property
    def place(self) -> tuple[str, ...]:
        return self.product, self.version, self.fingerprint, self.scanner

    @property
    def word(self) -> str:
        if self.withdrawn:
            return "withdrawn"
        narrowed = self.status == "cleared" and self.conditions
        return "cleared, with conditions" if narrowed else self.status.replace("_", " ")

    @property
    def title(self) -> str:
        return f"{self.product}, version {self.version}, on {self.scanner}"


class Grid(Strict):
    on: date
    cells: tuple[Cell, ...]
    problems: tuple[str, ...] = Field(
        (), description="Records that are missing or altered, or whose seal is untrusted."
    )
    lost: tuple[str, ...] = Field((), description="The records whose loss the laboratory has owned up to.")
