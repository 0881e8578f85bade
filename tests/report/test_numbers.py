import pytest

from validator.profile import Criterion
from validator.report import Axis, limit_text, number, scanner_marks
from validator.report.format import shortened
from validator.report.sections.predictions import pooled_bins, stretches
from validator.results.figures import Curve, Reliability
from validator.wording import listed


@pytest.mark.parametrize(
    ("metric", "value", "limits", "shown"),
    [
        ("agreement", 57 / 60, (), "95.0%"),
        ("score_bias", -0.1134, (), "−0.113"),
        ("score_bias", 0.02, (), "+0.020"),
        ("score_bias", -0.0001, (), "0.000"),
        ("cosine_distance", 0.00012345, (), "0.000123"),
        ("cosine_distance", 3e-12, (), "3.0e−12"),
        ("mantel", None, (), "–"),
        ("mantel", 0.8, (0.8,), "0.800"),
        ("mantel", 0.79996, (0.8,), "0.79996"),
        ("agreement", 0.84996, (0.85,), "84.996%"),
    ],
)
def test_a_number_never_rounds_to_zero_or_onto_its_limit(metric, value, limits, shown):
    assert number(metric, value, limits) == shown


@pytest.mark.parametrize(
    ("metric", "limits", "text"),
    [
        ("agreement", {"min": 0.85, "observed_min": 0.9}, "at least 85%, and 90% observed"),
        ("score_bias", {"min": -0.05, "max": 0.05}, "within ±0.05"),
        ("tissue_ratio", {"min": 0.9, "max": 1.2}, "between 0.9 and 1.2"),
        ("distance_ratio", {"max": 0.25}, "at most 0.25"),
        ("auc_difference", {"min": 0}, "at least 0"),
    ],
)
def test_limits_in_words(metric, limits, text):
    assert limit_text(metric, Criterion(origin="x", rationale="x", **limits)) == text


def test_lists_and_long_names():
    assert [listed("a"), listed("abc"), listed("abcd", 2)] == ["a", "a, b and c", "a, b and 2 more"]
    assert shortened("NanoZoomer_S360_room_1", 12) == "NanoZoo…om_1"


@pytest.mark.parametrize("values", [[0.81, 0.997], [-3, 1e4], [0.5], [0], [1e-15, 2e-15], [], [1, 1 + 1e-13]])
def test_an_axis_holds_its_values_and_its_labels_differ(values):
    axis = Axis.covering(values)
    assert axis.low < axis.high
    assert all(axis.low - 1e-9 <= value <= axis.high + 1e-9 for value in values)
    assert len({label for _, label in axis.ticks}) == len(axis.ticks) <= 8


def test_every_scanner_has_its_own_mark_and_twelve_differ_in_shape_alone():
    marks = list(scanner_marks(map(str, range(32))).values())
    assert len(set(marks)) == 32
    assert len({mark.glyph for mark in marks[:12]}) == len({mark.colour for mark in marks[:12]}) == 12


def test_sparse_reliability_bins_are_pooled_by_their_counts():
    bins = Reliability(
        scanner="A",
        task="er",
        class_name="x",
        predicted=(0.1, 0.3, 0.7, 0.9),
        observed=(0, 1, 0.5, 1),
        counts=(8, 2, 10, 5),
    )
    predicted, observed = pooled_bins(bins)
    assert predicted == pytest.approx([(0.8 + 0.6) / 10, (7 + 4.5) / 15])
    assert observed == pytest.approx([2 / 10, 10 / 15])


def test_a_curve_is_not_drawn_across_scores_that_no_case_has():
    x = (0.01, 0.05, 0.1, 0.9, 0.99)
    curve = Curve(scanners=("A", "B"), task="er", class_name="x", x=x, y=x, lower=x, upper=x)
    assert [part[0] for part in stretches(curve)] == [(0.01, 0.05, 0.1), (0.9, 0.99)]
