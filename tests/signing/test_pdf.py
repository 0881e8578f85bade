"""A lone PDF, and what can be done to a PDF that leaves its seal intact."""

from io import BytesIO

import pytest
from pyhanko.pdf_utils import generic
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.pdf_utils.writer import PageObject
from pyhanko.sign import PdfSignatureMetadata, sign_pdf
from pyhanko.sign.fields import SigFieldSpec, enumerate_sig_fields
from pyhanko.sign.validation import validate_pdf_signature
from pyhanko_certvalidator import ValidationContext
from pypdf import PdfWriter

from tests.signing.reports import BOXES, flipped, one_page_pdf, refused, run, sign_checksums
from validator.signing import load_key, verify
from validator.signing.approval import sign_field
from validator.signing.certificates import read_certificates
from validator.signing.sealed_pdf import only_signs, seal_pdf


def add_page(writer):
    writer.insert_page(PageObject(writer.add_object(generic.StreamObject(stream_data=b"")), (0, 0, 595, 842)))


def add_annotation(writer):
    note = {
        "/Type": generic.NameObject("/Annot"),
        "/Subtype": generic.NameObject("/FreeText"),
        "/Rect": generic.ArrayObject(map(generic.NumberObject, (0, 0, 500, 800))),
        "/Contents": generic.TextStringObject("PASS"),
    }
    page, _ = writer.find_page_for_modification(0)
    writer.register_annotation(page, writer.add_object(generic.DictionaryObject(note)))


def replace_results(writer):
    stream = writer.root["/Names"]["/EmbeddedFiles"]["/Names"][1]["/EF"].raw_get("/F")
    writer.objects[stream.generation, stream.idnum] = generic.StreamObject(stream_data=b"{}")


def change_title(writer):
    writer.set_info(generic.DictionaryObject({"/Title": generic.TextStringObject("PASS")}))


def field(writer, name):
    _, _, reference = next(enumerate_sig_fields(writer, with_name=name))
    writer.mark_update(reference)
    return reference.get_object()


def enlarge_field(writer):
    field(writer, "Approval")["/Rect"] = generic.ArrayObject(map(generic.NumberObject, (0, 0, 595, 842)))


def draw_in_the_other_field(writer):
    drawing = writer.add_object(generic.StreamObject(stream_data=b"0 0 200 50 re f"))
    field(writer, "Review")["/AP"] = generic.DictionaryObject({"/N": drawing})


def add_script(writer):
    writer.root["/OpenAction"] = generic.DictionaryObject({"/S": generic.NameObject("/JavaScript")})
    writer.update_root()


def replace_catalogue(writer):
    writer.trailer["/Root"] = writer._root = writer.add_object(generic.DictionaryObject(writer.root))


CHANGES = [add_page, add_annotation, replace_results, change_title]
SUBTLE_CHANGES = [enlarge_field, draw_in_the_other_field, add_script, replace_catalogue]


def updated(pdf, change):
    writer, output = IncrementalPdfFileWriter(BytesIO(pdf)), BytesIO()
    change(writer)
    writer.write(output)
    return output.getvalue()


@pytest.fixture
def pdf(sealed_original):
    return (sealed_original / "report.pdf").read_bytes()


@pytest.fixture
def lone(tmp_path):
    def write(content):
        (tmp_path / "lone.pdf").write_bytes(content)
        return tmp_path / "lone.pdf"

    return write


def test_a_lone_pdf_verifies_and_gives_its_results(pdf, lone, authority):
    verification = verify(lone(pdf), trust=authority.cert)
    assert (verification.ok, verification.results.verdict, verification.signatures[0].trusted) == (True, "fail", True)


@pytest.mark.parametrize("change", CHANGES)
def test_an_update_after_sealing(pdf, lone, change):
    path = lone(updated(pdf, change))
    assert run("verify", path) == 5
    assert refused(path, "added to it after its last signature")


@pytest.mark.parametrize("change", CHANGES)
def test_an_update_hidden_under_a_true_approval(pdf, lone, director, change):
    assert refused(lone(sign_field(updated(pdf, change), "Approval", load_key(director.folder))), "added or changed")


