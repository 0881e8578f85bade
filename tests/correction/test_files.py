import runpy
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors import safe_open
from scipy.special import expit

from tests.correction.studies import corrected, observed, tissue
from validator.correction.files import file_name

EXAMPLE = Path(__file__).parents[2] / "examples" / "apply_correction.py"


def run_example(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, *map(str, arguments)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")


@pytest.mark.parametrize(("method", "stretch"), [("mean_shift", 1), ("linear_map", 1.5)])
def test_the_example_corrects_the_tiles_of_a_new_slide(tmp_path, monkeypatch, method, stretch):
    rng = np.random.default_rng(0)
    rows, offset = tissue(rng, 50), rng.normal(size=48)
    study, tiles = rows[:40], rows[40:]
    found = corrected(observed({"ref": study, "GT 450": stretch * study + offset}), encoder="f00d")
    name = f"correction-{method}-gt-450.safetensors"
    assert name in [correction.file for correction in found.corrections]
    content = found.files("20270101-090000-abcdef")[name]
    (tmp_path / name).write_bytes(content)
    with h5py.File(tmp_path / "slide.h5", "w") as file:
        file["features"], file["coords"] = stretch * tiles + offset, np.zeros((10, 2), int)
        file["coords"].attrs["patch_size"] = 256

    run_example(monkeypatch, tmp_path / name, tmp_path / "slide.h5", tmp_path / "corrected.h5")

    with h5py.File(tmp_path / "corrected.h5") as file:
        assert file["features"][:] == pytest.approx(tiles, abs=0.01)
        assert file["coords"].attrs["patch_size"] == 256
    with safe_open(tmp_path / name, "numpy") as file:
        assert {
            "scanner": "GT 450",
            "reference": "ref",
            "report": "20270101-090000-abcdef",
            "encoder_fingerprint": "f00d",
        }.items() <= file.metadata().items()
    assert b"C-0000" not in content


def test_the_example_corrects_scores(tmp_path, monkeypatch, capsys):
    logits = np.random.default_rng(1).normal(0, 2, (1, 40, 2))
    ((name, content),) = (
        corrected(observed(logits={"ref": logits, "new": logits + np.array([0, 1])})).files("id").items()
    )
    (tmp_path / name).write_bytes(content)
    run_example(monkeypatch, tmp_path / name, expit(1), expit(3))
    assert list(map(float, capsys.readouterr().out.split())) == pytest.approx([0.5, expit(2)], abs=1e-3)


def test_file_names_are_plain_and_never_collide():
    taken = []
    for scanner in ("A/B", "a b", "../A-B", "扫描仪"):
        taken.append(file_name(("mean_shift", scanner, None), taken))
    stems = [name.removeprefix("correction-mean_shift-").removesuffix(".safetensors") for name in taken]
    assert stems == ["a-b", "a-b-2", "a-b-3", "scanner"]


def test_a_fault_in_one_trial_leaves_the_others_and_names_no_file():
    class Unreadable:
        def cases(self, pair):
            raise OSError("secret-id.svs")

    rows = tissue(np.random.default_rng(2), 20)
    found = corrected(observed({"ref": rows, "new": rows + np.arange(48)}), tiles=Unreadable()).corrections
    assert [correction.tried for correction in found] == [True, True, False, False]
    assert found[-1].summary == "It could not be completed (OSError)."
