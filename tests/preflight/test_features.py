import shutil

import numpy as np

from tests.preflight.studies import bag, checked, features, lines
from tests.study.folders import profile, write
from validator.features import Bag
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
