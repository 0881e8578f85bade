import json

import pytest

from validator.errors import InputError
from validator.study.model import read_carried

REFUSALS = [{"slide_id": "7", "scanner": "A", "reason": "Blank."}, {"slide_id": "t", "scanner": None, "reason": "Cut."}]


def test_refusals_are_read_and_written_with_the_fields_of_the_first_release(tmp_path):
    stored = {"format": 1, "flags": [], "refusals": REFUSALS, "numerical_floor": 0.0}
    (tmp_path / "extraction.json").write_text(json.dumps(stored))
    carried = read_carried(tmp_path / "extraction.json")
    assert carried.reasons == {("A", "7"): "Blank.", (None, "t"): "Cut."}
    assert json.loads(carried.model_dump_json()) == stored


@pytest.mark.parametrize("refusals", [None, 7, "text", [7], [{"scanner": "A"}]])
def test_damaged_refusals_are_named(tmp_path, refusals):
    (tmp_path / "extraction.json").write_text(json.dumps({"refusals": refusals}))
    with pytest.raises(InputError, match="damaged"):
        read_carried(tmp_path / "extraction.json")
