"""Every way in that a site has: a training cohort, cross-validation, frozen heads, scores and calls."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

from tests.heads.reference import ReferenceHead, as_clam_sb
from tests.pipeline.sites import (
    QUICK_HEADS,
    WIDTH,
    command,
    feature_site,
    run,
    score_site,
    write_bag,
    write_profile,
    write_table,
)
from validator.features import read_features

SCANNERS = {"twin": np.copy, "shifted": lambda bags: bags + 1.2 * (np.arange(WIDTH) == 0)}


def verdicts(outcome):
    return {name: scanner.verdict for name, scanner in outcome.results.scanners.items()}


def estimates(outcome):
    return {(row.metric, row.scanners, row.task): row.estimate for row in outcome.results.measurements}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    data = feature_site(root / "data", SCANNERS)
    return data, run(write_profile(root), data, "--json")


def test_a_training_cohort_passes_the_twin_and_fails_the_shifted_scanner(trained):
    _, outcome = trained
    assert (outcome.code, verdicts(outcome)) == (3, {"ref": "reference", "shifted": "fail", "twin": "pass"})
    assert (outcome.results.head_source, outcome.results.heads[0].heads) == ("training_cohort", 2)
    assert outcome.json == json.loads((outcome.folder / "results.json").read_text())
    assert "nominal magnification" in outcome.text


def test_changed_limits_need_no_training_and_list_the_earlier_run(trained, tmp_path):
    data, first = trained
    stricter = "criteria: {mantel: {min: 0.99999, origin: laboratory, rationale: A trial.}}"
    second = run(write_profile(tmp_path, f"{QUICK_HEADS}\n{stricter}"), data, "--workers", 1)
    assert second.results.provenance.work == {"heads_trained": 0, "heads_reused": 2}
    assert estimates(second) == estimates(first)
    assert verdicts(second)["twin"] == "fail"
    assert first.results.report_id in [earlier.report_id for earlier in second.results.earlier_runs]


def test_a_later_study_can_name_the_saved_heads(trained, tmp_path):
    data, first = trained
    (description,) = (data.parent / "out" / "heads").glob("*/er.yaml")
    assert "train-0" not in description.read_text()
    later = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("training"))
    (later / "study.yaml").write_text(f"reference: ref\nsampling: random\nhead: {description}\n")
    outcome = run("breast-er", later)
    assert (outcome.results.head_source, outcome.results.heads[0].surrogate) == ("frozen", True)
    assert estimates(outcome) == estimates(first)
    assert 0.8 < outcome.results.tasks["er"].held_out_auc == first.results.tasks["er"].held_out_auc < 1

    shutil.copy(data / "training/features/train-001.h5", later / "features/ref")
    refused = run("breast-er", later)
    assert refused.code == 2
    assert "trained on 1 of this study's slides or patients, such as train-001" in refused.stderr


def test_the_panel_by_cross_validation_with_a_rescan_and_two_slides_a_patient(tmp_path):
    data = feature_site(tmp_path / "data", {"twin": np.copy, "again": np.copy}, cases=80, training=0)
    (data / "study.yaml").write_text("reference: ref\nscanners: {again: {repeat_of: ref}}\n")
    header, *rows = (data / "labels.csv").read_text().splitlines()
    write_table(data / "labels.csv", f"{header},patient_id", [(row, f"p{n % 40}") for n, row in enumerate(rows)])
    heads = "heads: {splits: 1, folds: 3, max_epochs: 5, learning_rate: 0.01, hidden_width: 16, attention_width: 8}"
    outcome = run(write_profile(tmp_path, heads, "breast-panel"), data)
    results = outcome.results
    assert results.head_source == "cross_validation"
    assert [head.task for head in results.heads] == ["er", "pr", "her2", "grade_1v3", "grade"]
    assert verdicts(outcome) == {"ref": "reference", "again": "repeat", "twin": "inconclusive"}
    counted = {row.task: row.n for row in results.measurements if row.metric == "agreement"}
    assert counted == {"er": 40, "pr": 40, "her2": 40, "grade_1v3": 32, "grade": 40}
    assert estimates(outcome)["auc", ("ref",), "er"] > 0.9


def test_a_task_of_the_laboratory_s_own(tmp_path):
    data = feature_site(tmp_path / "data", {"twin": np.copy})
    for table in (data / "labels.csv", data / "training/labels.csv"):
        text = table.read_text().replace(",er,", ",MSI status,")
        table.write_text(text.replace("negative", "stable").replace("positive", "High"))
    tasks = "tasks: {er: null, msi: {column: MSI status, classes: [stable, high]}}"
    outcome = run(write_profile(tmp_path, f"{QUICK_HEADS}\n{tasks}"), data)
    assert (outcome.code, list(outcome.results.tasks)) == (0, ["msi"])


def test_an_empty_a_zero_and_a_non_finite_bag_are_excluded_by_name(tmp_path):
    data = feature_site(tmp_path / "data", {"new": np.copy}, training=0)
    write_bag(data / "features/new/slide-003.h5", np.empty((0, WIDTH)))
    write_bag(data / "features/new/slide-004.h5", np.full((3, WIDTH), np.nan))
    write_bag(data / "features/new/slide-005.h5", np.zeros((3, WIDTH)))
    outcome = run("embedding-only", data)
    assert (outcome.results.scanners["new"].analysed, outcome.results.scanners["new"].excluded) == (69, 3)
    assert all(exclusion.reason in outcome.text for exclusion in outcome.results.exclusions)
    assert all(f"slide-00{number}.h5" in outcome.stderr for number in (3, 4, 5))


def test_file_names_in_the_laboratory_s_notes_stay_out_of_the_report(tmp_path):
    data = tmp_path / "data"
    rows = [(f"case-{n}", scanner, f"Name{n}_{scanner}.h5") for n in range(4) for scanner in ("ref", "new")]
    for number, (_, _, name) in enumerate(rows):
        write_bag(data / name, np.random.default_rng(number).normal(size=(3, WIDTH)))
    write_table(data / "manifest.csv", "slide_id,scanner,path", rows)
    (data / "study.yaml").write_text(
        "exclusions: {case-1: Name1_new.h5 is blurred}\nfindings: {case-2: Name2_new has a fold}\n"
        "scanners: {new: {settings: case-3 was focused by hand}}"
    )
    published = (run("embedding-only", data).folder / "results.json").read_text()
    assert all(text in published for text in ("[withheld] is blurred", "[withheld] has a fold", "focused by hand"))
    assert "case-" not in published


def test_corrections_are_sealed_with_the_report_and_change_no_verdict(trained, tmp_path):
    data, first = trained
    # In the shared output folder, the twin's fail under another test's stricter limit would bar its pass.
    outcome = command("--profile", data.parent / "profile.yaml", "--data", data, "--corrections", out=tmp_path)
    tried = {(found.method, found.scanner): found for found in outcome.results.corrections}
    assert tried["mean_shift", "shifted"].improved
    assert verdicts(outcome) == verdicts(first)
    assert list(outcome.folder.glob("*.safetensors"))
    assert command("verify", outcome.folder).code == 0


class TestDeployedHead:
    @pytest.fixture
    def site(self, tmp_path):
        """A CLAM-SB ensemble whose outputs are (positive, negative), and three of its production scores."""
        data = feature_site(tmp_path / "data", {"twin": np.copy}, cases=12, training=0)
        (data / "study.yaml").write_text("reference: ref\nhead: heads/er.yaml\n")
        (data / "heads").mkdir()
        torch.manual_seed(0)
        members = [ReferenceHead(WIDTH, 8, 4) for _ in range(2)]
        for number, member in enumerate(members):
            member.classifier.weight.data *= 10
            torch.save(as_clam_sb(member), data / "heads" / f"s_{number}_checkpoint.pt")
        bags = {n: torch.from_numpy(read_features(data / f"features/ref/slide-00{n}.h5")) for n in range(3)}
        rows = [(f"slide-00{n}", sum(m(bag) / 2 for m in members).softmax(0)[0].item()) for n, bag in bags.items()]
        write_table(data / "heads/production.csv", "slide_id,score", rows)
        return data

    def run_with(self, data, profile="breast-er", *flags, **changes):
        description = {
            "task": "er",
            "classes": ["positive", "negative"],
            "threshold": 0.4,
            "encoder": {"name": "uni"},
            "tiling": {"size_px": 224, "mpp": 0.5, "colour": "raw"},
            "weights": ["s_0_checkpoint.pt", "s_1_checkpoint.pt"],
            "combine": "mean_logit",
            "production_scores": "production.csv",
            "tolerance": 1e-4,
        }
        (data / "heads/er.yaml").write_text(yaml.safe_dump(description | changes))
        return run(profile, data, *flags)

    def test_it_reproduces_production_scores_and_binds_the_run(self, site):
        results = self.run_with(site).results
        (head,) = results.heads
        assert (head.heads, head.surrogate, head.reproduced_scores) == (1, False, 3)
        assert head.reproduction_error < 1e-5
        assert (results.tasks["er"].threshold, results.profile.tiling.mpp) == (0.4, 0.5)
        assert {change.key for change in results.departures} == {"tiling.size_px", "tiling.mpp", "tasks.er.threshold"}

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"classes": ["negative", "positive"]}, "does not reproduce the production scores"),
            ({"combine": "mean_probability"}, "does not reproduce the production scores"),
            ({"combine": None}, 'need "combine"'),
            ({"classes": ["low", "high"]}, "are not the task's"),
            ({"task": "pr"}, 'no heads for the task "er"'),
            ({"weights": "absent.pt"}, '"absent.pt" is missing'),
        ],
    )
    def test_a_description_that_does_not_hold_is_refused(self, site, changes, message):
        outcome = self.run_with(site, **changes)
        assert (outcome.code, outcome.folders) == (2, [])
        assert message in outcome.stderr

    def test_a_head_for_another_encoder_is_refused(self, site):
        assert "made for another encoder (uni)" in self.run_with(site, "breast-er", "--encoder", "phikon-v2").stderr
        torch.save(ReferenceHead(WIDTH + 1, 8, 4).state_dict(), site / "heads/s_1_checkpoint.pt")
        assert "it takes 17 features, and there are 16" in self.run_with(site).stderr

    @pytest.mark.parametrize("body", ["tiling: {mpp: 0.25}", "tasks: {er: {threshold: 0.7}}"])
    def test_a_profile_that_contradicts_it_is_refused(self, site, body):
        outcome = self.run_with(site, write_profile(site.parent, body))
        assert outcome.code == 2
        assert "but the profile" in outcome.stderr


def test_scores_need_no_torch(tmp_path):
    program = (
        "import sys, validator;"
        "print(validator.run_study('scores-only', sys.argv[1], sys.argv[2])[0].results.verdict);"
        "print('torch' in sys.modules)"
    )
    arguments = [sys.executable, "-c", program, score_site(tmp_path / "data"), tmp_path / "out"]
    assert subprocess.run(arguments, capture_output=True, text=True, check=True).stdout == "pass\nFalse\n"


def test_bare_calls_are_judged_on_agreement(tmp_path):
    calls = {"ref": [n % 2 for n in range(100)], "new": [n % 2 if n else 1 for n in range(100)]}
    rows = [(f"s{n}", name, ["negative", "positive"][call]) for name in calls for n, call in enumerate(calls[name])]
    write_table(tmp_path / "data/scores.csv", "slide_id,scanner,call", rows)
    assert run("calls-only", tmp_path / "data", "--reference", "ref").code == 4
    (tmp_path / "data/study.yaml").write_text("sampling: consecutive\nscan_days: 5")
    outcome = run("calls-only", tmp_path / "data", "--reference", "ref")
    assert outcome.code == 0
    assert [row.estimate for row in outcome.results.criteria if row.metric == "agreement"] == [0.99]


def test_a_lock_shows_limits_that_were_changed_afterwards(tmp_path):
    data = score_site(tmp_path / "data")
    assert command("lock", "--profile", "scores-only", "--data", data, out=tmp_path / "out").code == 0
    assert run("scores-only", data).results.lock.matches
    lock = run(write_profile(tmp_path, "criteria: {logit_bias: null}", "scores-only"), data).results.lock
    assert (lock.matches, lock.differences) == (False, ('The profile differs from the locked "scores-only".',))


def test_a_run_is_sealed_with_the_laboratory_s_key(tmp_path):
    for owner in ("laboratory", "director"):
        assert command("keygen", "--name", owner, out=tmp_path / owner).code == 0
    outcome = run("scores-only", score_site(tmp_path / "data"), "--key", tmp_path / "laboratory")
    assert not outcome.results.seal.self_issued
    assert command("verify", outcome.folder, "--trust", tmp_path / "laboratory/cert.pem").code == 0
    assert command("verify", outcome.folder, "--trust", tmp_path / "director/cert.pem").code == 5
