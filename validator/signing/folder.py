"""The integrity of a sealed record's folder or lone PDF, whoever signed it. A new folder is kept only if it passes."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from pydantic import TypeAdapter

from validator.results.record import Sealed
from validator.signing.certificates import printable
from validator.signing.checksums import (
    SUMS,
    SUMS_SIGNATURE,
    folder_written_whole,
    read_checksums,
    read_listed,
    read_whole,
    with_checksums,
)
from validator.signing.keys import SigningKey
from validator.signing.record_kinds import REPORT, RecordKind, kind_holding
from validator.signing.sealed_pdf import Boxes, SealedPdf, check_pdf, seal_pdf
from validator.signing.signature import NotVerified, Signature, unreadable_as

PDF, HTML = "report.pdf", "report.html"
_APPROVED = re.compile(r"report\.approved-([1-9][0-9]{0,5})\.pdf")


@contextmanager
def sealing(folder: Path, files: Mapping[str, bytes], boxes: Boxes, key: SigningKey) -> Iterator["Inspection"]:
    """Seal the files and verify them. The folder gets its name only once the block has ended without an error."""
    sealed = dict(files)
    if PDF in files:
        sealed[PDF] = seal_pdf(files[PDF], boxes, key)
    # The time stamp is on the PDF, if there is one. Parts of a stamp are unsigned, and there the checksums cover them.
    with folder_written_whole(folder, with_checksums(sealed, key, time_stamp=PDF not in files)) as scratch:
        found = inspect_folder(scratch)
        if found.problems:
            raise RuntimeError(f"The new record does not verify, so it was not kept. {' '.join(found.problems)}")
        yield found


def approved_name(number: int) -> str:
    return f"report.approved-{number}.pdf"


@dataclass
class Inspection:
    """What has been found so far. A check that fails adds a problem, and those that do not depend on it go on."""

    problems: list[str] = field(default_factory=list)
    additions: int = 0  # how many of the problems are things put beside the sealed files
    seal: str = ""  # the SHA-256 of its checksums, by which the register knows it
    signature: str = ""  # the SHA-256 of the signature over them
    signatures: tuple[Signature, ...] = ()
    pdf_hashes: list[str] = field(default_factory=list)  # of the sealed PDF, and of each that adds a signature
    kind: RecordKind = REPORT
    record: Sealed | None = None

    @property
    def as_sealed(self) -> bool:
        """No sealed file has changed, whatever was put beside them."""
        return len(self.problems) == self.additions

    def add(self, name: str, sentence: str) -> None:
        self.problems.append(printable(f"{name}: {sentence}"))

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        try:
            yield
        except NotVerified as error:
            self.add(name, str(error))


def inspect_pdf(path: Path) -> Inspection:
    found = Inspection()
    with found.checking(path.name):
        pdf = check_pdf(read_whole(path))
        found.kind = kind_holding(pdf.attachments)
        _inspect_contents(found, pdf)
        if numbered := _APPROVED.fullmatch(path.name):
            _check_count(pdf, int(numbered[1]))
    return found


def inspect_folder(folder: Path) -> Inspection:
    found = Inspection()
    names = _plain_files(found, folder)
    digests: dict[str, str] = {}
    signature = None
    if {SUMS, SUMS_SIGNATURE} <= names:
        with found.checking(f"{SUMS} with {SUMS_SIGNATURE}"):
            digests, signature = read_checksums(folder)
            found.seal = hashlib.sha256(read_whole(folder / SUMS)).hexdigest()
            found.signature = hashlib.sha256(read_whole(folder / SUMS_SIGNATURE)).hexdigest()
    kind = found.kind = kind_holding(digests or names)
    printed = {PDF, HTML} if kind.printed or PDF in digests else set()
    for name in sorted({*printed, kind.file, *kind.embedded, *kind.others, SUMS, SUMS_SIGNATURE, *digests} - names):
        found.add(name, "It is missing.")
    if signature is None:
        return found

    approved = sorted(int(match[1]) for name in names if printed and (match := _APPROVED.fullmatch(name)))
    for name in sorted(names - digests.keys() - {SUMS, SUMS_SIGNATURE, *map(approved_name, approved)}):
        found.add(name, "It was added after the folder was sealed.")
        found.additions += 1
    files = {}
    for name in sorted(names & digests.keys()):
        with found.checking(name):
            files[name] = read_listed(folder, name, digests)
    if PDF in files:
        with found.checking(PDF):
            _inspect_sealed(found, files, signature)
            _inspect_approved(found, folder, files[PDF], approved)
    elif not printed and kind.file in files:
        found.signatures = (signature,)
        _inspect_record(found, files)
    return found


def _plain_files(found: Inspection, folder: Path) -> set[str]:
    """What a link points to can change while the folder does not, and nothing in a sub-folder is sealed."""
    entries = sorted(folder.iterdir())
    plain = {entry.name for entry in entries if entry.is_file() and not entry.is_symlink()}
    for entry in entries:
        if entry.name not in plain:
            found.add(entry.name, "It is a folder, a link or a device. A report folder holds only plain files.")
            found.additions += 1
    return plain


def _inspect_sealed(found: Inspection, files: dict[str, bytes], checksums: Signature) -> None:
    pdf = check_pdf(files[PDF])
    _check_count(pdf, 0)
    _inspect_contents(found, pdf)
    for name in (found.kind.file, *found.kind.embedded):
        if name in files and files[name] != pdf.attachments[name]:
            found.add(name, f"It differs from the copy inside {PDF}, so the two are not from the same run.")
    # The checksums' signature is in no checksum. Holding it to the seal's certificates leaves no byte of it free.
    if _certificates(checksums) != _certificates(pdf.signatures[0]) or checksums.time_stamp:
        found.add(SUMS_SIGNATURE, f"It was not made with the certificate that sealed {PDF}.")


def _certificates(signature: Signature) -> list[bytes]:
    return [signature.certificate.dump(), *sorted(certificate.dump() for certificate in signature.chain)]


def _inspect_contents(found: Inspection, pdf: SealedPdf) -> None:
    found.signatures, found.pdf_hashes = pdf.signatures, [pdf.sha256]
    if missing := [name for name in (found.kind.file, *found.kind.embedded) if name not in pdf.attachments]:
        raise NotVerified(f"It has no {missing[0]} inside.")
    _inspect_record(found, pdf.attachments)


def _inspect_record(found: Inspection, files: Mapping[str, bytes]) -> None:
    kind, seal = found.kind, found.signatures[0]
    with found.checking(kind.file):
        record = found.record = _read_record(files[kind.file], kind)
        if record.seal.fingerprint != seal.fingerprint or record.seal.time_stamped != bool(seal.time_stamp):
            found.add(kind.file, "It names another seal than the one on it, so the record was sealed again.")
        for name, check in kind.embedded.items():
            with found.checking(name):
                check(files[name], record)
        kind.derive(record)


def _inspect_approved(found: Inspection, folder: Path, sealed: bytes, numbers: list[int]) -> None:
    previous = sealed
    for expected, number in enumerate(numbers, 1):
        if number != expected:
            found.add(approved_name(expected), f"It is missing, although {approved_name(number)} is there.")
            return
        with found.checking(approved_name(number)):
            content = read_whole(folder / approved_name(number))
            if not content.startswith(previous):
                raise NotVerified(f"It does not extend {approved_name(number - 1) if number > 1 else PDF}.")
            pdf = check_pdf(content)
            _check_count(pdf, number)
            found.signatures, previous = pdf.signatures, content
            found.pdf_hashes.append(pdf.sha256)


def _check_count(pdf: SealedPdf, expected: int) -> None:
    count = len(pdf.signatures) - 1
    if count != expected:
        raise NotVerified(
            f"It should hold {expected} signature{'s' * (expected != 1)} after the seal, and holds {count}."
        )


def _read_record(content: bytes, kind: RecordKind) -> Sealed:
    with unreadable_as("It is not a results file that this release reads. If a later one wrote it, verify with that."):
        json.loads(content, object_pairs_hook=_refuse_repeated_keys)
        return cast(Sealed, TypeAdapter(kind.model).validate_json(content))


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise NotVerified("It gives a key twice, so two programs could read two different results from it.")
