"""Whole runs of a quantity and of an inconclusive study, with both their pages driven and printed."""

import numpy as np
import pytest

from tests.pipeline.sites import run, score_site
from tests.pipeline.test_quantities import KI67, ki67, rescanned, site
from tests.review.test_page import printed, shown, words


def quantity(folder):
    first = ki67(80)
    second = rescanned(1.2 * first)
    changed = np.flatnonzero(np.digitize(first, [5, 30]) != np.digitize(second, [5, 30]))
    outcome = run(KI67, site(folder, {"AT2": first, "GT450": second}))
    told = f"The reading went from {first[changed[0]]:g}% to {second[changed[0]]:g}%"
    return outcome, "fail", {f"s{case:03}" for case in changed}, told


def inconclusive(folder):
    def with_two_changed(logits):
        return np.r_[-0.1, -0.1, logits[2:]]

    data = score_site(folder / "data", with_two_changed, cases=30, confidence=(0.8, 1.5), noise=0.01)
    return run("scores-only", data), "inconclusive", {"slide-000", "slide-001"}, "positive on ref, negative on new"


@pytest.mark.parametrize("study", [quantity, inconclusive])
def test_both_pages_show_and_print_the_changed_calls(tab, tmp_path, study):
    outcome, verdict, changed, told = study(tmp_path)
    assert outcome.results.verdict == verdict
    review = tmp_path / "out/private" / outcome.results.report_id / "review.html"
    for width in (360, 1366):
        for page in (outcome.folder / "report.html", review):
            tab.open(page, width)
            assert tab.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
            assert tab.seen("Log.entryAdded", "Runtime.exceptionThrown") == []
    assert set(shown(tab)) == changed
    assert told in words(printed(tab))
    cases = tab.evaluate("[...document.querySelectorAll('article')].map((one) => one.id)")

    tab.open(outcome.folder / "report.html", 1366)
    paper = printed(tab)
    assert verdict in words(paper[:1]).lower()
    assert all(case in words(paper) for case in cases)
    tab.hover(tab.centre_of("document.querySelector('svg[data-points] .ring')"))
    assert tab.evaluate("document.getElementById('tip').innerText").startswith("C-")
