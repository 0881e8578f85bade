import pytest

from tests.report.build import build_results
from validator.report.index import Reading
from validator.report.sections.diagnosis import explanations


def test_a_twin_looks_pale_and_another_scanners_worst_tile_pales_no_map():
    results = build_results("embedding-only", {"ref": 0, "twin": 0, "soft": 1, "worst": 1.4}, cases=30, diagnosed=True)
    found = {one.diagnosis.scanners[1]: one for one in explanations(Reading(results))}
    worst_tile = {name: max(point.distance for point in one.maps[0][0].points) for name, one in found.items()}
    assert found["twin"].darkest == pytest.approx(0.004 + 0.08 * 1.4)
    assert found["soft"].darkest == worst_tile["soft"] < worst_tile["worst"]
