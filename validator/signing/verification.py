"""Verifying a report: its integrity, then its signers, then its approval."""

import os
from dataclasses import dataclass
from pathlib import Path

from validator.errors import InputError
from validator.results import Results
from validator.results.record import Sealed, Statement
from validator.signing.checksums import SUMS
from validator.signing.decisions import follows
from validator.signing.folder import PDF, Inspection, inspect_folder, inspect_pdf
from validator.signing.record_kinds import KINDS, REPORT, RecordKind
from validator.signing.sealed_pdf import APPROVAL, SEAL
from validator.signing.signature import Signature
from validator.signing.trust import Paths, Trust
from validator.wording import listed

ONE_KEY = "One key signs both the review and the approval, so they do not show that two people looked."
_GIVE_A_REPORT = "Give a report folder (reports/<run-id> in the output folder) or its PDF."
_OTHER_FILES = {".html", ".json", ".csv", ".yaml", ".p7s", ".zip", ".7z", ".tar", ".gz", ".tgz"}


@dataclass(frozen=True)
class Verification:
    """`ok` is about the record, not the scanners: a report of a failed scanner verifies like any other.

    `notes` state what was not checked or has changed since signing. `record` is the content of a sealed record of
    any `kind`, and `results` that of a validation report; both are None unless `ok`.
    `pdf_sha256` is of the PDF that holds all the `signatures`.
    """

    path: Path
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    signatures: tuple[Signature, ...]
    results: Results | None
    pdf_sha256: str | None
    kind: RecordKind = REPORT
    record: Sealed | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def approved(self) -> bool:
        """Whether it verifies and holds an approval. Where any signer is trusted, the approver must be."""
        return self.ok and _has_approval(self.signatures)

    @property
    def statement(self) -> Statement:
        """The approver's decisions and comment. It is empty unless the approval counts."""
        counted = (one.statement for one in self.signatures if self.approved and one.role == APPROVAL)
        return next(counted, Statement())

    def to_dict(self) -> dict[str, object]:
        record = self.record or self.results
        return {
            "path": str(self.path),
            "ok": self.ok,
            "approved": self.approved,
            "kind": self.kind.name,
            "report_id": record.report_id if record else None,
            "verdict": record.verdict if record else None,
            **self.statement.model_dump(mode="json"),
            "pdf_sha256": self.pdf_sha256,
            "signatures": [signature.to_dict() for signature in self.signatures],
            "problems": list(self.problems),
            "notes": list(self.notes),
        }


def verify(
    path: str | os.PathLike[str],
    trust: Paths = None,
    require_approval: bool = False,
    *,
    sealed_by: Paths = None,
    crls: Paths = None,
) -> Verification:
    """Check the folder of a report or other sealed record, or a lone PDF, offline.

    `trust` holds the certificates of signers or of their authorities. `sealed_by` holds the certificates that alone
    may seal, and `crls` certificate revocation lists. Each is a path or several.
    """
    path = Path(path)
    sealers = Trust.load(sealed_by).certificates
    trusted = Trust.load(trust, crls)
    trusted = Trust(trusted.certificates + sealers, trusted.revoked)
    found = _inspect(path)
    signatures = tuple(map(trusted.applied_to, found.signatures))
    notes = [note for signature in signatures for note in _judge_signer(found, signature, trusted)]
    if signatures:
        seal = signatures[0]
        if sealers and seal.certificate.sha256 not in {certificate.sha256 for certificate in sealers}:
            found.add(SEAL, f"It was made by {seal.signer}, whose certificate is not that of --sealed-by.")
        if require_approval and not _has_approval(signatures):
            found.add(APPROVAL, f"The report is not approved{' by a trusted signer' if trusted.certificates else ''}.")
        for signature in signatures:
            if found.record and not follows(signature.statement, found.kind.outcomes(found.record)):
                found.add(signature.role, "Its decision misstates a scanner, a task or a verdict of this report.")
        notes += _remarks(signatures, found.record)
        if not path.is_dir():
            notes.append("Only this PDF was checked. Any later signature is in a copy named report.approved-N.pdf.")
        if found.additions and found.as_sealed:
            notes.append(
                "No sealed file has changed. File browsers and spreadsheets leave files of their own, often hidden: "
                "move what was added out of the folder, and verify again."
            )
    record = None if found.problems else found.record
    results = record if isinstance(record, Results) else None
    sha256 = found.pdf_hashes[-1] if found.pdf_hashes else None
    return Verification(path, tuple(found.problems), tuple(notes), signatures, results, sha256, found.kind, record)


