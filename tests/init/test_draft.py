import json
import shutil
from pathlib import Path

import pytest

from tests.preflight.studies import slide
from tests.study.folders import load, problems, write
from validator.cli import invoke
from validator.init import draft_study
from validator.init.pairing import propose
from validator.study.folders import Found, slide_id_of

IDS = ["S26-0412 A1", "S26-0412 B1", "S26-100413 A1"]


def proposed(known=(), **names):
    files = {key: [Found(slide_id_of(Path(name).name), Path(name)) for name in found] for key, found in names.items()}
    return {(one.scanner, str(one.path)): one for one in propose(files, known)}


@pytest.mark.parametrize(
    "pattern",
    [
        "{id}.SVS",
        "{id} - 2026-03-02 14.2{n}.10.ndpi",
        "{id}_14221{n}.svs",
        "{id}_2026030{n}_091500.mrxs",
        "20260302T09150{n}_{id}.tiff",
        "{id}_GT450.svs",
        "GT450_{id}_40x_2026-03-0{n}.svs",
        "{id}_0b1c2d3e-aaaa-4bbb-8ccc-0123456789a{n}.tiff",
        "{id}/scan.svs",
    ],
)
@pytest.mark.parametrize("other", ["{id}.svs", "{id}_AT2.svs"])
def test_what_scanners_add_to_a_name_is_taken_off_and_no_more(pattern, other):
    names = {
        key: [form.format(id=one, n=n + 1) for n, one in enumerate(IDS)] for key, form in (("A", other), ("B", pattern))
    }
    found = proposed(**names)
    for scanner, files in names.items():
        assert [(found[scanner, name].slide_id, found[scanner, name].question) for name in files] == [
            (one, "") for one in IDS
        ]


def test_ids_that_look_like_dates_or_times_stay_whole():
    names = ["S26-101500.svs", "S26-101501.svs", "A_20260302.svs"]
    assert {one.slide_id for one in proposed(A=names, B=names).values()} == {name[:-4] for name in names}


def test_different_slides_are_not_paired_by_cutting_their_names():
    found = proposed(A=["1_A1.svs", "2_B1.svs", "3_C2.svs"], B=["1_A2.svs", "2_B3.svs", "3_C4.svs"])
    assert len({one.slide_id for one in found.values()}) == 6


def test_the_labels_decide_how_much_of_a_name_is_the_id():
    names = ["1_HE.svs", "2_HE.svs"]
    assert {one.slide_id for one in proposed(["1", "2"], A=names, B=names).values()} == {"1", "2"}


@pytest.mark.parametrize(
    ("extra", "asked", "said"),
    [
        (["x2.svs", "x2 (2).svs"], 2, '2 files look like scans of "x2"'),
        (["x2 - 2026-03-02 14.20.10.svs", "x2 - 2026-03-03 09.00.00.svs"], 2, '2 files look like scans of "x2"'),
        (["x2_rescan.svs"], 1, 'a scan of the slide "x2"?'),
        (["X2.svs"], 1, "differ only in upper and lower case"),
        (["x2.svs", "X2.svs"], 1, "differ only in upper and lower case"),
        (["x02.svs"], 1, "Are they one slide?"),
    ],
)
def test_what_is_not_plain_becomes_a_question(extra, asked, said):
    found = proposed(A=["x1.svs", "x2.svs", "x3.svs"], B=["x1.svs", "x3.svs", *extra])
    questions = [one.question for one in found.values() if one.question]
    assert len(questions) == asked
    assert all(said in question for question in questions)


def test_drafts_load_as_a_study_once_their_questions_are_settled(tmp_path, capsys):
    data, out = tmp_path / "data", tmp_path / "out"
    for key in ("007", "=1+1", "Präp 3"):
        slide(data / "NO" / f"{key}.svs", "bar", model="AT2", serial="0012")
        write(data / "new one", [f"march/{key} - 2026-03-02 14.20.10.NDPI", "Thumbs.db"])
    write(data, {"new one/007 - 2026-03-03 08.00.00.ndpi": "", "labels.csv": "slide_id,er\n007,pos\n"})
    before = sorted(data.rglob("*"))
    assert invoke(["init", "--data", str(data), "--out", str(out), "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert sorted(data.rglob("*")) == before
    assert (len(document["questions"]), document["problems"]) == (2, [])
    assert "new one: the id differs from the name of 4 files" in document["notes"][0]
    assert "\n=" not in (out / "manifest.csv").read_text()

    shutil.copytree(out, data, dirs_exist_ok=True)
    assert ["A question is still open" in line for line in problems(data)] == [True, True]
    rows = [row.split(',,,"')[0] for row in (out / "manifest.csv").read_text().splitlines() if "03-03" not in row]
    study = load(write(data, {"manifest.csv": "\n".join(rows)}))
    assert (study.slide_ids, study.scanners, study.exclusions) == (("007", "=1+1", "Präp 3"), ("NO", "new one"), ())
    assert all(scan.path.is_file() for scan in study.scans)
    assert {"model": "AT2", "serial": "0012"}.items() <= study.config.scanner("NO").declared.items()

    write(out, {"study.yaml": "mine"})
    assert invoke(["init", "--data", str(data), "--out", str(out)]) == 2
    assert (out / "study.yaml").read_text() == "mine"


def test_every_commented_key_of_the_draft_is_a_real_one(tmp_path):
    write(tmp_path, {"scores.csv": "slide_id,scanner,score\n0412,A,0.1\n0388,A,0.2\n"})
    (path,) = draft_study(tmp_path, tmp_path / "out").written
    text = "\n".join(line.replace("# ", "", 1) for line in path.read_text().splitlines()[3:])
    assert load(write(tmp_path, {"study.yaml": text}), "scores-only").config.findings.keys() == {"0388"}


def test_files_in_one_heap_go_by_the_device_that_they_name(tmp_path):
    for key in "12":
        slide(tmp_path / f"{key}_old.svs", "bar", model="AT2")
        slide(tmp_path / f"{key}_new.svs", "bar", model="GT450")
    draft = draft_study(write(tmp_path, ["9.isyntax"]), tmp_path / "out")
    assert [(one.slide_id, one.scanner, bool(one.question)) for one in draft.proposals] == [
        *((key, scanner, False) for key in "12" for scanner in ("AT2", "GT450")),
        ("9", "", True),
    ]


@pytest.mark.parametrize("pattern", ["{id}/{scanner}.svs", "{id}/{id}_{scanner}.svs", "{id}/{scanner}/scan.svs"])
def test_a_folder_for_each_case_is_not_taken_for_a_scanner(tmp_path, pattern):
    expected = [(f"B{number}", scanner) for number in range(10, 19) for scanner in ("AT2", "GT450")]
    write(tmp_path, [pattern.format(id=key, scanner=scanner) for key, scanner in expected])
    draft = draft_study(tmp_path, tmp_path / "out")
    assert [(one.slide_id, one.scanner) for one in draft.proposals if not one.question] == expected
    assert "taken for a slide" in draft.notes[0]


@pytest.mark.parametrize("pattern", ["{id}/{n}{id}.svs", "Scans/{n}/{id}.svs"])
def test_folders_that_mix_devices_go_by_the_device(tmp_path, pattern):
    for key in "123":
        for n, model in enumerate(("AT2", "GT450")):
            slide(tmp_path / pattern.format(id=key, n=n), "bar", model=model)
    proposals = draft_study(tmp_path, tmp_path / "out").proposals
    assert [(one.slide_id, one.scanner, one.question) for one in proposals] == [
        (key, model, "") for key in "123" for model in ("AT2", "GT450")
    ]
