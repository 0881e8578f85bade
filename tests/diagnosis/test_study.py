"""A whole study through `register`, `diagnose` and `correct`, with a tiny encoder that sees little but colour."""

import base64
import io
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image, ImageCms

from benchmarks.diagnosis_scanners import Scanner, register_files, scan_study, surveyed
from tests.extraction.material import small_encoder
from validator.correction import correct
from validator.diagnosis import diagnose, embed
from validator.diagnosis.findings import summary
from validator.measurement import Observations, gather_evidence
from validator.profile import load_profile
from validator.profile.model import Registration
from validator.registration.transform import Orientation

PROFILE = load_profile("embedding-only").profile.model_copy(update={"registration": Registration(max_tiles=12)})
CASES = tuple(f"C-{index:08x}" for index in range(12))
SWAPPED, ABSENT, WORST = 4, 7, 2


def swapped_primaries():
    """Return an ICC profile for a scanner that stores blue where red belongs."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


@dataclass
class Study:
    scans: dict
    encoder: object
    cache: object

    def run(self, profile=PROFILE, workers=1, set_aside=None, **design):
        present = {name: np.array([scan is not None for scan in own]) for name, own in self.scans.items()}
        count = len(present["ref"])
        embeddings = {name: np.eye(count) + 1 for name in present}
        embeddings["new"][WORST] *= -1
        observations = Observations(CASES[:count], np.arange(count), present, "ref", embeddings=embeddings)
        observations = replace(observations, **design)
        registered = register_files(self.scans, profile, cache=self.cache, workers=workers)
        found = diagnose(registered, observations, self.encoder, fail_level=0.99, set_aside=set_aside)
        return observations, found

    def corrections(self, profile=PROFILE):
        observations, found = self.run(profile)
        evidence = gather_evidence(replace(observations, embeddings={}), "none", fail_level=0.99)
        evidence = evidence.model_copy(update={"measurements": found.measurements})
        tried = correct(replace(observations, embeddings={}), evidence, profile, fail_level=0.99, tiles=found.tiles)
        return {(each.scanner, each.method): each for each in tried.corrections}


@pytest.fixture(scope="module")
def study(generated, tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    scans = scan_study(root, generated, {"ref": Scanner(), "twin": Scanner()}, rng)
    stored = [replace(section, pixels=section.pixels[..., ::-1]) for section in generated]
    new = Scanner(Orientation(turns=1), quality=80, icc_profile=swapped_primaries())
    scans = {"ref": scans["ref"], **scan_study(root, stored, {"new": new}, rng), "twin": scans["twin"]}
    scans["new"][SWAPPED] = scans["new"][0]
    scans["twin"][ABSENT] = None
    return Study(scans, small_encoder(root, "tiny", 0), root / "cache")


@pytest.fixture(scope="module")
def found(study):
    return study.run()[1]


def test_every_pair_is_measured_and_each_candidate_explained(found):
    rows = {(row.metric, row.scanners): row for row in found.measurements}
    assert {pair for _, pair in rows} == {("ref", "new"), ("ref", "twin"), ("new", "twin")}
    assert [diagnosis.scanners for diagnosis in found.diagnoses] == [("ref", "new"), ("ref", "twin")]
    distance = {pair: row.estimate for (metric, pair), row in rows.items() if metric == "tile_cosine_distance"}
    assert distance["ref", "new"] > 50 * distance["ref", "twin"]
    assert distance["new", "twin"] == pytest.approx(distance["ref", "new"], rel=0.2)
    assert (rows["tile_match_rate", ("ref", "twin")].estimate, rows["tile_match_rate", ("ref", "twin")].n) == (1, 11)


def test_the_diagnosis_says_what_was_planted(found):
    new, twin = found.diagnoses
    assert (new.causes[0].cause, new.causes[0].lower > 0.8, "Colour" in new.summary) == ("colour", True, True)
    assert (new.appearance.jpeg_quality, twin.appearance.jpeg_quality) == ((90, 80), (90, 90))
    assert new.appearance.mean_rgb[1][::-1] == pytest.approx(new.appearance.mean_rgb[0], abs=2)
    red, _, blue = new.appearance.mean_rgb[0]
    assert (blue > red, new.appearance.colour_direction) == (True, "yellower")
    assert twin.appearance.delta_e < 1 < 5 < new.appearance.delta_e
    assert (twin.appearance.scale, twin.appearance.contrast_ratio) == pytest.approx((1, 1), abs=0.01)
    assert new.alignment.orientations == {"turned 90° clockwise": 11}
    assert (new.alignment.orientation_distance > 0, twin.alignment.orientation_distance) == (True, None)
    assert new.alignment.residual_um < 0.3
    assert new.alignment.residual_distance < new.tile_distance / 50
    assert "cause" not in twin.summary


def test_the_pair_that_is_not_the_same_slide_is_named(found):
    new, twin = (diagnosis.alignment for diagnosis in found.diagnoses)
    assert [each.case for each in new.unaligned] == [CASES[SWAPPED]]
    assert (new.cases, new.aligned, twin.cases, twin.aligned) == (12, 11, 11, 11)
    assert "1 of 12 cases could not be aligned" in found.diagnoses[0].summary
    (warning,) = found.warnings
    assert warning.startswith("1 of 12 scans on new")


@pytest.fixture(scope="module")
def otherwise(study, found):
    aside = dict.fromkeys(study.scans, np.arange(12) == ABSENT)
    return study.run(repeats={"twin": "new"}, looks=2, set_aside=aside)[1]


def test_a_rescan_is_explained_against_the_scanner_that_it_repeats(otherwise):
    assert [diagnosis.scanners for diagnosis in otherwise.diagnoses] == [("ref", "new"), ("new", "twin")]


def test_looks_widen_the_bounds_of_tiles_and_an_excluded_case_counts_as_a_miss(otherwise):
    shown, again = (
        next(row for row in rows if (row.metric, row.scanners) == ("tile_match_rate", ("ref", "twin")))
        for rows in (otherwise.measurements, otherwise.with_every_case)
    )
    assert (shown.lower, shown.fail_level, again.estimate) == pytest.approx((0.025 ** (1 / 11), 0.995, 11 / 12))


def test_tissue_that_a_scanner_and_its_rescan_both_lack_is_no_difference_between_them(study, generated, tmp_path):
    cropped = dict.fromkeys(("new", "twin"), Scanner(missed=0.3))
    scans = {"ref": study.scans["ref"][:1], **scan_study(tmp_path, generated[:1], cropped, np.random.default_rng(1))}
    scans = {name: [*own, None, None] for name, own in scans.items()}
    new, again = Study(scans, study.encoder, tmp_path).run(repeats={"twin": "new"})[1].diagnoses
    assert max(again.appearance.missed_tissue) < 0.05 < new.appearance.missed_tissue[1]


def test_a_fault_in_a_few_scans_is_told_although_the_medians_agree(study, generated, tmp_path):
    scans, rng = {"ref": study.scans["ref"][:7], "new": study.scans["twin"][:7]}, np.random.default_rng(1)
    for case, scanner in enumerate((Scanner(blur_um=1.5), Scanner(quality=40), Scanner(scale=1.05))):
        (scans["new"][case],) = scan_study(tmp_path, generated[case : case + 1], {f"s{case}": scanner}, rng)[f"s{case}"]
    (diagnosis,) = Study(scans, study.encoder, tmp_path).run()[1].diagnoses
    findings = {cause.cause: cause.finding for cause in diagnosis.causes}
    assert "equally sharp. new is out of focus on 1 of 7 tiles" in findings["sharpness"]
    assert findings["compression"] == "new has JPEG quality 40 to 90, and ref JPEG quality 90."
    assert "Aligning 1 of 7 cases took a stretch of up to 5." in findings["scale"]


def test_imperfect_alignment_does_not_hide_a_cause(found):
    new = found.diagnoses[0]
    rough = new.alignment.model_copy(update={"residual_distance": 0.03})
    assert summary(new.causes, rough, 0.05).startswith("Main cause: Colour")
    assert ["Imperfect alignment" in summary(new.causes, rough, distance) for distance in (0.05, 0.07)] == [True, False]


def test_pictures_are_small_and_show_the_worst(found, study):
    new = found.diagnoses[0]
    assert new.maps[0].case == CASES[WORST]
    assert len(new.maps[0].points) == surveyed(study.scans["ref"][WORST])[0].n_tiles
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(new.maps[0].jpeg))))[..., 1]
    half = new.maps[0].tile_width * picture.shape[1] / 2
    for point in new.maps[0].points:
        x, y = point.x * picture.shape[1], point.y * picture.shape[0]
        assert np.mean(picture[round(y - half) : round(y + half), round(x - half) : round(x + half)] < 225) > 0.15
    distances = [pair.distance for pair in new.discordant_tiles]
    assert distances == sorted(distances, reverse=True)
    assert distances[0] > new.tile_distance
    text = new.model_dump_json()
    assert len(text) < 250_000
    assert "case-" not in text


def test_both_pixel_corrections_mend_the_scanner_and_neither_flatters_the_twin(study, found):
    tried = study.corrections()
    for method in ("icc_profile", "colour_transform"):
        correction = tried["new", method]
        assert correction.improved
        assert correction.measurements[0].estimate < 0.2 * correction.before[0].estimate
        assert not tried["twin", method].improved
    assert "ICC profile" in tried["twin", "icc_profile"].summary


def test_a_second_run_reads_and_embeds_nothing(study, found, monkeypatch):
    monkeypatch.setattr("validator.registration.register.run_isolated", None)
    monkeypatch.setattr(embed, "tile_embedder", None)
    again = study.run()[1]
    assert (again.measurements, again.diagnoses, again.warnings) == (
        found.measurements,
        found.diagnoses,
        found.warnings,
    )


def test_a_damaged_cache_and_more_workers_change_nothing(study, found, tmp_path):
    copy = replace(study, cache=shutil.copytree(study.cache, tmp_path / "cache"))
    for path in sorted(copy.cache.rglob("*.*"))[::5]:
        path.write_bytes(path.read_bytes()[:100])
    again = copy.run(workers=2)[1]
    assert (again.measurements, again.diagnoses) == (found.measurements, found.diagnoses)


def test_a_slide_that_has_gone_is_named_and_tried_again_next_time(study, tmp_path):
    scans = {name: study.scans[name][:3] for name in ("ref", "new")}
    gone = {name: list(own) for name, own in scans.items()}
    for case, name in enumerate(gone):
        gone[name][case] = shutil.copy(scans[name][case], tmp_path / f"secret-id-{case}.svs")
        surveyed(gone[name][case])
        gone[name][case].unlink()
    (diagnosis,) = Study(gone, study.encoder, tmp_path).run()[1].diagnoses
    assert [each.case for each in diagnosis.alignment.unaligned] == list(CASES[:2])
    assert "secret" not in diagnosis.model_dump_json()
    assert all(case.aligned(["new"]) for case in register_files(scans, PROFILE, cache=tmp_path, workers=1).cases)


def test_the_icc_policy_reaches_the_tiles(study, found, tmp_path):
    profile = PROFILE.model_copy(update={"tiling": PROFILE.tiling.model_copy(update={"colour": "icc"})})
    scans = {name: study.scans[name][:1] for name in ("ref", "new")}
    (case,) = register_files(scans, profile, cache=study.cache, workers=1).cases
    assert case.pixels("new").mean(axis=(0, 1, 2)) == pytest.approx(case.pixels("ref").mean(axis=(0, 1, 2)), abs=2)


def test_a_fault_becomes_a_warning_that_names_no_file(study, found, monkeypatch):
    def fail(*arguments):
        raise OSError("no room for secret-id.svs")

    monkeypatch.setattr(embed.Embedder, "vectors", fail)
    failed = study.run()[1]
    assert (failed.measurements, failed.diagnoses, failed.tiles) == ((), (), None)
    assert all("OSError" in warning and "secret" not in warning for warning in failed.warnings)
    assert failed.warnings


def test_scanners_that_share_no_case_have_no_number(study, tmp_path):
    scans = {"ref": [*study.scans["ref"][:2], None], "new": [None, None, study.scans["new"][2]]}
    empty = Study(scans, study.encoder, tmp_path).run()[1]
    assert [row.estimate for row in empty.measurements] == [None, None]
    assert (empty.diagnoses[0].causes, empty.warnings) == ((), ())
