import os
import shutil

import pytest

from tests.study.folders import load, lost, problems, slides, write, write_dicom


def found_on(study, scanner="A"):
    folder = study.root / study.kind / scanner
    return {scan.slide_id: str(scan.path.relative_to(folder)) for scan in study.scans if scan.scanner == scanner}


def test_a_folder_of_slides_is_enough_and_a_missing_scan_is_a_loss(tmp_path):
    study = load(slides(tmp_path, files=["slides/B/7.ndpi"]), reference="B")
    assert (study.kind, study.scanners, study.slide_ids) == ("slides", ("B", "A"), ("007", "012", "7", "NA"))
    assert lost(study) == (("7", "A", "There is no scan of this case from this scanner.", False),)
    assert len(study.scans) == 7
    assert study.warnings == ()


def test_names_as_scanners_write_them(tmp_path):
    names = ["Pra\u0308parat 01.v2 (copy).SVS", "2026/03/b.ome.tif", "c.isyntax", "d.mrxs"]
    unseen = ["Thumbs.db", "._c.isyntax", ".DS_Store", "@eaDir/x.tif", "d/Slidedat.ini", "d/preview.tif"]
    study = load(write(tmp_path, [f"slides/A/{name}" for name in names + unseen]))
    assert found_on(study) == dict(zip(["Präparat 01.v2 (copy)", "b", "c", "d"], names, strict=True))
    assert study.warnings == ()


def test_whatever_else_lies_there_is_named(tmp_path):
    slides(tmp_path, files=["slides/A/007.xml", "slides/A/.hidden.svs", "slides/A/x.svs.part", "slides/loose.svs"])
    (tmp_path / "slides/A/case 9").mkdir()
    said = " ".join(problems(tmp_path, "warning"))
    assert all(f'"{name}"' in said for name in ("007.xml", ".hidden.svs", "x.svs.part", "loose.svs", "case 9"))


def test_a_slide_whose_file_is_gone_stays_enrolled(tmp_path):
    write(tmp_path, ["slides/A/d/Slidedat.ini", "slides/A/d/Data0000.dat"])
    (tmp_path / "slides/A/e.svs").symlink_to(tmp_path / "unmounted.svs")
    (tmp_path / "slides/A/again").symlink_to(tmp_path / "slides/A")
    assert found_on(load(tmp_path)) == {"d": "d.mrxs", "e": "e.svs"}


def test_a_dicom_series_is_one_slide(tmp_path):
    folder = tmp_path / "slides/A"
    for level, size in enumerate((900, 300, 100)):
        write_dicom(folder / f"in folder/{level}.dcm", 1, size)
        write_dicom(folder / f"no extension/IM{level}", 2, size)
        write_dicom(folder / f"case_1_level{level}.DCM", 3, size)
        write_dicom(folder / f"case_10-level-{level}.dcm", 4, size)
        write_dicom(folder / f"1.2.826.0.1.{level}.dcm", 5, size, container="S26-0412")
    write(folder, ["DICOMDIR", "cut short.dcm"])
    assert found_on(load(tmp_path)) == {
        "in folder": "in folder/0.dcm",
        "no extension": "no extension/IM0",
        "case_1": "case_1_level0.DCM",
        "case_10": "case_10-level-0.dcm",
        "S26-0412": "1.2.826.0.1.0.dcm",
        "cut short": "cut short.dcm",
    }


def test_real_dicom_series(tmp_path, shared):
    for name in ("hard-slides/dicom-series", "public-slides/boxes-dicom"):
        shutil.copytree(shared / "data" / name, tmp_path / "slides/A" / name)
    assert load(tmp_path).slide_ids == ("boxes-dicom", "dicom-series")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (["slides/A/007.tiff"], 'There are 2 scans with the id "007"'),
        (["slides/A/again/007.svs"], 'There are 2 scans with the id "007"'),
        (["slides/A/b1.svs", "slides/B/B1.svs"], '"B1" and "b1" differ only in upper and lower case'),
        (["slides/a/007.svs"], '"A" and "a" differ only in upper and lower case'),
        (["slides/C/Thumbs.db"], "C: It holds no slide"),
        ([os.fsdecode(b"slides/A/Pr\xe4parat.svs")], "Its name is not UTF-8"),
        (["labels.xls"], "Save it as labels.csv"),
        (["study.yaml.txt"], "Save it as study.yaml"),
        (["labels.csv", "labels.xlsx"], "only one of them can be used"),
        (["features/A/007.h5"], "nothing says which to use"),
    ],
)
def test_what_is_not_plain_is_put_to_the_user(tmp_path, files, said):
    (found,) = problems(slides(tmp_path, files=files))
    assert said in found
    found.encode()


def test_the_input_is_chosen_by_the_laboratory_or_the_profile_and_the_rest_is_named(tmp_path):
    slides(tmp_path, files={"scores.csv": "slide_id,scanner,score\n1,A,0.1\n1,B,0.2\n"})
    assert (load(tmp_path).kind, load(tmp_path, "scores-only").kind) == ("slides", "scores")
    assert "scores.csv: It is not used" in problems(tmp_path, "warning")[0]
    write(tmp_path, {"features/A/1.h5": "", "Study.yml": "input: features"})
    assert load(tmp_path).kind == "features"
    assert len(problems(tmp_path, "warning")) == 2


def test_a_profile_that_could_measure_nothing_is_refused(tmp_path):
    assert "judges the scores of scores.csv" in problems(slides(tmp_path / "a"), chosen="scores-only")[0]
    write(tmp_path / "b", {"scores.csv": "slide_id,scanner,score\n1,A,0.1\n"})
    assert "judges only embeddings" in problems(tmp_path / "b", chosen="embedding-only")[0]


def test_clam_writes_each_slide_twice(tmp_path):
    study = load(write(tmp_path, ["features/A/h5_files/1.h5", "features/A/pt_files/1.pt", "features/A/pt_files/2.pt"]))
    assert found_on(study) == {"1": "h5_files/1.h5", "2": "pt_files/2.pt"}


def test_folders_without_a_study(tmp_path):
    assert "no such folder" in problems(tmp_path / "absent")[0]
    assert "It holds no slides/" in problems(tmp_path)[0]
    assert "no folder for a scanner" in problems(write(tmp_path, ["slides/1.svs"]))[0]
    assert "more than 32 scanners" in problems(slides(tmp_path, ["1"], map(str, range(33))))[0]
