"""A product with several outputs, from its export to a decision."""

import csv
import shutil
import subprocess
import sys
from collections import Counter
from datetime import date
from math import ceil
from pathlib import Path

import pytest
import yaml

from tests.pipeline.sites import command, declared_copy, run, unprinted, write_profile
from validator.cli.output import Exit
from validator.errors import InputError
from validator.profile import judging_profile, load_profile
from validator.report.page_one import verdict_lines
from validator.results.changes import changed_calls
from validator.signing import generate_key

EXAMPLES = Path(__file__).parents[2] / "examples"
PROFILE = EXAMPLES / "prostate.yaml"
COLUMNS = {"cancer": "Likelihood", "grade": {"call": "Grade group"}, "length": "Tumour (mm)"}
WHY = "origin: laboratory, rationale: Generated."


@pytest.fixture
def director(tmp_path, monkeypatch):
    monkeypatch.setenv("VALIDATOR_KEY_PASSPHRASE", "generated")
    generate_key(tmp_path / "director", "Generated director")
    return tmp_path / "director"


def drafted(tmp_path, *flags, **declared):
    """Write the example's export, and answer the questions of its draft as the manual does."""
    data = tmp_path / "data"
    subprocess.run([sys.executable, EXAMPLES / "prostate_export.py", data, *flags], check=True)
    assert command("init", "--data", data, out=tmp_path / "draft").code == 0
    assert list(load_profile(tmp_path / "draft/profile.yaml").profile.tasks) == ["likelihood", "grade_group", "tumour"]
    study = yaml.safe_load((tmp_path / "draft/study.yaml").read_text())
    for role in study.keys() & {"scores", "routine"}:
        study[role].pop("to_settle", None)
        assert list(study[role]["columns"].values()) == list(COLUMNS.values())
        study[role]["columns"] = COLUMNS
    study |= {"generated": True, "product": "Prostate", "product_version": "2.1", "reference": "Old"}
    (data / "study.yaml").write_text(yaml.safe_dump(study | declared))
    return data


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def test_the_example_goes_from_its_export_to_a_cleared_scanner(tmp_path, director):
    data, out = drafted(tmp_path, sampling="consecutive"), tmp_path / "out"
    outcome, rows = run(PROFILE, data), read(data / "export.csv")
    assert outcome.code == Exit.OK
    cores = {
        name: {(r["MRN"], r["Core"]) for r in rows if r["Device"] == name and r["Grade group"]}
        for name in ("Old", "New")
    }
    old, new = ({patient for patient, _ in own} for own in cores.values())
    assert f"{len(old ^ new) or 'none'} of 300 patients' cancer results changed" in outcome.text.lower()
    assert f"; {len(cores['Old'] ^ cores['New'])} of 3,600 slides did." in outcome.text
    assert ("Weighted κ" in outcome.text, rows[0]["MRN"] in outcome.results.to_json().decode()) == (True, False)

    assert command("approve", outcome.folder, "--key", director, "--decision", "New=accept").code == 0
    assert command("verify", outcome.folder).code == 0
    assert {one["scanner"]: one["status"] for one in command("status", "--json", out=out).json["cells"]}[
        "New"
    ] == "cleared"

    controls = tmp_path / "controls"
    controls.mkdir()
    shutil.copy(data / "study.yaml", controls)
    hesitant = sorted(
        (row for row in rows if row["Device"] == "New"), key=lambda row: abs(float(row["Likelihood"]) - 0.5)
    )
    visit = [row | {"Scanned": date.today(), "Likelihood": float(row["Likelihood"]) + 0.003} for row in hesitant[20:32]]
    write(controls / "export.csv", visit)
    assert {bool(row["Grade group"]) for row in visit} == {True, False}
    assert command("qc", "--data", controls, out=out).code == Exit.OK
    (tmp_path / "study.yaml").write_text(f"verifies: {outcome.folder.name}")
    assert "full study" in command("select", "--profile", PROFILE, "--data", tmp_path, out=out).stderr


def test_a_draw_takes_whole_patients_and_some_of_each_subgroup(tmp_path):
    data = drafted(tmp_path, "--patients", "20", "--routine", "600", subgroups=["Site"])
    routine = [row | {"Site": "north" if int(row["MRN"][1:]) % 6 else "south"} for row in read(data / "routine.csv")]
    write(data / "routine.csv", routine)
    assert command("select", "--profile", PROFILE, "--data", data, "--cases", 200, out=data).code == 0
    cases = Counter(row["patient_id"] for row in read(data / "selection.csv") if row["role"] == "case")
    assert (len(cases), set(cases.values())) == (200, {12})
    drawn = [row for row in routine if row["MRN"] in cases]
    assert len({row["MRN"] for row in drawn if row["Site"] == "south" and row["Grade group"]}) >= 30

    def judged(rows, out):
        again = [row | {"Device": "New", "Likelihood": float(row["Likelihood"]) ** 1.01} for row in rows]
        write(data / "export.csv", rows + again)
        with unprinted():
            return command("--profile", PROFILE, "--data", data, out=tmp_path / out).results

    whole = judged(drawn, "whole")
    assert all(one.facts.weighted for one in whole.groups if one.name == "patients")
    assert "spectrum" not in {one.name for one in whole.preconditions if not one.met}
    agreement = next(one for one in whole.criteria if (one.metric, one.group) == ("agreement", "patients"))
    assert f"patients' results would change, at most {ceil(1000 * (1 - agreement.lower))}" in str(verdict_lines(whole))
    (data / "selection.csv").unlink()
    halves = judged([row for row in drawn if row["Core"] > "F"], "halves")
    assert any("another slide of one of its patients" in str(one.reason) for one in halves.preconditions)


