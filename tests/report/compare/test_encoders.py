"""Several encoders on one study."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.report.compare.runs import changed, run_of
from tests.report.reader import words_of
from validator.measurement import Observations, gather_evidence
from validator.profile import METRICS
from validator.report.compare.comparison import arrange, render_page
from validator.report.compare.encoders import find_collapses, grids, task_summaries
from validator.report.compare.model import Comparison

THREE = {"AT2": 0, "GT450": 1.4, "P1000": 0}


def encoder(name, spread, noise):
    """An encoder whose slides lie `spread` apart, and move by `noise` between two scanners."""
    rng = np.random.default_rng(0)
    slides = 1 + spread * rng.normal(size=(40, 16))
    embeddings = {scanner: slides + noise * rng.normal(size=slides.shape) for scanner in "ab"}
    present = dict.fromkeys("ab", np.ones(40, bool))
    study = Observations(tuple(map(str, range(40))), np.arange(40), present, "a", embeddings=embeddings)
    return changed(run_of(0, encoder=name), measurements=gather_evidence(study, "none", fail_level=0.99).measurements)


def test_small_distances_from_collapse_are_pointed_out():
    (found,) = find_collapses([encoder("sound", 1, 0.2), encoder("narrow", 0.05, 0.03)])
    assert found.encoder == "narrow"
    assert "smaller than that of sound" in found.explanation


@pytest.mark.parametrize(("spread", "noise"), [(1, 0.05), (0.1, 0.005), (1, 0.6)], ids=["better", "narrow", "worse"])
def test_an_encoder_that_is_truly_better_or_plainly_worse_is_not(spread, noise):
    assert find_collapses([encoder("sound", 1, 0.2), encoder("other", spread, noise)]) == ()


def test_complete_collapse_needs_no_rival():
    collapsed = run_of(0, profile="embedding-only", encoder="constant", collapsed=True)
    assert [found.encoder for found in find_collapses([collapsed])] == ["constant"]


def test_the_same_scans_give_encoders_by_pairs():
    reports = [run_of(0, THREE, encoder="uni"), run_of(0, THREE, encoder="virchow", seed=1)]
    (comparison,) = arrange(reports)
    assert (comparison.encoders, comparison.differences) == (("uni", "virchow"), ())
    mantel = next(grid for grid in grids(comparison, None) if grid.metric == "mantel")
    assert mantel.columns == [("AT2", "GT450"), ("AT2", "P1000"), ("GT450", "P1000")]
    for results, line, mean, summary in zip(
        reports, mantel.lines, mantel.means, task_summaries(comparison)["er"], strict=True
    ):
        own = {metric: [m.estimate for m in results.measurements if m.metric == metric] for metric in METRICS}
        assert [cell.measurement.estimate for cell in line] == own["mantel"]
        assert mean == pytest.approx(np.mean(own["mantel"]))
        assert line[2].outcome is None
        assert (summary["auc"].estimate, summary["best_auc"].estimate) == (min(own["auc"]), max(own["auc"]))
        assert summary["agreement"].estimate == min(own["agreement"])
        assert summary["lowess_mean_deviation"].estimate == max(own["lowess_mean_deviation"])


def test_the_page_gives_each_verdict_every_pair_and_what_makes_figures_meaningless():
    scanners = dict.fromkeys("ABCDE", 0) | {"F": 2}
    sound = run_of(0, scanners, profile="embedding-only", encoder="sound")
    constant = run_of(0, scanners, profile="embedding-only", encoder="constant", collapsed=True)
    (encoders,) = arrange([sound, constant])
    assert [pair.verdicts for pair in encoders.pairs] == [("pass", "inconclusive")] * 4 + [("fail", "inconclusive")]
    comparison = Comparison(path=Path("page.html"), reports=(), encoder_comparisons=(encoders,))
    text = words_of(render_page(comparison))
    assert "sound pass pass pass pass fail constant inconclusive" in text
    assert "constant misses a precondition, so good figures below may mean nothing. The encoder has collapsed" in text
    assert "sound misses" not in text
    table = text.partition("Mantel correlation at least 0.8, required")[2].partition("Intra-scanner")[0]
    assert len(re.findall(r"\d\.\d{3}", table.replace("constant", "|").split("|")[0])) == 1 + 9
    assert "E F" in table


def test_each_study_has_its_own_comparison():
    comparisons = arrange([run_of(month, encoder=name) for month in (0, 6) for name in ("uni", "virchow")])
    assert [one.report_ids for one in comparisons] == [("run-0-uni", "run-0-virchow"), ("run-6-uni", "run-6-virchow")]


def test_another_device_or_other_cases_are_pointed_out():
    first, second = run_of(0, encoder="uni"), run_of(0, encoder="virchow")
    device = changed(second.equipment["GT450"], declared={"serial": "B2"})
    figures = changed(second.figures, cases=second.figures.cases[1:])
    (comparison,) = arrange([first, changed(second, equipment=second.equipment | {"GT450": device}, figures=figures)])
    said = " ".join(comparison.differences)
    assert "GT450: serial number (declared) is B2" in said
    assert "0 added, 1 removed" in said


def test_an_unfair_comparison_says_so():
    (comparison,) = arrange([run_of(0, encoder="uni"), run_of(0, profile="embedding-only", encoder="virchow")])
    assert any("The profile is embedding-only" in sentence for sentence in comparison.differences)
    assert task_summaries(comparison)["er"][1] == {}
