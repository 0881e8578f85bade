import json
import shutil
from pathlib import Path

import pytest
from pypdf import PdfReader

from tests.pipeline.sites import command, score_site
from validator.errors import InputError
from validator.pipeline.inputs import RunSettings
from validator.selftest import stages


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return out, command("selftest", "--json", "--device", "cpu", out=out, whole=True)


def report_in(out, tmp_path):
    return command("--profile", "scores-only", "--data", score_site(tmp_path / "data"), out=out)


def test_it_passes_what_it_tries_skips_the_rest_and_its_record_verifies(passed):
    out, outcome = passed
    outcomes = {check["name"]: check["outcome"] for check in outcome.json["checks"]}
    tried = {"slides", "statistics", "verdicts", "seal", "resize", "heads"}
    assert outcome.code == 0
    assert {name for name in outcomes if outcomes[name] == "pass"} == tried
    assert {outcomes[name] for name in outcomes.keys() - tried} == {"skipped"}
    assert {"encoder", "gpu_encoder", "same_model"} <= outcomes.keys()
    verified = command("verify", outcome.json["folder"], "--json")
    assert (verified.code, verified.json["kind"], verified.json["verdict"]) == (0, "selftest", "pass")
    assert len(PdfReader(f"{outcome.json['folder']}/report.pdf").pages) == 1
    assert {path.name for path in out.iterdir()} == {"selftest", "register", "private"}


def test_a_report_cites_it_unless_it_was_altered_or_is_of_another_installation(passed, tmp_path, monkeypatch):
    out = shutil.copytree(passed[0], tmp_path / "out")
    (folder,) = out.glob("selftest/*")
    report = report_in(out, tmp_path)
    assert [(one.report_id, one.failed) for one in report.results.selftests] == [(folder.name, ())]
    assert folder.name in report.text
    with monkeypatch.context() as changed:
        changed.setattr("validator.provenance.__version__", "0.1")
        assert report_in(out, tmp_path).results.selftests == ()
    (folder / "selftest.json").write_text(json.dumps(json.loads((folder / "selftest.json").read_text())))
    assert report_in(out, tmp_path).results.selftests == ()
    assert command("verify", folder).code == 5


def test_a_failure_exits_3_and_stays_on_page_one_until_that_check_passes(tmp_path, monkeypatch):
    def with_check(work):
        trials = [stages._Trial("slides", lambda: (True, "")), stages._Trial("gpu_resize", work)]
        monkeypatch.setattr(stages, "_trials", lambda *given: trials)
        return command("selftest", "--json", out=tmp_path / "out")

    def crash():
        raise OSError("/secret/path")

    failed = with_check(crash)
    assert (failed.code, failed.json["checks"][1]["outcome"]) == (3, "fail")
    assert "secret" not in failed.stdout.replace(failed.json["folder"], "")
    assert command("verify", failed.json["folder"]).code == 0
    assert with_check("No GPU is in use.").code == 0
    assert "Failed self-test. This installation did not pass: gpu_resize" in report_in(tmp_path / "out", tmp_path).text
    assert with_check(lambda: (True, "")).code == 0
    assert "Failed self-test" not in report_in(tmp_path / "out", tmp_path).text


def test_a_slide_needs_its_features_and_an_encoder(tmp_path):
    outcome = command("selftest", "--slide", tmp_path / "a.svs", out=tmp_path)
    assert (outcome.code, "Give both, and --encoder" in outcome.stderr) == (2, True)


def test_a_scratch_folder_that_takes_nothing_more_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr(stages.tempfile, "TemporaryFile", lambda dir: Path("/dev/full").open("wb"))  # noqa: SIM115
    monkeypatch.setattr(stages, "check_out", lambda out: None)
    with pytest.raises(InputError, match="scratch folder is full"):
        stages.self_test(RunSettings(profile="", data=Path(), out=tmp_path, device="cpu"))
