"""`validator compare`, from report folders to the page."""

import json
import re
import shutil

import pytest

from tests.report.compare.runs import changed, run_of
from tests.signing.reports import publish_report, run
from validator.report.compare import Comparison
from validator.signing import load_key, verify

MARKUP = '<img src="x">'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An output folder with three runs of one encoder, the last shifted, and a second encoder on the last scans."""
    out, key = tmp_path_factory.mktemp("site"), load_key(None)
    (out / "cert.pem").write_bytes(key.certificate_pem)
    other = run_of(6, encoder="other", profile="embedding-only", collapsed=True)
    other = changed(other, encoder=changed(other.encoder, name=MARKUP))
    for results in (run_of(0), run_of(3), run_of(6, {"AT2": 0, "GT450": 1.4}), other):
        publish_report(out, key, results)
    return out


def test_one_offline_page_and_the_same_findings_as_json(site, tmp_path, capsys):
    assert run("compare", site, "--out", tmp_path, "--trust", site / "cert.pem", "--json") == 0
    comparison = Comparison.model_validate_json(capsys.readouterr().out)
    assert list((tmp_path / "comparisons").iterdir()) == [comparison.path]
    assert [report.trusted for report in comparison.reports] == [True] * 4
    assert comparison.encoder_comparisons[0].collapses[0].encoder == MARKUP

    page = comparison.path.read_text()
    for words in ("Not compared: run-0 and run-3.", "come from collapse", "Generated data"):
        assert words in page
    assert "&lt;img" in page
    assert not re.search(r"<img|<script|https?://|url\(", page)


def test_folders_may_come_in_any_order_and_twice(site, tmp_path, capsys):
    folders = [site / "reports" / name for name in ("run-6-other", "run-6", "run-6-other")]
    assert run("compare", *folders, "--out", tmp_path / "page.html") == 0
    assert "Not compared" not in capsys.readouterr().out
    assert "signer unchecked" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("other", ["run-6", "run-6-other"])
def test_reports_of_different_studies_are_sent_to_qc(site, tmp_path, capsys, other):
    assert run("compare", site / "reports/run-0", site / "reports" / other, "--out", tmp_path) == 2
    assert '"validator qc"' in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_one_altered_report_stops_the_comparison(site, tmp_path, capsys):
    reports = shutil.copytree(site / "reports", tmp_path / "reports")
    (reports / "run-6" / "results.json").write_bytes((reports / "run-0" / "results.json").read_bytes())
    (reports / "run-3" / "SHA256SUMS").unlink()
    assert run("compare", reports, "--out", tmp_path / "out", "--json") == 5
    printed = capsys.readouterr()
    assert [item["path"] for item in json.loads(printed.out)["not_verified"]] == [
        str(reports / name) for name in ("run-3", "run-6")
    ]
    assert "results.json: It was changed" in printed.err
    assert not (tmp_path / "out").exists()


def test_bad_usage(site, tmp_path):
    first, second = site / "reports/run-6", site / "reports/run-6-other"
    (tmp_path / "other.pem").write_bytes(load_key(None).certificate_pem)
    assert run("compare", first, second, "--out", tmp_path, "--trust", tmp_path / "other.pem") == 5
    assert run("compare", first, first, "--out", tmp_path) == 2
    assert run("compare", first, tmp_path / "absent", "--out", tmp_path) == 2
    assert run("compare", first, second, "--out", tmp_path / "other.pem") == 2
    assert run("compare", first, publish_report(tmp_path, load_key(None), run_of(6)), "--out", tmp_path) == 2
    assert run("compare", first, second, "--out", first) == 2
    assert verify(first).ok