def _inspect(path: Path) -> Inspection:
    try:
        path.stat()
        _refuse_what_is_no_report(path)
        return inspect_folder(path) if path.is_dir() else inspect_pdf(path)
    except OSError as error:
        raise InputError(path, f"It cannot be read: {error.strerror}.", _GIVE_A_REPORT) from None


def _refuse_what_is_no_report(path: Path) -> None:
    """A wrong path is bad usage. Called damaged or incomplete, it would cast doubt on a record that is intact."""
    if not path.is_dir():
        if path.suffix.lower() in _OTHER_FILES:
            raise InputError(path, "It is neither a folder nor a PDF.", f"{_GIVE_A_REPORT} Unpack an archive first.")
    elif not any((path / name).exists() for name in (PDF, *(kind.file for kind in KINDS.values()))):
        inside = sorted(found.parent for depth in ("*", "*/*") for found in path.glob(f"{depth}/{PDF}"))
        if inside and not (path / SUMS).exists():
            raise InputError(
                path, "It is not a report folder, but holds one or more.", f"Give one, such as {inside[-1]}"
            )


def _has_approval(signatures: tuple[Signature, ...]) -> bool:
    return any(signature.role == APPROVAL and signature.trusted is not False for signature in signatures)


def _judge_signer(found: Inspection, signature: Signature, trust: Trust) -> list[str]:
    """Add the signer's problems to `found`, and return the notes."""
    role, notes = signature.role, []
    if signature.trusted is False and role == SEAL:
        found.add(role, f"It was made by {signature.signer}, whose certificate is outside --trust.")
    elif signature.trusted is False:
        notes.append(f"{role}: The signer is outside --trust, so this signature is unchecked and does not count.")
    if revoked := trust.revocation(signature):
        if signature.time_stamp and signature.time_stamp.trusted and signature.time < revoked:
            notes.append(f"{role}: Its certificate was revoked on {revoked:%Y-%m-%d}, after its trusted time stamp.")
        else:
            found.add(role, f"Its certificate was revoked on {revoked:%Y-%m-%d}, and no trusted time stamp is earlier.")
    if signature.expired:
        expiry = signature.certificate.not_valid_after
        notes.append(f"{role}: Its certificate expired on {expiry:%Y-%m-%d}. It was valid at the time of signing.")
    return notes


def _remarks(signatures: tuple[Signature, ...], record: Sealed | None) -> list[str]:
    seal, *people = signatures
    notes = []
    if seal.trusted is None:
        notes.append(
            "The signer is unchecked: anyone can make a certificate with any name. "
            "Compare the fingerprint with the laboratory's own record, or give its certificate as --trust."
        )
    if record and record.seal.self_issued:
        notes.append("The seal's key was made for this one run. It proves integrity and not identity.")
    if len(people) == 2 and people[0].made_with(people[1].certificate):
        notes.append(ONE_KEY)
    if isinstance(record, Results) and record.applied_corrections:
        corrected = (record.named(name) for name in record.scanners if record.correction_hashes(name))
        notes.append(f"The verdict is on {listed(corrected)}, and does not hold without it.")
    shared = [person.role for person in people if person.fingerprint == seal.fingerprint]
    return notes + [f"{role}: It was made with the seal's own key, not with a person's." for role in shared]
