"""Storage that goes away, or fills up, stops a run with exit 2. It excludes nothing, and the run resumes."""

import errno
import os

import pytest

from tests.extraction.material import small_encoder, tissue
from tests.pipeline.sites import command, feature_site, run, score_site, write_profile
from validator.extraction import slide as extraction
from validator.extraction import survey
from validator.preflight import features
from validator.slides import write_slide


@pytest.fixture
def slides(tmp_path):
    for scanner in ("a", "b"):
        for case in range(3):
            path = tmp_path / "data" / "slides" / scanner / f"{case}.svs"
            write_slide(path, tissue(case), 0.5, 90 + (scanner == "a"))
    for name in ("one", "two"):
        small_encoder(tmp_path, name, len(name) + (name == "one"))
    profile = write_profile(tmp_path, "tiling: {size_px: 64, mpp: 0.87}\nregistration: {enabled: no}", "embedding-only")
    return ["--profile", profile, "--data", tmp_path / "data", "--encoder", tmp_path / "one.yaml", "--workers", 1]


def gone_at_third_call(monkeypatch, module, name, folder):
    original, calls = getattr(module, name), []

    def call(*given):
        calls.append(given)
        if len(calls) == 3:
            folder.rename(folder.with_name("away"))
        return original(*given)

    monkeypatch.setattr(module, name, call)


@pytest.mark.parametrize(("module", "name"), [(survey, "_survey"), (extraction, "_extract"), (extraction, "_embed")])
def test_slides_that_go_away_stop_the_run_and_it_resumes(slides, tmp_path, monkeypatch, module, name):
    gone_at_third_call(monkeypatch, module, name, tmp_path / "data" / "slides")
    stopped = command(*slides, out=tmp_path / "out")
    assert (stopped.code, stopped.folders) == (2, [])
    assert "cannot be read now" in stopped.stderr
    assert "excluded" not in stopped.stderr
    (tmp_path / "data" / "away").rename(tmp_path / "data" / "slides")
    resumed = command(*slides, out=tmp_path / "out").results
    assert resumed.exclusions == ()
    assert resumed.provenance.work["slides_reused"] == (2 if module is extraction else 0)


def test_features_that_go_away_stop_the_run(tmp_path, monkeypatch):
    data = feature_site(tmp_path / "data", {"new": lambda bags: bags}, cases=4, training=0)
    gone_at_third_call(monkeypatch, features, "inspect_bag", data / "features")
    stopped = run("embedding-only", data, "--workers", 1)
    assert (stopped.code, stopped.folders, "cannot be read now" in stopped.stderr) == (2, [], True)


def full(*given):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("step", ["register.store.Register.enter", "pipeline.reports.write_review"])
def test_a_disk_that_fills_at_the_very_end_leaves_no_report(tmp_path, monkeypatch, step):
    monkeypatch.setattr(f"validator.{step}", full)
    stopped = run("scores-only", score_site(tmp_path / "data"))
    assert (stopped.code, stopped.folders, "No space" in stopped.stderr) == (2, [], True)


def test_a_comparison_that_cannot_be_written_leaves_the_verdict_as_the_exit_code(slides, tmp_path, monkeypatch):
    monkeypatch.setattr("validator.report.compare.compare_reports", full)
    outcome = command(*slides, "--encoder", tmp_path / "two.yaml", out=tmp_path / "out")
    assert (outcome.code, len(outcome.folders), "No comparison" in outcome.stderr) == (4, 2, True)


def test_a_rerun_removes_a_half_written_report(tmp_path):
    left = tmp_path / "out" / "reports" / ".0123.partial"
    left.mkdir(parents=True)
    (left / "report.pdf").touch()
    folder = run("scores-only", score_site(tmp_path / "data")).folder
    assert list(left.parent.iterdir()) == [folder]
