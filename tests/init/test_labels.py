import shutil

import pytest
import yaml

from tests.study.folders import load, problems, write
from validator.init import draft_study

HEADER = "Report, 2026\nNo,Accession No,Block,MRN,Patient name,ER Status,ER %,{}\n"


def drafted(data, out):
    draft = draft_study(data, out)
    shutil.copy(out / "study.yaml", data)
    return draft, yaml.safe_load((out / "study.yaml").read_text())


def site(root, header, cells):
    rows = [f"{at},H26-70{at},A1,44{at // 2},Test,{['Negative', 'Positive'][at % 2]},90,{cells[at]}" for at in range(4)]
    rows += ["4,H26-700,B1,440,Test,Positive,90,", "5,H25-1,A1,1,Test,see addendum,,?"]
    scores = "".join(f"H26-70{at}_A1_HE,{scanner},er,0.5\n" for at in range(4) for scanner in "AB")
    files = {"lis.csv": HEADER.format(header) + "\n".join(rows), "scores.csv": f"slide_id,scanner,task,score\n{scores}"}
    return write(root / "data", files)


def test_the_drafted_mapping_labels_every_slide_from_the_untouched_export(tmp_path):
    draft, study = drafted(data := site(tmp_path, "Note", "abcd"), tmp_path / "out")
    assert draft.questions == ()
    columns = {"er": "ER Status"}
    assert study["labels"] == {"file": "lis.csv", "id": ["Accession No", "Block"], "patient": "MRN", "columns": columns}
    assert list(load(data, "scores-only").labels["er"].values()) == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("header", "cells", "asked"),
    [
        ("HER2", "0123", 'Does "HER2" hold IHC scores?'),
        ("PgR (%)", ["0", "5", "90", "<1"], "Is pr positive from 1"),
        ("PR", ["pos", "neg", "weak", "neg"], 'mean by 1 value, "weak"?'),
        ("ER repeat", ["pos", "neg", "", ""], 'There is also "ER repeat"'),
    ],
)
def test_a_doubt_is_a_question_that_stops_a_run(tmp_path, header, cells, asked):
    draft, _ = drafted(data := site(tmp_path, header, cells), tmp_path / "out")
    assert [asked in question.reason for question in draft.questions] == [True]
    assert asked in problems(data, chosen="scores-only")[0]


def test_tcga_s_clinical_table_is_mapped_for_the_site_or_the_training_cohort(shared, tmp_path):
    source = shared / "data/field-cases/tcga-clinical-table"
    if not source.is_dir():
        pytest.skip("needs ../shared/data/field-cases")
    data = write(tmp_path / "data", [path.relative_to(source) for path in source.rglob("*.h5")])
    write(data, [f"training/features/TCGA-ZZ-B01{at}-01Z-00-DX1.h5" for at in range(2)])
    for folder in (data, data / "training"):
        shutil.copyfile(source / "clinical_patient_brca.txt", folder / "brca.txt")
    draft, mappings = drafted(data, tmp_path / "out")
    assert (draft.questions, mappings["labels"]["id"]) == ((), ["bcr_patient_barcode"])
    study = load(data)
    assert list(study.labels["er"].values()) == [1] * 5 + [0] * 3
    assert list(study.training.labels["er"].values()) == [1, 0]


@pytest.mark.parametrize("header", ["HER2 control", "HER2 done", "PR intensity", "PR (clone 1E2)"])
def test_a_column_about_the_test_is_not_taken_for_its_result(tmp_path, header):
    draft, study = drafted(site(tmp_path, header, ["Positive"] * 4), tmp_path / "out")
    assert [header in question.reason for question in draft.questions] == [True]
    assert study["labels"]["columns"] == {"er": "ER Status"}


def test_a_column_that_gives_every_case_one_class_is_a_question(tmp_path):
    scores = "".join(f"s{at},{scanner},er,0.5\n" for at in range(10) for scanner in "AB")
    export = "Case,MRN,ER\n" + "".join(f"s{at},{at},Positive\n" for at in range(10))
    data = write(tmp_path / "data", {"lis.csv": export, "scores.csv": f"slide_id,scanner,task,score\n{scores}"})
    assert ["the same class" in question.reason for question in drafted(data, tmp_path / "out")[0].questions] == [True]
