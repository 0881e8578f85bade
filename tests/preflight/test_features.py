import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from tests.preflight.studies import bag, checked, features, lines
from tests.study.folders import profile, write
from validator.encoders.catalogue import find_entry, same_encoder
from validator.errors import InputError
from validator.features import Bag, read_coords, read_features, sample_features
from validator.model.bind import check_tile_sizes
from validator.preflight.features import mixed_features
from validator.profile import Tiling
from validator.study import Scan


def test_a_sound_study_has_nothing_to_say(tmp_path):
    result = checked(features(tmp_path, 30))
    assert (result.problems, result.flags, result.refused) == ((), (), False)
    assert result.summary.pass_possible
    assert result.summary.scanners["A"].tiles == 90


def test_mixed_widths_empty_bags_and_nan_are_caught_by_name_in_one_pass(tmp_path):
    folder = features(tmp_path, 4) / "features/B"
    bag(folder / "s00.h5", np.ones((3, 5)))
    bag(folder / "s01.h5", np.ones((0, 4)))
    bag(folder / "s02.h5", np.full((3, 4), np.nan))
    result = checked(write(tmp_path, {"study.yaml": "refrence: A"}))
    typo, width = lines(result, "error")
    empty, nan = lines(result, "excluded")
    assert "refrence" in typo
    assert "B/s00.h5: Its features are 5 wide, and those of most files 4" in width
    assert "B/s01.h5: The feature file is empty" in empty
    assert "B/s02.h5: The features hold values that are not finite" in nan


def test_features_of_two_encoders_of_one_width_are_refused(tmp_path):
    bag(features(tmp_path, 2, encoder="uni_v1") / "features/B/s01.h5", np.ones((3, 4)), "phikon_v2")
    (found,) = lines(checked(tmp_path), "error")
    assert 'B/s01.h5: It names the encoder "phikon_v2", and most files "uni_v1"' in found


def test_own_features_must_share_their_weights_and_the_profiles_tiling(tmp_path):
    def refusals(*origins):
        made = [Bag(tmp_path, 1, 4, np.ones(4), "", "validator", "e", *origin) for origin in origins]
        bags = {Scan(str(at), "A", tmp_path): one for at, one in enumerate(made)}
        return [problem.reason for problem in mixed_features(bags, Tiling())]

    assert refusals(("f", Tiling()), ("f", Tiling())) == []
    assert "another encoder or weights" in refusals(("f", Tiling()), ("g", Tiling()))[0]
    assert "{mpp: 0.5}, which is not the profile's" in refusals(("f", Tiling(mpp=0.5)))[0]


def test_a_folder_copied_under_a_second_name_cannot_pass(tmp_path):
    features(tmp_path, 30, ["A"])
    shutil.copytree(tmp_path / "features/A", tmp_path / "features/B")
    result = checked(write(tmp_path, {"study.yaml": "findings: {s00: Fine}"}))
    (flag,) = result.flags
    assert (flag.kind, flag.scanners, len(flag.cases), flag.finding) == ("duplicate", ("A", "B"), 30, None)
    assert not result.summary.pass_possible


def test_one_file_under_two_ids_is_flagged_and_in_training_refused(tmp_path):
    source = features(tmp_path, 3) / "features/A/s00.h5"
    shutil.copy(source, tmp_path / "features/A/s01.h5")
    write(tmp_path, {"training/features/t.h5": source.read_bytes(), "training/labels.csv": "slide_id,er\nt,pos"})
    result = checked(tmp_path, "breast-er")
    assert [(flag.scanners, flag.cases) for flag in result.flags] == [(("A",), ("s00", "s01"))]
    assert "t.h5: This training file is a copy of" in lines(result, "error")[0]


def test_a_missing_case_is_named_with_its_likely_other_id_and_refuses_nothing(tmp_path):
    (features(tmp_path, 3) / "features/B/s01.h5").rename(tmp_path / "features/B/s1.h5")
    result = checked(tmp_path)
    assert ['"s1" is nearly "s01"' in line for line in lines(result, "excluded")] == [True, True]
    assert not result.refused


def test_a_study_in_which_no_id_pairs_is_stopped(tmp_path):
    for path in list((features(tmp_path, 2) / "features/B").iterdir()):
        path.rename(path.with_stem(f"{path.stem}_B"))
    (found,) = lines(checked(tmp_path), "error")
    assert 'They look like "s00" on A, "s00_B" on B' in found


def test_missing_labels_and_cross_validation_are_said_and_stop_nothing(tmp_path):
    result = checked(features(tmp_path, 4), "breast-er")
    assert not result.errors
    assert result.summary.obstacles[0] == 'No slide has a label for the task er, in the column "er" of labels.csv.'
    result = checked(write(tmp_path, {"labels.csv": "slide_id,grade\ns00,1\ns01,2\ns02,2"}), profile("breast-grade"))
    assert result.summary.labels["grade_1v3"] == {"1": 1, "3": 0, "left out": 2, "unlabelled": 1}
    assert any("cross-validated" in line for line in lines(result, "warning"))


def test_one_scanner_can_be_checked(tmp_path):
    result = checked(features(tmp_path, 2, ["A"]))
    assert (result.refused, result.summary.obstacles) == (False, ("There is only one scanner, and a run needs two.",))


def tiled(paths, **attributes):
    """Record a tiling as STAMP does, or else as TRIDENT does."""
    for path in paths:
        with h5py.File(path, "a") as file:
            if "unit" in attributes:
                file.move("features", "feats")
            (file if "unit" in attributes else file["coords"]).attrs.update(attributes)


