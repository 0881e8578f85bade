"""`locked-tables` is the output folder in which release 1.0.0 locked STUDY under breast-her2."""

import shutil
from pathlib import Path

import pytest

from tests.study.folders import write
from validator.pipeline.inputs import RunSettings
from validator.pipeline.lock import history_of

DX = "TCGA-ZZ-{}-01Z-00-DX{}"
SITE = ["s1", "s2", DX.format("A000", 1), DX.format("A000", 2)]
COHORT = ["t1", "t2", DX.format("B000", 1), DX.format("B001", 1)]
LABELS = "case_id,slide_id,her2\nC,s1.svs,1\nC,s2,0\n,TCGA-ZZ-A000,1\n,other,negative\n"
STUDY = {
    **{f"features/{scanner}/{name}.h5": "" for scanner in "AB" for name in SITE},
    **{f"training/features/{name}.h5": "" for name in COHORT},
    "labels.csv": LABELS,
    "training/labels.csv": "slide_id,patient_id,her2\nt1,T,pos\nt2,T,neg\nTCGA-ZZ-B000,U,pos\n",
}


@pytest.mark.parametrize(
    ("changed", "matches"),
    [
        ({}, True),
        ({"labels.csv": STUDY["labels.csv"].replace("s2,0", "s2,1")}, False),
        ({"training/labels.csv": STUDY["training/labels.csv"].replace("t2,T", "t2,V")}, False),
        ({"study.yaml": "labels: {id: slide_id}"}, False),
    ],
)
def test_patients_and_labels_that_the_first_release_did_not_see_are_no_change(tmp_path, changed, matches):
    shutil.copytree(Path(__file__).parent / "locked-tables", tmp_path / "out")
    data = write(tmp_path / "data", STUDY | changed)
    history = history_of(RunSettings(profile="breast-her2", data=data, out=tmp_path / "out"))
    study = history.inputs.study
    assert (len(set(study.patients.values())), len(study.labels["her2"])) == (2, 4)
    assert any("cases, labels" in line for line in history.lock.differences) != matches
    assert history.lock.matches == matches
