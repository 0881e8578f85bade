import pytest

from tests.study.folders import load, problems, slides, write
from validator.study.load import to_extract

SITE = {"labels.csv": "slide_id,patient_id,er\n007,P1,pos\n012,P2,neg\nNA,P3,neg\n"}


def with_training(root, rows, kind="slides", suffix="svs"):
    write(slides(root, files=SITE), [f"training/{kind}/{row.split(',')[0]}.{suffix}" for row in rows])
    return write(root, {"training/labels.csv": "slide_id,patient_id,er\n" + "\n".join(rows)})


def test_a_training_cohort(tmp_path):
    study = load(with_training(tmp_path, ["t1,T,pos", "t2,T,neg", "t3,U,"], "features", "pt"))
    assert (study.training.kind, study.training.labels) == ("features", {"er": {"t1": 1, "t2": 0}})
    assert study.training.patients == {"t1": "T", "t2": "T", "t3": "U"}
    assert {scan.scanner for scan in study.training.scans} == {None}
    assert set(study.tables) == {"labels", "training_labels"}
    assert 'no label for 1 training slide: "t3"' in study.warnings[0].reason


@pytest.mark.parametrize(("row", "said"), [("t1,P2,pos", '1 patient: "P2"'), ("007,T,pos", '1 slide: "007"')])
def test_nobody_may_be_in_both_cohorts(tmp_path, row, said):
    (found,) = problems(with_training(tmp_path, [row]))
    assert said in found


def test_a_patient_who_is_nearly_in_both_is_pointed_out(tmp_path):
    assert "may be in both cohorts" in problems(with_training(tmp_path, ["t1,p02,pos"]), "warning")[0]


def test_the_cohort_is_read_only_where_it_is_needed(tmp_path):
    slides(tmp_path, files=["training/slides/t1.svs"])
    assert "It holds no labels.csv" in problems(tmp_path)[0]
    assert load(tmp_path, "embedding-only").training is None
    assert len(load(tmp_path, "embedding-only", needs=to_extract).training.scans) == 1
