"""Every result counts, and nothing that decides is assumed: tried as a laboratory that wants a pass would."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from tests.pipeline.sites import DECLARED, command, declared_copy, unprinted, write_profile, write_table
from validator.errors import InputError
from validator.pipeline.inputs import RunSettings
from validator.pipeline.validate import run
from validator.report.advice import exclusions_note
from validator.report.conduct import conduct_cautions
from validator.report.index import Reading
from validator.signing import generate_key

CASES = 120
_RNG = np.random.default_rng(7)
LOGITS = (2 * (np.arange(2 * CASES) % 2) - 1) * _RNG.uniform(0.5, 3, 2 * CASES)
BAD = np.argsort(-LOGITS[:CASES])[:3]


def ago(days):
    return date.today() - timedelta(days=days)


def scanned(seed, shift=0.0):
    return LOGITS + shift + np.random.default_rng(seed).normal(0, 0.05, len(LOGITS))


def with_reversals(logits):
    logits = logits.copy()
    logits[BAD] *= -1
    return logits


class Laboratory:
    def __init__(self, root):
        self.data, self.out = root / "data", root / "out"

    def write(self, logits, study=DECLARED, cases=range(CASES), name="B", since=None, days=5):
        """`since` is how many days ago the candidate's first scan was."""
        rows = [(f"s{case:03}", "A", expit(LOGITS[case]), "") for case in cases]
        for case in cases:
            score = "" if np.isnan(logits[case]) else expit(logits[case])
            rows.append((f"s{case:03}", name, score, "" if since is None else ago(since - case % days)))
        write_table(self.data / "scores.csv", "slide_id,scanner,score,date", rows)
        (self.data / "study.yaml").write_text(f"reference: A\nsampling: random\n{study}")
        return self.data

    def run(self, *arguments, **options):
        with unprinted():
            data = self.write(*arguments, **options)
            return run(RunSettings(profile="scores-only", data=data, out=self.out))[0].results


@pytest.fixture
def lab(tmp_path):
    return Laboratory(tmp_path)


def unmet(results):
    return {one.name for one in results.preconditions if not one.met}


def service(days_ago, scanner="B"):
    return f"{DECLARED}events: [{{date: {ago(days_ago)}, kind: service, scanner: {scanner}, reason: New lamp}}]\n"


def test_rescanning_only_the_cases_that_changed_buys_nothing(lab):
    first = lab.run(with_reversals(scanned(1)))
    second = lab.run(scanned(1))
    assert (first.verdict, second.verdict, unmet(second)) == ("inconclusive", "inconclusive", {"first_results"})
    assert {(one.report_id, one.scanner) for one in second.conduct.later_results} == {(first.report_id, "B")}
    assert len(second.conduct.later_results) == len(BAD)


