import pytest

from tests.study.folders import load, lost, problems, slides, write, write_dicom
from validator.study import Scan

HEADER = "slide_id,scanner,path,patient_id,mpp\n"


def test_a_manifest_pairs_files_in_any_arrangement(tmp_path):
    root = write(tmp_path / "data", ["old/x 1.svs", "new/u\u0308.ndpi"])
    write_dicom(root / "dicom/a/0.dcm", 1)
    rows = f'1,A,old\\x 1.svs,P,"0,25"\n1,B,new/ü.ndpi,,\n2,A,dicom/a,P,\n2,B,{tmp_path}/gone.svs,,\n3,A,,Q,\n'
    study = load(write(root, {"manifest.csv": HEADER + rows, "study.yaml": "scanners: {A: {mpp: 0.5}}"}))
    assert study.scans == (
        Scan("1", "A", root / "old/x 1.svs", 0.25),
        Scan("2", "A", root / "dicom/a/0.dcm", 0.5),
        Scan("1", "B", root / "new/u\u0308.ndpi"),
        Scan("2", "B", tmp_path / "gone.svs"),
    )
    assert study.patients == {"1": "P", "2": "P", "3": "Q"}
    assert lost(study) == tuple(("3", name, "There is no scan of this case from this scanner.", False) for name in "AB")


def test_a_scan_that_the_manifest_leaves_out_is_named(tmp_path):
    slides(tmp_path, ["1", "2"], ["A"], files={"manifest.csv": HEADER + "1,A,slides/A/1.svs,,\n"})
    assert 'It leaves out 1 file: "slides/A/2.svs"' in problems(tmp_path, "warning")[0]


@pytest.mark.parametrize("name", ["../../up", "/etc/x", "..", "a/b", "a\\b", ".", "x" * 201, '"a\nb"'])
@pytest.mark.parametrize("row", ["{},A,1.svs", "2,{},1.svs"])
def test_no_name_can_lead_out_of_the_output_folder(tmp_path, name, row):
    (found,) = problems(write(tmp_path, {"manifest.csv": f"{HEADER}1,A,1.svs\n{row.format(name)}\n"}))
    assert "manifest.csv, row 3" in found


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("1,A,again.svs,,", 'row 3: "1" already has a scan on A, in row 2'),
        ("1,B,b.svs,Q,", 'belongs to the patient "Q" here, and to "P"'),
        ("1,B,b.svs,,40", "40 is not a plausible mpp"),
        ("1,B,b.svs,,0", "0 is not a plausible mpp"),
        ("1,B,D:\\scans\\b.svs,,", "not a path on this machine"),
        ("1,B,b.h5,,", "mixes slides with feature files"),
        ("1,B,.,,", "a folder with 0 DICOM series"),
    ],
)
def test_a_row_that_cannot_be_right_is_refused(tmp_path, row, said):
    (found,) = problems(write(tmp_path, {"manifest.csv": f"{HEADER}1,A,a.svs,P,\n{row}\n"}))
    assert said in found


def test_any_file_stands_for_its_dicom_series_and_no_other(tmp_path):
    for series in (1, 2):
        write_dicom(tmp_path / f"slides/A/{series}_0.dcm", series, 900)
        write_dicom(tmp_path / f"slides/A/{series}_1.dcm", series, 100)
    write(tmp_path, {"manifest.csv": HEADER + "1,A,slides/A/1_1.dcm,,\n"})
    assert 'It leaves out 1 file: "slides/A/2_0.dcm"' in problems(tmp_path, "warning")[0]
