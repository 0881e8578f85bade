"""Locks, exclusions and looks, tried as a laboratory that wants a pass would try them."""

import numpy as np
import pytest
from scipy.special import expit

from tests.pipeline.sites import DECLARED, command, feature_site, unprinted, write_profile, write_table
from validator.pipeline.inputs import RunSettings
from validator.pipeline.lock import lock
from validator.pipeline.validate import run
from validator.report.advice import exclusions_note

IDS = [f"s{number:03}" for number in range(160)]
WORST = IDS[8:20]
_RNG = np.random.default_rng(5)
_LOGITS = (2 * (np.arange(160) % 2) - 1) * _RNG.uniform(0.5, 3, 160)
SCORES = {
    "A": expit(_LOGITS),
    "B": expit(np.where(np.isin(IDS, WORST), -0.05 * _LOGITS, _LOGITS + 0.05 * _RNG.standard_normal(160))),
}
CASES, GOOD = IDS[:100], [case for case in IDS[:100] if case not in WORST]
CLEAN = IDS[20:]


class Site:
    """Candidate B changes the call of twelve cases, and is otherwise a twin."""

    def __init__(self, root, profile="cohort: {max_excluded: 0.2, origin: test, rationale: test}"):
        self.data, self.out = root / "data", root / "out"
        self.settings = RunSettings(profile=write_profile(root, profile, "scores-only"), data=self.data, out=self.out)
        self.declare()

    def declare(self, excluded=(), sampling="random"):
        self.data.mkdir(exist_ok=True)
        exclusions = ", ".join(f"{case}: Folded" for case in excluded)
        stated = f"reference: A\nsampling: {sampling}\nexclusions: {{{exclusions}}}\n{DECLARED}"
        (self.data / "study.yaml").write_text(stated)
        return self

    def scan(self, cases, on_candidate=None, prefix="", candidate="B", task="er"):
        own = {"A": cases, "B": cases if on_candidate is None else on_candidate}
        rows = [
            (prefix + case, {"B": candidate}.get(name, name), task, SCORES[name][IDS.index(case)])
            for name in own
            for case in own[name]
        ]
        write_table(self.data / "scores.csv", "slide_id,scanner,task,score", rows)
        return self

    def select(self, cases, spares=()):
        rows = [(case, "spare" if case in spares else "case", IDS.index(case) % 2) for case in (*cases, *spares)]
        write_table(self.data / "selection.csv", "slide_id,role,replaces", rows)
        return self

    def lock(self):
        lock(self.settings)
        return self

    def run(self):
        with unprinted():
            return run(self.settings)[0].results


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_the_good_cases_alone_would_pass(site):
    assert site.scan(GOOD).run().verdict == "pass"


@pytest.mark.parametrize("locked", [False, True])
def test_an_exclusion_made_with_the_scans_at_hand_is_measured_all_the_same(site, locked):
    site.scan(CASES).declare(WORST)
    results = (site.lock() if locked else site).run()
    assert (results.verdict, results.pair_facts[0].set_aside, results.pair_facts[0].paired) == ("inconclusive", 12, 88)
    excluded = {one.case for one in results.exclusions}
    assert len(excluded) == 12
    assert not any(case.scores for case in results.figures.cases if case.case in excluded)


def test_an_exclusion_sealed_before_the_scans_has_no_data(site):
    results = site.select(CASES).declare(WORST).lock().scan(CASES).run()
    assert (results.verdict, results.lock.matches, results.pair_facts[0].set_aside) == ("pass", True, 0)
    assert (len(results.case_history.sealed_exclusions), results.case_history.gone) == (12, 0)


@pytest.mark.parametrize("look", [Site.run, Site.lock])
def test_hiding_the_scans_to_lock_again_seals_nothing(site, look):
    look(site.scan(CASES))
    results = site.scan(CASES, on_candidate=[]).declare(WORST).select(CASES).lock().scan(CASES).run()
    assert (results.verdict, results.pair_facts[0].set_aside) == ("inconclusive", 12)
    assert not results.case_history.locked_before_scans


@pytest.mark.parametrize("disguise", [{}, {"prefix": "new-"}, {"candidate": "C"}, {"task": "pr"}])
def test_cases_deleted_after_a_run_count_against_a_pass(site, disguise):
    site.scan(CASES).declare(WORST).run()
    for _ in range(2):
        results = site.declare().scan(GOOD, **disguise).run()
        assert (results.verdict, results.case_history.gone, results.looks) == ("inconclusive", 12, 1)


def test_deleted_cases_count_as_exclusions_where_no_call_is_judged(tmp_path):
    data = feature_site(tmp_path / "data", {"new": np.copy}, cases=40, training=0)
    settings = RunSettings(profile="embedding-only", data=data, out=tmp_path / "out")
    lock(settings)
    for path in data.glob("features/*/slide-00[0-3].h5"):
        path.unlink()
    results = command("--profile", "embedding-only", "--data", data, out=settings.out).results
    assert [(one.name, one.value) for one in results.preconditions if not one.met] == [("max_excluded", 0.1)]


def test_a_study_of_other_cases_has_lost_nothing_and_is_a_further_look(site):
    site.scan(IDS[:80]).lock().run()
    results = site.scan(IDS[80:]).run()
    assert (results.verdict, results.case_history.gone, results.looks) == ("pass", 0, 2)


