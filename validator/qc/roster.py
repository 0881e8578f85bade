"""Which controls each of a scanner's visits owes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from validator.qc.events import Dated
from validator.study.controls import Controls, ControlScan, Occasion
from validator.study.pseudonyms import Pseudonyms


class Glass(NamedTuple):
    """One control slide. New glass under an old id is another."""

    slide_id: str
    replaced: int

    def label(self, names: Pseudonyms) -> str:
        return f"{names[self.slide_id]} ({self.replaced + 1})" if self.replaced else names[self.slide_id]


@dataclass(frozen=True)
class Roster:
    """One period's visits, and the controls that each should have."""

    owed: dict[Occasion, set[Glass]]
    added: dict[Occasion, set[Glass]]  # which joined then, with no declaration

    @property
    def glass(self) -> list[Glass]:
        return sorted(set().union(*self.owed.values()))

    def scans(self, glass: Glass) -> list[ControlScan | None]:
        return [(occasion, glass.slide_id) if glass in owed else None for occasion, owed in self.owed.items()]


def roster_of(occasions: Sequence[Occasion], controls: Controls, events: Sequence[Dated]) -> Roster:
    """A control is owed from its first scan in the period, or from its announcement, until it is replaced."""
    seen: dict[Occasion, set[str]] = {occasion: set() for occasion in occasions}
    for occasion, slide_id in controls.received:
        seen.get(occasion, set()).add(slide_id)
    replacements = [one for one in events if one.event.control]

    def glass(slide_id: str, day: date) -> Glass:
        return Glass(slide_id, sum(one.day <= day for one in replacements if one.event.control == slide_id))

    own_ids = set().union(*seen.values())
    successors = [one for one in replacements if own_ids & {one.event.control, one.event.by}]
    announced = {glass(one.event.by, one.day): one.day for one in successors if one.event.by}
    started: set[Glass] = set()
    roster = Roster({}, {})
    for occasion, slide_ids in seen.items():
        scanned = {glass(slide_id, occasion.day) for slide_id in slide_ids}
        roster.added[occasion] = scanned - started - announced.keys() if started else set()
        started |= scanned | {one for one, day in announced.items() if day <= occasion.day}
        roster.owed[occasion] = {one for one in started if one == glass(one.slide_id, occasion.day)}
    return roster
