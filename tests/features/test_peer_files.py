"""Files that TRIDENT, CLAM and STAMP wrote themselves, and the scores of CLAM's own forward pass."""

import csv
import lzma
import shutil

import h5py
import numpy as np
import pytest
import yaml

from tests.pipeline.sites import run, write_profile
from validator.features import inspect_bag, read_features

TRIDENT = "trident/AT2/20x_256px_0px_overlap"
TRIDENT_5X = "trident/S210-5x/5x_256px_0px_overlap"


@pytest.fixture
def peers(shared):
    if not (shared / "data/peer-files").is_dir():
        pytest.skip("needs the files in ../shared/data/peer-files")
    return shared / "data/peer-files"


@pytest.mark.parametrize(
    ("pattern", "tool", "dataset", "encoder"),
    [
        ("trident/*/*/features_resnet50/*.h5", "TRIDENT", "features", "resnet50"),
        ("clam/*/h5_files/*.h5", "CLAM", "features", None),
        ("stamp/*/*/*.h5", "STAMP", "feats", "resnet50"),
    ],
)
def test_features_open_with_the_stored_values(peers, pattern, tool, dataset, encoder):
    paths = sorted(peers.glob(pattern))
    assert len(paths) >= 6
    for path in paths:
        with h5py.File(path, locking=False) as file:
            stored, tiles = file[dataset][()], len(file["coords"])
        bag = inspect_bag(path)
        assert (bag.tool, bag.encoder_name, bag.n_tiles, bag.width) == (tool, encoder, tiles, 1024)
        assert np.array_equal(read_features(path), stored)
        assert bag.mean == pytest.approx(stored.mean(axis=0, dtype=np.float64))


@pytest.mark.parametrize(
    ("torch_files", "hdf5_files", "tool"),
    [
        ("clam/AT2/pt_files", "clam/AT2/h5_files", "CLAM"),
        (f"{TRIDENT_5X}/features_resnet50_pt", f"{TRIDENT_5X}/features_resnet50", "TRIDENT"),
    ],
)
def test_a_torch_file_holds_what_its_hdf5_twin_holds(peers, torch_files, hdf5_files, tool):
    for case in ("case00", "case04", "case09"):
        path = peers / torch_files / f"{case}.pt"
        assert inspect_bag(path).tool == tool
        assert read_features(path) == pytest.approx(read_features(peers / hdf5_files / f"{case}.h5"), abs=1e-6)


def expected_scores(peers, checkpoint):
    with (peers / "expected_scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["checkpoint"] == f"{checkpoint}.pt.xz"]
    return {row["features"]: [float(row[key]) for key in ("p0", "p1", "p2") if row[key]] for row in rows}


def run_checkpoints(peers, folder, checkpoints):
    """Run each checkpoint as the head of a task of its name, with CLAM's and TRIDENT's features as two scanners."""
    data = folder / "data"
    shutil.copytree(peers / "clam/AT2/h5_files", data / "features/clam")
    shutil.copytree(peers / TRIDENT / "features_resnet50", data / "features/trident")
    tasks = {}
    for name in checkpoints:
        classes = ["a", "b", "c"] if name == "sb_three" else ["a", "b"]
        tasks[name] = {"classes": classes}
        (data / f"{name}.pt").write_bytes(lzma.decompress((peers / f"checkpoints/{name}.pt.xz").read_bytes()))
        head = {"task": name, "classes": classes, "encoder": {}, "tiling": None, "weights": f"{name}.pt"}
        (data / f"{name}.yaml").write_text(yaml.safe_dump(head))
    (data / "study.yaml").write_text(yaml.safe_dump({"reference": "clam", "head": [f"{n}.yaml" for n in checkpoints]}))
    return run(write_profile(folder, yaml.safe_dump({"tasks": tasks}), "embedding-only"), data)


def test_clam_checkpoints_give_clams_own_scores(peers, tmp_path):
    checkpoints = ["sb_small_drop", "sb_small_nodrop", "sb_big_drop", "sb_big_nodrop", "sb_three"]
    cases = run_checkpoints(peers, tmp_path, checkpoints).results.figures.cases
    for name in checkpoints:
        expected = list(expected_scores(peers, name).values())
        # Cases have pseudonyms, so each is known by its pair of scores.
        theirs = sorted([*clam, *trident] for clam, trident in zip(expected[:3], expected[3:], strict=True))
        scores = [case.scores[name] for case in cases]
        ours = sorted([*score["clam"].probabilities, *score["trident"].probabilities] for score in scores)
        assert np.array(ours) == pytest.approx(np.array(theirs), abs=1e-6), name


@pytest.mark.parametrize(
    ("file", "said"),
    [
        (f"{TRIDENT}/features_resnet50/case00.h5", "128 µm wide (256 px at 20x)"),
        (f"{TRIDENT_5X}/features_resnet50_pt/case00.pt", "512 µm wide (256 px at 5x)"),
        ("stamp/AT2/resnet50-49b04e14/case00.h5", "256 µm wide (224 px at 1.14 µm/px)"),
        ("clam/AT2/h5_files/case00.h5", "None"),
    ],
)
def test_the_tiling_that_a_tool_records_is_read(peers, file, said):
    assert str(inspect_bag(peers / file).tile_size) == said
