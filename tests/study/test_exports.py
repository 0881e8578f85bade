import openpyxl
import pytest

from tests.study.folders import load, own_profile, problems, profile, write
from validator.study.load import to_judge, to_lock
from validator.study.problems import Problems
from validator.study.received import DataFolder

TASKS = """tasks:
  cancer: {classes: [benign, cancer]}
  grade: {classes: ["1", "2", "3"]}
"""
HEADER = "Accession,Core,MRN,Device,Likelihood,Grade group,Specimen,Patient name\n"
ROWS = {
    "old": "H26-0071,1,M1,old,0.9,2,Biopsy,Ann\nH26-0071,2,M1,old,0.8,1,biopsy,Ann\nH26-0711,1,M2,old,0.7,3,TURP,Bo\n",
    "new": "H26-0071,1,M1,new,0.6,3,Biopsy,Ann\nH26-0071,2,M1,new,0.7,1,Biopsy,Ann\nH26-0711,1,M2,new,80%,3,TURP,Bo\n",
}
KEYS = "id: [Accession, Core], patient: MRN, columns: {cancer: Likelihood, grade: {call: Grade group}}"
ONE_FILE = f"{{file: export.csv, scanner: Device, {KEYS}}}"


def site(root, mapping=ONE_FILE, more="", **changed):
    rows = ROWS | changed
    files = {f"{name}.csv": HEADER + own for name, own in rows.items()} | {
        "export.csv": HEADER + "".join(rows.values())
    }
    write(root, files | {"study.yaml": f"reference: old\nscores: {mapping}\n{more}"})
    return own_profile(root, TASKS)


@pytest.mark.parametrize(
    "mapping",
    [
        ONE_FILE,
        f"{{file: [old.csv, new.csv], scanner: Device, {KEYS}}}",
        f"{{file: {{old: old.csv, new: new.csv}}, {KEYS}}}",
    ],
)
def test_an_export_is_read_as_it_is(tmp_path, mapping):
    study = load(tmp_path, site(tmp_path, mapping))
    assert study.patients == {"H26-0071-1": "M1", "H26-0071-2": "M1", "H26-0711-1": "M2"}
    cancer, grade = study.scores["cancer"], study.scores["grade"]
    assert (cancer.calls_only, grade.calls_only) == (False, True)
    assert [cancer.probabilities["new", slide_id][1] for slide_id in study.slide_ids] == [0.6, 0.7, 0.8]
    assert [grade.probabilities["old", slide_id].index(1) for slide_id in study.slide_ids] == [1, 0, 2]
    assert study.columns["Specimen"] == {"H26-0071-1": "Biopsy", "H26-0071-2": "Biopsy", "H26-0711-1": "TURP"}
    assert "Patient name" not in study.columns
    assert {"H26-0071", "M2", "Ann"} <= study.identifiers
    assert len(study.tables) == (2 if mapping == ONE_FILE else 3)


def test_the_cores_of_an_accession_are_one_patients_where_none_is_named(tmp_path):
    study = load(tmp_path, site(tmp_path, ONE_FILE.replace("patient: MRN, ", "")))
    assert list(study.patients.values()) == ["H26-0071", "H26-0071", "H26-0711"]


def test_a_word_for_no_result_is_refused_by_its_row_until_the_mapping_names_it(tmp_path):
    new = ROWS["new"].replace("0.7,1", "QC rejected,Failed")
    mapping = f"{{file: [old.csv, new.csv], scanner: Device, {KEYS}}}"
    (refusal,) = problems(tmp_path, chosen=site(tmp_path, mapping, new=new))
    assert 'new.csv, row 3: "QC rejected" in the column Likelihood' in refusal
    assert '"failed" under "scores"' in refusal
    study = load(tmp_path, site(tmp_path, mapping[:-1] + ", failed: [failed, QC Rejected]}", new=new))
    assert [(one.case, one.scanner, one.declared) for one in study.exclusions] == [("H26-0071-2", "new", False)]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("H26-0071,2", ",2", "row 6: The column Accession is empty"),
        ("H26-0071,2", "H26-0071,1", 'row 6: "H26-0071-1" on new has another result in row 5'),
        ("0.7,1,Biopsy,Ann", "0,7,1,Biopsy,", "row 6: It has more cells"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(tmp_path, old, new, said):
    assert said in problems(tmp_path, chosen=site(tmp_path, new=ROWS["new"].replace(old, new)))[0]


def test_an_export_may_have_a_row_for_each_output(tmp_path):
    rows = [f"s1,{name},{output}" for name in ("old", "new") for output in ("P,0.9", "GG,Group 2")] + ["s2,old,Error,"]
    columns = "{cancer: {score: V, where: {Output: P}}, grade: {call: V, where: {Output: GG}, values: {Group 2: 2}}}"
    chosen = site(tmp_path, f"{{file: long.csv, columns: {columns}}}")
    study = load(write(tmp_path, {"long.csv": "\n".join(["slide_id,scanner,Output,V", *rows])}), chosen)
    assert study.scores["grade"].probabilities["new", "s1"] == (0, 1, 0)
    assert {one.case for one in study.exclusions} == {"s2"}


def test_routine_takes_the_same_keys_and_only_the_references_rows(tmp_path):
    mapping = ONE_FILE.replace(", grade: {call: Grade group}", "")
    site(tmp_path, mapping, f"routine: {mapping}")
    past = load(tmp_path, "scores-only").routine["cancer"]
    assert {slide_id: row[1] for slide_id, row in past.every_slide.items()} == {
        "H26-0071-1": 0.9,
        "H26-0071-2": 0.8,
        "H26-0711-1": 0.7,
    }


@pytest.mark.parametrize(
    ("name", "said"), [("organ", 'has a column "organ"'), ("patient name", "identifies"), ("mrn", "has a column")]
)
def test_a_subgroup_must_be_a_column_that_identifies_nobody(tmp_path, name, said):
    assert said in problems(tmp_path, chosen=site(tmp_path, more=f"subgroups: [{name}]"))[0]


def test_columns_come_from_the_labels_too_and_one_with_many_values_only_if_named(tmp_path):
    scores = [f"s{at},{name},0.5" for at in range(12) for name in "AB"]
    labels = [f"s{at},{at % 2},{'xy'[at % 2]},{at},{at}" for at in range(12)]
    files = {
        "scores.csv": ["slide_id,scanner,score", *scores],
        "labels.csv": ["slide_id,er,Fixative,Age,Ward", *labels],
    }
    write(tmp_path, {name: "\n".join(lines) for name, lines in files.items()} | {"study.yaml": "subgroups: ward"})
    assert {name: own["s11"] for name, own in load(tmp_path, "scores-only").columns.items()} == {
        "ward": "11",
        "Fixative": "y",
    }


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        (
            {"scores.csv": "slide_id,scanner,score\n0995,A,0.1\n0995,B,0.1", "routine.csv": "slide_id,score\n995,0.9"},
            {},
        ),
        ({"scores.csv": "slide_id,scanner,score\n0995,A,0.1\n0995,B,0.1", "selection.csv": "slide_id\n995"}, {}),
        ({"selection.csv": "slide_id\n995", "routine.csv": "slide_id,score\n0995,0.9"}, {"needs": to_lock}),
    ],
)
def test_an_id_that_lost_its_zeros_in_one_table_is_refused(tmp_path, files, needs):
    write(tmp_path, files | {"study.yaml": "reference: A\ninput: scores\nscanners: {A: {}, B: {}}"})
    assert '"995" looks like "0995" without its leading zeros' in problems(tmp_path, chosen="scores-only", **needs)[0]