def test_a_lock_replaces_an_earlier_one_only_before_the_scans(site):
    site.select(IDS[:120]).lock().select(CASES).lock()
    results = site.scan(GOOD).select(GOOD).lock().run()
    assert (results.verdict, results.case_history.gone) == ("inconclusive", 12)
    assert (results.lock.matches, len(results.lock.other_locks)) == (True, 2)


def test_a_spare_replaces_glass_of_its_stratum_that_no_candidate_scanned(site):
    cases, spares = CLEAN[:80], CLEAN[80:84]
    site.select(cases, spares).lock().declare(cases[:1]).lock()
    results = site.scan([*cases, spares[0]], [*cases[1:], spares[0]]).declare(cases[:1]).run()
    assert (results.verdict, results.lock.matches, results.enrolled, results.exclusions) == ("pass", True, 80, ())
    assert [one.reason for one in results.case_history.replaced] == ["Folded"]

    results = site.declare(cases[:2]).scan([*cases[2:], *spares[:2]]).run()
    assert (len(results.case_history.replaced), results.case_history.gone) == (1, 1)


@pytest.mark.parametrize("explained_afterwards", [False, True])
def test_a_spare_hides_no_case_that_the_candidate_refused(site, explained_afterwards):
    cases, spares = CLEAN[:80], CLEAN[80:92]
    site.select(cases, spares).lock().scan([*cases, *spares], [*cases[12:], *spares])
    results = site.declare(cases[:12] if explained_afterwards else ()).run()
    assert (results.verdict, results.case_history.replaced, results.pair_facts[0].lost) == ("inconclusive", (), 12)


def test_planned_looks_match_their_lock_and_others_cost_one_more(tmp_path):
    site = Site(tmp_path, "looks: [60, 100]").select(CLEAN[:100]).lock()
    seen = [site.scan(CLEAN[:count]).run() for count in (60, 60, 80, 100, 120)]
    assert [(one.looks, one.lock.matches) for one in seen] == [(2, True), (2, True), (3, True), (3, True), (4, False)]
    assert {one.case_history.gone for one in seen} == {0}


def test_a_planned_look_matches_a_lock_that_has_only_the_first_cases(tmp_path):
    results = Site(tmp_path, "looks: [60, 100]").scan(CLEAN[:60]).lock().scan(CLEAN[:100]).run()
    assert (results.looks, results.lock.matches) == (2, True)


def test_a_lock_seals_the_routine_scores_however_they_are_saved(site):
    rows = list(zip(IDS, SCORES["A"], strict=True))
    write_table(site.data / "routine.csv", "slide_id,score", rows)
    site.select(GOOD).lock().scan(GOOD)
    write_table(site.data / "routine.csv", "Score,Slide ID", [row[::-1] for row in reversed(rows)])
    results = site.run()
    assert (results.lock.matches, results.tasks["er"].routine.patients) == (True, 160)
    write_table(site.data / "routine.csv", "slide_id,score", rows[1:])
    assert site.declare(sampling="consecutive").run().lock.differences == (
        "The locked sampling was random.",
        "The routine scores differ from the locked ones.",
    )


def test_there_must_be_something_to_lock(site):
    outcome = command("lock", "--profile", "scores-only", "--data", site.data, out=site.out)
    assert outcome.code == 2
    assert "selection.csv" in outcome.stderr


def test_selected_cases_that_are_passed_over_count_without_a_lock_too(site):
    results = site.select(CASES).scan(GOOD).run()
    assert (results.verdict, results.case_history.gone) == ("inconclusive", 12)
    assert exclusions_note(results).lead == "12 cases missing."
    checked = command("check", "--profile", site.settings.profile, "--data", site.data, out=site.out)
    assert "lacks 12 cases of this list" in checked.stdout + checked.stderr


@pytest.mark.parametrize("declared", [False, True])
def test_selected_cases_that_lack_the_reference_count_without_a_lock_too(site, declared):
    site.select(CASES).scan(GOOD, GOOD if declared else CASES).declare(WORST if declared else ())
    results = site.run()
    assert (results.verdict, results.case_history.gone) == ("inconclusive", 12)


def test_without_a_lock_a_beginning_of_the_selection_loses_nothing(site):
    results = site.select(CLEAN[:120], CLEAN[120:]).scan(CLEAN[:100]).run()
    assert (results.verdict, results.case_history.gone, results.warnings) == ("pass", 0, ())


@pytest.mark.parametrize("first", ["run", "lock", None])
def test_cases_that_a_label_takes_out_of_the_task_afterwards_are_still_measured(site, first):
    def label(left_out):
        grades = [(case, 2 if case in left_out else 1 + 2 * (at % 2)) for at, case in enumerate(CASES)]
        write_table(site.data / "labels.csv", "slide_id,grade", grades)

    site.scan(CASES, task="grade_1v3")
    if first:
        getattr(site, first)()
    label(WORST)
    results = site.run()
    unmet = {one.name for one in results.preconditions if not one.met}
    assert (results.verdict, "every_case" in unmet) == (("inconclusive", True) if first else ("pass", False))
    assert exclusions_note(results).lead == ("12 cases relabelled." if first else "No exclusions.")
