"""The one way in which a record of any kind is named, sealed and entered in the register."""

import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from validator.errors import InputError
from validator.preflight import check_out
from validator.register.chain import PRIVATE
from validator.register.store import Register
from validator.report.sheet import Sheet
from validator.results.record import Sealed
from validator.runtime.watch import refuse_changed_inputs
from validator.signing import SigningKey
from validator.signing.folder import HTML, PDF, sealing
from validator.signing.record_kinds import LOCK, REPORT, RecordKind
from validator.signing.sealed_pdf import Boxes
from validator.study.pseudonyms import refuse_identifiers


@dataclass(frozen=True)
class Unsealed:
    kind: RecordKind
    record: Sealed
    files: Mapping[str, bytes] = field(default_factory=dict)  # all but the record's own file
    signature_boxes: Boxes = field(default_factory=dict)

    @classmethod
    def printed(cls, kind: RecordKind, record: Sealed, sheet: Sheet) -> "Unsealed":
        return cls(kind, record, {PDF: sheet.pdf, HTML: sheet.html}, sheet.signature_boxes)


def open_register(out: Path) -> Register:
    """Return the register for a job that names cases. It comes first, before anything could make a new secret."""
    check_out(out)
    register = Register.open(out)
    register.require_secret()
    for folder in register.unverified:
        if (folder / LOCK.file).exists() and not register.find(folder.name):
            cause = "This lock does not verify, and the register holds no copy of what it fixed."
            raise InputError(folder, cause, "Restore the folder as it was written.")
    return register


def new_name(kind: RecordKind) -> tuple[str, datetime]:
    """Return a new record's id and the time of its making."""
    now = datetime.now(UTC).replace(microsecond=0)
    prefix = "" if kind is REPORT else f"{kind.name}-"
    return f"{prefix}{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}", now


def issue(out: Path, key: SigningKey, *records: Unsealed) -> list[Path]:
    """Return the records' folders. None is named until all verify.

    A command that is killed before the entry is written leaves a whole record, which the next one takes in.
    """
    refuse_changed_inputs()
    for one in records:
        refuse_identifiers(out / PRIVATE, one.record.to_json(), one.files.get("profile.yaml", b""))
    folders = [out / one.kind.folder / one.record.report_id for one in records]
    with Register.writing(out) as register, ExitStack() as unnamed:
        for one, folder in zip(records, folders, strict=True):
            files = {**one.files, one.kind.file: one.record.to_json()}
            register.enter(unnamed.enter_context(sealing(folder, files, one.signature_boxes, key)))
    return folders
