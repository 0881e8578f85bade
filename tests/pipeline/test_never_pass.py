"""Studies that must not pass, each taken to its report, which has to name the reason."""

import shutil

import numpy as np
import pytest
import torch

from tests.pipeline.sites import feature_site, run, score_site, write_profile, write_table
from validator.features import read_features


def unmet(outcome):
    """Return the preconditions that are not met, after checking that the report states each reason."""
    found = [row for row in outcome.results.preconditions if not row.met]
    for row in found:
        assert row.reason in outcome.text
    return {row.name for row in found}


def failed(outcome):
    return {row.metric for row in outcome.results.criteria if row.outcome == "fail" and row.level == "required"}


def test_the_same_studies_pass_without_their_fault(tmp_path):
    assert run("scores-only", score_site(tmp_path / "scores")).code == 0
    assert run("embedding-only", feature_site(tmp_path / "features", {"new": np.copy}, training=0)).code == 0


@pytest.mark.parametrize(
    "collapse", [lambda bags: 1 + 1e-4 * bags, lambda bags: 0 * bags], ids=["nearly equal", "zero"]
)
def test_a_collapsed_encoder(tmp_path, collapse):
    outcome = run("embedding-only", feature_site(tmp_path / "data", {"new": np.copy}, training=0, every=collapse))
    assert outcome.code == 4
    assert "encoder_not_collapsed" in unmet(outcome)


def test_a_head_that_gives_everyone_the_same_score(tmp_path):
    outcome = run("scores-only", score_site(tmp_path / "data", confidence=(0.01, 0.02), noise=0.001))
    assert (outcome.code, unmet(outcome)) == (4, {"head_spread"})


@pytest.mark.parametrize("scale", [1, 2.5, 1 / 3], ids=["hesitant", "confident", "tempered"])
def test_a_shift_of_one_logit_fails_although_auc_stays(tmp_path, scale):
    """A model that multiplies every logit multiplies the scanner's shift too."""
    data = score_site(tmp_path / "data", lambda logits: logits + scale, confidence=(0.1 * scale, 3 * scale), noise=0.01)
    write_table(data / "labels.csv", "slide_id,er", [(f"slide-{n:03}", int(n < 60)) for n in range(120)])
    outcome = run("scores-only", data)
    assert outcome.code == 3
    assert "threshold_bias" in failed(outcome)
    assert [row.estimate for row in outcome.results.measurements if row.metric == "auc_difference"] == [0]
    assert "logit" in outcome.stdout.lower() or "raises" in outcome.stdout


def test_a_constant_offset_in_feature_space(tmp_path):
    data = feature_site(tmp_path / "data", {"new": lambda bags: bags + 4 * (np.arange(16) == 15)}, training=0)
    outcome = run("embedding-only", data)
    assert (outcome.code, failed(outcome)) == (3, {"distance_ratio"})
    assert "Distance ratio" in outcome.text


def test_a_shift_confined_to_the_minority_class(tmp_path):
    """It changes a tenth of the negative calls, which bars a pass and is too few to show a fail."""
    data = score_site(tmp_path / "data", lambda logits: logits + 1.2 * (logits < 0), cases=200, positive=0.85)
    outcome = run("scores-only", data)
    missed = {row.metric for row in outcome.results.criteria if row.outcome != "pass"}
    assert (outcome.code, "net_loss" in missed) == (4, True)


def test_copied_scores(tmp_path):
    outcome = run("scores-only", score_site(tmp_path / "data", noise=0))
    assert (outcome.code, unmet(outcome)) == (4, {"not_copies"})


@pytest.mark.parametrize("digits", [9, 4, 2])
def test_copied_scores_that_were_written_with_fewer_digits(tmp_path, digits):
    table = score_site(tmp_path / "data", noise=0) / "scores.csv"
    header, *rows = [line.split(",") for line in table.read_text().split()]
    write_table(table, ",".join(header), [(i, s, round(float(p), digits) if s == "new" else p) for i, s, p in rows])
    outcome = run("scores-only", tmp_path / "data")
    assert (outcome.code, unmet(outcome)) == (4, {"not_copies"})


def test_copied_features(tmp_path):
    data = feature_site(tmp_path / "data", {}, training=0)
    shutil.copytree(data / "features" / "ref", data / "features" / "new")
    outcome = run("embedding-only", data)
    assert outcome.code == 4
    assert "not_copies" in unmet(outcome)


def test_copied_features_that_were_saved_in_half_precision(tmp_path):
    data = feature_site(tmp_path / "data", {}, training=0, cases=32)
    rng = np.random.default_rng(0)
    conversions = {
        "float16": lambda tiles: tiles.half(),
        "bfloat16": lambda tiles: tiles.bfloat16(),
        "twin": lambda tiles: (tiles + torch.from_numpy(rng.normal(0, 0.001, tiles.shape))).half(),
    }
    for name, convert in conversions.items():
        (data / "features" / name).mkdir()
        for path in (data / "features" / "ref").iterdir():
            torch.save(convert(torch.from_numpy(read_features(path))), data / "features" / name / f"{path.stem}.pt")
    results = run("embedding-only", data).results
    copied = {facts.scanners[1]: facts.copied for facts in results.pair_facts if facts.scanners[0] == "ref"}
    assert copied == {"bfloat16": 32, "float16": 32, "twin": 0}
    assert [results.scanners[name].verdict for name in conversions] == ["inconclusive", "inconclusive", "pass"]


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        ({"cases": 58}, "min_cases"),
        ({"positive": 0.85}, "min_per_class"),
        ({"change": lambda logits: np.where(np.arange(120) % 10, logits, np.nan)}, "max_excluded"),
    ],
)
def test_too_few_cases(tmp_path, design, reason):
    outcome = run("scores-only", score_site(tmp_path / "data", **design))
    assert (outcome.code, unmet(outcome) - {"every_case"}) == (4, {reason})


@pytest.mark.parametrize("training", [0, 60])
def test_no_labels_under_a_profile_that_needs_them(tmp_path, training):
    data = feature_site(tmp_path / "data", {"new": np.copy}, training=training, labelled=False)
    outcome = run(write_profile(tmp_path), data)
    assert outcome.code == 4
    assert "labels" in unmet(outcome)
