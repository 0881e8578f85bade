"""A closed product's labels decide whether its AUC is examined, so none may be passed over in silence."""

import pytest

from tests.pipeline.sites import score_site, write_table
from validator.errors import InputError
from validator.profile import load_profile
from validator.study import load_study

PROFILE = load_profile("scores-only").profile
ROWS = [(f"slide-{number:03}", ["negative", "positive"][number % 2]) for number in range(20)]


@pytest.fixture
def data(tmp_path):
    return score_site(tmp_path, cases=20)


@pytest.mark.parametrize("column", ["er", "ER status", "Östrogen", "受体"])
def test_the_one_fitting_column_is_used_whatever_it_is_called(data, column):
    write_table(data / "labels.csv", f"slide_id,{column}", ROWS)
    assert [len(labels) for labels in load_study(data, PROFILE).labels.values()] == [20]


def test_a_slip_in_that_column_is_refused_by_its_row(data):
    write_table(data / "labels.csv", "slide_id,ER status", [*ROWS[:19], ("slide-019", "postive")])
    with pytest.raises(InputError, match='row 21: "postive" is not a value of ER status'):
        load_study(data, PROFILE)


def test_a_named_task_with_no_column_gets_a_warning(data):
    header, *rows = (data / "scores.csv").read_text().split()
    write_table(data / "scores.csv", f"{header},task", [(row, "ER") for row in rows])
    write_table(data / "labels.csv", "slide_id,ER status", ROWS)
    assert [warning.reason for warning in load_study(data, PROFILE).warnings] == [
        'It has no column "er", so the task "ER" has no labels.'
    ]


def test_a_rescan_s_bare_call_does_not_cost_the_others_their_scores(data):
    header, *rows = (data / "scores.csv").read_text().split()
    write_table(data / "scores.csv", f"{header},call", [*((row, "") for row in rows), ("slide-000,again,", "positive")])
    (data / "study.yaml").write_text("scanners: {again: {repeat_of: ref}}")
    (table,) = load_study(data, PROFILE).scores.values()
    assert (table.calls_only, len(table.probabilities)) == (False, 40)