@pytest.mark.parametrize(
    "disguise",
    [{"study": f"{DECLARED}product: New\nproduct_version: '2'"}, {"name": "Repaired"}, {"study": service(0)}],
)
def test_a_study_that_repeats_some_results_is_the_old_one_under_any_name(lab, disguise):
    lab.run(with_reversals(scanned(1)), f"{DECLARED}product: Old\nproduct_version: '1'")
    mended = scanned(1)
    mended[CASES // 4 :] = scanned(2)[CASES // 4 :]
    assert "first_results" in unmet(lab.run(mended, **disguise))


def test_a_deleted_reversal_still_stands(lab):
    lab.run(with_reversals(scanned(1)))
    assert "first_results" in unmet(lab.run(scanned(1), cases=sorted(set(range(CASES)) - set(BAD))))


def test_a_refusal_by_the_product_is_a_result(lab):
    refused = scanned(1)
    refused[:12] = np.nan
    lab.run(refused)
    assert unmet(lab.run(scanned(1))) == {"first_results"}


def test_a_good_scanner_s_harmless_rescans_and_reruns_pass(lab):
    lab.run(scanned(1))
    assert lab.run(scanned(1)).conduct.later_results == ()
    results = lab.run(scanned(2))
    assert (results.verdict, len(results.conduct.later_results), results.looks) == ("pass", CASES, 1)


def test_a_study_of_other_cases_cannot_clear_a_fail(lab):
    assert lab.run(scanned(1, 1.5)).verdict == "fail"
    results = lab.run(scanned(2), cases=range(CASES, 2 * CASES))
    assert (results.verdict, unmet(results), results.looks) == ("inconclusive", {"no_earlier_fail"}, 2)


@pytest.mark.parametrize("serial", ["ss123", "S/N SS 123", "Serial no. SS-123"])
def test_a_fail_follows_the_serial_number_to_a_new_name(lab, serial):
    lab.run(scanned(1, 1.5), f"{DECLARED}scanners: {{B: {{serial: SS-123}}}}")
    assert "no_earlier_fail" in unmet(lab.run(scanned(2), f"{DECLARED}scanners: {{C: {{serial: {serial}}}}}", name="C"))


def test_a_repaired_scanner_gets_a_fresh_study_whose_acceptance_needs_a_comment(lab, tmp_path, monkeypatch):
    lab.run(scanned(1, 1.5), since=40)
    results = lab.run(scanned(2), service(20), since=10)
    attempts = [(one.what, one.counts) for one in results.conduct.scanners["B"].attempts]
    assert (results.verdict, results.looks, attempts) == ("pass", 1, [("fail", False), ("service", False)])

    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "generated")
    generate_key(tmp_path / "key", "Generated director")
    signing = ("approve", lab.out / "reports" / results.report_id, "--key", tmp_path / "key", "--decision", "B=accept")
    assert "failed before" in command(*signing).stderr
    assert command(*signing, "--comment", "A new lamp.").code == 0


@pytest.mark.parametrize(
    ("first", "change", "second", "missed"),
    [
        (40, service(20), 22, {"no_earlier_fail", "one_state"}),  # some scans precede the change
        (40, service(20), 30, {"no_earlier_fail"}),  # all do
        (40, service(50), 10, {"no_earlier_fail"}),  # the fail came after it too
        (40, service(20, "A"), 10, {"no_earlier_fail"}),  # it was another scanner's
        (None, service(1), None, {"no_earlier_fail"}),  # the undated fail was first seen after it
        (None, service(0), None, set()),
    ],
)
def test_a_change_starts_afresh_only_between_the_two_studies(lab, first, change, second, missed):
    lab.run(scanned(1, 1.5), since=first)
    assert unmet(lab.run(scanned(2), change, since=second)) - {"first_results"} == missed


def test_old_scans_keep_their_date_when_it_is_deleted_or_rewritten(lab):
    lab.run(scanned(1), since=40)
    for since in (None, 5):
        assert lab.run(scanned(1), service(20), since=since).trace.scanned_from["B"].day == ago(40)


@pytest.mark.parametrize(
    ("study", "options", "missed"),
    [
        ("scan_days: 5", {}, {"threshold_stated"}),
        ("threshold: {score: '0,5'}\nscan_days: 3", {}, set()),
        ("threshold: 0.5", {}, {"scan_days"}),
        ("threshold: 0.5\nscan_days: 2", {}, {"scan_days"}),
        ("threshold: 0.5", {"since": 9, "days": 3}, set()),
        ("threshold: 0.5", {"since": 9, "days": 2}, {"scan_days"}),
        ("threshold: 0.5\nscanners: {B: {scanned: 2 March 2026}}", {}, {"scan_days"}),
        ("threshold: 0.5\nscanners: {B: {scanned: [2026-03-02, 2026-03-03, 2026-03-04]}}", {}, set()),
        (f"{DECLARED}scanners: {{A: {{serial: 12}}, B: {{serial: 12}}}}", {}, {"own_device"}),
        (f"{DECLARED}scanners: {{A: {{serial: 12}}, B: {{serial: 12, same_device: After a service}}}}", {}, set()),
    ],
)
def test_what_must_be_stated_bars_a_pass_and_check_says_so(lab, study, options, missed):
    results = lab.run(scanned(1), study, **options)
    assert (unmet(results), results.verdict) == (missed, "inconclusive" if missed else "pass")
    checked = command("check", "--profile", "scores-only", "--data", lab.data, "--json", out=lab.out).json
    assert checked["summary"]["obstacles"] == [one.reason for one in results.preconditions if not one.met]


