"""What release 1.1.0 stored opens in this one. `keep.py` wrote the files, and says what they are."""

import csv
import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from tests.pipeline.sites import command
from tests.releases.test_1_0_0 import SCHEMA
from validator import load_results, verify
from validator.correction.files import read_fit
from validator.features import read_features

KEPT = Path(__file__).parent / "1.1.0"
(QUANTITY,), (CONTROLS,), (SELFTEST,) = (KEPT.glob(f"out/{kind}/*") for kind in ("reports", "qc", "selftest"))


@pytest.mark.parametrize(
    ("folder", "content", "seal", "verdict"),
    [
        (KEPT / "report", "results.json", "cert.pem", "fail"),
        (QUANTITY, "results.json", "laboratory.pem", "pass"),
        (CONTROLS, "qc.json", "laboratory.pem", "out_of_control"),
        (SELFTEST, "selftest.json", "laboratory.pem", "pass"),
    ],
)
def test_each_kind_of_record_verifies_and_loads_whole(folder, content, seal, verdict):
    for part in (folder, folder / "report.pdf"):
        found = verify(part, sealed_by=KEPT / seal)
        assert (found.problems, found.record.verdict) == ((), verdict)
        assert found.record.model_dump(mode="json", exclude_unset=True) == json.loads((folder / content).read_bytes())


@pytest.mark.parametrize("folder", [KEPT / "report", QUANTITY])
def test_its_results_fit_the_published_schema(folder):
    jsonschema.validate(json.loads((folder / "results.json").read_bytes()), json.loads(SCHEMA.read_bytes()))


def test_its_approval_keeps_the_decision():
    found = verify(QUANTITY, trust=KEPT / "director.pem", require_approval=True, sealed_by=KEPT / "laboratory.pem")
    assert (found.problems, found.statement.comment) == ((), "A generated decision.")
    assert [(one.scanner, one.decision) for one in found.statement.decisions] == [("Twin", "accept")]


def ki67_of_routine_patients():
    """Weigh the kept study by hand, in the strata of verdict rules 3: 12 patients on each side of 5 and of 30."""
    routine, rows = ([*csv.DictReader((KEPT / "ki67" / name).open())] for name in ("routine.csv", "scores.csv"))
    values = np.array([float(row["score"]) for row in routine])
    ranks = np.argsort(np.argsort(values, kind="stable"))
    edges = [np.sum(values < cutoff) + step for cutoff in (5, 30) for step in (-12, 0, 12)]
    strata = dict(zip((row["slide_id"] for row in routine), np.digitize(ranks, edges), strict=True))
    old, new = (
        {row["slide_id"]: float(row["score"]) for row in rows if (row["scanner"] == "AT2") == is_reference}
        for is_reference in (True, False)
    )
    own = np.array([strata[slide] for slide in old])
    weights = np.bincount([*strata.values()])[own] / np.bincount(own)[own]
    return np.average([new[slide] - old[slide] for slide in old], weights=weights)


def test_its_drawn_and_locked_study_matches_its_lock_and_is_weighed_by_the_present_strata(tmp_path):
    out, stored = shutil.copytree(KEPT / "out", tmp_path / "out"), load_results(QUANTITY)
    results = command("--profile", next(out.glob("locks/*/profile.yaml")), "--data", KEPT / "ki67", out=out).results
    assert (results.lock.differences, results.findings, results.conduct.later_results) == ((), stored.findings, ())
    assert [run.report_id for run in results.earlier_runs] == [stored.report_id]
    assert "scan_days" in {one.name for one in results.preconditions if not one.met}
    was, now = ({row.metric: row.estimate for row in one.measurements} for one in (stored, results))
    unweighted = ("deming_slope", "deming_intercept", "fleiss_kappa")
    assert [now[name] for name in unweighted] == pytest.approx([was[name] for name in unweighted])
    assert now["mean_difference"] == pytest.approx(ki67_of_routine_patients())


def test_its_features_and_onnx_head_give_the_same_measurements(tmp_path):
    results = command("--profile", "breast-er", "--data", KEPT / "study", out=tmp_path).results
    estimates = {row.metric: row.estimate for row in results.measurements}
    assert (results.head_source, results.exclusions) == ("frozen", ())
    assert estimates["cosine_distance"] == pytest.approx(0.01376589, abs=1e-6)
    assert estimates["score_bias"] == pytest.approx(0.0122453, abs=1e-5)


def test_its_controls_load_whole_and_give_the_same_alarms(tmp_path):
    record = verify(CONTROLS).record
    assert record.model_dump(mode="json", exclude_unset=True) == json.loads((CONTROLS / "qc.json").read_bytes())
    found = command("qc", "--data", KEPT / "controls" / "data", "--json", out=tmp_path).json["scanners"]["AT2"]
    alarms = [str(one.date) for one in record.scanners["AT2"].visits if one.status == "out_of_control"]
    assert [visit["date"] for visit in found["visits"] if visit["status"] == "out_of_control"] == alarms


def test_its_corrections_still_bring_the_shifted_scanner_nearer():
    saved = [one for one in load_results(KEPT / "report").corrections if one.file and one.scanner == "Shifted"]
    fits = {one.method: read_fit(one.method, (KEPT / "report" / one.file).read_bytes()) for one in saved}
    assert set(fits) == {"mean_shift", "linear_map", "logistic_recalibration", "colour_transform"}
    reference, shifted = (
        np.array([read_features(path).mean(axis=0) for path in sorted(KEPT.glob(f"study/features/{scanner}/*"))])
        for scanner in ("Reference", "Shifted")
    )
    for method in ("mean_shift", "linear_map"):
        assert np.linalg.norm(fits[method](shifted) - reference) < 0.8 * np.linalg.norm(shifted - reference)
