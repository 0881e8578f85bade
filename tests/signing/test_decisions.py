"""The director's decision: how it is typed, that it is signed and shown, and what `approve` warns of."""

import json
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest

from tests.signing.reports import failed_results, needs, publish_report, refused, run
from validator.errors import InputError
from validator.register.approvals import approve_and_enter
from validator.results.changes import changed_calls
from validator.results.record import Decision, Statement
from validator.results.verdict import PairVerdict
from validator.signing import approve, load_key, verify
from validator.signing.approval import sign_field
from validator.signing.decisions import outcomes_of, read_statement
from validator.study.pseudonyms import Pseudonyms

FIRST_RELEASE = Path(__file__).parents[1] / "releases" / "1.0.0"
OUTCOMES = {
    ("AT2", None): None,
    ("GT450", None): "fail",
    ("GT450", "er"): "pass",
    ("GT450", "her2"): "fail",
    ("Lab:2 x=40", None): "pass",
    ("Lab:2 x=40", "er"): "pass",
    ("p", None): "pass",
    ("P", None): "inconclusive",
}


def text_of(pdf):
    needs("pdftotext")
    return " ".join(subprocess.run(["pdftotext", pdf, "-"], capture_output=True, text=True).stdout.split())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("gt450 : ER = Accept", ("GT450", "er", "accept")),
        ("GT450=REJECT", ("GT450", None, "reject")),
        ("Lab:2 x=40=accept", ("Lab:2 x=40", None, "accept")),
        ("lab:2 x=40:er=accept", ("Lab:2 x=40", "er", "accept")),
        ("p=accept", ("p", None, "accept")),
    ],
)
def test_a_decision_as_people_type_it(typed, meant):
    (found,) = read_statement(OUTCOMES, [typed, typed], None).decisions
    assert (found.scanner, found.task, found.decision) == meant


@pytest.mark.parametrize(
    ("typed", "comment", "words"),
    [
        (["GT450"], "x", "not a decision"),
        (["GT450=yes"], "x", "not a decision"),
        (["GT540=reject"], "x", 'Its scanners are "AT2", "GT450"'),
        (["GT450:pr=reject"], "x", 'its tasks are "er", "her2"'),
        (["Ｐ=reject"], "x", "more than one"),
        (["GT450=accept", "gt450=reject"], "x", "Decide once"),
        (["GT450:er=accept", "GT450=reject"], "x", "Decide once"),
        (["GT450=accept"], None, r"did not pass: GT450 \(verdict FAIL\)"),
        (["GT450:her2=accept"], " .\n", "did not pass"),
        (["P=accept"], "", "INCONCLUSIVE"),
        (["AT2=accept"], None, "not judged"),
        ([], "x" * 1001, "limit is 1,000"),
    ],
)
def test_what_is_not_signed(typed, comment, words):
    with pytest.raises(InputError, match=words):
        read_statement(OUTCOMES, typed, comment)


def test_with_no_reference_a_scanner_has_the_worst_verdict_of_its_pairs():
    pairs = {("A", "B"): "pass", ("A", "C"): "inconclusive", ("B", "C"): "fail"}
    verdicts = [PairVerdict(scanners=pair, verdict=verdict) for pair, verdict in pairs.items()]
    study = {"reference": None, "scanners": dict.fromkeys("ABC"), "verdicts": verdicts}
    assert list(outcomes_of(failed_results().model_copy(update=study)).values()) == ["inconclusive", "fail", "fail"]