AT_20X = {"patch_size": 256, "target_magnification": 20}
STAMP = {"unit": "um", "tile_size_um": 256.0, "tile_size_px": 224}


@pytest.mark.parametrize(
    ("usual", "odd", "said"),
    [
        (AT_20X, AT_20X | {"level0_magnification": 20, "patch_size_level0": 256}, None),
        (AT_20X, AT_20X | {"target_magnification": 5}, "512 µm wide (256 px at 5x) in 2 files of B, such as this one"),
        (AT_20X, {"patch_size": 512, "target_magnification": 40}, "and 128 µm wide (256 px at 20x) in 2 files of A"),
        (AT_20X, AT_20X | {"overlap": 64}, "overlapping by 64 px"),
        (STAMP, {"unit": "um", "tile_size": 256}, None),
        (STAMP, {"unit": "um", "tile_size": 224}, "224 µm wide in 2 files of B"),
        (AT_20X, STAMP, "256 µm wide (224 px at 1.14 µm/px)"),
    ],
)
def test_tiles_of_another_size_on_one_scanner_are_refused_once(tmp_path, usual, odd, said):
    tiled(features(tmp_path, 2).glob("features/A/*"), **usual)
    tiled(tmp_path.glob("features/B/*"), **odd)
    assert [said in line for line in lines(checked(tmp_path), "error")] == [True] * bool(said)


@pytest.mark.parametrize(
    ("recorded", "size_px", "mpp", "fits"),
    [(AT_20X, 256, 0.435, True), (AT_20X, 224, 0.5, False), (AT_20X, 256, 1, False), (STAMP, 224, 1.14, True),
     (STAMP, 224, 1, False), ({}, 224, 1, True)],
)  # fmt: skip
def test_features_must_be_of_the_tiles_that_a_head_or_the_slides_have(tmp_path, recorded, size_px, mpp, fits):
    tiled(features(tmp_path, 1).glob("features/*/*"), **recorded)
    bags, tiling = checked(tmp_path).bags, Tiling(size_px=size_px, mpp=mpp)
    head = SimpleNamespace(path=tmp_path / "er.yaml", description=SimpleNamespace(tiling=tiling))
    for heads, of_slides in (({"er": head}, None), ({}, tiling)):
        if fits:
            check_tile_sizes(bags, heads, of_slides)
        else:
            with pytest.raises(InputError, match=f"Its tiles are (128|256) µm wide .* tiles {size_px * mpp:.0f} µm"):
                check_tile_sizes(bags, heads, of_slides)


def test_a_job_s_folder_is_taken_whole_and_a_slide_that_it_left_unfinished_is_named(tmp_path):
    for job, tiles, patches in (("A/20x_256px_0px_overlap", "features_uni_v2", "_patches"), ("B", "h5_files", "")):
        folder = tmp_path / "features" / job
        write(folder, ["_logs_feats_uni_v2.txt", "contours_geojson/s0.geojson", "masks/s0.jpg", "summary.md"])
        for at in range(3):
            bag(folder / f"patches/s{at}{patches}.h5", np.ones((3, 4)))
            with h5py.File(folder / f"patches/s{at}{patches}.h5", "a") as file:
                del file["features"]
            if at < 2:
                bag(folder / tiles / f"s{at}.h5", np.full((3, 4), at + len(job)))
    bag(tmp_path / "features/A/20x_256px_0px_overlap/slide_features_titan/s0.h5", np.ones(4))
    result = checked(tmp_path)
    assert (result.study.slide_ids, result.refused) == (("s0", "s1"), False)
    assert [warning.reason for warning in result.study.warnings] == [
        'There are coordinates but no features for 1 slide: "s2".',
        "It holds features of tiles and of whole slides, and those of tiles are used.",
        'There are coordinates but no features for 1 slide: "s2".',
    ]
    shutil.copytree(tmp_path / "features/B/h5_files", tmp_path / "features/B/again")
    (found,) = lines(checked(tmp_path), "error")
    assert 'several sets of features for 2 slides, in "again", "h5_files"' in found


def test_a_batch_of_one_is_its_tiles(tmp_path):
    values = np.arange(12.0).reshape(1, 3, 4)
    with h5py.File(path := tmp_path / "s.h5", "w") as file:
        file["features"], file["coords"] = values, values[..., :2]
    assert read_features(path).tolist() == values[0].tolist()
    assert sample_features(path, 3, np.random.default_rng(0)).tolist() == values[0].tolist()
    assert read_coords(path).tolist() == values[0, :, :2].tolist()


def test_other_tools_names_mean_the_listed_encoders():
    names = {"uni_v1": "uni", "uni_v2": "uni2-h", "conch_v1": "conch", "conch_v15": "conch-v1.5"}
    names |= {"conch1_5": "conch-v1.5", "gigapath": "prov-gigapath", "hoptimus0": "h-optimus-0"}
    assert {name: find_entry(name).name for name in names} == names
    assert [same_encoder("UNI2-h", name) for name in ("uni_v2", "uni2", "uni_v1")] == [True, True, False]


def test_a_head_that_learns_from_other_tools_tiles_is_made_for_those(tmp_path):
    tiled(features(tmp_path, 1).glob("features/*/*"), **AT_20X)
    assert {one.tile_size.tiling for one in checked(tmp_path).bags.values()} == {Tiling(size_px=256, mpp=0.5)}
