"""Adding a person's signature to a report, as a new PDF beside the sealed one."""

import hashlib
import html
import os
from collections.abc import Callable, Sequence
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
from validator.register.cautions import later_records, refuse_slide_ids, report_cautions
from validator.signing.certificates import holder
from validator.signing.decisions import Statement, read_statement
from validator.signing.folder import PDF, approved_name
from validator.signing.keys import SigningKey
from validator.signing.sealed_pdf import APPROVAL, REVIEW, check_pdf
from validator.signing.signature import wait_for
from validator.signing.verification import ONE_KEY, Verification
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
    warn: Callable[[str], object] = lambda caution: None,
) -> Path:
    """Sign a verified report folder with the meaning "review" or "approval", and return the new PDF.

    It takes a `Verification` because an approval of an altered file would itself be valid. `decisions` are as they
    are typed after --decision. `warn` is given each thing that the signer should know.
    """
    folder, field = report.path, FIELDS[meaning]
    if not report.ok or report.record is None:
        raise InputError(folder, "It does not verify, so it cannot be signed.", "Restore the folder as it was sealed.")
    if not folder.is_dir():
        raise InputError(folder, "An approval is added to a report folder, not to a lone PDF.", "Give the folder.")
    for signature in report.signatures:
        if signature.role == field:
            cause = f"Its {meaning} was signed by {signature.signer} on {signature.time:%Y-%m-%d}."
            raise InputError(folder, cause, "A report takes one review and one approval; see --meaning.")
    if decisions and field == REVIEW:
        raise InputError("--decision", "A decision belongs to the approval.", "Give a review only a --comment.")
    statement = read_statement(report.kind.outcomes(report.record), decisions, comment)
    if statement.comment:
        refuse_slide_ids(folder, report.record.report_id, statement.comment)
    for caution in report_cautions(folder, report.results, statement) if report.results else later_records(folder):
        warn(caution)
    if any(person.made_with(key.certificate) for person in report.signatures[1:]):
        warn(ONE_KEY)
    number = len(report.signatures)
    latest = folder / (approved_name(number - 1) if number > 1 else PDF)
    pdf = latest.read_bytes()
    if hashlib.sha256(pdf).hexdigest() != report.pdf_sha256:
        raise InputError(latest, "It changed after it was verified.", "Run the command again.")
    signed = sign_field(pdf, field, key, statement)
    check_pdf(signed)
    return _write_new(folder / approved_name(number), signed)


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


def _write_new(path: Path, content: bytes) -> Path:
    """Creating the file exclusively keeps one of two people who sign at once from replacing the other's."""
    try:
        with path.open("xb") as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            except BaseException:
                path.unlink()
                raise
    except OSError as error:
        fix = "Check the folder's permissions and free space, then run the command again."
        raise InputError(path, f"It cannot be written: {error.strerror}.", fix) from None
    return path
