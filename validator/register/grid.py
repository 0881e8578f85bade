"""Every cell of one day, with the signers behind them checked where certificates are given."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from validator.errors import InputError
from validator.laboratory import refuse_near_names
from validator.register.entries import Entry
from validator.register.standing import Standing, is_called, row_of
from validator.register.status import judge_cell, wrongly_cleared
from validator.register.store import Register
from validator.results.model import ModelRecord, folded
from validator.results.status import Cell, Grid
from validator.wording import quoted

if TYPE_CHECKING:
    from validator.signing.trust import Trust


def grid_of(register: Register, day: date, trust: Sequence[Path] = ()) -> Grid:
    """Without `trust` no signature is read again: each was checked when it was entered, and its bytes are the same."""
    signers = _Signers(register, trust)
    known = register.as_of(day)
    cells = signers.settle(known, lambda view: _cells(view, day))

    for at, (model, scanner) in enumerate(_places(known)):
        spans = tuple(wrongly_cleared(Standing(register, model, scanner)))
        reason = " ".join([cells[at].reason, *signers.remarks.get(cells[at].place, ())])
        cells[at] = cells[at].model_copy(update={"wrongly_cleared": spans, "reason": reason})
    unowned = [str(fault) for fault in register.faults if fault.record_id not in register.losses]
    lost = [str(fault) for fault in register.faults if fault.record_id in register.losses]
    return Grid(on=day, cells=tuple(cells), problems=(*unowned, *signers.problems), lost=tuple(lost))


def cell_of(register: Register, model: ModelRecord, scanner: str, day: date, trust: Sequence[Path] = ()) -> Cell:
    """Return the cell of a model that may be known less fully than its validation knew it, as in a control check."""
    known = register.as_of(day)
    validated = [own for entry in Standing(known, model, scanner).looks for own in entry.models]
    same = [own for own in validated if row_of(own) == row_of(model)]
    alike = same or [own for own in validated if own.is_surely(model)] or [model]
    signers = _Signers(register, trust)
    (cell,) = signers.settle(known, lambda view: [judge_cell(Standing(view, alike[-1], scanner), day)])
    return cell.model_copy(update={"reason": " ".join([cell.reason, *signers.remarks.get(cell.place, ())])})


def models_of(register: Register) -> list[ModelRecord]:
    """Return one for each version that was validated, as its latest report names it."""
    latest = {row_of(model): model for entry in register.of_kind("report") for model in entry.models}
    products = list(dict.fromkeys(folded(model.name) for model in latest.values()))
    return sorted(latest.values(), key=lambda model: products.index(folded(model.name)))


def scanners_of(register: Register) -> list[str]:
    """Return every scanner of a validation or a control check. A rescan is no scanner."""
    names: dict[str, str] = {}
    for entry in (*register.of_kind("report"), *register.of_kind("qc")):
        for name, verdict in entry.scanners.items():
            if verdict != "repeat":
                names.setdefault(folded(name), name)
    return list(names.values())


def known_scanners(register: Register) -> list[str]:
    """Return every spelling that a record has, with the scanners that are only planned so far."""
    names = [name for entry in register.entries for name in entry.scanners]
    names += [name for entry in register.of_kind("lock") if entry.lock for name in entry.lock.protocol.scanners]
    return list(dict.fromkeys(names))


def refuse_respelled_scanners(register: Register, names: Iterable[str]) -> None:
    refuse_near_names(names, known_scanners(register), register.out)


def narrowed(grid: Grid, scanner: str | None, product: str | None, version: str | None) -> Grid:
    on_scanner = [cell for cell in grid.cells if not scanner or folded(cell.scanner) == folded(scanner)]
    return grid.model_copy(update={"cells": tuple(cell for cell in on_scanner if _is(cell, product, version))})


def gate(grid: Grid) -> Cell | None:
    """Return the one cell of a narrowed grid. Withdrawn ones are passed over, unless there is no other."""
    in_use = [cell for cell in grid.cells if not cell.withdrawn]
    if len(in_use) > 1:
        names = [f"{cell.product}, version {cell.version} ({cell.fingerprint[:8]})" for cell in in_use]
        fix = "Say which with --product and --product-version. --product also takes the code in brackets."
        raise InputError("--scanner", f"Several models match: {quoted(names, 12)}.", fix)
    return next(iter(in_use or grid.cells), None)


def _is(cell: Cell, product: str | None, version: str | None) -> bool:
    if product == cell.fingerprint[:8]:
        product = None
    return is_called(ModelRecord(name=cell.product, version=cell.version, fingerprint=""), product, version)


def _places(register: Register) -> list[tuple[ModelRecord, str]]:
    """A model has a cell on each scanner that one of its validations had."""
    had = set()
    for entry in register.of_kind("report"):
        devices = [name for name, verdict in entry.scanners.items() if verdict != "repeat"]
        had |= {(row_of(entry.models[0]), folded(name)) for name in devices if entry.models}
    scanners = scanners_of(register)
    return [(model, name) for model in models_of(register) for name in scanners if (row_of(model), folded(name)) in had]


def _cells(register: Register, day: date) -> list[Cell]:
    return [judge_cell(Standing(register, model, scanner), day) for model, scanner in _places(register)]


class _Signers:
    """Verifies in full the records behind each acceptance. One that fails accepts nothing, and still rejects."""

    def __init__(self, register: Register, trust: Sequence[Path]) -> None:
        self._register, self._trust = register, trust
        self._checked: set[str] = set()
        self._void: set[str] = set()
        self._unsealed: set[str] = set()  # those of them whose seal does not hold
        self._by_the_seal: set[str] = set()  # those of them that the key of their own seal approved
        self.problems: list[str] = []
        self.remarks: dict[tuple[str, ...], list[str]] = {}  # by the cell's place

    def settle(self, known: Register, cells_of: Callable[[Register], list[Cell]]) -> list[Cell]:
        """Judge again until no cell rests on a void record."""
        cells = cells_of(known)
        while self._trust and self.check(cells):
            cells = cells_of(known.view(list(map(self.as_it_counts, known.entries))))
        return cells

    def check(self, cells: Sequence[Cell]) -> bool:
        """Tell whether one more record turned out void."""
        from validator.signing.trust import Trust

        trusted = Trust.load(self._trust)  # a wrong file is refused even where there is nothing to check
        before = len(self._void)
        behind = {record for cell in cells if cell.evidence for record in cell.records}
        for record_id in sorted(behind - self._checked):
            self._checked.add(record_id)
            entry = self._register.find(record_id)
            if entry and not entry.event:  # an event only ever counts against a clearance
                self._verify(entry, trusted)
        for cell in cells:
            for record_id in sorted(self._by_the_seal.intersection(cell.records)):
                remark = (
                    f"The key that sealed {record_id} also approved it, which does not count: a person must accept."
                )
                self.remarks.setdefault(cell.place, [remark])
        return len(self._void) > before

    def as_it_counts(self, entry: Entry) -> Entry:
        if entry.record_id not in self._void:
            return entry
        if not entry.approval:
            quiet = {name: one.model_copy(update={"last_good": None}) for name, one in entry.controls.items()}
            return entry.model_copy(update={"controls": quiet}) if entry.record_id in self._unsealed else entry
        statement = entry.approval.statement
        rejections = tuple(one for one in statement.decisions if one.decision == "reject")
        approval = entry.approval.model_copy(
            update={"statement": statement.model_copy(update={"decisions": rejections})}
        )
        return entry.model_copy(update={"approval": approval})

    def _verify(self, entry: Entry, trusted: "Trust") -> None:
        from validator.signing import verify

        folder = self._register.folder(entry)
        if folder is None or not folder.exists():  # a record that is only foreseen has no folder yet
            return
        found = verify(folder, self._trust)
        entered = [one.approval for one in self._register.approvals(entry) if one.approval]
        stated = [one.statement for one in entered if one.role == "Approval"]
        if not found.ok:
            self.problems += [f"The record {entry.record_id} does not verify. {found.problems[0]}"]
            self._unsealed.add(entry.record_id)
        if not found.ok or (stated and (not found.approved or stated != [found.statement])):
            self._void.add(entry.record_id)
        elif stated:
            seal, *people = found.signatures
            by_the_seal = any(one.role == "Approval" and one.made_with(seal.certificate) for one in people)
            if by_the_seal and not all(map(seal.made_with, trusted.certificates)):
                self._void.add(entry.record_id)
                self._by_the_seal.add(entry.record_id)
