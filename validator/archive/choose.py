"""Which scans are taken, and into which folders. Nothing is guessed: a doubt is listed, and its scans stay behind."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from pathlib import Path
from typing import Literal

from validator.archive.scanners import Scanners
from validator.archive.search import Stored
from validator.study.model import Moment, Selected
from validator.study.names import loose
from validator.wording import quoted

Outcome = Literal["found", "fetched", "present", "passed_over", "missing", "ambiguous", "failed"]

STATE_SERIAL = "State each scanner's serial under scanners in study.yaml."


@dataclass(frozen=True)
class Item:
    slide_id: str
    scanner: str | None
    outcome: Outcome
    note: str = ""
    scan: Stored | None = None
    folder: Path | None = None  # from the data folder

    @property
    def moment(self) -> Moment | None:
        return self.scan.moment if self.scan else None

    def left(self, outcome: Outcome, note: str) -> "Item":
        return replace(self, outcome=outcome, note=note, folder=None)


def is_after(one: Moment, other: Moment) -> bool:
    """Within a day, only two times of day can show it."""
    if one[0] == other[0] and one[1] is not None and other[1] is not None:
        return one[1] > other[1]
    return one[0] > other[0]


def _in_order(items: Sequence[Item]) -> list[tuple[Moment, Item]]:
    dated = [(item.moment, item) for item in items if item.moment]
    return sorted(dated, key=lambda pair: (pair[0][0], pair[0][1] or time.min))


def sorted_into_scanners(found: Mapping[str, Sequence[Stored]], scanners: Scanners) -> list[Item]:
    names = {scan.device: scanners.names_for(scan.device) for scans in found.values() for scan in scans}
    serials = defaultdict(set)
    for device, own in names.items():
        serials[tuple(own)].add(device.serial.casefold())
    items = []
    for slide_id, scans in found.items():
        containers = sorted({scan.container.upper() for scan in scans if scan.container})
        for scan in scans:
            own = names[scan.device]
            item = Item(slide_id, own[0] if len(own) == 1 else None, "found", scan=scan)
            if len(containers) > 1:
                item = item.left("ambiguous", f"The accession has several slides: {quoted(containers)}. Name one.")
            elif not own:
                item = item.left("passed_over", f"Its device ({scan.device}) is no scanner of study.yaml.")
            elif len(own) > 1 or len(serials[tuple(own)]) > 1:
                item = item.left("ambiguous", f"Its device ({scan.device}) may or may not be {own[0]}. {STATE_SERIAL}")
            items.append(item)
    return items


def _changes(items: Sequence[Item], scanners: Scanners) -> dict[str, list[Moment]]:
    devices = defaultdict(set)
    for item in items:
        if item.scanner and item.scan:
            devices[item.scanner].add(item.scan.device)
    return {name: scanners.changes(name, own) for name, own in devices.items()}


def for_study(items: Sequence[Item], selection: Mapping[str, Selected], scanners: Scanners) -> list[Item]:
    """Take each slide's first scan since its scanner's latest change, so that nobody picks the best of several."""
    names = list(dict.fromkeys([*scanners.declared, *sorted({item.scanner for item in items if item.scanner})]))
    changes = _changes(items, scanners)
    by_slide = defaultdict(list)
    for item in items:
        by_slide[item.slide_id].append(item)
    chosen = []
    for slide_id, selected in selection.items():
        candidates = _of_one_patient(by_slide[slide_id], None if selected.patient == slide_id else selected.patient)
        own = [item for item in candidates if item.outcome != "found"]
        for name in names:
            scans = [item for item in candidates if item.outcome == "found" and item.scanner == name]
            own += _first_since(scans, changes.get(name, ()))
        taken = [item for item in own if item.outcome == "found"]
        if selected.spare and len(taken) == 1:
            own = [
                item.left("passed_over", "It is a spare, on one scanner.") if item in taken else item for item in own
            ]
        if not selected.spare:
            own += _missing(slide_id, own, names)
        chosen += own
    return chosen


def _of_one_patient(items: list[Item], patient: str | None) -> list[Item]:
    """Barcodes and accession numbers are sometimes used again."""
    patients = [item.scan.patient if item.scan else None for item in items]
    filed = sorted(set(filter(None, patients)))
    if not filed or (len(filed) == 1 and (patient is None or loose(patient) == loose(filed[0]))):
        return items
    if patient not in filed:
        note = f"The archive files it under the patient {quoted(filed)}. Give the right patient_id in selection.csv."
        return [item.left("ambiguous", note) for item in items]
    note = "It is not filed under the patient of selection.csv."
    return [
        item if own == patient else item.left("passed_over", note) for item, own in zip(items, patients, strict=True)
    ]


def _first_since(items: Sequence[Item], changes: Sequence[Moment]) -> Iterator[Item]:
    doubt = _doubt(items, changes)
    if doubt:
        yield from (item.left("ambiguous", doubt) for item in items)
        return
    since = [item for item in items if not item.moment]
    for moment, item in _in_order(items):
        if all(is_after(moment, change) for change in changes):
            since.append(item)
        else:
            latest = max(day for day, _ in changes)
            yield item.left("passed_over", f"It is not known to be after the scanner's change of {latest}.")
    if len(since) > 1 and since[0].moment and since[1].moment and not is_after(since[1].moment, since[0].moment):
        yield from (item.left("ambiguous", "The scans' times do not show which was first.") for item in since)
        return
    yield from (replace(item, folder=Path("slides", str(item.scanner), item.slide_id)) for item in since[:1])
    yield from (item.left("passed_over", "An earlier scan is taken.") for item in since[1:])


def _doubt(items: Sequence[Item], changes: Sequence[Moment]) -> str | None:
    if (changes or len(items) > 1) and not all(item.moment for item in items):
        return "A scan has no date, so it is not known which one counts."
    if len(items) > 1 and not all(item.scan and item.scan.container for item in items):
        return "The accession has several scans, and no barcode shows that they are of one slide."
    return None


def _missing(slide_id: str, own: Sequence[Item], names: Sequence[str]) -> list[Item]:
    if not own:
        return [Item(slide_id, None, "missing", "The archive has no scan under this container or accession.")]
    covered = {item.scanner for item in own if item.outcome != "passed_over"}
    return [Item(slide_id, name, "missing", "It has no scan that counts.") for name in names if name not in covered]


def for_controls(items: Sequence[Item], ids: Sequence[str], scanners: Scanners) -> list[Item]:
    """Take every scan. Those of one scanner and day are one visit, until a slide comes again or a change intervenes."""
    chosen = []
    days: dict[tuple[str, date], list[Item]] = defaultdict(list)
    for item in items:
        if item.outcome != "found":
            chosen.append(item)
        elif item.moment:
            days[str(item.scanner), item.moment[0]].append(item)
        else:
            chosen.append(item.left("ambiguous", "The scan has no date."))
    changes = _changes(items, scanners)
    for (name, day), own in sorted(days.items()):
        chosen += _in_visits(own, [change for change in changes[name] if change[0] == day])
    for slide_id in ids:
        chosen += _missing(slide_id, [item for item in chosen if item.slide_id == slide_id], scanners.declared)
    return chosen


def _in_visits(items: Sequence[Item], changes: Sequence[Moment]) -> Iterator[Item]:
    """`items` and `changes` are of one scanner and one day."""
    visits: list[tuple[Moment, list[Item]]] = []
    for moment, item in _in_order(items):
        start, members = visits[-1] if visits else (moment, [])
        again = any(member.slide_id == item.slide_id for member in members)
        changed = any(is_after(moment, change) and not is_after(start, change) for change in changes)
        if again and not is_after(moment, start):
            yield item.left("ambiguous", "The slide has another scan of that day, and no time tells them apart.")
        elif again or changed or not visits:
            visits.append((moment, [item]))
        else:
            members.append(item)
    minutes = {f"{clock:%H%M}" for (_, clock), _ in visits if clock}
    for (day, clock), members in visits:
        name = day.isoformat()
        if clock:
            name += f"T{clock:%H%M}" if len(minutes) == len(visits) else f"T{clock:%H%M%S}"
        yield from (replace(one, folder=Path("controls", str(one.scanner), name, one.slide_id)) for one in members)
