import re
from datetime import timedelta

import numpy as np
import pytest

from tests.report.build import CREATED, build_results
from tests.report.reader import page_of, words_of
from validator.profile import Departure
from validator.report import verdict_lines
from validator.report.document import Pages, fitting_summary
from validator.report.index import Reading
from validator.report.pdf import Printer
from validator.results.audit import EarlierRun, LockRecord
from validator.results.diagnosis import Cause


def page_one(results, **changes):
    return words_of(page_of(results.model_copy(update=changes)), "summary")


def test_it_is_enough_to_decide_on(full_page):
    text = words_of(full_page, "summary")
    for expected in (
        "Department of Pathology",
        "GT450 fails. AT2-twin passes with a stand-in model.",
        "Model generated-encoder",
        "Reference AT2",
        "required criteria on 96 cases, but do not rely on that for patients yet.",
        "No limit was relaxed.",
        "Stand-in model. This tool trained the classifier behind these calls.",
        "Keep this model off GT450",
        "On GT450, look first at colour, brightness and contrast (about 71% of the difference that the model sees)",
        "2 scans excluded. GT450 lacks 2 of 96",
        "Not locked.",
        "1 open flag.",
        "1 case not aligned. The scans may show different slides.",
        "proves integrity and not identity",
    ):
        assert expected in text


def test_the_verdict_and_what_to_do_come_before_the_criteria_and_use_no_term_of_art(full_page):
    text = words_of(full_page, "summary")
    order = ("GT450 fails.", "became positive", "do not rely on that", "What to do next", "Required criterion")
    assert sorted(order, key=text.index) == list(order)
    assert not re.findall(r"(?i)\b(AUC|logit|LOWESS|Mantel|surrogate|head|embedding|discordant|bias)", text)


def test_only_a_pass_on_the_laboratorys_own_calls_is_green(full, full_page, shapes):
    deployed = [head.model_copy(update={"surrogate": False}) for head in full.heads]
    own = page_of(full.model_copy(update={"heads": deployed}))
    assert 'class="badge pass"' in own
    assert "AT2-twin passes. " in words_of(own, "summary")
    assert "do not rely" not in words_of(own, "summary")
    for page in (full_page, shapes["no reference"][1]):
        assert 'class="badge pass"' not in page


def test_the_reason_counts_what_the_cases_show(full, full_page):
    scores = [case.scores["er"] for case in full.figures.cases if "GT450" in case.scores["er"]]
    shift = np.mean([own["GT450"].probabilities[1] - own["AT2"].probabilities[1] for own in scores])
    calls = [own["GT450"].call for own in scores if own["AT2"].call == "negative"]
    changed = calls.count("positive")
    sentence = f"It changed {changed} of 94 ER calls: {changed} of {len(calls)} negative calls became positive."
    assert sentence in words_of(full_page, "summary")
    assert f"It raises the ER score by {shift:.2f} on average" in words_of(full_page, "summary")
    assert verdict_lines(full)[1].startswith(f"FAIL  GT450: {sentence}")
    assert verdict_lines(full)[2].startswith("PASS  AT2-twin: It changed")


@pytest.mark.parametrize(("upper", "named"), [(0.35, True), (0.205, False)])
def test_every_cause_that_cannot_be_told_from_the_first_is_named(full, upper, named):
    shares = {"sharpness": (0.31, 0.21, 0.41), "colour": (0.2, 0.195, upper), "scale": (0.02, 0, 0.04)}
    causes = [
        Cause(cause=name, share=share, lower=low, upper=high, tiles=16, finding="", remedy="")
        for name, (share, low, high) in shares.items()
    ]
    text = page_one(full, diagnoses=[one.model_copy(update={"causes": causes}) for one in full.diagnoses])
    assert "On GT450, look first at sharpness (21 to 41% of the difference that the model sees)" in text
    assert ("and at colour, brightness and contrast (20 to 35%). The 16 image tiles tested cannot" in text) == named
    assert ("That rests on 16 image tiles." in text) != named
    assert "stated resolution" not in text


def test_a_task_that_is_called_score_is_not_doubled(shapes):
    results, _ = shapes["scores"]
    tasks = {name: task.model_copy(update={"title": "score"}) for name, task in results.tasks.items()}
    text = words_of(page_of(results.model_copy(update={"tasks": tasks})))
    assert "It raises the score by" in text
    assert not re.search("(?i)score (score|call)", text)


def test_a_lower_case_name_keeps_its_letters_at_the_start_of_a_sentence():
    text = page_one(build_results("scores-only", {"old": 0, "new": 1.4}, kind="scores", cases=64))
    assert "Scanner new fails." in text


def test_with_no_reference_the_reason_says_which_way_scores_move():
    results = build_results("scores-only", {"A": 1.4, "B": 0}, kind="scores", reference=False, cases=64)
    assert "A with B fails." in page_one(results)
    assert "Against A, B changed" in page_one(results)
    assert "B lowers the ER score" in page_one(results)


