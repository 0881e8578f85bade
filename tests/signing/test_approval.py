"""A person's signature: what it shows, and that it leaves the seal and the folder valid."""

import json
import shutil
import subprocess

import pytest
from pypdf import PdfReader

from tests.signing.authority import days, issue
from tests.signing.reports import flipped, needs, publish_report, refused, run
from validator.errors import InputError
from validator.signing import approve, load_key, verify
from validator.signing.approval import signature_page


def test_an_approval_adds_one_file_and_changes_none(sealed, director, authority, capsys):
    before = {path.name: path.read_bytes() for path in sealed.iterdir()}
    assert run("verify", sealed, "--require-approval") == 5
    capsys.readouterr()
    assert run("approve", sealed, "--key", director.folder, "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["file"], printed["approved"]) == (str(sealed / "report.approved-1.pdf"), True)
    after = {path.name: path.read_bytes() for path in sealed.iterdir()}
    assert after.pop("report.approved-1.pdf").startswith(before["report.pdf"])
    assert after == before
    for path in (sealed, sealed / "report.approved-1.pdf"):
        assert run("verify", path, "--trust", authority.cert, "--require-approval") == 0


def test_the_page_shows_name_role_time_and_meaning_as_text(sealed, tmp_path):
    needs("pdftotext")
    assert run("keygen", "--name", "Łódź <b>lab</b>", "--role", "Director", "--out", tmp_path / "keys") == 0
    assert run("approve", sealed, "--key", tmp_path / "keys") == 0
    pdf = sealed / "report.approved-1.pdf"
    text = " ".join(subprocess.run(["pdftotext", pdf, "-"], capture_output=True, text=True).stdout.split())
    assert f"Digitally signed by Łódź <b>lab</b>, Director at {days(0):%Y-%m-%d}" in text
    assert "UTC, meaning: approval" in text
    assert PdfReader(pdf).get_fields()["Approval"]["/V"]["/Reason"] == "approval"


def test_a_name_that_no_font_can_print_is_refused():
    with pytest.raises(InputError, match="No installed font"):
        signature_page("\U0010fff0", "now", "approval", 200, 50)


def test_a_review_is_not_an_approval(approved):
    assert [signature.role for signature in verify(approved).signatures] == ["Seal", "Review", "Approval"]
    (approved / "report.approved-2.pdf").unlink()
    assert (verify(approved).ok, verify(approved).approved) == (True, False)
    assert refused(approved, "not approved", require_approval=True)


def test_an_approver_outside_trust_does_not_count(approved, laboratory, director):
    verification = verify(approved, laboratory.cert)
    assert (verification.ok, verification.approved) == (True, False)
    assert "Approval: The signer is outside --trust" in " ".join(verification.notes)
    assert refused(approved, "not approved by a trusted signer", trust=laboratory.cert, require_approval=True)
    assert verify(approved, [laboratory.cert, director.cert], require_approval=True).ok


def test_an_approval_by_the_seal_s_own_key_is_pointed_out(sealed, laboratory, stamp_url):
    assert run("approve", sealed, "--key", laboratory.folder, "--timestamp-url", stamp_url) == 0
    verification = verify(sealed)
    assert "the seal's own key" in verification.notes[-1]
    assert verification.signatures[1].time_stamp


def test_what_cannot_be_approved(sealed, approved, director, tmp_path):
    assert run("approve", sealed) == 2
    assert run("approve", sealed, "--key", issue(tmp_path / "old", "Former director", end=-1).folder) == 2
    assert run("approve", sealed / "report.pdf", "--key", director.folder) == 2
    assert run("approve", sealed, "--key", director.folder, "--trust", director.cert) == 5
    assert run("approve", approved, "--key", director.folder) == 2
    (sealed / "report.html").write_text("PASS")
    assert run("approve", sealed, "--key", director.folder) == 5
    with pytest.raises(InputError, match="does not verify"):
        approve(verify(sealed), load_key(director.folder))
    assert not list(sealed.glob("*approved*"))


def test_a_pdf_exchanged_after_verification_is_not_signed(sealed, laboratory, director, tmp_path):
    verification = verify(sealed)
    shutil.copy(publish_report(tmp_path, load_key(laboratory.folder), report_id="another") / "report.pdf", sealed)
    with pytest.raises(InputError, match="changed"):
        approve(verification, load_key(director.folder))
    assert not list(sealed.glob("*approved*"))


@pytest.mark.parametrize("name", ["report.approved-1.pdf", "report.approved-2.pdf"])
def test_a_changed_approved_pdf(approved, name):
    content = (approved / name).read_bytes()
    padding = content.rindex(b"00>")
    for changed in (
        flipped(content, 100),
        flipped(content, padding),
        flipped(content, len(content) - 40),
        content + b" ",
    ):
        (approved / name).write_bytes(changed)
        assert refused(approved, name)


@pytest.mark.parametrize("shorter", ["report.pdf", "report.approved-1.pdf"])
def test_an_approved_pdf_cut_back_to_an_earlier_revision(approved, shorter):
    shutil.copy(approved / shorter, approved / "report.approved-2.pdf")
    assert run("verify", approved) == 5
    assert refused(approved / "report.approved-2.pdf", "should hold 2 signatures")


def test_a_gap_in_the_approvals(approved):
    (approved / "report.approved-1.pdf").unlink()
    assert refused(approved, "report.approved-1.pdf: It is missing")


def test_an_approval_of_another_run(approved, laboratory, tmp_path):
    other = publish_report(tmp_path, load_key(laboratory.folder), report_id="another")
    shutil.copy(approved / "report.approved-1.pdf", other)
    assert refused(other, "does not extend report.pdf")
