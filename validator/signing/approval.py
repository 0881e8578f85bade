"""Adding a person's signature to a report, as a new PDF beside the sealed one."""

import hashlib
import html
import os
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile

from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.layout import AxisAlignment, SimpleBoxLayoutRule
from pyhanko.sign import PdfSignatureMetadata, PdfSigner
from pyhanko.sign.fields import SigSeedSubFilter, enumerate_sig_fields
from pyhanko.stamp import StaticStampStyle

from validator.errors import InputError
from validator.results.record import Statement
from validator.signing.certificates import holder
from validator.signing.decisions import read_statement, refuse_silence_on_a_fail
from validator.signing.folder import PDF, approved_name
from validator.signing.keys import SigningKey
from validator.signing.sealed_pdf import APPROVAL, REVIEW, check_pdf
from validator.signing.signature import wait_for
from validator.signing.verification import Verification
from validator.wording import quoted

# The white ground covers the words that release 1.0.0 printed in an unsigned field.
_PAGE = """<style>
@page {{ size: {width}pt {height}pt; margin: 0; background: white; border: .75pt solid black }}
body {{ margin: 5pt 8pt; font: {size}pt/1.3 "Noto Sans", "DejaVu Sans", sans-serif; overflow-wrap: anywhere }}
p {{ margin: .4em 0 0 }}
</style><div>Digitally signed by <b>{signer}</b></div><div>at {time}, meaning: {meaning}</div>{statement}"""
FONT_SIZES_PT = (11, 9, 7, 6, 5)

FIELDS = {"review": REVIEW, "approval": APPROVAL}
_EDGE_TO_EDGE = SimpleBoxLayoutRule(AxisAlignment.ALIGN_MIN, AxisAlignment.ALIGN_MIN)
_SILENT = Statement()


def signature_page(
    signer: str, time: str, meaning: str, width: float, height: float, statement: Statement = _SILENT
) -> bytes:
    """Return a one-page PDF of this size, with its fonts embedded so that the report stays PDF/A."""
    import weasyprint

    texts = {"signer": html.escape(signer), "time": time, "meaning": meaning, "statement": _in_html(statement)}
    source = "--comment" if statement.comment else "--decision" if statement.decisions else "--key"
    for size in FONT_SIZES_PT:
        document = weasyprint.HTML(string=_PAGE.format(width=width, height=height, size=size, **texts)).render()
        if len(document.pages) == 1:
            break
    else:
        cause = "The signer's name, with any decisions and comment, does not fit this report's signature field."
        raise InputError(source, cause, "Shorten it.")
    page = bytes(document.write_pdf())
    if missing := sorted({chr(code) for font in document.fonts.values() for code in font.missing}):
        fix = "Install a font for its script (on Debian, fonts-noto-core and fonts-noto-cjk)."
        raise InputError("--key" if missing[0] in signer else source, f"No installed font has {quoted(missing)}.", fix)
    return page


def _in_html(statement: Statement) -> str:
    lines = {
        title: "; ".join(f"{one.subject} ({one.standing})" for one in statement.decisions if one.decision == word)
        for word, title in (("accept", "Accepted"), ("reject", "Rejected"))
    }
    lines["Comment"] = statement.comment or ""
    return "".join(f"<p><b>{title}:</b> {html.escape(text)}</p>" for title, text in lines.items() if text)


def approve(
    report: Verification,
    key: SigningKey,
    meaning: str = "approval",
    decisions: Sequence[str] = (),
    comment: str | None = None,
    scratch: Path | None = None,
) -> Path:
    """Sign a verified report folder with the meaning "review" or "approval", and return the new PDF.

    It takes a `Verification` because an approval of an altered file would itself be valid. `decisions` are as they
    are typed after --decision. `scratch` is a folder of the same disk, if the one above the record is not to be used.
    """
    folder, field = report.path, FIELDS[meaning]
    if not report.ok or report.record is None:
        raise InputError(folder, "It does not verify, so it cannot be signed.", "Restore the folder as it was sealed.")
    if not folder.is_dir():
        raise InputError(folder, "An approval is added to a report folder, not to a lone PDF.", "Give the folder.")
    if not report.pdf_sha256:
        raise InputError(folder, "It has no PDF, so there is no page to sign.", "Lock the study again.")
    for signature in report.signatures:
        if signature.role == field:
            cause = f"Its {meaning} was signed by {signature.signer} on {signature.time:%Y-%m-%d}."
            raise InputError(folder, cause, "A report takes one review and one approval; see --meaning.")
    if decisions and field == REVIEW:
        raise InputError("--decision", "A decision belongs to the approval.", "Give a review only a --comment.")
    statement = read_statement(report.kind.outcomes(report.record), decisions, comment)
    if report.results:
        refuse_silence_on_a_fail(report.results, statement)
    number = len(report.signatures)
    latest = folder / (approved_name(number - 1) if number > 1 else PDF)
    pdf = latest.read_bytes()
    if hashlib.sha256(pdf).hexdigest() != report.pdf_sha256:
        raise InputError(latest, "It changed after it was verified.", "Run the command again.")
    signed = sign_field(pdf, field, key, statement)
    check_pdf(signed)
    return _write_new(folder / approved_name(number), signed, scratch or folder.resolve().parent)


def sign_field(pdf: bytes, field: str, key: SigningKey, statement: Statement = _SILENT) -> bytes:
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    _, _, reference = next(iter(enumerate_sig_fields(writer, with_name=field)))
    left, bottom, right, top = map(float, reference.get_object()["/Rect"])
    name, meaning = holder(key.certificate), field.lower()
    reason = statement.as_reason(meaning)
    metadata = PdfSignatureMetadata(
        field_name=field, name=name, reason=reason, subfilter=SigSeedSubFilter.PADES, md_algorithm="sha256"
    )
    with key.signer() as signer, NamedTemporaryFile(suffix=".pdf") as page:
        time = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        page.write(signature_page(name, time, meaning, right - left, top - bottom, statement))
        page.flush()
        style = StaticStampStyle.from_pdf_file(page.name, border_width=0, background_layout=_EDGE_TO_EDGE)
        signing = PdfSigner(metadata, signer, timestamper=key.stamper, stamp_style=style)
        return bytes(wait_for(signing.async_sign_pdf(writer, existing_fields_only=True)).getvalue())


def _write_new(path: Path, content: bytes, scratch: Path) -> Path:
    """A link appears whole, and keeps one of two people who sign at once from replacing the other's file."""
    whole = scratch / f".{uuid.uuid4().hex}.partial"
    try:
        with whole.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.link(whole, path)
    except OSError as error:
        fix = "Check the free space, and the permissions of this folder and the one above it. Then try again."
        raise InputError(path, f"It cannot be written: {error.strerror}.", fix) from None
    finally:
        whole.unlink(missing_ok=True)
    return path
