"""What release 1.0.0 stored opens in this one. The files beside this module are never rewritten.

`report` is the demo's, and `study` holds the features of four of its cases with heads trained on them.
`approved` is the report of a generated study of features, with its corrections and a generated director's approval.
"""

import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from safetensors.numpy import load_file

from examples.apply_correction import correct_features, correct_scores
from tests.pipeline.sites import command
from validator import load_results, verify
from validator.results.validation import schema_text

FIRST = Path(__file__).parent / "1.0.0"
SCHEMA = Path(__file__).parents[2] / "docs" / "results.schema.json"


@pytest.mark.parametrize("part", ["report", "report/report.pdf"])
def test_the_first_release_s_report_verifies(part):
    found = verify(FIRST / part, trust=FIRST / "cert.pem")
    assert found.problems == ()
    assert [signature.trusted for signature in found.signatures] == [True]
    verdicts = {name: scanner.verdict for name, scanner in found.results.scanners.items()}
    assert verdicts == {"Reference": "reference", "Twin": "pass", "Shifted": "fail"}


@pytest.mark.parametrize("part", ["approved", "approved/report.approved-1.pdf"])
def test_its_approved_report_verifies(part):
    director, seal = FIRST / "approved-director.pem", FIRST / "approved-seal.pem"
    found = verify(FIRST / part, trust=director, require_approval=True, sealed_by=seal)
    assert (found.problems, found.approved, found.results.verdict) == ((), True, "fail")


def test_its_corrections_still_take_the_shift_away():
    shift = np.array([-0.9] + [0] * 8 + [0.4] * 7)  # what the generated scanner added
    saved = {
        one.method: load_file(FIRST / "approved" / one.file) for one in load_results(FIRST / "approved").corrections
    }
    for method in ("mean_shift", "linear_map"):
        assert correct_features(0.5 + shift[None], saved[method]) == pytest.approx(np.full((1, 16), 0.5), abs=0.02)
    assert correct_scores(np.array([[0.6, 0.4]]), saved["logistic_recalibration"])[0, 1] > 0.5


@pytest.mark.parametrize("report", ["report", "approved"])
def test_its_results_load_whole_and_fit_the_published_schema(report):
    stored = json.loads((FIRST / report / "results.json").read_bytes())
    assert load_results(FIRST / report).model_dump(mode="json", exclude_unset=True) == stored
    jsonschema.validate(stored, json.loads(SCHEMA.read_bytes()))


def test_the_published_schema_is_the_current_one():
    assert SCHEMA.read_text(encoding="utf-8") == schema_text() + "\n", "Run make schema."


def test_its_profile_study_features_heads_and_lock_give_the_same_measurements(tmp_path):
    out = shutil.copytree(FIRST / "out", tmp_path / "out")
    results = command("--profile", next(out.glob("locks/*/profile.yaml")), "--data", FIRST / "study", out=out).results
    assert (results.lock.differences, results.head_source, results.exclusions) == ((), "frozen", ())
    estimates = {row.metric: row.estimate for row in results.measurements}
    assert estimates["cosine_distance"] == pytest.approx(0.01376585, abs=1e-6)
    assert estimates["score_bias"] == pytest.approx(-0.0703705, abs=1e-5)
