"""What the report says of the judged model and the judged patients."""

import csv
import io
import re

import numpy as np
import pytest

from tests.report.build import build_results
from tests.report.reader import page_of, section_of, words_of
from validator.profile import Departure
from validator.report.index import Reading
from validator.report.sections.predictions import prediction_figures
from validator.report.spreadsheet import cases_csv


def summary_of(results, **changes):
    return words_of(page_of(results.model_copy(update=changes)), "summary")


def test_routine_scores_become_changed_calls_in_a_thousand(shapes):
    results, _ = shapes["routine"]
    given = {"agreement": {"estimate": 0.975, "lower": 0.9404}, "positive_agreement": {"estimate": 0.97}}
    routine = results.tasks["er"].routine.model_copy(update={"call_shares": {"negative": 0.4, "positive": 0.6}})
    text = summary_of(
        results,
        measurements=[one.model_copy(update=given.get(one.metric)) for one in results.measurements],
        tasks={"er": results.tasks["er"].model_copy(update={"routine": routine})},
    )
    assert "about 25 of 1,000 calls would change, at most 60; 18 of them positive to negative." in text


def test_weighted_figures_are_called_estimates_wherever_they_stand(shapes):
    for section in ("summary", "criteria", "predictions", "methods"):
        assert re.search("estimates for [^.]*routine patients", words_of(shapes["routine"][1], section))
        assert "routine patients" not in words_of(shapes["scores"][1], section)


@pytest.mark.parametrize("shape", ["scores", "calls", "few cases", "three classes", "each head"])
def test_the_percentage_the_table_the_list_and_the_spreadsheet_count_the_same_calls(shapes, shape):
    results, page = shapes[shape]
    rows = list(csv.DictReader(io.StringIO(cases_csv(results).decode("utf-8-sig"))))
    for table in results.figures.call_tables:
        total, changed = np.sum(table.counts), np.sum(table.counts) - np.trace(table.counts)
        assert f"Overall {1 - changed / total:.1%}" in words_of(page, "predictions")
        assert section_of(page, "changes").count(f'data-task="{table.task}"') == changed
        assert sum(row["discordant"] == "yes" for row in rows if row["task"] == table.task) == changed


def test_each_scanners_calls_are_those_of_its_own_worst_head(shapes):
    results, page = shapes["each head"]
    (table,) = results.figures.call_tables
    assert f"calls of classifier {table.head}, the worst of 3" in words_of(page, "summary")
    assert "AUC and κ are averages over the 3 heads" in words_of(page, "predictions")
    for head in (1, 2, 3):
        figures = results.figures.model_copy(update={"call_tables": [table.model_copy(update={"head": head})]})
        other = results.model_copy(update={"figures": figures})
        expected = {
            case.case
            for case in results.figures.cases
            if len({score.by_head[head - 1][1] >= 0.5 for score in case.scores["er"].values()}) > 1
        }
        assert set(re.findall(r'id="changed-(C-\S+)"', page_of(other))) == expected
        rows = csv.DictReader(io.StringIO(cases_csv(other).decode("utf-8-sig")))
        assert {(row["case"], row["head"]) for row in rows if row["discordant"] == "yes"} == {
            (case, str(head)) for case in expected
        }


def test_the_mean_difference_that_is_drawn_is_the_one_that_was_signed(shapes):
    results, _ = shapes["scores"]
    signed = [
        one.model_copy(update={"estimate": 0} if one.metric == "score_bias" else {}) for one in results.measurements
    ]
    changed = results.model_copy(update={"measurements": signed})
    drawing = prediction_figures(Reading(changed))[0].drawn[0].plots[0].difference
    zero, mean = re.findall(r'<path d="([^"]*)" fill="none" stroke="#(?:66707e|1c2430)"', drawing)
    assert mean == zero
    assert "Mean difference 0.000" in words_of(page_of(changed), "predictions")


def test_each_inconclusive_scanner_is_told_how_many_more_cases_it_needs(shapes):
    results, _ = shapes["inconclusive"]
    assert {one.verdict for one in results.verdicts} == {"inconclusive"}
    needs = {"B": 150, "C": 90}
    criteria = [
        one.model_copy(
            update={"outcome": "inconclusive", "reason_code": "bound_outside", "cases_needed": needs[one.scanners[-1]]}
        )
        for one in results.criteria
        if one.metric == "agreement"
    ]
    verdicts = [
        one.model_copy(update={"cases_needed": needs[one.scanners[-1]], "heading_for": "pass"})
        for one in results.verdicts
    ]
    text = summary_of(results, criteria=criteria, verdicts=verdicts, preconditions=())
    assert "Do not treat B as passed. It needs about 80 more cases, 150 in all." in text
    assert "Do not treat C as passed. It needs about 22 more cases, 90 in all." in text
    hopeless = [one.model_copy(update={"cases_needed": None}) for one in criteria]
    verdicts = [one.model_copy(update={"cases_needed": None, "heading_for": None}) for one in verdicts]
    text = summary_of(results, criteria=hopeless, verdicts=verdicts, preconditions=())
    assert "B as passed. More cases alone are unlikely" in text


def test_looks_lost_cases_and_the_declared_sampling_are_told(shapes):
    results, page = shapes["inconclusive"]
    for expected in (
        "2 looks at the data.",
        "97.5% confidence",
        "changed call (2 on C).",
        "Random cases.",
    ):
        assert expected in words_of(page, "summary")
    for section in ("verdicts", "criteria", "methods"):
        assert re.search("one-sided,? (at )?97.5%", words_of(page, section))
    again = next(one for one in results.with_every_case if one.metric == "agreement")
    assert re.search(rf"C Overall agreement \S+ {again.estimate:.1%}", words_of(page, "cases"))


def test_a_reversal_is_on_page_one_and_marked_in_the_list():
    results = build_results("scores-only", {"A": 0, "B": 6}, kind="scores", cases=40)
    reversals, page = results.pair_facts[0].tasks["er"].reversals, page_of(results)
    assert f"A confident call reversed in {len(reversals)} cases." in words_of(page, "summary")
    assert words_of(page, "changes").count("Reversal") == len(reversals) > 1


def test_a_changed_threshold_range_or_left_out_class_is_named(shapes):
    results, page = shapes["scores"]
    assert "Changed settings" not in words_of(page, "summary") + words_of(shapes["three classes"][1], "summary")
    task = shapes["few cases"][0].profile.tasks["er"].model_copy(update={"left_out": ("low",)})
    scores = results.profile.scores.model_copy(update={"range": (0, 100)})
    text = summary_of(
        results,
        tasks={"er": results.tasks["er"].model_copy(update={"threshold": 0.3})},
        profile=results.profile.model_copy(update={"scores": scores, "tasks": {"er": task}}),
        departures=[Departure(key="tasks.er.left_out", was="none", now="low", relaxation=False)],
    )
    for expected in ("run from 0 to 100", "call is positive from a score of 30.", "labelled “low” are left out of ER"):
        assert expected in text
