"""A report folder is written whole, and any later change to it is found."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.signing.reports import (
    BOXES,
    flipped,
    publish,
    publish_report,
    refused,
    report_files,
    results_for,
    run,
    sign_checksums,
)
from validator.errors import InputError
from validator.signing import load_key, verify
from validator.signing.signature import NotVerified, check_detached

FILES = ["SHA256SUMS", "SHA256SUMS.p7s", "cases.csv", "profile.yaml", "report.html", "report.pdf", "results.json"]


def test_a_sealed_folder_holds_these_files_and_verifies(sealed, capsys):
    assert sorted(path.name for path in sealed.iterdir()) == FILES
    assert run("verify", sealed) == 0
    printed = capsys.readouterr()
    assert "Verdict   FAIL" in printed.out
    assert "Sealed, not approved" in printed.out
    assert printed.err == ""


def test_json_is_one_document_whether_or_not_it_verifies(sealed, laboratory, capsys):
    assert run("verify", sealed, "--json") == 0
    good = json.loads(capsys.readouterr().out)
    assert (good["ok"], good["verdict"], good["approved"], good["problems"]) == (True, "fail", False, [])
    assert good["signatures"][0]["fingerprint"] == laboratory.fingerprint
    (sealed / "cases.csv").unlink()
    assert run("verify", sealed, "--json") == 5
    bad = json.loads(capsys.readouterr().out)
    assert (bad["ok"], bad["verdict"], bad["problems"]) == (False, None, ["cases.csv: It is missing."])


@pytest.mark.parametrize("name", FILES)
def test_a_changed_byte(sealed, name):
    content = (sealed / name).read_bytes()
    (sealed / name).write_bytes(flipped(content, len(content) // 2))
    assert run("verify", sealed) == 5
    assert refused(sealed, name)


def test_no_byte_of_the_checksums_signature_is_free(sealed):
    sums, signature = (sealed / "SHA256SUMS").read_bytes(), (sealed / "SHA256SUMS.p7s").read_bytes()
    for position in range(len(signature)):
        with pytest.raises(NotVerified):
            check_detached(flipped(signature, position), sums, "Seal")
    with pytest.raises(NotVerified):
        check_detached(signature + b"\0", sums, "Seal")


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file(sealed, name):
    (sealed / name).unlink()
    assert run("verify", sealed) == 5
    assert refused(sealed, f"{name}: It is missing")


@pytest.mark.parametrize("name", ["note.txt", ".DS_Store", "report.approved-0.pdf", "report.approved-01.pdf"])
def test_an_added_file(sealed, name):
    shutil.copy(sealed / "report.pdf", sealed / name)
    assert run("verify", sealed) == 5
    assert refused(sealed, f"{name}: It was added")


def test_what_a_file_browser_left_is_told_from_a_change(sealed):
    def reassured():
        found = verify(sealed)
        assert not found.ok
        return any("No sealed file has changed" in note for note in found.notes)

    (sealed / ".DS_Store").touch()
    (sealed / "__MACOSX").mkdir()
    assert reassured()
    (sealed / "cases.csv").write_text("saved again")
    assert not reassured()


def test_a_wrong_path_is_bad_usage_and_not_a_damaged_record(sealed, capsys):
    assert run("verify", sealed.parent) == 2
    assert f"such as {sealed}" in capsys.readouterr().err
    assert run("verify", sealed / "report.html") == 2
    assert run("verify", shutil.make_archive(sealed.parent / "sent", "zip", sealed)) == 2
    for name in FILES:
        (sealed / name).unlink()
    assert run("verify", sealed) == 5


def test_an_approval_that_does_not_count_is_not_called_absent(approved, laboratory, capsys):
    assert run("verify", approved, "--trust", laboratory.cert) == 0
    assert "Status    Sealed; its approval does not count" in capsys.readouterr().out


def test_an_odd_file_name_cannot_forge_a_line_of_the_output(sealed, capsys):
    (sealed / os.fsdecode(b"\xff\x1b[2J\nVERIFIED")).touch()
    assert run("verify", sealed) == 5
    printed = capsys.readouterr().err
    assert "\x1b" not in printed
    assert len(printed.splitlines()) == 1


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to("nowhere")])
def test_a_sub_folder_a_pipe_or_a_link(sealed, make):
    make(sealed / "extra")
    assert refused(sealed, "extra: It is a folder, a link or a device")


def test_a_file_replaced_by_a_link_to_its_own_content(sealed, tmp_path):
    (sealed / "cases.csv").rename(tmp_path / "cases.csv")
    (sealed / "cases.csv").symlink_to(tmp_path / "cases.csv")
    assert refused(sealed, "cases.csv")


def test_the_folder_may_be_renamed_or_reached_by_a_link(sealed, tmp_path):
    (tmp_path / "latest").symlink_to(sealed.rename(tmp_path / "Prüfung 2"))
    assert verify(str(tmp_path / "latest")).ok


@pytest.mark.parametrize("name", ["SHA256SUMS", "SHA256SUMS.p7s"])
@pytest.mark.parametrize("content", [b"", b"\x30\x80" * 2000, bytes(range(256))], ids=["empty", "nested", "binary"])
def test_garbage_gets_a_message(sealed, name, content, capsys):
    (sealed / name).write_bytes(content)
    assert run("verify", sealed) == 5
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_signed_checksums_cannot_reach_outside_the_folder(sealed, laboratory):
    sums = (sealed / "SHA256SUMS").read_bytes() + b"0" * 64 + b"  ../outside\n"
    (sealed / "SHA256SUMS").write_bytes(sums)
    (sealed / "SHA256SUMS.p7s").write_bytes(load_key(laboratory.folder).sign(sums, time_stamp=False))
    assert refused(sealed, "not the checksum of one file of this folder")


def test_checksums_signed_again_by_another_key(sealed, director):
    (sealed / "report.html").write_text("PASS")
    assert refused(sign_checksums(sealed, load_key(director.folder)), "not made with the certificate that sealed")


def test_results_that_differ_from_the_embedded_ones(sealed, laboratory):
    key = load_key(laboratory.folder)
    (sealed / "results.json").write_bytes(results_for(key, report_id="another").to_json())
    assert run("verify", sign_checksums(sealed, key)) == 5
    assert refused(sealed, "results.json: It differs from the copy inside report.pdf")


def test_a_pdf_from_another_run(sealed, laboratory, tmp_path):
    key = load_key(laboratory.folder)
    shutil.copy(publish_report(tmp_path, key, report_id="another") / "report.pdf", sealed)
    assert run("verify", sealed) == 5
    assert refused(sign_checksums(sealed, key), "not from the same run")


def test_a_path_that_is_not_there_is_bad_input_and_an_empty_folder_is_no_report(tmp_path):
    assert run("verify", tmp_path / "nothing") == 2
    assert run("verify", tmp_path) == 5


def test_a_folder_is_never_overwritten(tmp_path):
    folder = publish_report(tmp_path, load_key(None))
    before = (folder / "report.pdf").read_bytes()
    with pytest.raises(InputError, match="never replaced"):
        publish_report(tmp_path, load_key(None))
    assert (folder / "report.pdf").read_bytes() == before


def test_a_report_that_would_not_verify_is_not_kept(tmp_path):
    with pytest.raises(RuntimeError, match="measurements and profile give fail"):
        publish_report(tmp_path, load_key(None), verdict="pass")
    assert list((tmp_path / "reports").iterdir()) == []


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        publish_report(tmp_path, load_key(None))
    assert list((tmp_path / "reports").iterdir()) == []


def test_further_files_are_sealed_too(tmp_path):
    key = load_key(None)
    publish(tmp_path / "report", report_files(results_for(key)) | {"shift.safetensors": b"1"}, BOXES, key)
    (tmp_path / "report/shift.safetensors").write_bytes(b"2")
    assert refused(tmp_path / "report", "shift.safetensors")


def test_it_works_inside_a_running_event_loop(tmp_path, laboratory, authority):
    async def as_in_a_notebook():
        return verify(publish_report(tmp_path, load_key(laboratory.folder)), trust=authority.cert).ok

    assert asyncio.run(as_in_a_notebook())


def test_verify_loads_nothing_heavy_and_prints_no_warning(approved):
    script = (
        "import sys; from validator.cli import invoke; code = invoke(['verify', sys.argv[1]]); "
        "heavy = {'torch', 'weasyprint', 'matplotlib', 'scipy', 'sklearn', 'cv2'} & set(sys.modules); "
        "sys.exit(code or ' '.join(heavy) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, approved], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
