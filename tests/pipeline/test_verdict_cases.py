"""Generated studies that release 1.0.0 judged wrongly."""

import shutil

import pytest

from tests.pipeline.sites import DECLARED, command, declared_copy
from validator.cli.output import Exit

PASS, FAIL, REFUSED, INCONCLUSIVE = Exit.OK, Exit.FAIL, Exit.BAD_INPUT, Exit.INCONCLUSIVE


@pytest.mark.parametrize(
    ("name", "profile", "codes", "unmet"),
    [
        ("easy-local-shift", "scores-only", {INCONCLUSIVE}, "spectrum"),
        ("easy-noise", "scores-only", {INCONCLUSIVE}, "spectrum"),
        ("wide-scatter", "scores-only", {FAIL, INCONCLUSIVE}, "large_change_rate"),
        ("reversals", "scores-only", {INCONCLUSIVE}, "no_reversal"),
        ("excluded", "scores-only", {INCONCLUSIVE}, "every_case"),
        ("one-bad-head", "breast-er", {FAIL}, "agreement"),
        ("wide-range", None, {FAIL}, "score_bias"),
        ("unrelated-finding", "embedding-only", {INCONCLUSIVE}, "flags_resolved"),
        ("harmless-gain", "scores-only", {INCONCLUSIVE}, "spectrum"),
        ("low-threshold", None, {PASS}, None),
    ],
)
def test_each_gets_its_verdict_for_its_reason(shared, tmp_path, name, profile, codes, unmet):
    data = declared_copy(shared / "data/verdict-cases" / name, tmp_path, threshold=0.5 if profile else None)
    outcome = command("--profile", profile or data / "profile.yaml", "--data", data, out=tmp_path / "out")
    results = outcome.results
    missed = {one.name for one in results.preconditions if not one.met}
    missed |= {one.metric for one in results.criteria if one.level == "required" and one.outcome != "pass"}
    assert outcome.code in codes
    assert unmet in missed if unmet else not missed


def test_a_harmless_scanner_passes_on_a_random_sample(shared, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    shutil.copyfile(shared / "data/verdict-cases/harmless-gain/scores.csv", data / "scores.csv")
    (data / "study.yaml").write_text(f"reference: A\nsampling: random\n{DECLARED}")
    assert command("--profile", "scores-only", "--data", data, out=tmp_path / "out").code == PASS


@pytest.mark.parametrize("verb", ["run", "check", "lock"])
def test_a_limit_that_no_data_could_miss_is_refused(shared, tmp_path, verb):
    data = shared / "data/verdict-cases/ki67-units"
    outcome = command(verb, "--profile", data / "profile.yaml", "--data", data, out=tmp_path)
    assert (outcome.code, "No data could miss" in outcome.stderr + outcome.stdout) == (REFUSED, True)
