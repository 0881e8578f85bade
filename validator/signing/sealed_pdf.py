"""The PDF's seal: applying it, and checking it with every approval that follows.

A seal stays intact whatever is appended to the file, so each later revision is compared with the one before. pyHanko's
own comparison allows more (a new title, for one) and lists every path to every object, which on a report whose pages
share their resources takes many seconds. This one reads only the objects that the revision rewrites.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any

from asn1crypto import parser
from pyhanko.pdf_utils.generic import DictionaryObject, Reference
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign import PdfSignatureMetadata, PdfSigner
from pyhanko.sign.fields import MDPPerm, SigFieldSpec, SigSeedSubFilter, append_signature_field, enumerate_sig_fields
from pyhanko.sign.validation import EmbeddedPdfSignature, SignatureCoverageLevel

from validator.results.record import Statement
from validator.signing.keys import SigningKey
from validator.signing.signature import DAMAGED, NotVerified, Signature, check_detached, unreadable_as, wait_for

SEAL, REVIEW, APPROVAL = "Seal", "Review", "Approval"
Boxes = Mapping[str, tuple[int, tuple[float, float, float, float]]]


def only_signs(reader: PdfFileReader, revision: int, field: str) -> bool:
    """New objects are harmless, since the keys that may change are the only way to reach them."""
    before, after = reader.trailer.flatten(revision - 1), reader.trailer.flatten(revision)
    if not _same_but(before, after, {"/Size", "/Prev", "/ID"}) or reader.xrefs.hybrid_xrefs_present:
        return False
    catalogue = reader.get_object(before.raw_get("/Root").reference, revision=revision - 1)
    _, _, widget = next(iter(enumerate_sig_fields(reader, with_name=field)))
    changeable = {
        widget.reference: {"/V", "/AP"},
        **_references(before, {"/Root": {"/Extensions", "/Version"}, "/Info": {"/ModDate", "/Producer"}}),
        **_references(catalogue, {"/AcroForm": {"/SigFlags"}, "/Metadata": {"/Length", "/Filter"}}),
    }
    rewritten = [item for item in reader.xrefs.explicit_refs_in_revision(revision) if item.idnum < before["/Size"]]

    def kept(item: Reference) -> bool:
        was, now = (reader.get_object(item, revision=at) for at in (revision - 1, revision))
        return _same_but(was, now, changeable[item])

    return after["/Size"] >= before["/Size"] and all(item in changeable and kept(item) for item in rewritten)


def _references(parent: DictionaryObject, keys: dict[str, set[str]]) -> dict[Reference, set[str]]:
    return {parent.raw_get(name).reference: changeable for name, changeable in keys.items() if name in parent}


def _same_but(before: Any, after: Any, keys: set[str]) -> bool:
    """A reference counts as its number. What it points to is compared if, and only if, that was rewritten."""
    kept = [{key: item.raw_get(key) for key in item if key not in keys} for item in (before, after)]
    return type(before) is type(after) and kept[0] == kept[1]


@dataclass(frozen=True)
class SealedPdf:
    """The first signature is the seal."""

    signatures: tuple[Signature, ...]
    sha256: str
    attachments: dict[str, bytes]


def seal_pdf(pdf: bytes, boxes: Boxes, key: SigningKey) -> bytes:
    """Reserve the two fields that people sign, since a field added later would break the seal, and certify."""
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    for name in (REVIEW, APPROVAL):
        page, (left, bottom, right, top) = boxes[name]
        box = (round(left), round(bottom), round(right), round(top))
        append_signature_field(writer, SigFieldSpec(name, on_page=page, box=box, readable_field_name=name))
    metadata = PdfSignatureMetadata(
        field_name=SEAL,
        certify=True,
        docmdp_permissions=MDPPerm.FILL_FORMS,
        subfilter=SigSeedSubFilter.PADES,
        md_algorithm="sha256",
    )
    with key.signer() as signer:
        sealed = wait_for(PdfSigner(metadata, signer, timestamper=key.stamper).async_sign_pdf(writer))
    return bytes(sealed.getvalue())


def check_pdf(pdf: bytes) -> SealedPdf:
    """Return what the PDF holds, or raise NotVerified unless it is the sealed file plus approvals and nothing else."""
    with unreadable_as("It is damaged, or is not a PDF."):
        reader = PdfFileReader(BytesIO(pdf))
        embedded = reader.embedded_signatures
        _check_fields(reader, embedded)
        signatures = tuple(_check_signature(pdf, signature) for signature in embedded)
        if embedded[-1].byte_range[2] + embedded[-1].byte_range[3] != len(pdf):
            raise NotVerified("Something was added to it after its last signature.")
        _check_revisions(reader, embedded)
        return SealedPdf(signatures, hashlib.sha256(pdf).hexdigest(), _attachments(reader))


def _check_fields(reader: PdfFileReader, embedded: list[EmbeddedPdfSignature]) -> None:
    if not embedded:
        raise NotVerified("It has no seal.")
    if embedded[0].field_name != SEAL or embedded[0].docmdp_level != MDPPerm.FILL_FORMS:
        raise NotVerified("Its first signature is not a report's seal.")
    if sorted(name for name, _, _ in enumerate_sig_fields(reader)) != sorted((SEAL, REVIEW, APPROVAL)):
        raise NotVerified("It has signature fields other than the seal, the review and the approval.")


def _check_signature(pdf: bytes, signature: EmbeddedPdfSignature) -> Signature:
    start, gap_start, gap_end, rest = map(int, signature.byte_range)
    encoded = signature.pkcs7_content[: parser.peek(signature.pkcs7_content)]
    # The gap holds the signature itself, so no signature covers it. It may hold that and zeros, nothing more.
    expected = b"<" + encoded.hex().encode().ljust(gap_end - gap_start - 2, b"0") + b">"
    if start != 0 or pdf[gap_start:gap_end] not in {expected, expected.upper()}:
        raise NotVerified(DAMAGED)
    covered = pdf[:gap_start] + pdf[gap_end : gap_end + rest]
    checked = check_detached(encoded, covered, signature.field_name, signature.self_reported_timestamp)
    with unreadable_as("It holds a decision that this release does not read."):
        return replace(checked, statement=Statement.from_reason(str(signature.sig_object.get("/Reason", ""))))


def _check_revisions(reader: PdfFileReader, embedded: list[EmbeddedPdfSignature]) -> None:
    """After the seal there is one revision for each signature, which covers all of it."""
    revisions = range(embedded[0].signed_revision, reader.xrefs.total_revisions)
    only_signed = (
        [signature.signed_revision for signature in embedded] == list(revisions)
        and all(item.evaluate_signature_coverage() >= SignatureCoverageLevel.ENTIRE_REVISION for item in embedded)
        and all(only_signs(reader, item.signed_revision, item.field_name) for item in embedded[1:])
    )
    if not only_signed:
        raise NotVerified("A page, an annotation or other content was added or changed after it was sealed.")


def _attachments(reader: PdfFileReader) -> dict[str, bytes]:
    names = reader.root["/Names"] if "/Names" in reader.root else {}  # noqa: SIM401 - only indexing follows references
    entries = names["/EmbeddedFiles"]["/Names"] if "/EmbeddedFiles" in names else []
    return {str(entries[at]): bytes(entries[at + 1]["/EF"]["/F"].data) for at in range(0, len(entries), 2)}
