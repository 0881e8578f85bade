"""A laboratory's export, read untouched."""

import pytest

from tests.preflight.studies import checked, features, lines
from tests.study.folders import load, problems, profile, slides, write
from tests.study.test_tables import workbook
from validator.preflight import unread_tables
from validator.study.load import read_study

TCGA = "TCGA-ZZ-A00{}-01Z-00-DX{}.FFE42279-F3BD"
EXPORT = [
    ["Breast biomarkers, 2026"],
    ["Accession No", "Block", "MRN", "Name", "ER", "ER %", "HER2"],
    ["H26/7013", "A1", "441", "Test", "Positive (95%)", 95, 3],
    ["H26/7013", "B1", "441", "Test", "Low", "5 %", 1],
    ["H26/0702", "A1", "442", "Test", "Negative (<1%)", "<1", 2],
    ["H26/7020", "A1", "443", "Test", "see addendum", "?!", "x"],
    ["Total: 4"],
]
IDS = ("H26-7013_A1_HE", "h26-7013B1", "H26-702")


def mapped(root, columns, more="id: [Accession No, Block], patient: MRN"):
    workbook(slides(root, IDS) / "LIS 2026.xlsx", EXPORT, EXPORT[:2])
    mapping = f"labels: {{file: LIS 2026.xlsx, sheet: Sheet1, {more}, columns: {{{columns}}}}}"
    return write(root, {"study.yaml": mapping})


@pytest.mark.parametrize(
    ("task", "column", "expected"),
    [
        ("er", "{values: {low: positive}}", [1, 1, 0]),
        ("er", "{column: ER, values: {low: }}", [1, None, 0]),
        ("er", "{column: ER %, positive_from: 1}", [1, 1, 0]),
        ("er", "{column: ER %, positive_from: 10%}", [1, 0, 0]),
        ("er", "{column: ER, where: {Block: a1}, positive_from: 10}", [1, None, 0]),
        ("her2", "{values: {0: negative, 1: negative, 2: unlabelled, 3: positive}}", [1, 0, None]),
    ],
)
def test_columns_and_values_are_read_as_mapped(tmp_path, task, column, expected):
    study = load(mapped(tmp_path, f"{task}: {column}"), f"breast-{task}")
    assert [study.labels[task].get(key) for key in IDS] == expected
    assert [study.patients[key] for key in IDS] == ["441", "441", "442"]
    assert (study.tables["labels"].name, study.warnings) == ("LIS 2026.xlsx", ())


