"""An auditor's own tools: the commands of docs/sign.md, and veraPDF on the real report."""

import html
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.report.reader import page_of
from tests.signing.reports import flipped, needs, publish, publish_report, results_for, run
from tests.signing.test_pdf import add_page, updated
from validator import load_results
from validator.profile import profile_yaml
from validator.report import render
from validator.signing import load_key

MANUAL = Path(__file__).parents[2] / "docs" / "sign.md"


def passes_by_hand(folder, certificate):
    needs("openssl", "pdfsig", "sha256sum")
    commands = re.search(r"## Verifying without validator.*?```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    done = subprocess.run(
        ["sh", "-c", commands], cwd=folder, env=os.environ | {"CERT": str(certificate)}, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    return done.returncode == 0 and done.stdout.endswith("All checks passed\n")


def test_the_documented_commands_accept_good_reports(sealed, approved, laboratory, authority, tmp_path):
    assert passes_by_hand(sealed, laboratory.cert)
    assert passes_by_hand(approved, authority.cert)
    key = load_key(None)
    (tmp_path / "cert.pem").write_bytes(key.certificate_pem)
    assert passes_by_hand(publish_report(tmp_path, key), tmp_path / "cert.pem")


@pytest.mark.parametrize("trusted", ["laboratory", "authority"])
def test_the_commands_printed_in_the_report_work_as_they_stand(sealed, trusted, request):
    needs("openssl", "pdfsig", "sha256sum")
    page = page_of(load_results(sealed).model_copy(update={"created": datetime.now(UTC)}))
    commands = html.unescape(re.search(r"<pre>(openssl.*?)</pre>", page, re.DOTALL)[1])
    shutil.copy(request.getfixturevalue(trusted).cert, sealed.parent / "cert.pem")
    done = subprocess.run(["sh", "-c", commands], cwd=sealed, capture_output=True, text=True)
    assert "results.json: OK" in done.stdout, done.stderr
    assert "Signature is Valid" in done.stdout
    assert "Total document signed" in done.stdout


def test_they_refuse_another_signer(sealed, director):
    assert not passes_by_hand(sealed, director.cert)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("results.json", lambda content: flipped(content, 50)),
        ("SHA256SUMS", lambda content: content.upper()),
        (".added", lambda content: b""),
        ("report.approved-2.pdf", lambda content: content.replace(b"(approval)", b"(approvaI)")),
        ("report.approved-2.pdf", lambda content: updated(content, add_page)),
    ],
    ids=["changed", "checksums", "added", "approval", "page"],
)
def test_they_refuse_an_altered_folder(approved, authority, name, change):
    path = approved / name
    path.write_bytes(change(path.read_bytes() if path.exists() else b""))
    assert not passes_by_hand(approved, authority.cert)


def test_the_real_report_is_pdf_a_when_rendered_sealed_and_approved(tmp_path, laboratory, director, stamp_url):
    needs("verapdf")
    key, folder = load_key(laboratory.folder, stamp_url), tmp_path / "report"
    results = results_for(key)
    embedded = {"results.json": results.to_json(), "profile.yaml": profile_yaml(results.profile).encode()}
    rendered = render(results, attachments=embedded)
    (tmp_path / "unsealed.pdf").write_bytes(rendered.pdf)
    files = {"report.pdf": rendered.pdf, "report.html": rendered.html, "cases.csv": rendered.cases_csv}
    publish(folder, files | embedded, rendered.signature_boxes, key)
    assert run("keygen", "--name", "病理部 Łódź", "--out", tmp_path / "keys") == 0
    assert run("approve", folder, "--key", tmp_path / "keys", "--meaning", "review") == 0
    assert run("approve", folder, "--key", director.folder) == 0

    pdfs = [tmp_path / "unsealed.pdf", folder / "report.pdf", folder / "report.approved-2.pdf"]
    checked = subprocess.run(["verapdf", "-f", "3b", "--format", "text", "-v", *pdfs], capture_output=True, text=True)
    assert [line.split()[0] for line in checked.stdout.splitlines()] == ["PASS"] * 3, checked.stdout
