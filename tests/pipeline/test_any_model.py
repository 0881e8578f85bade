"""The model that a laboratory really deploys: its head in any form, or its own scores beside the scans."""

import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
import yaml
from scipy.special import expit

from tests.extraction.material import small_encoder
from tests.heads.networks import write_onnx
from tests.heads.reference import ReferenceHead, as_clam_sb
from tests.heads.test_model import lightning
from tests.pipeline.sites import (
    DECLARED,
    WIDTH,
    command,
    feature_site,
    run,
    score_site,
    write_bag,
    write_profile,
    write_table,
)
from validator.acceptance import judge
from validator.demo import write_study
from validator.features import read_coords, read_features
from validator.profile import load_profile
from validator.study import read_study

FIRST = np.eye(WIDTH)[0]
SETTINGS = f"reference: ref\nsampling: random\n{DECLARED}"


def describe(data, task, weights, **keys):
    head = {"task": task, "classes": ["negative", "positive"], "encoder": {"name": "titan"}, "tiling": None}
    (data / f"{task}.yaml").write_text(yaml.safe_dump(head | {"weights": [weights]} | keys))


def scores_on(outcome, task, scanner):
    return sorted(case.scores[task][scanner].probabilities[1] for case in outcome.results.figures.cases)


def verified(outcome):
    return command("verify", outcome.folder).code == 0


@pytest.mark.parametrize("level", ["tiles", "slide"])
def test_an_onnx_head_a_probe_and_a_wrapped_checkpoint_reach_a_verified_report(tmp_path, level):
    scanners = {"twin": np.copy, "shifted": lambda bags: bags + FIRST}
    every = np.copy if level == "tiles" else lambda bags: bags.mean(axis=1)
    data = feature_site(tmp_path / "data", scanners, training=0, every=every)
    write_onnx(data / "er.onnx", 2 * FIRST, "Sigmoid", bias=-1)
    describe(data, "er", "er.onnx", output="probabilities")
    safetensors.numpy.save_file({"weight": 2 * FIRST[None], "bias": -np.ones(1)}, data / "pr.safetensors")
    describe(data, "pr", "pr.safetensors")
    torch.save(lightning(as_clam_sb(clam := ReferenceHead(WIDTH, 8, 4))), data / "her2.ckpt")
    describe(data, "her2", "her2.ckpt")
    (data / "study.yaml").write_text(SETTINGS + "head: [er.yaml, pr.yaml, her2.yaml]\n")

    outcome = run(write_profile(tmp_path, "tasks: {pr: {}, her2: {}}"), data)
    bags = [read_features(path) for path in (data / "features/ref").iterdir()]
    for task in ("er", "pr"):
        assert scores_on(outcome, task, "ref") == pytest.approx(
            sorted(expit(2 * bag[:, 0].mean() - 1) for bag in bags), abs=1e-5
        )
        verdicts = {one.scanners[1]: one.verdict for one in outcome.results.verdicts if one.task == task}
        assert verdicts == {"twin": "pass", "shifted": "fail"}
    own = sorted(clam(torch.from_numpy(bag)).softmax(0)[1].item() for bag in bags)
    assert scores_on(outcome, "her2", "ref") == pytest.approx(own, abs=1e-5)
    assert outcome.results.imported_features.slide_level == (level == "slide")
    assert outcome.stdout.lstrip().startswith("titan")  # which only the descriptions name
    assert verified(outcome)


def test_check_refuses_a_fixed_tile_count_and_embeddings_among_tiles(tmp_path):
    data = feature_site(tmp_path / "data", {"new": np.copy}, cases=4, training=0)
    write_onnx(data / "er.onnx", FIRST, shape=(1, 6, WIDTH))
    describe(data, "er", "er.onnx")
    (data / "study.yaml").write_text(SETTINGS + "head: er.yaml\n")
    write_bag(data / "features/new/slide-001.h5", np.ones(WIDTH))
    outcome = command("check", "--profile", "breast-er", "--data", data, "--json", out=tmp_path / "out")
    assert outcome.code == 2
    assert "runs only at the tile count of its export (6)" in outcome.stdout
    assert "It holds one vector for the slide, and most files hold tiles." in outcome.stdout


def test_a_lightning_checkpoint_as_a_laboratory_has_it(shared, tmp_path):
    data = shared / "data/field-cases/head-wrapped"
    if not data.is_dir():
        pytest.skip("needs ../shared/data/field-cases")
    assert command("check", "--profile", "breast-er", "--data", data, out=tmp_path).code == 0


def beside(data, settings="", change=lambda logits: logits, every=np.copy):
    """The product agrees with itself, unless `change`d. To the encoder, the new scanner shows other slides."""
    feature_site(data, {"new": lambda bags: bags[::-1]}, cases=120, training=0, labelled=False, every=every)
    score_site(data, change)
    (data / "study.yaml").write_text(f"{SETTINGS}input: [features, scores]\nproduct: Reader 3\n{settings}")
    return data


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """One scan is damaged, one is missing, and one has no score."""
    data = beside(tmp_path_factory.mktemp("beside") / "data", change=lambda x: np.where(np.arange(120) == 7, np.nan, x))
    (data / "features/new/slide-003.h5").write_bytes(b"damaged")
    (data / "features/ref/slide-005.h5").unlink()
    assert command("lock", "--profile", "breast-er", "--data", data, out=data.parent / "out").code == 0
    return data, run("breast-er", data)


