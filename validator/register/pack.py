"""An assessor's pack: the status page, the register and every record, under one signed list of checksums."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from validator.errors import InputError
from validator.register.chain import FOLDER, PRIVATE
from validator.register.grid import grid_of
from validator.register.shelves import file_hash, listed_files
from validator.register.status_page import PAGE
from validator.register.store import Register
from validator.results.status import Grid
from validator.signing import Signature, SigningKey, Verification, verify
from validator.signing.certificates import printable
from validator.signing.checksums import read_whole
from validator.signing.keys import ONE_TIME_NAME
from validator.signing.signature import NotVerified, check_detached
from validator.signing.trust import Trust

LIST, SIGNATURE, GRID = "pack.json", "pack.json.p7s", "status.json"
_HASHES = TypeAdapter(dict[str, str])


def is_pack(folder: Path) -> bool:
    """The output folder itself has a page and a register too, and neither of these."""
    return any((folder / name).exists() for name in (LIST, SIGNATURE))


def write_pack(register: Register, grid: Grid, page: bytes, folder: Path, key: SigningKey) -> None:
    """It has every record, whatever the day of the grid: one that was left out would look lost."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(folder, "It exists, and a pack replaces nothing.", "Name a new or empty folder.")
    scratch = folder.resolve().with_name(f".{uuid.uuid4().hex}.partial")
    try:
        (scratch / FOLDER).mkdir(parents=True)
        for source in _shared_files(register):
            target = scratch / source.relative_to(register.out)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        (scratch / PAGE).write_bytes(page)
        (scratch / GRID).write_text(grid.model_dump_json(indent=1), encoding="utf-8")
        listing = _HASHES.dump_json(_hashes(scratch), indent=1)
        (scratch / LIST).write_bytes(listing)
        (scratch / SIGNATURE).write_bytes(key.sign(listing, time_stamp=True))
        scratch.rename(folder.resolve())
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _shared_files(register: Register) -> Iterator[Path]:
    """Only what was sealed is taken, so a file that somebody put beside it cannot leave the laboratory."""
    yield from register.entry_files()
    for entry in register.entries:
        place = register.folder(entry)
        if place and entry.approval:
            yield place / entry.approval.file
        elif place:
            yield from listed_files(place)


def _hashes(folder: Path) -> dict[str, str]:
    """A link has none, since what it points to can change."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            if path.is_symlink() or not path.is_dir():
                plain = path.is_file() and not path.is_symlink()
                found[path.relative_to(folder).as_posix()] = file_hash(path.parent, path.name) if plain else ""
    return {name: found[name] for name in sorted(found.keys() - {LIST, SIGNATURE})}


@dataclass
class PackVerification:
    path: Path
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seal: Signature | None = None
    records: list[Verification] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, object]:
        return {
            "path": str(self.path),
            "ok": self.ok,
            "kind": "pack",
            "signatures": [self.seal.to_dict()] if self.seal else [],
            "records": [record.to_dict() for record in self.records],
            "problems": self.problems,
            "notes": self.notes,
        }


def verify_pack(
    folder: Path,
    trust: Sequence[Path] = (),
    require_approval: bool = False,
    sealed_by: Sequence[Path] = (),
    crls: Sequence[Path] = (),
) -> PackVerification:
    """Check the list of files, then each record, and then that the records bear out each cell that is cleared."""
    found = PackVerification(folder)
    try:
        _check_files(found)
    except NotVerified as error:
        found.problems.append(f"{LIST} with {SIGNATURE}: {error}")
    _check_sealer(found, Trust.load([*trust, *sealed_by], crls), Trust.load(sealed_by))

    register = Register(folder)
    try:
        shown = Grid.model_validate_json(read_whole(folder / GRID))
    except (NotVerified, ValidationError):
        found.problems.append(f"{GRID}: It is missing, or this release cannot read it.")
        return found
    evidence = {cell.evidence for cell in shown.cells}
    for entry in register.entries:
        place = register.folder(entry)
        if place and not entry.approval:
            needs_approval = require_approval and entry.record_id in evidence
            one = verify(place, trust, needs_approval, sealed_by=sealed_by, crls=crls)
            if entry.event and not one.ok and not sealed_by and verify(place, crls=crls).ok:
                found.notes.append(f"{entry.record_id}: Its seal is outside --trust. An event can clear nothing.")
                one = verify(place, crls=crls)
            found.records.append(one)
            found.problems += [f"{entry.record_id}: {problem}" for problem in one.problems]

    derived = grid_of(register, shown.on, [*trust, *sealed_by] if trust else ())
    found.problems += derived.problems
    found.notes += [f"{loss} The laboratory has recorded its loss." for loss in derived.lost]
    cleared = {cell.place for cell in derived.cells if cell.status == "cleared"}
    for cell in shown.cells:
        if cell.status == "cleared" and cell.place not in cleared:
            found.problems.append(printable(f"{PAGE}: The records do not clear {cell.title}."))
    return found


def _check_files(found: PackVerification) -> None:
    listing = read_whole(found.path / LIST)
    found.seal = check_detached(read_whole(found.path / SIGNATURE), listing, "Seal")
    try:
        listed, there = _HASHES.validate_json(listing), _hashes(found.path)
    except ValidationError:
        raise NotVerified("It is not a list of checksums.") from None
    for name in sorted(listed.keys() | there.keys()):
        if name not in there:
            found.problems.append(printable(f"{name}: It is missing."))
        elif name not in listed or name.startswith(f"{PRIVATE}/"):
            found.problems.append(printable(f"{name}: It was added after the pack was sealed."))
        elif listed[name] != there[name]:
            found.problems.append(printable(f"{name}: It was changed after the pack was sealed."))


def _check_sealer(found: PackVerification, trusted: Trust, sealers: Trust) -> None:
    if found.seal is None:
        return
    seal = found.seal = trusted.applied_to(found.seal)
    only = {certificate.sha256 for certificate in sealers.certificates}
    if only and seal.certificate.sha256 not in only:
        found.problems.append(f"Seal: It was made by {seal.signer}, whose certificate is not that of --sealed-by.")
    elif seal.signer == ONE_TIME_NAME:
        found.notes.append("The pack's own key was made for this one pack. It proves integrity and not identity.")
    elif seal.trusted is False or trusted.revocation(seal):
        found.problems.append(f"Seal: It was made by {seal.signer}, whose certificate is revoked or outside --trust.")
    if seal.trusted is None:
        found.notes.append(
            "The signers are unchecked. Give the laboratory's and the director's certificates as --trust."
        )