@pytest.mark.parametrize(
    ("columns", "more", "said"),
    [
        ("er: ER", "id: [Accession No, Block]", 'row 4: "Low" is not a value of ER'),
        ("er: ER Status", "id: Accession No", 'no column "ER Status"'),
        ("er: {values: {low: negative}}", "id: Accession No", '"Low" here and "Positive (95%)" in row 3'),
        ("er: {values: {low: postive}}", "id: Accession No", 'labels.columns.er: "postive" is not a value'),
        ("er: ER", "id: MRN", "No row is about a slide"),
        ("er: ER", "id: Accession No, to_settle: 'Which one?'", "A question is still open: Which one?"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(tmp_path, columns, more, said):
    assert said in problems(mapped(tmp_path, columns, more))[0]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (("5-20%", "90"), "one side of the cut-off 10"),
        (("#DIV/0!", "90"), "not plainly on one side"),
        (("Allred 8", "9.0E+01"), "row 2"),
        (("0.95", "0"), "seem to be shares"),
    ],
)
def test_a_number_that_could_be_on_either_side_of_the_cut_off_is_refused(tmp_path, cells, said):
    files = {"labels.csv": "slide_id,er\n007,{}\n012,{}".format(*cells)}
    slides(tmp_path, files=files | {"study.yaml": "labels: {columns: {er: {positive_from: 10}}}"})
    assert said in problems(tmp_path)[0]


def test_an_accession_labels_its_slides_as_one_patient_and_no_longer_number(tmp_path):
    files = {"lis.csv": "Acc,er\nS-1,pos\n", "study.yaml": "labels: {file: lis.csv, id: Acc}"}
    study = load(slides(tmp_path, ("S-1-A", "S-1-B", "S-10-A"), files=files))
    assert study.labels == {"er": {"S-1-A": 1, "S-1-B": 1}}
    assert study.patients == {"S-1-A": "S-1", "S-1-B": "S-1", "S-10-A": "S-10-A"}
    assert [warning.reason for warning in study.warnings] == ['It has no row for 1 slide: "S-10-A".']


@pytest.mark.parametrize("column", ["slide_id", "PATIENT", "case_id"])
def test_labels_by_patient_need_no_mapping(tmp_path, column):
    ids = [TCGA.format(0, 1), TCGA.format(0, 2), TCGA.format(1, 1), "s"]
    manifest = "".join(f"{key},A,slides/A/{key}.svs,{'P' * (key == 's')}\n" for key in ids)
    files = {"labels.csv": f"{column},er\nTCGA-ZZ-A000,pos\nTCGA-ZZ-A001,neg\nP,neg\n"}
    study = load(slides(tmp_path, ids, "A", files | {"manifest.csv": f"slide_id,scanner,path,patient_id\n{manifest}"}))
    assert [study.labels["er"][key] for key in ids] == [1, 1, 0, 0]
    assert [study.patients[key] for key in ids] == ["TCGA-ZZ-A000", "TCGA-ZZ-A000", "TCGA-ZZ-A001", "P"]


def test_a_slide_does_not_take_the_label_of_the_slide_that_has_its_patient_s_number(tmp_path):
    manifest = "slide_id,scanner,path,patient_id\n1,A,slides/A/1.svs,7\n2,A,slides/A/2.svs,1\n"
    slides(tmp_path, "12", "A", {"manifest.csv": manifest, "labels.csv": "slide_id,er\n1,pos\n"})
    assert load(tmp_path).labels == {"er": {"1": 1}}


@pytest.mark.parametrize("key", ["id", "patient"])
def test_tcga_s_table_labels_a_training_cohort(tmp_path, key):
    table = "bcr_patient_barcode\ter_status_by_ihc\tpatient_id\nbcr_patient_barcode\tstatus\tpatient_id\n"
    table += "CDE_ID:1\tCDE_ID:2\tCDE_ID:\nTCGA-ZZ-A000\tPositive\tA000\nTCGA-ZZ-A001\t[Not Evaluated]\tA001\n"
    mapping = f"{{file: training/brca.txt, {key}: bcr_patient_barcode, columns: {{er: er_status_by_ihc}}}}"
    files = {f"training/slides/{TCGA.format(at, 1)}.svs": "" for at in range(2)} | {"training/brca.txt": table}
    cohort = load(slides(tmp_path, files=files | {"study.yaml": f"training_labels: {mapping}"})).training
    assert cohort.labels == {"er": {TCGA.format(0, 1): 1}}
    assert list(cohort.patients.values()) == ["TCGA-ZZ-A000", "TCGA-ZZ-A001"]
    assert '1 patient: "TCGA-ZZ-A001"' in problems(slides(tmp_path, [TCGA.format(1, 2)]))[0]


def test_a_table_that_nothing_reads_is_named(tmp_path):
    files = {"labels.csv": "slide_id,er", "export.xlsx": "", "brca.txt": "a\tb\n1\t2\n3\t4", "notes.txt": "Hello, all"}
    study = load(slides(tmp_path, files=files | {"production.csv": ""}))
    found = unread_tables(study, [tmp_path / "production.csv"])
    assert [problem.file.rpartition("/")[2] for problem in found] == ["brca.txt", "export.xlsx"]


def test_scores_take_their_labels_from_a_mapped_column(tmp_path):
    write(
        mapped(tmp_path, "er: {column: ER %, positive_from: 1}"), {"scores.csv": "slide_id,scanner,score\nH26-702,A,0"}
    )
    assert load(tmp_path, "scores-only").labels == {"er": {"H26-702": 0}}


def test_scores_that_pair_nowhere_get_one_message(tmp_path):
    rows = "".join(f"s{at},{'AB'[at % 2]},0.5\n" for at in range(60))
    (found,) = checked(write(tmp_path, {"scores.csv": f"slide_id,scanner,score\n{rows}"}), "scores-only").problems
    assert (found.severity, found.reason[:27]) == ("error", "No slide is on two scanners")
    assert not lines(checked(features(tmp_path / "paired", 2)), "error")


@pytest.mark.parametrize(
    ("rows", "column", "said"),
    [
        (["s1,ER,Negative (2)", "s2,ER,Positive (8)"], "positive_from: 1", "not plainly on one side"),
        (["s1,ER,0.95", "s2,ER,0.8"], "positive_from: 1", "seem to be shares"),
        (["s1,ER,95%", "s2,ER,0.8"], "positive_from: 1", "could be 0.8% or 80%"),
        (["s1,ER IHC,positive", "s2,ER IHC,negative"], "where: {Test: ER}", 'The table has "ER IHC"'),
        (["s1,PR,positive", ",ER,negative", "s2,ER,negative"], "where: {Test: ER}", "1 row with a value for er and no"),
    ],
)
def test_what_a_mapping_would_misread_or_drop_is_named(tmp_path, rows, column, said):
    mapping = f"labels: {{file: lis.csv, id: [Case], columns: {{er: {{column: Result, {column}}}}}}}"
    slides(tmp_path, ("s1", "s2"), files={"lis.csv": "\n".join(["Case,Test,Result", *rows]), "study.yaml": mapping})
    assert any(said in one.reason for one in read_study(tmp_path, profile("breast-er"))[1])
