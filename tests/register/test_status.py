"""The rules of `status`, on generated histories."""

import shutil
import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import pytest

from tests.pipeline.sites import command
from tests.register.ledger import Ledger, model, on
from validator.pipeline.events import shown_changes
from validator.register.store import Register
from validator.results.model import ModelRecord


@pytest.fixture
def lab(tmp_path):
    return Ledger(tmp_path / "out")


def gate(lab, *flags):
    lab.register()
    return command("status", "--on", on(lab.day), *flags, out=lab.out)


@pytest.mark.parametrize(
    ("verdict", "decision", "status"),
    [
        ("pass", None, "awaiting_decision"),
        ("pass", "accept", "cleared"),
        ("pass", "reject", "not_cleared"),
        ("inconclusive", None, "not_cleared"),
        ("fail", None, "not_cleared"),
        ("fail", "accept", "cleared"),
    ],
)
def test_a_verdict_and_a_decision(lab, verdict, decision, status):
    report = lab.report(verdict)
    if decision:
        lab.decide(report, decision, comment="Generated")
    cell = lab.cell()
    assert (cell.status, cell.records, cell.attempts) == (status, (report.record_id,), 1)
    assert ("against the verdict" in cell.reason) == (verdict == "fail" and status == "cleared")
    assert "validator " in cell.next
    assert (cell.thresholds, lab.status(scanner="old")) == ({"er": (0.4,)}, "not_cleared")


def test_a_cell_says_what_narrows_its_clearance(lab):
    panel = lab.report("fail", tasks={"er": "pass", "pr": "fail"}, corrections={"new": ("abcdef0123",)})
    lab.decide(panel, task="er", subgroup="biopsies")
    cell = lab.cell()
    assert cell.status == "cleared"
    assert all(words in cell.reason for words in ("er only, and not for pr", "biopsies only", "correction abcdef01"))


@pytest.mark.parametrize(
    ("verdict", "version", "status"),
    [
        ("fail", "1", "not_cleared"),
        ("fail", None, "not_cleared"),
        ("inconclusive", "1", "cleared"),
        ("fail", "2", "cleared"),
    ],
)
def test_a_later_look(lab, verdict, version, status):
    lab.accepted()
    lab.at(5).report(verdict, of=model(version))
    assert (lab.status(4), lab.status(5)) == ("cleared", status)


@pytest.mark.parametrize("rejected", [False, True])
def test_signing_an_old_pass_late_does_not_outweigh_what_followed_it(lab, rejected):
    old = lab.report()
    later = lab.at(1).report("pass" if rejected else "fail")
    if rejected:
        lab.decide(later, "reject")
    lab.at(2).decide(old, comment="Generated")
    assert lab.status() == "not_cleared"


@pytest.mark.parametrize(("comment", "status"), [(None, "not_cleared"), ("The lamp was replaced", "cleared")])
def test_a_pass_after_a_fail_needs_a_reason(lab, comment, status):
    lab.report("fail")
    lab.at(1).event("service")
    passed = lab.at(2).report()
    assert (lab.status(), "--comment" in lab.cell().next) == ("not_cleared", True)
    lab.decide(passed, comment=comment)
    assert lab.status() == status


def test_neither_a_late_approval_nor_a_rerun_makes_evidence_newer_than_a_change(lab):
    first = lab.report()
    lab.at(1).event("firmware")
    lab.at(2).decide(first)
    assert lab.status() == "suspended"
    lab.at(3).accepted(scanned=first)
    assert lab.status() == "suspended"
    lab.at(4).accepted()
    assert lab.status() == "cleared"


def test_the_references_old_scores_stay_old(lab):
    results = {"er": {"old": {"C-1": ((0.3, 0.7),)}}}
    lab.decide(lab.report(results=results), scanner="old", comment="In use")
    lab.at(1).event("firmware", scanner="old")
    lab.at(2).decide(lab.report(results=results), scanner="old", comment="In use")
    assert lab.status(scanner="old") == "suspended"


def test_within_one_day_the_order_of_the_register_decides(lab):
    lab.event("firmware")
    lab.accepted()
    assert lab.status() == "cleared"
    lab.event("service")
    assert lab.status() == "suspended"