def test_one_day_is_not_declared_away_by_deleting_the_dates(lab):
    lab.run(scanned(1), "threshold: 0.5", since=9, days=1)
    with pytest.raises(InputError, match="declares 5 days"):
        lab.run(scanned(1))


def test_a_repeat_that_barred_a_pass_cannot_be_deleted(lab):
    data = lab.write(scanned(1), f"{DECLARED}scanners: {{again: {{repeat_of: B}}}}")
    with (data / "scores.csv").open("a") as file:
        file.writelines(f"s{case:03},again,{score},\n" for case, score in enumerate(expit(scanned(2, -1.5)[:CASES])))
    with unprinted():
        for _ in range(2):
            assert unmet(run(RunSettings(profile="scores-only", data=data, out=lab.out))[0].results) == {
                "repeat_agrees"
            }
    assert unmet(lab.run(scanned(1))) == {"first_results"}


def test_a_candidate_s_rescan_cannot_be_filed_as_the_reference_s(lab):
    data = lab.write(scanned(1), f"{DECLARED}scanners: {{B: {{serial: 12}}, again: {{repeat_of: A, serial: 12}}}}")
    with (data / "scores.csv").open("a") as file:
        file.writelines(f"s{case:03},again,{score},\n" for case, score in enumerate(expit(scanned(2, -1.5)[:CASES])))
    with unprinted():
        assert unmet(run(RunSettings(profile="scores-only", data=data, out=lab.out))[0].results) == {"own_device"}


def test_a_fail_is_told_before_the_cases_that_a_new_draw_left_behind(lab):
    lab.run(scanned(1, 1.5))
    data = lab.write(scanned(2), cases=range(CASES - 10, 2 * CASES))
    with unprinted():
        said = command("--profile", "scores-only", "--data", data, out=lab.out).stdout
    assert "B: B failed in report" in said
    assert f"The study lacks {CASES - 10} cases that a lock, an earlier run or the selection had." in said
    assert "Put the absent cases back" in said


def test_a_failed_scanner_that_may_have_been_renamed_is_named(lab):
    lab.run(scanned(1, 1.5))
    assert lab.run(scanned(2), name="C").conduct.scanners["C"].failed_elsewhere == ("B",)


def test_a_fail_with_a_model_of_another_name_is_told_and_does_not_count(lab):
    lab.run(scanned(1, 1.5), f"{DECLARED}product: Ours")
    results = lab.run(scanned(2), f"{DECLARED}product: Another", cases=range(CASES, 2 * CASES))
    assert (results.verdict, results.conduct.scanners["B"].of_other_models) == ("pass", ("fail",))
    assert "B failed with another model." in dict(conduct_cautions(Reading(results)))


def test_a_new_version_s_undated_scores_of_the_same_slides_are_of_the_stored_scans(lab):
    lab.run(scanned(1), f"{DECLARED}product: Ours\nproduct_version: '1'", since=40)
    second = f"{service(20)}product: Ours\nproduct_version: '2'"
    assert lab.run(scanned(2), second).trace.scanned_from["B"].day == ago(40)
    assert lab.run(scanned(3), second.replace("'2'", "'3'"), since=10).trace.scanned_from["B"].day == ago(10)


def test_what_is_not_stated_never_hides_a_fail(lab):
    assert lab.run(scanned(1, 1.5), "").verdict == "fail"


