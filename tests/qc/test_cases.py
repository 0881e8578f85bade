"""The generated series that release 1.1.0 judged wrongly. Those out of control are so on any day."""

import pytest

from tests.qc.visits import record_of, statuses
from validator.errors import InputError


@pytest.fixture
def judged(shared, tmp_path):
    def record(case, data, profile=None):
        (tmp_path / "data").symlink_to(shared / "data/control-cases" / case / data)
        return record_of(tmp_path / "data", shared / "data/control-cases" / case / profile if profile else "")

    return record


@pytest.mark.parametrize(
    ("case", "data", "profile", "visits", "verdict"),
    [
        ("blind-baseline", "data", None, ".....XXXXX", "out_of_control"),
        ("creep-in-baseline", "data", "ki67.yaml", ".." + "X" * 22, "out_of_control"),
        ("dates-half-converted", "as-typed", None, "." * 13 + "X", "out_of_control"),
        ("new-baseline", "data", None, "." * 12 + "X" * 12, "out_of_control"),
        ("overdue", "data", None, "." * 24, "overdue"),
        ("rescan-same-day", ".", "ki67.yaml", "." * 10 + "X.", "overdue"),
        ("shift-after-first-visit", "data", None, "." + "X" * 23, "out_of_control"),
        ("six-sd-only-warns", ".", "ki67.yaml", "." * 10 + "X", "out_of_control"),
        ("task-name", ".", "ki67qc.yaml", "." * 12 + "X", "out_of_control"),
    ],
)
def test_the_visits(judged, case, data, profile, visits, verdict):
    record = judged(case, data, profile)
    assert ({statuses(record, name) for name in record.scanners}, record.verdict) == ({visits}, verdict)


@pytest.mark.parametrize(
    ("case", "words"),
    [("creep-in-baseline", "profile"), ("dates-half-converted", "date"), ("scanner-respelled", "GT 450")],
)
def test_what_cannot_be_judged_is_refused(judged, case, words):
    with pytest.raises(InputError, match=words):
        judged(case, "data")