@pytest.mark.parametrize(
    ("change", "lifted_by"), [("service", "visit short full"), ("firmware", "short full"), ("device", "full")]
)
@pytest.mark.parametrize("evidence", ["visit", "short", "full"])
def test_each_change_is_lifted_by_its_own_evidence_once_accepted(lab, change, lifted_by, evidence):
    report = lab.accepted()
    lab.at(1).event(change)
    record = {"visit": lab.controls, "short": lambda: lab.at(2).verification(report), "full": lab.report}[evidence]()
    assert lab.status() == "suspended"
    lab.decide(record)
    assert lab.status() == ("cleared" if evidence in lifted_by else "suspended")


def test_rescans_from_before_the_change_lift_nothing(lab):
    report = lab.accepted()
    lab.at(3).event("firmware")
    lab.at(5).decide(lab.verification(report, scanned=2))
    assert lab.status() == "suspended"


@pytest.mark.parametrize(("verdict", "status"), [("fail", "not_cleared"), ("inconclusive", "suspended")])
def test_after_a_verification_that_did_not_pass_only_new_scans_in_full_clear(lab, verdict, status):
    report = lab.accepted()
    lab.at(1).event("firmware")
    lab.at(2).decide(lab.verification(report, verdict), comment="Generated")
    lab.at(3).event("firmware")
    lab.at(4).decide(lab.verification(report))
    lab.accepted(scanned=report)
    assert lab.status() == status
    lab.at(5).accepted()
    assert lab.status() == "cleared"


def test_only_an_accepted_visit_with_its_cause_closes_an_alarm(lab):
    report = lab.accepted()
    lab.at(1).controls(in_control=False)
    lab.at(2).event("firmware")
    lab.at(3).decide(lab.verification(report))
    lab.at(4).accepted()
    good = lab.at(5).controls()
    assert (lab.status(), good.record_id in lab.cell().next) == ("suspended", True)
    lab.decide(good, comment="Dust")
    assert lab.status() == "cleared"


@pytest.mark.parametrize(
    ("product", "scanned", "word"),
    [("ER-Net", 0, "suspended"), ("ER-Net", 2, "cleared, with conditions"), ("Other", 0, "cleared, with conditions")],
)
def test_the_open_alarm_of_another_model(lab, product, scanned, word):
    lab.accepted()
    lab.at(1).controls(in_control=False)
    lab.at(3).accepted(of=model("2", product), scanned=scanned)
    cell = lab.cell(version="2")
    assert (cell.word, "alarm of ER-Net 1 has been open" in cell.reason) == (word, True)
    good = lab.at(4).controls()
    assert (good.record_id in lab.cell(version="2").next) == (word == "suspended")
    lab.decide(good, comment="Dust")
    assert lab.cell(version="2").word == "cleared"


@pytest.mark.parametrize("what", [{}, {"scanner": None, "model": ModelRecord.of({}, product="ER-Net", version="1")}])
def test_only_new_scans_end_a_withdrawal(lab, what):
    first = lab.accepted()
    lab.at(1).event("withdrawn", **what)
    lab.at(2).accepted(scanned=first)
    assert lab.cell().word == "withdrawn"
    lab.at(3).accepted()
    assert lab.status() == "cleared"


def test_a_cell_says_why_an_acceptance_did_not_count(lab):
    report = lab.accepted()
    lab.at(3).event("firmware")
    lab.at(5).decide(lab.verification(report, scanned=2))
    assert f"began before the change of {on(3)}" in lab.cell().reason
    lab.at(6).decide(lab.controls(in_control=False), comment="It will do")
    assert "does not end with a visit in control" in lab.cell().reason


def test_controls_and_the_review_fall_due(lab):
    lab.accepted(next_review=on(50))
    assert [lab.status(day) for day in (30, 31)] == ["cleared", "overdue"]
    lab.at(35).controls()
    assert [lab.status(day) for day in (34, 35, 50, 51)] == ["overdue", "cleared", "cleared", "overdue"]


@pytest.mark.parametrize("happens", [lambda lab: lab.report("fail"), lambda lab: lab.controls(in_control=False)])
def test_a_clock_that_ran_ahead_hides_nothing_today(lab, happens):
    today = (date.today() - on(0)).days
    lab.at(today).accepted()
    happens(lab.at(today + 5))
    assert lab.status(today) in ("not_cleared", "suspended")


def test_a_change_that_was_recorded_late_shows_the_days(lab):
    lab.at(2).accepted(scanned=0)
    lab.at(20).event("firmware", day=10)
    then = lab.cell(15)
    assert (then.status, lab.status(20)) == ("cleared", "suspended")
    assert [(span.first, span.last) for span in then.wrongly_cleared] == [(on(10), on(20))]


