"""A feature map and a colour table, each from its fit to a verified report."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file
from scipy.interpolate import RegularGridInterpolator

from tests.extraction.material import small_encoder
from tests.pipeline.sites import WIDTH, command, feature_site, make_bags, write_bag, write_profile
from validator.diagnosis.differences import ColourTransform
from validator.features import read_features
from validator.slides import write_slide
from validator.slides.colour_table import ColourTable

SHIFT = np.array([-0.9] + [0] * 8 + [0.4] * 7)
RELEASED = Path(__file__).parents[1] / "releases" / "1.0.0" / "approved"


def probe(data, weights, encoder="any", file=None, under="new"):
    """Write study.yaml, with a linear probe for a head."""
    weight = np.array([np.zeros_like(weights), weights], np.float32)
    save_file({"weight": weight, "bias": np.array([0, -weights.sum() / 2], np.float32)}, data / "er.safetensors")
    head = {"task": "er", "classes": ["negative", "positive"], "encoder": {"name": encoder}, "tiling": None}
    (data / "er.yaml").write_text(yaml.safe_dump(head | {"weights": ["er.safetensors"]}))
    corrected = {"scanners": {under: {"correction": str(file)}}} if file else {}
    settings = {"reference": "ref", "sampling": "random", "head": "er.yaml", "threshold": 0.5, "scan_days": 3}
    (data / "study.yaml").write_text(yaml.safe_dump(settings | corrected))
    return data


def features(data, seed, file=None, *, slide="s", cases=72, name="new", slope=3, noise=0.03):
    bags, rng = make_bags(cases, seed)[0], np.random.default_rng(seed)
    for scanner, own in {
        "ref": bags,
        name: bags + (SHIFT + noise * rng.standard_normal(bags.shape)) * bool(noise),
    }.items():
        for number, bag in enumerate(own):
            write_bag(data / "features" / scanner / f"{slide}{seed}-{number}.h5", bag)
    return probe(data, slope * np.eye(WIDTH)[0], file=file, under=name)


def run(data, out, *flags, profile="breast-er"):
    return command("--profile", profile, "--data", data, *flags, out=out)


def estimates(outcome):
    return {row.metric: row.estimate for row in outcome.results.measurements if row.scanners == ("ref", "new")}


def unmet(outcome):
    return {one.name: one.value for one in outcome.results.preconditions if not one.met}


class TestFeatureMap:
    @pytest.fixture(scope="class")
    @classmethod
    def fitted(cls, tmp_path_factory):
        root = tmp_path_factory.mktemp("features")
        outcome = run(features(root / "data", 1), root / "out", "--corrections")
        return outcome, root / "out", outcome.folder / "correction-mean_shift-new.safetensors"

    def test_it_is_carried_through_the_head_and_new_patients_pass_with_it(self, fitted, tmp_path):
        first, out, file = fitted
        tried = first.results.corrections[0]
        agreement = [row.estimate for row in (*tried.before, *tried.measurements) if row.metric == "agreement"]
        assert (first.code, tried.meets_limits) == (3, True)
        assert agreement[0] < 0.95 < agreement[1]
        assert "would bring new within the limits" in first.text
        outcome = run(features(tmp_path, 2, file), out)
        assert (outcome.code, command("verify", outcome.folder).code) == (0, 0)
        assert abs(estimates(outcome)["logit_bias"]) < 0.02
        assert "other slides of the patients it was fitted on may be here" in outcome.stdout

    def test_the_same_files_under_other_ids_and_a_copy_beneath_it_are_found(self, fitted, tmp_path):
        outcome = run(features(tmp_path, 1, fitted[2], slide="renamed", noise=0), fitted[1])
        assert {"new_patients": 72, "not_copies": 72}.items() <= unmet(outcome).items()

    def test_the_same_features_shifted_by_hand_do_not_pass(self, fitted, tmp_path):
        data = features(tmp_path, 1)
        for path in data.glob("features/new/*"):
            write_bag(path, read_features(path) - SHIFT)
        assert {"first_results", "no_earlier_fail"} <= unmet(run(data, fitted[1])).keys()

    def test_it_is_refused_for_another_scanner_encoder_head_or_input(self, fitted, tmp_path):
        first, out, file = fitted
        assert 'made for the scanner "new"' in run(features(tmp_path / "a", 3, file, cases=3, name="other"), out).stderr
        (recalibration,) = first.folder.glob("*recalibration*")
        assert "another head" in run(features(tmp_path / "b", 3, recalibration, cases=3, slope=2), out).stderr
        data = features(tmp_path / "c", 3, file, cases=3)
        for path in data.glob("features/*/*"):
            write_bag(path, np.random.default_rng(list(path.parent.name.encode())).random((2, 20)))
        (data / "study.yaml").write_text(f"reference: ref\nscanners: {{new: {{correction: {file}}}}}")
        assert "another encoder" in run(data, out, profile="embedding-only").stderr
        shutil.rmtree(data / "features")
        (data / "scores.csv").write_text("slide_id,scanner,score\na,ref,0.1\na,new,0.2\n")
        assert "cannot be applied to the laboratory's own scores" in run(data, out, profile="scores-only").stderr

    def test_one_that_the_first_release_saved_applies(self, tmp_path):
        shutil.copytree(RELEASED, tmp_path / "out" / "reports" / "20261226-120314-7dd132")
        shutil.copytree(RELEASED.parent / "out" / "private", tmp_path / "out" / "private")
        data = features(tmp_path / "data", 2, RELEASED / "correction-linear_map-new.safetensors")
        outcome = run(data, tmp_path / "out")
        assert (outcome.code, outcome.results.applied_corrections[0].report_id) == (0, "20261226-120314-7dd132")

        its_own = feature_site(tmp_path / "again", {"new": lambda bags: bags + SHIFT}, training=0, labelled=False)
        probe(its_own, 3 * np.eye(WIDTH)[0], file=RELEASED / "correction-mean_shift-new.safetensors")
        assert unmet(run(its_own, tmp_path / "out"))["new_patients"] == 72


def test_the_cube_file_gives_the_fitted_colours_to_a_reader_of_the_format():
    rng = np.random.default_rng(0)
    colours = rng.integers(40, 230, (1, 4000, 3), np.uint8)
    transform = ColourTransform.fit(
        colours, 255 * (colours / 255) ** [1.3, 1, 0.8] @ (0.9 * np.eye(3) + np.tri(3) / 40)
    )
    cube = ColourTable.of(transform.unrounded).to_cube({"scanner": "Süd\nLUT_3D_SIZE 2"})
    keyword, *rows = [line.split() for line in cube.decode("ascii").splitlines() if not line.startswith("#")]
    assert (keyword, len(rows)) == (["LUT_3D_SIZE", "33"], 33**3)
    by_red_green_blue = np.array(rows, float).reshape((33, 33, 33, 3), order="F")
    theirs = 255 * RegularGridInterpolator([np.linspace(0, 255, 33)] * 3, by_red_green_blue)(colours)
    assert np.abs(theirs - transform.unrounded(colours)).max() < 0.2
    assert np.abs(ColourTable.from_cube(cube)(colours) - theirs).max() < 0.6


def slides(data, numbers, copied=()):
    from validator.demo import MPP, generate_tissue

    for number in numbers:
        rng = np.random.default_rng(number)
        tissue = np.ones((520, 520, 3))
        tissue[60:460, 60:460] = generate_tissue(rng, number % 5 / 4)[312:712, 312:712]
        scans = [243 * tissue**gamma + rng.normal(0, 2, tissue.shape) for gamma in (1, np.array([1.5, 1.1, 0.8]))]
        for scanner, pixels in zip(("ref", "new"), [scans[0]] * 2 if number in copied else scans, strict=True):
            write_slide(
                path := data / "slides" / scanner / f"s-{number}.svs", pixels.clip(0, 255).astype(np.uint8), MPP
            )
            with path.open("ab") as file:
                file.write(scanner.encode())  # so that a copy is not the same file


def test_a_colour_table_is_carried_through_the_head_and_applied_to_the_slides(tmp_path):
    encoder, data, out = small_encoder(tmp_path, "tiny", 0), tmp_path / "data", tmp_path / "out"
    flags = ("--encoder", tmp_path / "tiny.yaml", "--workers", 1)
    profile = write_profile(tmp_path, "registration: {max_tiles: 20}")
    weights = np.random.default_rng(0).normal(0, 1, encoder.width)
    slides(data, range(10))
    first = run(probe(data, weights, "tiny"), out, *flags, "--corrections", profile=profile)
    tried = first.results.corrections[-1]
    before, after = ({row.metric: row.estimate for row in rows} for rows in (tried.before, tried.measurements))
    assert (tried.method, tried.improved) == ("colour_transform", True)
    assert abs(after["logit_bias"]) < 0.3 * abs(before["logit_bias"])
    assert "sampled tiles of 10 cases were embedded again" in first.text

    shutil.rmtree(data / "slides")
    slides(data, (0, 20, 21, 22), copied=[22])
    outcome = run(probe(data, weights, "tiny", first.folder / tried.file), out, *flags, profile=profile)
    distances = sorted(case.distance["new"] for case in outcome.results.figures.cases)
    assert distances[2] < 0.2 * estimates(first)["cosine_distance"]
    assert estimates(outcome)["tile_cosine_distance"] < 0.6 * before["tile_cosine_distance"]
    assert outcome.results.provenance.work["slides_reused"] == 1  # the reference's scan of the first case
    assert {"new_patients": 1, "not_copies": 1}.items() <= unmet(outcome).items()
    assert command("verify", outcome.folder).code == 0
    assert "with no colour table" in command("extract", "--data", data, *flags, out=out).stderr
