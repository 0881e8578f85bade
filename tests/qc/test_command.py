"""The command, its sealed record, and what `verify` and `approve` make of that."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from pypdf import PdfReader

from tests.pipeline.sites import command
from tests.qc.visits import day, record_of, rows_of, steady, write_scores
from tests.signing.reports import one_page_pdf, refused, seal_unchecked
from validator import verify
from validator.pipeline.control import ControlRun
from validator.report.control import render
from validator.signing import generate_key, load_key

STUDY = f"""site: <b>St Elsewhere</b>
maintains: V-17
events:
  - {{date: {day(12)}, scanner: AT2, kind: firmware, reason: "1.4.1 <i>beta</i>, tried on H25-0001"}}
"""


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    home, changed = tmp_path_factory.mktemp("qc"), steady()
    changed[12] += 1
    data = write_scores(home, rows_of(changed) + rows_of(steady(seed=1), "GT450")[:-1], STUDY)
    outcome = command("qc", "--data", data, "--json", out=home / "out", whole=True)
    return outcome, Path(outcome.json["folder"])


def test_the_json_and_the_exit_code(done):
    outcome, _ = done
    scanners = outcome.json["scanners"]
    assert outcome.code == 3
    assert {name: one["status"] for name, one in scanners.items()} == {"AT2": "out_of_control", "GT450": "incomplete"}
    assert scanners["AT2"]["visits"][0] == {"date": str(day(0)), "time": None, "status": "in_control", "rules": []}
    assert "allowance" in scanners["AT2"]["visits"][-1]["rules"]
    assert "Missing H25-0004" in outcome.stderr


@pytest.mark.parametrize(("rows", "code"), [(5, 4), (10, 0), (9, 4)])
def test_a_first_visit_alone_or_an_incomplete_one_exits_4(tmp_path, rows, code):
    record = record_of(write_scores(tmp_path, rows_of(steady())[:rows]))
    with patch("validator.pipeline.control.quality_control", return_value=ControlRun(tmp_path, record, {})):
        assert command("qc").code == code


def test_the_record_is_one_page_that_names_no_slide(done):
    _, folder = done
    (page,) = PdfReader(folder / "report.pdf").pages
    text = " ".join(page.extract_text().split())
    for words in (
        "Not cleared: AT2 and GT450",
        "Out of control, since",
        "<b>St Elsewhere</b>",
        "1.4.1 <i>beta</i>",
        "V-17",
        "Due now",
        "Missing C-",
    ):
        assert words in text
    assert "H25" not in text
    assert not [path.name for path in folder.iterdir() if b"H25-" in path.read_bytes()]
    assert (folder / "report.html").read_text().count("<svg") == 2 * (1 + 5)
    assert "H25-0004" in (folder.parents[1] / "private" / folder.name / "pseudonyms.csv").read_text()


def test_many_scanners_still_take_one_page(tmp_path):
    rows = [row for number in range(9) for row in rows_of(steady(11, number), f"{'W' * 70}\U00010fff{number}")[:-2]]
    sheet = render(record_of(write_scores(tmp_path, rows)), {}, "letter")
    assert {page for page, _ in sheet.signature_boxes.values()} == {0}


def test_verify_and_approve_take_it_like_a_report(done, tmp_path):
    folder = shutil.copytree(done[1], tmp_path / "record")
    found = command("verify", folder, "--json").json
    assert (found["ok"], found["kind"], found["verdict"]) == (True, "qc", "out_of_control")
    assert (verify(folder / "report.pdf").ok, verify(folder).results) == (True, None)
    assert "no validation report" in command("compare", folder, out=tmp_path).stderr
    generate_key(tmp_path / "key", "A Director")
    accept = ("approve", folder, "--key", tmp_path / "key", "--decision", "AT2=accept")
    assert "verdict OUT OF CONTROL" in command(*accept).stderr
    assert command(*accept, "--comment", "Validated again.").code == 0
    assert command("verify", folder, "--require-approval").code == 0
    (folder / "qc.json").write_text("{}")
    assert refused(folder, "qc.json", "changed")


@pytest.mark.parametrize(("forge", "words"), [("status", "do not follow"), ("verdict", "not the worst")])
def test_a_status_that_does_not_follow_from_the_values_fails_to_verify(done, tmp_path, forge, words):
    key, record = load_key(None), json.loads((done[1] / "qc.json").read_text())
    record |= {"seal": key.record.model_dump(), "verdict": "incomplete"}
    if forge == "status":
        record["scanners"]["AT2"]["status"] = record["scanners"]["AT2"]["visits"][-1]["status"] = "in_control"
    embedded = {"qc.json": json.dumps(record).encode()}
    files = {"report.pdf": one_page_pdf(embedded), "report.html": b"<p>", **embedded}
    assert refused(seal_unchecked(tmp_path / "forged", files, key), words)