def test_another_serial_number_in_any_later_study_suspends(lab):
    lab.accepted(serials={"new": ("1",)})
    lab.at(1).report(of=model(product="Other", version="7"), serials={"new": ("2",)})
    assert lab.status() == "suspended"


def test_the_gate_asks_which_and_passes_over_what_was_withdrawn(lab):
    lab.accepted()
    lab.report("fail", of=model("2"))
    asked = [(), ("--product-version", "1"), ("--product", "er net", "--product-version", "v2"), ("--product", "Other")]
    assert [gate(lab, "--scanner", "new", *flags).code for flags in asked] == [2, 0, 3, 3]
    assert (gate(lab).code, gate(lab, "--scanner", "unknown").code, gate(lab, "--scanner", "").code) == (0, 3, 2)
    lab.event("withdrawn", scanner=None, model=ModelRecord.of({}, product="ER-Net", version="2"))
    assert gate(lab, "--scanner", "new").code == 0
    lab.event("withdrawn")
    assert gate(lab, "--scanner", "new").code == 3


@pytest.mark.parametrize(
    ("lost", "status"), [("inconclusive", "cleared"), ("fail", "not_cleared"), ("alarm", "suspended")]
)
def test_owning_up_to_a_loss_ends_exit_5_and_what_was_lost_still_counts(lab, lost, status):
    lab.accepted()
    record = lab.controls(in_control=False) if lost == "alarm" else lab.report(lost)
    shutil.rmtree(lab.folder(record))
    assert (gate(lab).code, lab.status()) == (5, "not_cleared")
    lab.event("lost", scanner=None, record=record.record_id)
    assert (gate(lab).code, lab.status()) == (0, status)


@pytest.mark.parametrize("file", ["report.html", "report.approved-1.pdf"])
def test_altered_evidence_clears_nothing_even_once_owned_up_to(lab, file):
    report = lab.accepted()
    (lab.folder(report) / file).write_text("altered")
    assert gate(lab, "--scanner", "new").code == 5
    lab.event("lost", scanner=None, record=report.record_id)
    assert gate(lab, "--scanner", "new").code == 3


def test_a_record_that_is_gone_with_its_entries_may_have_been_a_fail(lab):
    lab.accepted()
    fail = lab.report("fail")
    lab.event("other")
    lab.event("lost", scanner=None, record=fail.record_id)
    lab.register()
    shutil.rmtree(lab.folder(fail))
    for path in lab.out.rglob(f"{fail.number:06}-*.json"):
        path.unlink()
    assert lab.status() == "not_cleared"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("firmware", "--scanner", "New"), "only in case"),
        (("firmware", "--scanner", "other"), "No record names"),
        (("firmware",), "must say what"),
        (("firmware", "--scanner", "new", "--date", "2999-01-01"), "in the future"),
        (("withdrawn", "--product", "ER-Net", "--product-version", "9"), "of such a model"),
        (("lost", "--record", "report-0"), "is missing or altered"),
    ],
)
def test_an_event_that_would_miss_its_mark_is_refused(lab, arguments, words):
    lab.accepted()
    lab.register()
    told = command("event", *arguments, "--reason", "Generated", out=lab.out)
    assert (told.code, words in told.stderr, Register(lab.out).of_kind("event")) == (2, True, [])


def test_headers_show_a_change_once(lab):
    def shown(*scans):
        headers = [(on(day), SimpleNamespace(software=text, serial="7", model=None)) for day, text in scans]
        return [(event.kind, event.date) for event in shown_changes(lab.register(), "new", headers)]

    lab.at(2).accepted(headers={"new": {"software": ("2.3",), "serial": ("7",)}})
    assert shown((5, "2.3")) == []
    assert shown((5, "2.3"), (6, "2.4"), (7, "2.4")) == [("firmware", on(6))]
    assert shown((0, "2.2")) == [("firmware", on(2))]
    lab.at(4).event("firmware")
    assert shown((6, "2.4")) == []


def test_it_loads_no_heavy_library(lab):
    lab.accepted()
    lab.register()
    program = (
        "import sys; from validator.cli import invoke; invoke(['status', '--out', sys.argv[1]]);"
        "sys.exit(sorted({'numpy', 'torch', 'pyhanko', 'weasyprint'} & sys.modules.keys()) or None)"
    )
    done = subprocess.run([sys.executable, "-c", program, lab.out], capture_output=True, text=True)
    assert (done.returncode, done.stderr, "overdue" in done.stdout) == (0, "", True)
