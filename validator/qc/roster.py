"""Which baseline each of a scanner's visits belongs to, and which controls it owes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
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
    """One baseline's visits, and the controls that each should have."""

    owed: dict[Occasion, set[Glass]]
    added: dict[Occasion, set[Glass]]  # which joined then, with no declaration

    @property
    def glass(self) -> list[Glass]:
        return sorted(set().union(*self.owed.values()))

    def scans(self, glass: Glass) -> list[ControlScan | None]:
        return [(occasion, glass.slide_id) if glass in owed else None for occasion, owed in self.owed.items()]


def rosters(scanner: str, controls: Controls, events: Sequence[Dated], baseline: int) -> Iterator[Roster]:
    """A control is owed from its first scan, or from the start if that is in the baseline, until it is replaced."""
    seen: dict[Occasion, set[str]] = {one: set() for one in controls.occasions if one.scanner == scanner}
    for occasion, slide_id in controls.received:
        seen.get(occasion, set()).add(slide_id)
    replacements = [one for one in events if one.event.control]

    def glass(slide_id: str, day: date) -> Glass:
        return Glass(slide_id, sum(one.day <= day for one in replacements if one.event.control == slide_id))

    def baselines(occasion: Occasion) -> int:
        return sum(one.day <= occasion.day for one in events if one.event.kind == "baseline")

    announced = {glass(one.event.by, one.day): one.day for one in replacements if one.event.by}
    started: set[Glass] = set()
    for _, group in groupby(seen, baselines):
        here = {occasion: {glass(slide_id, occasion.day) for slide_id in seen[occasion]} for occasion in group}
        started |= set().union(*list(here.values())[:baseline]) - announced.keys()
        roster = Roster({}, {})
        for occasion, scanned in here.items():
            roster.added[occasion] = scanned - started - announced.keys()
            started |= scanned | {one for one, day in announced.items() if day <= occasion.day}
            roster.owed[occasion] = {one for one in started if one == glass(one.slide_id, occasion.day)}
        yield roster
