"""Adding a person's signature to a report, as a new PDF beside the sealed one."""

import hashlib
import html
import os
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
from validator.signing.certificates import holder
from validator.signing.keys import SigningKey
from validator.signing.report_folder import PDF, approved_name
from validator.signing.sealed_pdf import APPROVAL, REVIEW, check_pdf
from validator.signing.signature import wait_for
from validator.signing.verification import Verification

# The white ground covers the words that the report prints in an unsigned field.
_PAGE = """<style>
@page {{ size: {width}pt {height}pt; margin: 0; background: white; border: .75pt solid black }}
body {{ margin: 6pt 8pt; font: {size}pt/1.3 "Noto Sans", "DejaVu Sans", sans-serif; overflow-wrap: anywhere }}
</style><div>Digitally signed by <b>{signer}</b></div><div>at {time}, meaning: {meaning}</div>"""
FONT_SIZES_PT = (11, 9, 7, 5)

FIELDS = {"review": REVIEW, "approval": APPROVAL}
_EDGE_TO_EDGE = SimpleBoxLayoutRule(AxisAlignment.ALIGN_MIN, AxisAlignment.ALIGN_MIN)


def signature_page(signer: str, time: str, meaning: str, width: float, height: float) -> bytes:
    """Return a one-page PDF of this size, with its fonts embedded so that the report stays PDF/A."""
    import weasyprint

    texts = {"signer": html.escape(signer), "time": time, "meaning": meaning}
    for size in FONT_SIZES_PT:
        document = weasyprint.HTML(string=_PAGE.format(width=width, height=height, size=size, **texts)).render()
        if len(document.pages) == 1:
            break
    else:
        raise InputError("--key", "The certificate's name does not fit the signature field.", "Use a shorter one.")
    page = bytes(document.write_pdf())
    if any(font.missing for font in document.fonts.values()):
        fix = "Install a font for its script (on Debian, fonts-noto-core and fonts-noto-cjk)."
        raise InputError("--key", f'No installed font can print the name "{signer}".', fix)
    return page


def approve(report: Verification, key: SigningKey, meaning: str = "approval") -> Path:
    """Sign a verified report folder with the meaning "review" or "approval", and return the new PDF.

    It takes a `Verification` because an approval of an altered file would itself be valid.
    """
    folder, field = report.path, FIELDS[meaning]
    if not report.ok:
        raise InputError(folder, "It does not verify, so it cannot be signed.", "Restore the folder as it was sealed.")
    if not folder.is_dir():
        raise InputError(folder, "An approval is added to a report folder, not to a lone PDF.", "Give the folder.")
    for signature in report.signatures:
        if signature.role == field:
            cause = f"Its {meaning} was signed by {signature.signer} on {signature.time:%Y-%m-%d}."
            raise InputError(folder, cause, "A report takes one review and one approval; see --meaning.")
    number = len(report.signatures)
    latest = folder / (approved_name(number - 1) if number > 1 else PDF)
    pdf = latest.read_bytes()
    if hashlib.sha256(pdf).hexdigest() != report.pdf_sha256:
        raise InputError(latest, "It changed after it was verified.", "Run the command again.")
    signed = sign_field(pdf, field, key)
    check_pdf(signed)
    return _write_new(folder / approved_name(number), signed)


def sign_field(pdf: bytes, field: str, key: SigningKey) -> bytes:
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    _, _, reference = next(iter(enumerate_sig_fields(writer, with_name=field)))
    left, bottom, right, top = map(float, reference.get_object()["/Rect"])
    name, meaning = holder(key.certificate), field.lower()
    metadata = PdfSignatureMetadata(
        field_name=field, name=name, reason=meaning, subfilter=SigSeedSubFilter.PADES, md_algorithm="sha256"
    )
    with key.signer() as signer, NamedTemporaryFile(suffix=".pdf") as page:
        time = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        page.write(signature_page(name, time, meaning, right - left, top - bottom))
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
