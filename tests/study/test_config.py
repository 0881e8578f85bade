import pytest

from tests.study.folders import load, lost, problems, slides, write
from validator.results.site import StudyRecord
from validator.study import read_config, replace_ids
from validator.study.config import Finding

DECLARED = """
site: {name: Pathology, address: [Main Street 1, Oslo]}
operator:
next_review: 01/02/2027
reference: NO
head: heads/er.yaml
scanners:
  NO: {serial: 0012, software: 1.10, last_service: 2026-03-02, make: }
  01: {mpp: "0,263"}
  again: {repeat_of: NO}
exclusions: {007: Coverslip cracked}
findings:
  012: Reviewed
"""


def test_what_was_typed_stays_as_typed(tmp_path):
    study = load(slides(tmp_path, ("007", "012"), ("NO", "01", "again"), {"study.yaml": DECLARED}))
    assert (study.reference, study.scanners, study.repeats) == ("NO", ("NO", "01", "again"), {"again": "NO"})
    assert study.config.scanner("NO").declared == {"serial": "0012", "software": "1.10", "last_service": "2026-03-02"}
    assert (study.config.head, study.config.findings) == (("heads/er.yaml",), {"012": (Finding(text="Reviewed"),)})
    assert [(scan.slide_id, scan.mpp) for scan in study.scans] == [("012", None), ("012", 0.263), ("012", None)]
    assert lost(study) == tuple(("007", name, "Coverslip cracked", True) for name in study.scanners)
    record = StudyRecord(input="slides", patients=2, scans_received=6, **study.config.declared)
    assert (record.address, record.next_review, record.operator) == ("Main Street 1, Oslo", "01/02/2027", None)
    assert read_config(tmp_path) == study.config
    assert study.tables == {"study.yaml": tmp_path / "study.yaml"}
    assert load(tmp_path, reference="01").reference == "01"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("refrence: A", 'Did you mean "reference"?'),
        ("reference: A\nreference: B", "appears twice"),
        ("reference: a", 'There are no data from a scanner "a". Did you mean "A"?'),
        ("scanners: {GT450: {make: Leica}}", 'no data from a scanner "GT450"'),
        ("scanners: {B: {repeat_of: C}}", 'no data from a scanner "C"'),
        ("scanners: {B: {repeat_of: B}}", "is itself a rescan"),
        ("reference: B\nscanners: {B: {repeat_of: A}}", "cannot be the reference"),
        ("scanners: [A, B]", "Write each scanner as"),
        ("scanners: {A: {mpp: 40}}", "scanners.A.mpp"),
        ("exclusions: {7: Broken}", 'No scanner has a slide "7". Did you mean "007"?'),
        ("findings: {99: Fine}", 'No scanner has a slide "99"'),
        ("findings: {007: }", "the reason in words"),
        ("exclusions: [007]", "the reason in words"),
    ],
)
def test_nothing_declared_passes_unheeded(tmp_path, text, said):
    (found,) = problems(slides(tmp_path, files={"study.yaml": text}))
    assert said in found


def test_the_errors_of_all_files_come_at_once(tmp_path):
    files = {
        "study.yaml": "refrence: A\ngenerated: maybe\nfindings: {9: x}",
        "labels.csv": "slide_id,er\n007,2\n012,?\n",
    }
    assert len(problems(write(slides(tmp_path, files=files), ["slides/A/007.tif"]))) == 6


def test_ids_in_free_text_are_replaced_as_whole_words():
    names = {"0412": "C-1", "0412-B": "C-2", "s1": "C-3"}
    assert replace_ids("0412-B, not 0412.svs or 10412; S1_x", names) == "C-2, not C-1.svs or 10412; C-3_x"