def test_a_declared_threshold_is_the_one_that_is_judged(lab):
    assert lab.run(scanned(1), "threshold: 0.3").tasks["score"].threshold == 0.3


@pytest.mark.parametrize(
    ("study", "options"),
    [(DECLARED, {"since": 9, "days": 1}), (f"{DECLARED}scanners: {{B: {{scanned: 2026-03-02 to 2026-03-03}}}}", {})],
)
def test_days_that_the_dates_contradict_are_refused(lab, study, options):
    with pytest.raises(InputError, match="declares 5 days"):
        lab.run(scanned(1), study, **options)


def test_check_names_what_is_unstated_before_any_scan(lab):
    write_table(lab.data / "selection.csv", "slide_id", [("a",), ("b",)])
    (lab.data / "study.yaml").write_text("reference: A\ninput: scores\nscanners: {B: {}}")
    said = command("check", "--profile", "breast-er", "--data", lab.data, out=lab.out).stderr
    assert ("threshold: 0.5" in said, "scan_days: 5" in said) == (True, True)


@pytest.mark.parametrize(
    ("case", "profile", "folders", "undeclared", "missed"),
    [
        ("rescanned-changes", "scores-only", ["first", "second"], None, "first_results"),
        ("refusals-replaced", "scores-only", ["before", "data"], None, "max_excluded"),
        ("trimmed-selection", "scores-only", ["data"], None, "max_excluded"),
        ("threshold-unstated", "scores-only", ["data"], "threshold", "threshold_stated"),
        ("one-day", "scores-only", ["data"], "scan_days", "scan_days"),
        ("copied-calls", "calls-only", ["data"], None, "own_device"),
    ],
)
def test_the_studies_that_the_last_release_passed(shared, tmp_path, case, profile, folders, undeclared, missed):
    for name in folders:
        data = declared_copy(shared / "data/evidence-cases" / case / name, tmp_path, **{undeclared or "none": None})
        with unprinted():
            outcome = command(
                "lock" if name == "before" else "run", "--profile", profile, "--data", data, out=tmp_path / "out"
            )
    assert (outcome.code in (3, 4), missed in unmet(outcome.results)) == (True, True)


class TestAProduct:
    """Four slides a patient. The candidate gives a fifth of the negative patients one slide that is just positive."""

    def run(self, lab, rule="highest", patients=True, tasks=("cancer", "other"), shift=0.0):
        rng, rows = np.random.default_rng(1), []
        for slide in range(400):
            patient, is_raised = slide // 4, slide % 40 == 0
            logit = -0.2 if is_raised else rng.uniform(0.5, 3) * (1 if patient % 2 else -1)
            for number, task in enumerate(tasks):
                first = logit + 0.01 * number
                second = first + rng.normal(0, 0.02) + (0.4 * is_raised + shift) * (number == 0)
                for scanner, score in (("A", first), ("B", second)):
                    rows.append((f"s{slide:03}", f"p{patient}" if patients else "", scanner, task, expit(score)))
        write_table(lab.data / "scores.csv", "slide_id,patient_id,scanner,task,score", rows)
        (lab.data / "study.yaml").write_text(f"reference: A\nsampling: random\n{DECLARED}")
        stated = ", ".join(f"{task}: {{per_patient: {rule}}}" for task in tasks)
        profile = write_profile(lab.data.parent, f"tasks: {{{stated}}}", "scores-only")
        with unprinted():
            return run(RunSettings(profile=profile, data=lab.data, out=lab.out))[0].results

    def test_neither_another_rule_nor_deleting_the_patients_undoes_their_miss(self, lab):
        first = self.run(lab)
        assert first.verdict != "pass"
        assert "judged_as_before" in unmet(self.run(lab, "each"))
        without = self.run(lab, patients=False)
        assert (without.verdict, without.study.patients) == (first.verdict, 100)

    def test_a_failed_task_is_known_under_a_new_name_and_named_once_it_is_dropped(self, lab):
        assert self.run(lab, shift=1.5).verdict == "fail"
        renamed = self.run(lab, tasks=("carcinoma", "other"))
        assert [one.task for one in renamed.conduct.scanners["B"].earlier_fails] == ["carcinoma"]
        assert "cancer" in self.run(lab, tasks=("other",)).conduct.scanners["B"].failed_other_tasks


