import pytest

from tests.study.folders import load, own_profile, problems, slides, write
from validator.study import LEFT_OUT


def labelled(root, column, cells):
    ids = [f"s{at:02}" for at in range(len(cells))]
    table = f"slide_id;{column}\n" + "".join(f"{key};{cell}\n" for key, cell in zip(ids, cells, strict=True))
    return slides(root, ids, files={"labels.csv": table}), ids


def test_every_spelling_of_a_receptor_status(tmp_path):
    positive = ["Positive", "pos", "+", "1", "1.0", "YES", "TRUE", "ｐｏｓ"]
    negative = ["negative", "NEG", "-", "0", "0,0", "no"]
    unlabelled = ["", "NA", "n/a", "Unknown", "equivocal"]
    root, ids = labelled(tmp_path, "HER-2", positive + negative + unlabelled)
    labels = load(root, "breast-her2").labels["her2"]
    assert [labels.get(key) for key in ids] == [1] * 8 + [0] * 6 + [None] * 5


def test_every_spelling_of_a_grade_serves_both_grade_tasks(tmp_path):
    root, _ = labelled(tmp_path, "Grade", ["1", "2.0", "II", "G2", "grade III", "3,0", "i", "1.00E+00"])
    labels = load(root, "breast-grade").labels
    assert list(labels["grade"].values()) == [0, 1, 1, 1, 2, 2, 0, 0]
    assert list(labels["grade_1v3"].values()) == [0, LEFT_OUT, LEFT_OUT, LEFT_OUT, 1, 1, 0, 0]


def test_each_wrong_value_is_named_once_with_its_row(tmp_path):
    root, _ = labelled(tmp_path, "grade", ["1", "4", "2.5", "10", "3"])
    found = problems(root, chosen="breast-grade")
    assert [line.split("labels.csv, ")[1][:12] for line in found] == ['row 3: "4" i', 'row 4: "2.5"', 'row 5: "10" ']
    assert "Write 1, 2 or 3" in found[0]


def test_a_flood_of_errors_is_counted(tmp_path):
    found = problems(labelled(tmp_path, "er", ["2+"] * 30)[0])
    assert len(found) == 26
    assert "5 more errors" in found[-1]


def test_a_dash_beside_the_word_negative_is_put_to_the_user(tmp_path):
    (found,) = problems(labelled(tmp_path, "er", ["positive", "negative", "-"])[0])
    assert "row 4: A dash in the column er may mean negative or no result" in found


def test_a_laboratory_names_its_own_column_and_classes(tmp_path):
    task = "tasks: {er: null, msi: {column: MMR status, classes: [stable, equivocal, MSI high], left_out: [failed]}}"
    own = own_profile(tmp_path, task, "breast-er")
    root, _ = labelled(tmp_path, "mmr_status", ["Stable", "msi_high", "equivocal", "failed", "unknown"])
    assert load(root, own).labels == {"msi": {"s00": 0, "s01": 2, "s02": 1, "s03": LEFT_OUT}}
    write(root, {"labels.csv": "slide_id,MMR status\ns00,1\n"})
    assert '"1" is not a value of MMR status' in problems(root, chosen=own)[0]


def test_repeated_rows_must_agree(tmp_path):
    slides(tmp_path, files={"labels.csv": "slide_id,er\n007,pos\n007,Positive\n007,\n"})
    assert load(tmp_path).labels == {"er": {"007": 1}}
    write(tmp_path, {"labels.csv": "slide_id,er\n007,pos\n012,neg\n007,neg\n"})
    assert 'row 4: "007" has er "neg" here and "pos" in row 2' in problems(tmp_path)[0]


@pytest.mark.parametrize(("written", "said"), [("7", "leading zeros"), ("7.0", "leading zeros"), ("na", "lower case")])
def test_an_id_that_was_altered_is_pointed_out_and_not_used(tmp_path, written, said):
    (found,) = problems(slides(tmp_path, files={"labels.csv": f"slide_id,er\n{written},pos\n"}))
    assert said in found