def test_an_id_that_a_spreadsheet_shortened_is_refused(tmp_path):
    write(tmp_path, {"scores.csv": "slide_id,scanner,score\n2.60071E+11,A,0.1\n2.60071E+11,B,0.1"})
    assert "leaves of a long number" in problems(tmp_path, chosen="scores-only")[0]


@pytest.mark.parametrize(("name", "row"), [("selection.csv", "Total,"), ("routine.csv", "Average,0.5")])
def test_a_row_of_totals_is_no_slide(tmp_path, name, row):
    files = {"scores.csv": "slide_id,scanner,score\ns1,A,0.5\ns1,B,0.5", name: f"slide_id,score\ns1,0.5\n{row}"}
    write(tmp_path, files | {"study.yaml": "reference: A"})
    assert "row 3" in problems(tmp_path, chosen="scores-only")[0]


def test_a_core_written_as_a_decimal_is_the_same_core(tmp_path):
    study = load(tmp_path, site(tmp_path, new=ROWS["new"].replace("0071,2,", "0071,2.0,")))
    assert (len(study.slide_ids), study.exclusions) == (3, ())


def test_routine_rows_under_another_spelling_of_the_reference_are_kept(tmp_path):
    routine = "slide_id,scanner,score\nr1,A,0.1\nr2,Scanner A,0.2\nr3,B,0.3"
    write(tmp_path, {"scores.csv": "slide_id,scanner,score\ns1,A,0.5\ns1,B,0.5", "routine.csv": routine})
    folder = DataFolder(tmp_path, profile("scores-only"), "A", Problems(), {"Scanner A": "A"})
    assert to_judge(folder).routine["score"].slide_ids == ("r1", "r2")


def percentages(root):
    return own_profile(root, 'tasks: {ki67: {kind: quantity, unit: "%", cutoffs: [5]}}\n' + LIMIT, "quantity")


LIMIT = "criteria: {limits_of_agreement: {min: -6, max: 6, origin: laboratory, rationale: Ours}}"


@pytest.mark.parametrize(
    ("form", "stored"), [("0.0%", 0.037), ("0.0%_);(0.0%)", 0.037), ("0.0\\%", 3.7), ('0.0"%"', 3.7), ('0.0" %"', 3.7)]
)
def test_a_percent_sign_scales_a_cell_only_where_the_spreadsheet_scales_it(tmp_path, form, stored):
    book = openpyxl.Workbook()
    for row in (["slide_id", "scanner", "score"], ["s1", "A", stored]):
        book.active.append(row)
    book.active["C2"].number_format = form
    book.save(tmp_path / "scores.xlsx")
    assert load(tmp_path, percentages(tmp_path)).scores["ki67"].probabilities == {("A", "s1"): (3.7,)}


@pytest.mark.parametrize(("cell", "said"), [("0.9", "could be 0.9% or 90%"), ("46027", "looks like a date")])
def test_a_percentage_that_lost_its_format_is_refused(tmp_path, cell, said):
    write(tmp_path, {"scores.csv": f"slide_id,scanner,score\ns1,A,95%\ns1,B,{cell}"})
    assert said in problems(tmp_path, chosen=percentages(tmp_path))[0]


def test_joined_ids_take_the_separators_of_the_scans_beside_them(tmp_path):
    names = ("H26-0071_1", "H26-0071_2", "H26-0711_1")
    write(tmp_path, [f"slides/{scanner}/{name}.svs" for scanner in ROWS for name in names])
    study = load(tmp_path, site(tmp_path, more="input: [slides, scores]"))
    assert study.slide_ids == names
    assert study.scores["cancer"].probabilities["new", "H26-0711_1"][1] == 0.8