def test_a_stand_ins_geometry_is_advisory_and_page_one_says_so(stand_in):
    _, outcome = stand_in
    results = outcome.results
    geometry = {(row.level, row.outcome) for row in results.criteria if row.metric == "match_rate_30"}
    assert (outcome.code, results.head_source, geometry) == (0, "scores", {("advisory", "fail")})
    assert (results.departures, results.profile, results.lock.matches) == ((), load_profile("breast-er").profile, True)
    assert outcome.stdout.lstrip().startswith("Reader 3")
    assert "Stand-in encoder." in outcome.stdout
    assert "Relaxed limits" not in outcome.text
    assert verified(outcome)


def test_the_verdict_is_that_of_the_scores_alone_and_nothing_is_dropped_unsaid(stand_in, tmp_path):
    data, outcome = stand_in
    results = outcome.results
    alone = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns("features"))
    (alone / "study.yaml").write_text(SETTINGS)
    expected = run(write_profile(tmp_path, "tasks: {er: {}}", "scores-only"), alone).results
    assert [row for row in results.criteria if row.task] == list(expected.criteria)
    assert results.preconditions == expected.preconditions
    assert [(one.scanner, one.reason[:17]) for one in results.exclusions] == [("new", "There is no score")]
    assert sorted(one.scanner for one in results.without_scan) == ["new", "ref"]
    assert all(one.reason in outcome.text and one.case in outcome.text for one in results.without_scan)
    assert "2 scores without a scan." in outcome.text
    assert all(name in outcome.stderr for name in ("slide-003", "slide-005", "slide-007"))


def test_the_products_own_encoder_decides_too_and_the_lock_fixes_which_it_is(stand_in):
    data, first = stand_in
    with (data / "study.yaml").open("a") as file:
        file.write("product_uses_encoder: true\n")
    outcome = run("breast-er", data)
    assert (outcome.code, outcome.results.lock.matches) == (3, False)
    assert "Stand-in encoder." not in outcome.text
    assert judge(first.results.model_copy(update={"stand_in_encoder": False}), first.results.profile).verdict == "fail"


def test_a_stand_in_neither_passes_on_nothing_nor_decides_by_collapsing(stand_in, tmp_path):
    assert judge(stand_in[1].results, load_profile("embedding-only").profile).verdict == "inconclusive"
    data = beside(tmp_path / "data", every=lambda bags: 1 + 1e-4 * bags)
    assert "would have no say in the verdict" in run("embedding-only", data).stderr
    outcome = run("breast-er", data)
    assert outcome.code == 0
    assert "has collapsed" in next(row.reason for row in outcome.results.criteria if row.metric == "mantel")


@pytest.mark.parametrize(
    ("settings", "replaced", "message"),
    [
        ("", {}, 'write "input: [features, scores]"'),
        ("input: scores", {}, 'write "input: [features, scores]"'),
        ("input: Scores, features", {",new,": ",NEW ,"}, "and the scans are from"),
        ("input: [features, scores]", {"slide-": "Slide_"}, "None of its ids on new is that of a scan"),
        ("input: [slides, features]", {}, "or [slides, scores]"),
    ],
)
def test_a_folder_that_holds_both_is_told_what_to_write(tmp_path, settings, replaced, message):
    data = score_site(feature_site(tmp_path, {"new": np.copy}, cases=4, training=0), cases=4)
    (data / "study.yaml").write_text(settings)
    for old, new in replaced.items():
        (data / "scores.csv").write_text((data / "scores.csv").read_text().replace(old, new))
    _, problems = read_study(data, load_profile("breast-er").profile)
    assert any(message in problem.reason for problem in problems), problems


def test_scores_beside_slides_get_the_tissue_and_the_diagnosis_and_survive_extract(tmp_path):
    write_study(data := tmp_path / "data", cases=4, training=0)
    shutil.rmtree(data / "slides/Twin")
    settings = yaml.safe_load((data / "study.yaml").read_text())
    small_encoder(data, "small", 0)
    settings |= {"input": ["slides", "scores"], "scanners": {}, "encoder": "small.yaml"}
    (data / "study.yaml").write_text(yaml.safe_dump(settings))
    cases = sorted(path.stem for path in (data / "slides/Reference").iterdir())
    rows = [(case, name, (n + len(name) / 10) / 5) for n, case in enumerate(cases) for name in ("Reference", "Shifted")]
    write_table(data / "scores.csv", "slide_id,scanner,score", rows)
    (data / f"slides/Shifted/{cases[0]}.svs").write_bytes(b"damaged")
    profile = write_profile(tmp_path, "registration: {max_tiles: 8}")

    outcome = run(profile, data)
    results = outcome.results
    counted = {row.metric: row.n for row in results.measurements if row.scanners == ("Reference", "Shifted")}
    assert (counted["agreement"], counted["cosine_distance"], counted["tissue_ratio"]) == (4, 3, 3)
    assert (results.heads, len(results.diagnoses), len(results.without_scan)) == ((), 1, 1)
    assert verified(outcome)

    command("extract", "--profile", profile, "--data", data, out=tmp_path / "out")
    (extracted,) = (path.parent for path in (tmp_path / "out").glob("*/scores.csv"))
    again = run(profile, extracted).results
    assert (again.stand_in_encoder, [one.reason for one in again.without_scan]) == (
        True,
        [results.without_scan[0].reason],
    )
    steps = np.diff(np.unique(read_coords(next(extracted.rglob("*.h5")), micrometres=True)[:, 0]))
    assert steps.min() == pytest.approx(results.profile.tiling.size_px * results.profile.tiling.mpp, rel=0.01)
