"""What page one and the terminal tell a director: the obstacles, the odd reference, and the study's history."""

import re
from datetime import date

import pytest

from tests.pipeline.sites import command
from tests.report.build import CREATED, build_results
from tests.report.reader import page_of, words_of
from validator.profile import Profile
from validator.report import verdict_lines
from validator.report.document import Pages, fitting_summary
from validator.report.index import Reading
from validator.report.pdf import Printer
from validator.results.conduct import Attempt, Conduct, Days, LaterResult, ScannerConduct
from validator.results.record import RegisterState


def scores(scanners, **options):
    return build_results("scores-only", scanners, kind="scores", **options)


def first_screen(results):
    return words_of(page_of(results), "summary").partition(" Model ")[0]


def test_an_inconclusive_study_says_first_what_stands_in_the_way_with_no_term_of_art(shapes):
    results, _ = shapes["inconclusive"]
    for text in (first_screen(results), verdict_lines(results)[1]):
        assert re.search(r"B:? It (may|seems to) [a-z ,]+[:,] (but )?these cases", text)
        assert not re.findall(r"(?i)log odds|logit|bias|bound|±", text)
        assert re.search(r"about [\d,]+ more cases", text)


def test_it_asks_only_for_the_cases_that_would_show_one_fail():
    results = scores({"A": 0, "B": 0.85}, cases=70, noise=0.3)
    undecided = [one for one in results.criteria if one.level == "required" and one.cases_needed]
    to_fail = min(one.cases_needed for one in undecided if one.reason_code != "bound_outside")
    assert (results.verdict, to_fail < max(one.cases_needed for one in undecided)) == ("inconclusive", True)
    asked = f"about {to_fail - 70:,} more cases, {to_fail:,} in all, would probably show a fail."
    assert asked in first_screen(results)
    assert verdict_lines(results)[1].endswith(asked)


@pytest.mark.parametrize(
    ("shifts", "odd"),
    [((1.4, 1.4), True), ((1.4, 1.4, 1.4), True), ((1.4,), False), ((1.4, -1.4), False), ((1.4, 3), False),
     ((1.4, 1.4, 0), False), ((0, 0), False)],
)  # fmt: skip
def test_the_reference_is_the_odd_one_only_if_all_differ_alike_and_agree(shifts, odd):
    results = scores(dict(zip("ABCD", (0, *shifts), strict=False)), cases=80)
    assert ("The reference is the odd one." in " ".join(verdict_lines(results))) == odd


def test_the_judged_value_stands_beside_the_limit_and_the_models_own_beneath_it(shapes):
    results, page = shapes["scores"]
    bias = next(one for one in results.criteria if one.metric == "threshold_bias")
    judged, own = f"{bias.judged.estimate:+.2f}", f"{bias.estimate:+.2f}"
    assert judged != own
    assert f"within ±0.5 {judged}" in words_of(page, "summary")
    assert re.search(rf"{re.escape(judged)} \([^)]*\) {re.escape(own)} on the model's own", words_of(page, "criteria"))
    assert f"divided by {results.tasks['er'].scale_unit:.3g}" in words_of(page, "criteria")


def test_each_cutoff_has_its_own_bias_and_bounds_on_page_one(shared, tmp_path):
    data = shared / "data/evidence-cases/bias-at-30"
    results = command("run", "--profile", data / "ki67.yaml", "--data", data, out=tmp_path).results
    text = words_of(page_of(results), "summary")
    lower, upper = map(float, re.search(r"(\S+) to (\S+) \(at 30\)", text).groups())
    assert 5.5 < lower <= 0.2 * 30 <= upper < 6.5  # near 30, the candidate reads a fifth higher
    assert re.search(r"at 5: \S+ \(\S+ to \S+\)", text)


def attempt(day, what, detail="Reader 1"):
    return Attempt(record_id=f"record-{day}", day=date(2026, 2, day), what=what, detail=detail)