@pytest.mark.parametrize("change", CHANGES + SUBTLE_CHANGES)
def test_an_update_made_in_one_step_with_an_approval(pdf, lone, director, change):
    writer = IncrementalPdfFileWriter(BytesIO(pdf))
    change(writer)
    with load_key(director.folder).signer() as signer:
        signed = sign_pdf(writer, PdfSignatureMetadata(field_name="Approval"), signer)
    assert refused(lone(signed.getvalue()), "added or changed")


def test_an_object_deleted_by_an_appended_table(pdf):
    reader = PdfFileReader(BytesIO(pdf))
    page, trailer = reader.root["/Pages"]["/Kids"].raw_get(0).idnum, reader.trailer
    table = (
        b"\nxref\n%d 1\n0000000000 00001 f \ntrailer\n<< /Size %d /Prev %d /Root %d 0 R >>\nstartxref\n%d\n%%%%EOF\n"
    )
    values = (page, trailer["/Size"], reader.last_startxref, reader.root_ref.idnum, len(pdf) + 1)
    emptied = PdfFileReader(BytesIO(pdf + table % values))
    assert not only_signs(emptied, emptied.xrefs.total_revisions - 1, "Approval")


def test_pyhanko_s_own_analysis_agrees_that_approvals_only_fill_fields(approved, authority):
    context = ValidationContext(trust_roots=read_certificates(authority.cert), allow_fetching=False)
    signatures = PdfFileReader(BytesIO((approved / "report.approved-2.pdf").read_bytes())).embedded_signatures
    statuses = [validate_pdf_signature(signature, context) for signature in signatures]
    assert [(status.bottom_line, status.docmdp_ok) for status in statuses] == [(True, True)] * 3


def test_an_appended_page_with_the_checksums_signed_again(sealed, pdf, laboratory):
    (sealed / "report.pdf").write_bytes(updated(pdf, add_page))
    assert run("verify", sign_checksums(sealed, load_key(laboratory.folder))) == 5


@pytest.mark.parametrize("box", [None, (0, 0, 500, 800)], ids=["invisible", "visible"])
def test_a_signature_in_a_new_field(pdf, lone, director, box):
    with load_key(director.folder).signer() as signer:
        field, metadata = SigFieldSpec("Other", box=box), PdfSignatureMetadata(field_name="Other")
        signed = sign_pdf(IncrementalPdfFileWriter(BytesIO(pdf)), metadata, signer, new_field_spec=field)
    assert refused(lone(signed.getvalue()), "signature fields other than")


def test_a_changed_byte_anywhere(pdf, lone):
    gap = pdf.index(b"/Contents <") + len(b"/Contents ")
    padding = pdf.index(b">", gap) - 1
    for position in [0, 200, len(pdf) // 2, gap, gap + 9, gap + 400, padding, len(pdf) - 1]:
        assert refused(lone(flipped(pdf, position))), position


def test_bytes_added_or_cut(pdf, lone):
    for content in (pdf + b"\n", pdf[:-1], pdf[: len(pdf) // 2], b"\n" + pdf):
        assert refused(lone(content))


def test_a_copy_saved_by_another_program(pdf, lone):
    output = BytesIO()
    PdfWriter(clone_from=BytesIO(pdf)).write(output)
    assert refused(lone(output.getvalue()))


def test_an_unsealed_pdf(lone):
    assert refused(lone(one_page_pdf({})), "It has no seal")


def test_a_signature_that_does_not_certify_is_no_seal(lone):
    with load_key(None).signer() as signer:
        writer = IncrementalPdfFileWriter(BytesIO(one_page_pdf({})))
        signed = sign_pdf(writer, PdfSignatureMetadata(field_name="Seal"), signer)
    assert refused(lone(signed.getvalue()), "not a report's seal")


def test_a_sealed_pdf_with_no_results_inside(lone):
    assert refused(lone(seal_pdf(one_page_pdf({}), BOXES, load_key(None))), "no results.json inside")


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"%PDF-1.7\n%%EOF", b"%PDF-1.7\nstartxref\n0\n%%EOF", bytes(5000)], ids=len
)
def test_garbage_gets_a_message(lone, content, capsys):
    assert run("verify", lone(content)) == 5
    assert capsys.readouterr().err == "error: lone.pdf: It is damaged, or is not a PDF.\n"