def test_ids_are_text_and_may_carry_the_extension(tmp_path):
    slides(tmp_path, ("007", "7", "NA"), files={"labels.csv": "slide_id,er\n007,pos\n7,neg\nNA.svs,pos\nother,neg\n"})
    study = load(tmp_path)
    assert study.labels == {"er": {"007": 1, "7": 0, "NA": 1}}
    assert [warning.reason for warning in study.warnings] == ['There is no such slide for 1 row: "other".']


@pytest.mark.parametrize("files", [{}, {"labels.csv": "slide_id,pr\n007,pos\n"}, {"labels.csv": "slide_id,er\n"}])
def test_a_study_without_labels_loads_so_that_its_report_can_say_so(tmp_path, files):
    assert load(slides(tmp_path, files=files)).labels == {"er": {}}


def test_patients_group_slides_under_any_profile(tmp_path):
    study = load(slides(tmp_path, files={"labels.csv": "slide_id,Patient ID\n007,P1\n012,P1\n"}), "embedding-only")
    assert study.patients == {"007": "P1", "012": "P1", "NA": "NA"}
    assert 'No patient_id is given for 1 slide: "NA"' in study.warnings[0].reason


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("slide_id,MRN\n007,P1\n", '"MRN" is not read'),
        ("slide_id,patient\n007,P1\n012,p1\nNA,Q\n", "may be one"),
    ],
)
def test_what_could_count_one_patient_twice_is_pointed_out(tmp_path, table, said):
    assert said in problems(slides(tmp_path, files={"labels.csv": table}), "warning")[0]


def test_results_in_other_languages_with_their_measurement_and_words_for_no_result(tmp_path):
    cells = {"positiv": 1, "Positif": 1, "Positive (95%)": 1, "négatif": 0, "NEGATIVO": 0, "Negative, <1 %": 0}
    cells |= dict.fromkeys(("[Not Evaluated]", "[Not Available]", "Indeterminate", "not done", "N/D"))
    root, ids = labelled(tmp_path, "er", cells)
    assert [load(root).labels["er"].get(key) for key in ids] == list(cells.values())
    unclear = ["Positive (control 1)", "negative?", "not positive", "low positive", "1+"]
    assert len(problems(labelled(tmp_path, "er", unclear)[0])) == len(unclear)


def test_her2_scores_are_read_as_asco_and_cap_define_them(tmp_path):
    root, ids = labelled(tmp_path, "her2", ["0", "1+", "2+", "3+", "Score 1", "Equivocal (2+)", "positive"])
    assert [load(root, "breast-her2").labels["her2"].get(key) for key in ids] == [0, 0, None, 1, 0, None, 1]


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3"],
        ["1.0", "3+"],
        ["0", "1", "equivocal", "positive"],
        ["0", "+", "+++"],
        ["0", "1\nother;3\nmore;2"],
    ],
)
def test_a_her2_score_of_1_is_never_taken_for_positive(tmp_path, cells):
    (found,) = problems(labelled(tmp_path, "her2", cells)[0], chosen="breast-her2")
    assert "seems to hold IHC scores from 0 to 3" in found


def test_case_id_is_the_patient_where_no_patient_id_is_given(tmp_path):
    scores = "slide_id,scanner,score,patient_id\n1,A,0,\n2,A,0,\n3,A,0,P\n"
    write(tmp_path, {"labels.csv": ",case_id,slide_id\n0,C,1.svs\n1,C,2.svs\n2,D,3.svs\n", "scores.csv": scores})
    assert load(tmp_path, "scores-only").patients == {"1": "C", "2": "C", "3": "P"}


def test_rows_of_other_slides_are_no_error_unless_there_are_no_others(tmp_path):
    strangers = "x,see addendum\ny,pos\ny,neg\n,pos\nz,-\nw,pos,spilled\n"
    slides(tmp_path, files={"labels.csv": f"slide_id,er\n007,negative\n{strangers}"})
    assert load(tmp_path).labels == {"er": {"007": 0}}
    (found,) = problems(write(tmp_path, {"labels.csv": f"slide_id,er\n{strangers}"}))
    assert "No row is about a slide of the study" in found
    assert "row 2: It has more cells" in problems(write(tmp_path, {"labels.csv": "slide_id,er\n007,neg,pos"}))[0]
