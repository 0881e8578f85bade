"""Changes beyond sampling error, and what else differed between the runs."""

from dataclasses import replace

import pytest
from scipy import stats

from benchmarks.drift_alarms import GOOD, measured, share_flagged
from tests.report.compare.runs import changed, run_of
from validator.planning import Design
from validator.profile import METRICS
from validator.report.compare.comparison import arrange
from validator.report.compare.drift import FALSE_ALARM_RATE, change_z, find_drifts
from validator.report.compare.model import Row
from validator.results.verdict import Measurement

BOUND_Z = stats.norm.ppf(0.95)
SUBJECT = {"metric": "score_bias", "scanners": ("a", "b"), "task": "er"}


def value(estimate, below=0.01, above=0.01):
    """`below` and `above` are the standard errors on each side."""
    return Measurement(
        **SUBJECT, estimate=estimate, lower=estimate - BOUND_Z * below, upper=estimate + BOUND_Z * above, n=9
    )


def drifts_of(*values, rows=1):
    blank = (None,) * len(values)
    row = Row(**SUBJECT, values=values, outcomes=blank, limits=blank)
    return find_drifts([row] * rows, [f"run-{index}" for index in range(len(values))], len(values) - 1)[0]


def timeline_of(*reports):
    comparisons, (timeline,) = arrange(reports)
    assert comparisons == ()
    return timeline


def test_the_errors_that_face_each_other_are_used():
    low, high = value(0.1, below=1, above=0.03), value(0.2, below=0.04, above=1)
    assert change_z(low, high) == pytest.approx(2)  # 0.1 / √(0.03² + 0.04²)
    assert change_z(high, low) == pytest.approx(-2)


def test_what_has_no_error_is_not_tested():
    assert change_z(value(0.1), changed(value(0.9), lower=None)) is None
    assert change_z(value(0.1), changed(value(0.9), estimate=None)) is None
    assert change_z(value(0, 0, 0), value(1, 0, 0)) is None


def test_the_rate_is_divided_among_the_comparisons():
    """A change of 2.1 standard errors passes 1.96, for one comparison, and not 2.24, for two."""
    assert drifts_of(value(0), value(0.03))
    assert not drifts_of(value(0), value(0.03), rows=2)


def test_a_slow_drift_is_found_against_the_first_run_and_a_recovery_against_the_previous():
    (slow,) = drifts_of(value(0), value(0.02), value(0.04), value(0.06))
    assert (slow.since, slow.direction) == ("run-0", "worse")
    (recovery,) = drifts_of(value(0), value(-0.1), None, value(0))
    assert (recovery.since, recovery.direction) == ("run-1", "better")


def test_every_metric_but_the_encoder_s_own_scale_has_an_ideal():
    assert [metric for metric in METRICS if METRICS[metric].shortfall(0.5) is None] == ["intra_scanner_distance"]


def test_false_alarms_are_rare_and_a_real_change_is_found():
    metrics = {"cosine_distance", "distance_ratio", "mantel", "match_rate", "agreement", "score_bias", "logit_bias"}
    design = Design(30, {"candidate": GOOD})
    unchanged = measured(design, 100, 0, metrics)
    assert share_flagged(unchanged, unchanged) <= FALSE_ALARM_RATE
    shifted = replace(design, scanners={"candidate": replace(GOOD, shift=0.6)})
    assert share_flagged(unchanged, measured(shifted, 10, 1, metrics)) >= 0.9


def test_only_the_run_that_moved_is_flagged():
    timeline = timeline_of(run_of(0), run_of(3), run_of(6, {"AT2": 0, "GT450": 1.4}))
    steady, moved = timeline.steps
    assert (steady.drifts, steady.changes) == ((), ())
    assert steady.tested > 10
    assert {"score_bias", "distance_ratio"} <= {drift.metric for drift in moved.drifts if drift.direction == "worse"}
    assert ("AT2",) not in {drift.scanners for drift in moved.drifts}


def with_serial(results, serial):
    name = list(results.scanners)[-1]
    scanner = changed(results.equipment[name], declared={"serial": serial} if serial else {}, from_files={})
    return changed(results, equipment=results.equipment | {name: scanner})


@pytest.mark.parametrize(
    ("name", "serials", "joined"),
    [("March", "77", True), ("March", "78", False), ("March", (None, None), False), ("GT450", "78", False)],
)
def test_only_one_device_is_one_series(name, serials, joined):
    runs = run_of(0, {"AT2": 0, name: 0}), run_of(6, {"AT2": 0, "GT450": 1.4})
    timeline = timeline_of(*map(with_serial, runs, serials))
    assert {None not in row.values for row in timeline.rows if row.scanners == ("AT2", "GT450")} == {joined}
    assert any("GT450" in drift.scanners for drift in timeline.steps[0].drifts) == joined


def test_runs_with_nothing_in_common_are_not_called_unchanged():
    (step,) = timeline_of(run_of(0), run_of(1, {"S60": 0, "S360": 0}, profile="embedding-only")).steps
    assert step.tested == 0
    assert "The reference is S60; it was AT2." in step.changes


def test_what_else_changed():
    before, after = run_of(0), run_of(6)
    scanner, criteria, cases = after.equipment["GT450"], after.profile.criteria, after.figures.cases
    serviced = changed(
        scanner,
        declared=scanner.declared | {"last_service": "2026-08-30"},
        from_files=scanner.from_files | {"software": ("1.4",), "scanned": ("2026-09-01",)},
        mpp=(0.25, 0.25),
    )
    after = changed(
        after,
        equipment=after.equipment | {"GT450": serviced},
        encoder=changed(after.encoder, weights_sha256="f" * 64),
        heads=(changed(after.heads[0], weights_sha256=("new",)),),
        profile=changed(
            after.profile, version="3", criteria=criteria | {"mantel": changed(criteria["mantel"], min=0.7)}
        ),
        figures=changed(
            after.figures, cases=(changed(cases[0], case="C-new"), changed(cases[2], labels={}), *cases[3:])
        ),
    )
    assert timeline_of(before, after).steps[0].changes == (
        "GT450: resolution is 0.250 µm/px; it was 0.263 µm/px.",
        "GT450: last service (declared) is 2026-08-30; it was not stated.",
        "GT450: software (from the files) is 1.4; it was not stated.",
        f"The encoder's weights changed, from {before.encoder.weights_sha256[:12]} to ffffffffffff (SHA-256).",
        "The weights of the heads changed for er.",
        "The profile is breast-er version 3; it was breast-er version 2.",
        "In the profile, criteria.mantel.min is 0.7; it was 0.8. That makes a pass easier.",
        "The cases changed: 1 added, 2 removed, 38 in both.",
        "The labels of 1 case changed.",
    )


def test_a_new_baseline_and_old_scans_given_again_are_named():
    before = run_of(0)
    scans = [changed(item, sha256="new") if item.scanner == "AT2" else item for item in before.provenance.inputs]
    after = changed(run_of(6), provenance=changed(before.provenance, inputs=tuple(scans)))
    assert timeline_of(before, after).steps[0].changes == (
        "AT2, the reference: the file is new for 40 of 40 scans.",
        "GT450: the run before had the very same file for 40 of 40 scans.",
    )


def test_another_encoder_on_other_scans_is_a_change_over_time():
    (step,) = timeline_of(run_of(0, encoder="uni"), run_of(6, encoder="virchow")).steps
    assert "The encoder is virchow; it was uni." in step.changes[0]
