import random

import pytest
import yaml

from tests.study.folders import write
from validator.init import draft_study
from validator.study import read_config
from validator.study.exports import read_results
from validator.study.folders import Layout

HEADER = "Image ID,Accession,Core,MRN,Device,Scanned,Specimen,Likelihood,Result,Grade group,Tumour (mm)"


def export(scanner):
    rng, rows = random.Random(0), []
    for number in range(60):
        score = round(rng.random(), 3) + 0.001 * (scanner == "new")
        grade, length = rng.randint(1, 3), round(rng.uniform(1, 15), 1)
        results = f"{score:.3f},Cancer,{grade},{length}" if score >= 0.5 else f"{score:.3f},Benign,,0"
        results = "Failed,Failed,," if (scanner, number) == ("new", 7) else results
        case = f"H26-{7000 + number // 6},{number % 6 + 1},44{number // 6:05}"
        rows.append(
            f"{scanner}{number},{case},{scanner},2026-03-0{1 + number % 5},{['Biopsy', 'TURP'][number // 30]},{results}"
        )
    return rows


def drafted(root, files):
    draft = draft_study(write(root / "data", {name: "\n".join(rows) for name, rows in files.items()}), root / "out")
    return draft, *(yaml.safe_load(path.read_text()) for path in draft.written)


def test_the_mapping_and_the_tasks_are_drafted_from_an_export(tmp_path):
    files = {"export.csv": [HEADER, *export("old"), *export("new")], "routine 2025.csv": [HEADER, *export("old")]}
    draft, study, profile = drafted(tmp_path, files)
    asked = " ".join(study["scores"].pop("to_settle"))
    assert study["scores"] == {
        "file": "export.csv",
        "id": ["Accession", "Core"],
        "patient": "MRN",
        "scanner": "Device",
        "date": "Scanned",
        "columns": {
            "likelihood": {"score": "Likelihood", "call": "Result"},
            "grade_group": {"call": "Grade group"},
            "tumour": "Tumour (mm)",
        },
        "failed": ["Failed"],
    }
    assert study["routine"] == study["scores"] | {"file": "routine 2025.csv"}
    assert "labels" not in study
    assert profile["tasks"] == {
        "likelihood": {"classes": ["Benign", "Cancer"]},
        "grade_group": {"classes": ["1", "2", "3"], "ordered": True, "only_if": "likelihood"},
        "tumour": {"kind": "quantity", "unit": "mm", "only_if": "likelihood"},
    }
    assert all(word in asked for word in ("threshold", "per_patient", '"Failed"', "criteria"))
    assert len(draft.questions) == 5
    data = write(tmp_path / "data", {"study.yaml": yaml.safe_dump({"scores": study["scores"]})})
    assert len(read_results(Layout.of(data), read_config(data), "scores").rows) == 360


@pytest.mark.parametrize("column", ["Device", "Note"])
def test_an_export_may_come_as_a_file_for_each_scanner(tmp_path, column):
    files = {f"{name}.csv": [HEADER.replace("Device", column), *export(name)] for name in ("old", "new")}
    _, study, _ = drafted(tmp_path, files)
    assert study["scores"]["file"] == (
        ["new.csv", "old.csv"] if column == "Device" else {"new": "new.csv", "old": "old.csv"}
    )
    assert list(study["scanners"]) == ["new", "old"]