def test_a_decision_is_signed_shown_and_verified(tmp_path, director, capsys):
    folder = shutil.copytree(FIRST_RELEASE / "report", tmp_path / "report")
    signing = ("approve", folder, "--key", director.folder, "--decision", "twin=accept", "--decision")
    comment = 'Только <b>ER</b> (a "trial"), Ελέγχθηκε \\ until June.'
    assert run(*signing, "Shifted:er=accept") == 2
    assert run(*signing, "Shifted=reject", "--meaning", "review") == 2
    assert run(*signing, "Shifted:er=accept", "--comment", comment) == 0
    pdf = folder / "report.approved-1.pdf"
    assert f"Accepted: Twin (verdict PASS); Shifted for er (verdict FAIL) Comment: {comment}" in text_of(pdf)

    capsys.readouterr()
    assert run("verify", folder) == 0
    assert f"Decision  accept Shifted for er (verdict FAIL)\nComment   {comment}\n" in capsys.readouterr().out
    assert run("verify", pdf, "--json") == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["comment"] == comment
    assert printed["decisions"] == [
        {"scanner": "Twin", "task": None, "decision": "accept", "verdict": "pass"},
        {"scanner": "Shifted", "task": "er", "decision": "accept", "verdict": "fail"},
    ]
    assert verify(folder, trust=FIRST_RELEASE / "cert.pem").to_dict()["decisions"] == []


def test_an_edited_decision_does_not_verify(sealed, director):
    pdf = approve(verify(sealed), load_key(director.folder), decisions=["GT450=reject"])
    assert pdf.read_bytes().count(b"reject") == 1
    pdf.write_bytes(pdf.read_bytes().replace(b"reject", b"accept"))
    assert refused(sealed, "changed after it was signed")
    assert verify(sealed).statement == Statement()


def test_a_decision_that_misquotes_the_verdict_does_not_verify(sealed, director):
    false = Statement(decisions=[Decision(scanner="GT450", decision="accept", verdict="pass")])
    signed = sign_field((sealed / "report.pdf").read_bytes(), "Approval", load_key(director.folder), false)
    (sealed / "report.approved-1.pdf").write_bytes(signed)
    assert refused(sealed, "misstates")


def test_what_approve_warns_of(tmp_path, laboratory, director, capsys):
    key, results = load_key(laboratory.folder), failed_results()
    changed = {one.case for one in changed_calls(results)}
    first = publish_report(tmp_path, key)
    explained = {"findings": dict.fromkeys(changed, "Blurred."), "created": results.created + timedelta(days=1)}
    second = publish_report(tmp_path, key, report_id="second", **explained)

    def warnings(*arguments):
        assert run("approve", *arguments, "--key", director.folder, "--json") == 0
        printed = capsys.readouterr()
        assert all(f"warning: {one}" in printed.err for one in json.loads(printed.out)["warnings"])
        return json.loads(printed.out)["warnings"]

    Pseudonyms(tmp_path / "private", [])
    unexplained, later = warnings(first)
    assert f"no finding for 1 case with a changed call: {min(changed)}" in unexplained
    assert "After it came second" in later
    assert warnings(second, "--meaning", "review", "--comment", "Seen.") == []
    assert ["One key signs both" in one for one in warnings(second)] == [True]
    assert "One key signs both" in " ".join(verify(second).notes)


def test_a_comment_cannot_bring_a_slide_id_into_the_report(tmp_path, laboratory, director):
    folder = publish_report(tmp_path, load_key(laboratory.folder))
    names = Pseudonyms(tmp_path / "private", ["H26-7002"])
    names.write_table(tmp_path / "private" / folder.name / "pseudonyms.csv")
    with pytest.raises(InputError, match=f"Use the pseudonym: {names['H26-7002']} is folded"):
        approve_and_enter(verify(folder), load_key(director.folder), comment="H26-7002 is folded")


def test_a_comment_that_cannot_be_checked_for_ids_gets_a_warning(tmp_path, laboratory, director):
    folder = publish_report(tmp_path / "out", load_key(laboratory.folder)).rename(tmp_path / "copy")
    _, warnings = approve_and_enter(verify(folder), load_key(director.folder), comment="Seen.")
    assert any("not checked for ids" in one for one in warnings)


def test_a_record_without_scanners_takes_no_decision():
    with pytest.raises(InputError, match="judges no scanner"):
        read_statement({}, ["A=accept"], None)