def with_history(results, attempts, **conduct):
    own = ScannerConduct(days=Days(count=5, declared=True), attempts=attempts)
    scanners = {name: own for name in results.scanners if name != results.reference}
    register = RegisterState(began=CREATED.replace(month=1), records=7, secret="0a1b2c3d4e5f")
    return results.model_copy(
        update={"conduct": Conduct(scanners=scanners, deployed=True, **conduct), "in_register": register}
    )


def test_page_one_counts_the_attempts_and_names_the_register_and_the_declared_days(shapes):
    results, _ = shapes["scores"]
    attempts = [attempt(1, "fail"), attempt(2, "service", "New lamp"), attempt(3, "inconclusive", "Reader 2")]
    page = page_of(with_history(results, attempts))
    for expected in (
        "Attempt 3 on B. Before it: fail, then a service on 2026-02-02, then a change of model, then inconclusive.",
        "Register 0a1b2c3d. It began on 2026-01-09, and held 7 records before this.",
        "Days declared, not measured. The laboratory states the days of scanning: 5 on B.",
    ):
        assert expected in words_of(page, "summary")
    assert "record-2 2026-02-02 Service New lamp" in words_of(page, "protocol")


def test_an_early_fail_is_counted_however_many_attempts_follow(shapes):
    attempts = [attempt(1, "fail"), *(attempt(day, "inconclusive") for day in range(2, 12))]
    assert "Attempt 12 on B. Before it: 1 fail, 10 inconclusive." in first_screen(
        with_history(shapes["scores"][0], attempts)
    )


@pytest.mark.parametrize("count", [1, 3])
def test_days_that_were_measured_are_told_only_if_there_was_one(shapes, count):
    conduct = Conduct(scanners={"B": ScannerConduct(days=Days(count=count))}, deployed=False)
    text = words_of(page_of(shapes["scores"][0].model_copy(update={"conduct": conduct})), "summary")
    assert ("All scans of B are from one day" in text, "declared, not measured" in text) == (count == 1, False)


def test_a_later_result_stands_beside_the_first(shapes):
    results, _ = shapes["scores"]
    case = results.figures.cases[0].case
    later = [
        LaterResult(case=case, scanner="B", task="er", first=first, now=(0.3, 0.7), report_id="earlier")
        for first in ((0.8, 0.2), None)
    ]
    page = page_of(with_history(results, [], later_results=later))
    assert "2 results replaced." in words_of(page, "summary")
    assert f"{case} B 0.20, negative 0.70, positive earlier {case} B No result 0.70" in words_of(page, "cases")


@pytest.mark.parametrize("count", [3, 13])
def test_page_one_stays_one_page_with_a_long_history(count):
    names = {f"{index:02} Institut für Pathologie, Hauptgebäude, zweiter Stock": index % 3 for index in range(count)}
    attempts = [attempt(day, "service" if day % 2 else "fail") for day in range(1, 21)]
    reading, printer = Reading(with_history(scores(names, cases=30), attempts)), Printer()
    pages = Pages(reading, "letter")
    page = pages.page_one(fitting_summary(reading, pages, printer))
    assert printer.page_count(page) == 1
    assert "10 fail" in words_of(page)


def test_a_task_with_a_limit_of_its_own_has_its_own_row(shapes, monkeypatch):
    results, _ = shapes["three classes"]
    task, inherited = next(iter(results.tasks)), Profile.criteria_of

    def criteria_of(profile, name):
        criteria = inherited(profile, name)
        return (
            criteria | {"agreement": criteria["agreement"].model_copy(update={"min": 0.77})}
            if name == task
            else criteria
        )

    monkeypatch.setattr(Profile, "criteria_of", criteria_of)
    page, title = page_of(results), results.tasks[task].title
    assert f"Calls unchanged ({title}) at least 77%" in words_of(page, "summary")
    assert len(re.findall(r"Calls unchanged \([^)]+\) at least", words_of(page, "summary"))) == 2
    assert f"required, for {title} alone at least 77%" in words_of(page, "protocol")
