import builtins
import io
import re
import shutil
import subprocess

import pytest
from pypdf import PdfReader

from tests.report.build import CREATED
from tests.report.conftest import HOSTILE
from validator.errors import InputError
from validator.report import check_renderer, render
from validator.report.pdf import Printer


@pytest.fixture(scope="module")
def rendered(full):
    return render(full, attachments={"results.json": full.to_json(), "profile.yaml": b"name: x\n"})


@pytest.fixture(scope="module")
def rendered_hostile(hostile):
    return render(hostile, attachments={}, paper="Letter")


def texts(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def test_every_page_has_the_id_its_number_and_the_word_generated(full, rendered):
    pages = texts(rendered.pdf)
    for number, text in enumerate(pages, 1):
        assert full.report_id in text
        assert f"Page {number} of {len(pages)}" in text
        assert "Generated data" in text
    assert "GT450 fails." in pages[0]
    assert "signature page" in pages[0]
    assert "End of report" in pages[-1]


def test_it_is_an_a4_archive_with_its_attachments(full, rendered):
    reader = PdfReader(io.BytesIO(rendered.pdf))
    assert [round(float(side)) for side in reader.pages[0].mediabox[2:]] == [595, 842]
    assert dict(reader.attachments) == {"results.json": [full.to_json()], "profile.yaml": [b"name: x\n"]}
    assert re.search(rb'part="3".*conformance="B"', reader.root_object["/Metadata"].get_data(), re.DOTALL)
    assert reader.metadata.creation_date == CREATED
    objects = [one.get_object() for one in reader.pages[0]["/Resources"]["/XObject"].values()]
    assert {one["/Interpolate"].value for one in objects if one["/Subtype"] == "/Image"} == {False}
    assert len(rendered.pdf) + len(rendered.html) < 3_000_000


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext (poppler-utils)")
@pytest.mark.parametrize(("box", "words"), [("Review", "changed calls."), ("Approval", "into a pass.")])
def test_a_signature_box_is_where_the_page_draws_it_and_holds_no_words_to_outlast_a_signature(rendered, box, words):
    page, (left, bottom, right, top) = rendered.signature_boxes[box]

    def text(y, height):
        area = {"-f": page + 1, "-l": page + 1, "-x": left, "-y": 842 - y, "-W": right - left, "-H": height}
        flags = [word for flag, value in area.items() for word in (flag, str(round(value)))]
        inside = subprocess.run(["pdftotext", *flags, "-", "-"], input=rendered.pdf, capture_output=True, check=True)
        return " ".join(inside.stdout.decode().split())

    assert text(top, top - bottom) == ""
    assert text(top + 30, 30).endswith(words)
    assert text(bottom, 16).startswith("Printed name")


def test_names_stay_text_and_embed_nothing(rendered_hostile):
    reader = PdfReader(io.BytesIO(rendered_hostile.pdf))
    text = " ".join(texts(rendered_hostile.pdf))
    assert [round(float(side)) for side in reader.pages[0].mediabox[2:]] == [612, 792]
    for name in (HOSTILE[0], *HOSTILE[3:6], '<link rel="attachment"'):
        assert name.replace(" ", "") in text.replace(" ", "")
    assert not reader.attachments
    assert "Generated data" not in text


def test_a_character_with_no_font_is_spelled_out_and_the_report_says_so(rendered_hostile):
    text = " ".join(texts(rendered_hostile.pdf))
    assert "Сканер [U+10FFFD]" in text
    assert "No installed font has" in text
    assert HOSTILE[2] in rendered_hostile.html.decode()
    # WeasyPrint gives a font an encoding of its own only to show .notdef, which PDF/A forbids.
    pages = PdfReader(io.BytesIO(rendered_hostile.pdf)).pages
    assert {font["/Encoding"] for page in pages for font in page["/Resources"]["/Font"].values()} == {"/Identity-H"}


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext (poppler-utils)")
def test_long_names_stay_inside_the_margins(rendered_hostile):
    words = subprocess.run(
        ["pdftotext", "-bbox", "-", "-"], input=rendered_hostile.pdf, capture_output=True, check=True
    )
    assert max(map(float, re.findall(rb'xMax="([\d.]+)"', words.stdout))) < 612 - 50


def test_the_printer_reads_no_file(tmp_path):
    from weasyprint.urls import FatalURLFetchingError

    (tmp_path / "style.css").write_text("p { color: red }")
    with pytest.raises(FatalURLFetchingError):
        Printer().page_count(f'<link rel="stylesheet" href="{(tmp_path / "style.css").as_uri()}">')


def test_a_missing_pango_is_named_with_its_install_command(monkeypatch, capsys):
    real = builtins.__import__

    def without_pango(name, *arguments):
        if name == "weasyprint":
            print("WeasyPrint could not import some external libraries.")
            raise OSError("cannot load library 'libpango-1.0-0'")
        return real(name, *arguments)

    monkeypatch.setattr(builtins, "__import__", without_pango)
    with pytest.raises(InputError, match=r"(?s)Pango.*apt-get install libpango-1\.0-0"):
        check_renderer()
    assert capsys.readouterr().out == ""


def test_an_unknown_paper_is_refused(full):
    with pytest.raises(InputError, match="a4 or letter"):
        render(full, attachments={}, paper="a5")