def test_a_product_whose_reference_scores_are_the_same_keeps_its_fail_under_a_new_name(lab):
    assert lab.run(scanned(1, 1.5), f"{DECLARED}product: Reader").verdict == "fail"
    renamed = lab.run(scanned(2), f"{DECLARED}product: Acme ER")
    assert "no_earlier_fail" in unmet(renamed)
    assert [one.what for one in renamed.conduct.scanners["B"].attempts] == ["fail"]


def test_a_failed_output_keeps_its_fail_under_a_new_name_among_the_others(lab):
    def judged(cases, **by_task):
        lab.write(scanned(1))
        scans = [(task, name, own) for task in by_task for name, own in (("A", LOGITS), ("B", by_task[task]))]
        rows = [(f"s{case:03}", name, task, expit(own[case])) for task, name, own in scans for case in cases]
        write_table(lab.data / "scores.csv", "slide_id,scanner,task,score", rows)
        with unprinted():
            return run(RunSettings(profile="scores-only", data=lab.data, out=lab.out))[0].results

    assert judged(range(CASES), er=scanned(1), pr=scanned(2, 1.5)).verdict == "fail"
    renamed = judged(range(CASES, 2 * CASES), er=scanned(3), pgr=scanned(4))
    (barred,) = (one for one in renamed.preconditions if not one.met)
    assert (barred.name, barred.task, "If pgr is not pr" in barred.reason) == ("no_earlier_fail", "pgr", True)


def test_a_study_with_one_bad_day_is_told_so(lab):
    logits = scanned(1) + 1.5 * (np.arange(len(LOGITS)) % 5 == 0)
    outcome = command("--profile", "scores-only", "--data", lab.write(logits, "threshold: 0.5", since=9), out=lab.out)
    assert (outcome.results.verdict, "days of scanning differ" in outcome.text) == ("inconclusive", True)


def test_page_one_counts_a_partial_repeat_and_still_names_a_candidate_s_loss(lab):
    data = lab.write(scanned(1), f"{DECLARED}scanners: {{again: {{repeat_of: B}}}}")
    with (data / "scores.csv").open("a") as file:
        file.writelines(f"s{case:03},again,{expit(scanned(2)[case])},\n" for case in range(35))
    with unprinted():
        results = run(RunSettings(profile="scores-only", data=data, out=lab.out))[0].results
    assert exclusions_note(results).text.endswith("Repeated: 35 in again.")

    lossy = results.scanners | {"B": results.scanners["B"].model_copy(update={"excluded": 1})}
    assert "B lacks 1" in exclusions_note(results.model_copy(update={"scanners": lossy})).text


def test_a_quantity_s_pass_says_how_common_an_unseen_error_can_be(lab):
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.uniform(1, 4.9, 69), rng.uniform(5, 29.9, 120), rng.uniform(30, 40, 110)])
    scans = {"A": values, "B": values + rng.normal(0, 0.2, len(values))}
    lab.write(scanned(1), "scan_days: 5")
    rows = [(f"s{case:03}", name, value) for name, own in scans.items() for case, value in enumerate(own)]
    write_table(lab.data / "scores.csv", "slide_id,scanner,score", rows)
    outcome = command("--profile", Path(__file__).parents[2] / "examples/ki67.yaml", "--data", lab.data, out=lab.out)
    assert (outcome.code, "up to 1 in 23 patients of a band" in outcome.text) == (0, True)
