"""A site's copy of the recipe and the profile that release 1.0.0 shipped as examples."""

import h5py
import numpy as np
import pytest

from tests.releases.recipe.periodic_check import main
from validator.results import load_results


def test_the_recipe_finds_a_scanner_that_drifted_within_its_limits(tmp_path, capsys):
    rng = np.random.default_rng(0)
    tissue = 2 + rng.normal(size=(32, 1, 16)) + rng.normal(0, 0.1, (32, 4, 16))
    for name, offset in {"baseline": 0, "march": 0, "september": 0.2}.items():
        (tmp_path / name).mkdir()
        for index, tiles in enumerate(tissue + rng.normal(0, 0.1, tissue.shape) + offset * np.resize([1, -1], 16)):
            with h5py.File(tmp_path / name / f"control-{index}.h5", "w") as file:
                file["features"], file["coords"] = tiles.astype("float32"), np.zeros((4, 2), int)
    out = tmp_path / "out"
    for name, software in {"march": "1.3", "september": "1.4"}.items():
        folders = [str(tmp_path / "baseline"), str(tmp_path / name)]
        assert main([*folders, "--out", str(out), "--input", "features", "--software", software]) == 0

    assert [load_results(folder).verdict for folder in (out / "reports").iterdir()] == ["pass", "pass"]
    for text in (capsys.readouterr().out, (out / "trend.html").read_text()):
        assert "Distance ratio, baseline and rescan" in text
        assert "rescan: software (declared) is 1.4; it was 1.3." in text


def test_a_mistyped_folder_is_named_as_it_was_typed(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path), str(tmp_path / "septmber")])
    assert "septmber is not a folder" in capsys.readouterr().err