@pytest.mark.parametrize(("shifts", "sign"), [((1.4, 0), "−"), ((0, 1.4), "+")])
def test_with_no_reference_a_bias_has_the_sign_of_the_sentence_beside_it(shifts, sign):
    scanners = dict(zip("AB", shifts, strict=True))
    text = page_one(build_results("scores-only", scanners, kind="scores", reference=False, cases=64))
    assert f"B {'raises' if sign == '+' else 'lowers'} the ER score" in text
    assert re.findall(r"within ±\S+ ([+−])[\d.]", text) == [sign] * 3


def test_with_several_tasks_it_gives_the_verdict_of_each(shapes):
    results, page = shapes["three classes"]
    text = words_of(page, "summary")
    for verdict in (one for one in results.verdicts if one.task):
        assert re.search(rf"{verdict.verdict.title()} for [^.]*{results.tasks[verdict.task].title}( and|\.)", text)


def test_it_says_why_counts_and_percentages_differ_where_patients_have_several_slides(shapes):
    results, _ = shapes["scores"]
    assert "weigh each patient" not in page_one(results)
    assert "weigh each patient" in page_one(results, study=results.study.model_copy(update={"patients": 50}))


def test_a_flag_that_the_laboratory_settled_is_on_it(full):
    text = page_one(full, flags=[full.flags[0].model_copy(update={"finding": "Checked"})])
    assert "1 flag settled." in text
    assert "open flag" not in text


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("scores", "Supplied scores."),
        ("calls", "Supplied calls."),
        ("three classes", "Imported features."),
        ("three classes", "score (class 3) by"),
        ("no reference", "5 pairs fail. 10 pairs pass with calls not judged."),
        ("no reference", "F is in every one of them."),
        ("no reference", "Predictions were not examined."),
        ("collapsed", "The model sees nearly the same thing in every slide."),
        ("few cases", "Too few cases: 24 patients"),
        ("few cases", "patients of the rarest class. It also needs"),
        ("nothing", "B is inconclusive."),
        ("nothing", "128 scans excluded."),
    ],
)
def test_each_kind_of_study_says_what_sets_it_apart(shapes, shape, expected):
    assert expected in words_of(shapes[shape][1], "summary")


def test_relaxed_limits_and_a_restricted_licence_are_on_it(shapes):
    results, _ = shapes["collapsed"]
    stricter = Departure(key="criteria.mantel.min", was="0.8", now="0.9", relaxation=False)
    looser = Departure(key="criteria.mantel.min", was="0.8", now="0.5", relaxation=True)
    encoder = results.encoder.model_copy(update={"restriction": "Its licence forbids clinical use."})
    assert "Relaxed" not in page_one(results, departures=[stricter])
    text = page_one(results, departures=[looser], encoder=encoder)
    assert "Relaxed limits. A pass is easier than under embedding-only. Changed: likeness of cases" in text
    assert "No limit was relaxed" not in text
    assert "Its licence forbids clinical use." in text


@pytest.mark.parametrize(
    ("matches", "run_after_days", "expected"),
    [(True, 1, "Locked. The run matches"), (True, -1, "Locked late."), (False, 1, "Differs from its lock.")],
)
def test_the_lock_is_not_credited_when_it_came_after_results(shapes, matches, run_after_days, expected):
    results, _ = shapes["collapsed"]
    locked = CREATED - timedelta(days=7)
    run = EarlierRun(
        report_id="earlier",
        created=locked + timedelta(days=run_after_days),
        profile_name="other",
        same_profile=False,
        encoder=None,
        verdict="fail",
    )
    lock = LockRecord(
        lock_id="lock", created=locked, signer=results.seal, matches=matches, runs_before=run_after_days < 0
    )
    text = page_one(results, lock=lock, earlier_runs=[run])
    assert expected in text
    assert "1 earlier run (1 under another profile, 1 with a worse verdict)." in text


@pytest.mark.parametrize(("count", "reference"), [(12, True), (32, True), (32, False)])
def test_it_fits_one_page_with_many_long_names(count, reference):
    names = {f"{index:02} Institut für Pathologie, Hauptgebäude, zweiter Stock": index % 3 for index in range(count)}
    results = build_results("embedding-only", names, cases=30, kind="features", reference=reference)
    reading, printer = Reading(results), Printer()
    pages = Pages(reading, "letter")
    page = pages.page_one(fitting_summary(reading, pages, printer))
    assert printer.page_count(page) == 1
    failed = sum(verdict.verdict == "fail" for verdict in results.verdicts)
    assert re.search(rf"\b{failed} (scanners|pairs) fail\.", words_of(page))
    assert "Predictions were not examined." in words_of(page)
    assert "What to do next" in words_of(page)