def test_plan_simulates_whole_patients(tmp_path):
    data = drafted(tmp_path, "--patients", "20", "--routine", "300")
    flags = "--studies", 10, "--chance", 0.05, "--changed-calls", 0.001, "--json"
    assert command("plan", "--profile", PROFILE, "--data", data, *flags).json["recommended"]["patients"] <= 240


@pytest.mark.parametrize(
    ("case", "profile", "missed"),
    [
        ("missed-cancer", "prostate.yaml", ("no_reversal", None)),
        ("length-zeros", "pro-len.yaml", ("limits_of_agreement", None)),
        ("any-core-positive/data", "", ("per_patient_stated", None)),
        ("any-core-positive/data", "tasks: {score: {per_patient: highest}}", ("negative_agreement", "patients")),
    ],
)
def test_what_release_1_1_0_passed_does_not_pass(shared, tmp_path, case, profile, missed):
    data = declared_copy(shared / "data/evidence-cases" / case, tmp_path)
    with unprinted():
        results = run(
            data / profile if profile.endswith("yaml") else write_profile(tmp_path, profile, "scores-only"), data
        ).results
    unmet = {(one.name, one.group) for one in results.preconditions if not one.met}
    unmet |= {(one.metric, one.group) for one in results.criteria if one.outcome != "pass"}
    assert (results.verdict != "pass", missed in unmet) == (True, True)
    if case == "missed-cancer":
        assert [one.calls for one in changed_calls(results)] == [("cancer", "benign")] * 4


def test_a_scanner_that_harms_biopsies_can_be_accepted_for_resections_only(shared, tmp_path, director):
    outcome = run("scores-only", declared_copy(shared / "data/evidence-cases/subgroup/data", tmp_path))
    assert (outcome.code, "in specimen biopsy" in outcome.text) == (Exit.FAIL, True)
    approve = "approve", outcome.folder, "--key", director, "--decision"
    assert "did not pass" in command(*approve, "B:specimen=biopsy=accept").stderr
    assert command(*approve, "B:specimen=resection=accept", "--decision", "B:specimen=biopsy=reject").code == 0
    assert command("verify", outcome.folder).code == 0
    cell = next(one for one in command("status", "--json", out=tmp_path / "out").json["cells"] if one["scanner"] == "B")
    assert (cell["status"], "It is accepted for specimen=resection only." in str(cell)) == ("cleared", True)


def test_each_kind_of_task_inherits_the_criteria_that_can_measure_it(tmp_path):
    er = f"criteria: {{agreement: {{min: 0.5, {WHY}}}}}"
    ki67 = f"kind: quantity, cutoffs: [5], criteria: {{mean_difference: {{min: -1, max: 1, {WHY}}}}}"
    tasks = f"tasks: {{er: {{{er}}}, ki67: {{{ki67}}}}}"
    for base in ("scores-only", "quantity"):
        loaded = judging_profile(write_profile(tmp_path, tasks, base))
        assert set(loaded.profile.required_of("ki67")) == {"agreement", "band_loss", "mean_difference"}
        assert set(loaded.profile.required_of("er")) == set(load_profile("scores-only").profile.required)
        assert "tasks.er.criteria.agreement.min" in [one.key for one in loaded.departures if one.relaxation]


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ("{a: {kind: quantity}}", "no limit in the quantity's unit"),
        ("{a: {only_if: b}}", "must name another task"),
        ("{a: {per_patient: sum}}", "Only a quantity has a sum"),
        ("{a: {classes: [x, y, z], per_patient: highest}}", "no highest"),
        (f"{{a: {{criteria: {{mean_difference: {{max: 1, {WHY}}}}}}}}}", "judges a quantity"),
        (f"{{a: {{kind: quantity, criteria: {{cutoff_bias: {{max: 1, {WHY}}}}}}}}}", "needs a quantity's cut-offs"),
    ],
)
def test_a_task_that_cannot_be_judged_as_written_is_refused(tmp_path, tasks, words):
    with pytest.raises(InputError, match=words):
        judging_profile(write_profile(tmp_path, f"tasks: {tasks}", "scores-only"))


def test_a_stored_profile_keeps_its_hash_and_gains_no_key():
    (lock,) = (Path(__file__).parents[1] / "releases/1.1.0/out/locks").iterdir()
    profile, stored = load_profile(lock / "profile.yaml").profile, (lock / "lock.json").read_text()
    assert (profile.sha256 in stored, "per_patient" in profile.model_dump_json()) == (True, False)
