import hashlib
import os
import resource
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch

from validator.errors import ScanError
from validator.features import Origin, inspect_bag, read_features, sample_features, writing_bag
from validator.profile import Tiling

VALUES = np.random.default_rng(0).normal(size=(37, 12)).astype(np.float16).astype(np.float32)
COORDS = np.arange(74).reshape(37, 2) * 445
ORIGIN = Origin(encoder_name="enc", fingerprint="f", tiling=Tiling(), precision="fp32", slide_sha256="s", cache_key="k")


def own(path, values=VALUES):
    with writing_bag(path, ORIGIN, values[:1], expected_tiles=len(values), tile_px=445) as writer:
        for start in range(0, len(values), 10):
            writer.append(values[start : start + 10], np.resize(COORDS, (len(values), 2))[start : start + 10])
        writer.blurred_share = 0.25


def hdf5(path, attributes=None, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name] = values
        for (owner, key), value in (attributes or {}).items():
            file[owner].attrs[key] = value


def trident(path, encoder="uni_v2"):
    attributes = {("features", "encoder"): encoder, ("features", "name"): "Jane Doe", ("coords", "overlap"): 0}
    hdf5(path, attributes, features=VALUES, coords=COORDS)


def stamp(path):
    attributes = {("/", "extractor"): "ctranspath", ("/", "feat_type"): "tile"}
    hdf5(path, attributes, feats=VALUES.astype(np.float16), coords=COORDS.astype(np.float32))


@pytest.mark.parametrize(
    ("name", "write", "tool", "encoder"),
    [
        ("a.h5", own, "validator", "enc"),
        ("a.h5", trident, "TRIDENT", "uni_v2"),
        ("a.h5", lambda path: trident(path, "/home/Jane Doe/model"), "TRIDENT", None),
        ("a.H5", stamp, "STAMP", "ctranspath"),
        ("a.h5", lambda path: hdf5(path, features=VALUES.astype(">f8"), coords=COORDS), "CLAM", None),
        ("a.pt", lambda path: torch.save(torch.from_numpy(VALUES), path), "CLAM", None),
        ("a.PT", lambda path: torch.save({"features": torch.from_numpy(VALUES).half()}, path), "CLAM", None),
        ("a.pt", lambda path: torch.save(torch.tensor(VALUES, requires_grad=True), path), "CLAM", None),
        ("a.pt", lambda p: torch.save(torch.tensor(VALUES), p, _use_new_zipfile_serialization=False), "CLAM", None),
        ("a.pt", lambda path: torch.save(VALUES, path), "TRIDENT", None),
        ("a.pt", lambda path: torch.save(np.asfortranarray(VALUES.astype(np.float16)), path), "TRIDENT", None),
    ],
)
def test_every_layout_gives_the_same_bag(tmp_path, name, write, tool, encoder):
    write(tmp_path / name)
    bag = inspect_bag(tmp_path / name)
    assert (bag.n_tiles, bag.width, bag.tool, bag.encoder_name) == (37, 12, tool, encoder)
    assert bag.sha256 == hashlib.sha256(VALUES.tobytes()).hexdigest()
    np.testing.assert_allclose(bag.mean, VALUES.astype(np.float64).mean(axis=0), rtol=1e-14)
    values = read_features(tmp_path / name)
    np.testing.assert_array_equal(values, VALUES, strict=True)
    assert values.flags.writeable
    rows = np.sort(np.random.default_rng(1).choice(37, 5, replace=False))
    np.testing.assert_array_equal(sample_features(tmp_path / name, 5, np.random.default_rng(1)), VALUES[rows])
    assert len(sample_features(tmp_path / name, 99, np.random.default_rng(1))) == 37


def test_bfloat16_is_read(tmp_path):
    tensor = torch.from_numpy(VALUES).bfloat16()
    torch.save(tensor, tmp_path / "a.pt")
    np.testing.assert_array_equal(read_features(tmp_path / "a.pt"), tensor.float().numpy())


def test_own_files_have_tridents_datasets_and_state_their_origin(tmp_path):
    own(tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(file["features"], VALUES, strict=True)
        np.testing.assert_array_equal(file["coords"], COORDS, strict=True)
        assert dict(file["coords"].attrs) == {"patch_size": 256, "patch_size_level0": 445}
    bag = inspect_bag(tmp_path / "a.h5")
    assert (bag.fingerprint, bag.tiling, bag.header.blurred_share) == ("f", Tiling(), 0.25)


def test_a_bag_of_several_blocks(tmp_path):
    values = np.random.default_rng(0).normal(size=(700, 4096)).astype(np.float32)
    own(tmp_path / "a.h5", values)
    np.testing.assert_allclose(inspect_bag(tmp_path / "a.h5").mean, values.mean(axis=0, dtype=np.float64), atol=1e-14)


def test_a_slide_embedding_is_a_bag_of_one(tmp_path):
    hdf5(tmp_path / "trident.h5", {("features", "encoder"): "titan"}, features=VALUES[0], coords=COORDS)
    names = {("/", "encoder"): "titan", ("/", "feat_type"): "slide"}
    hdf5(tmp_path / "stamp.h5", names, feats=VALUES[0])
    torch.save(torch.from_numpy(VALUES[0]), tmp_path / "plain.pt")
    for path in tmp_path.iterdir():
        bag = inspect_bag(path)
        assert (bag.n_tiles, bag.slide_level, bag.encoder_name) == (1, True, "titan" if path.suffix == ".h5" else None)
        assert np.array_equal(read_features(path), VALUES[:1])


def declared(path, shape):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("features", shape, "f4", chunks=(1, 4))
        if shape[0] > 100:
            dataset[0] = 1


def later_format(path):
    hdf5(path, {("/", "validator"): np.bytes_('{"format": 2}')}, features=VALUES)


def linked(path):
    hdf5(path.with_name("other.h5"), features=VALUES)
    hdf5(path, features=h5py.ExternalLink(str(path.with_name("other.h5")), "features"))


@pytest.mark.parametrize(
    ("suffix", "write", "cause"),
    [
        (".h5", lambda path: None, "missing"),
        (".h5", lambda path: path.touch(), "0 bytes"),
        (".h5", lambda path: path.write_text("version https://git-lfs"), "not an HDF5"),
        (".pt", lambda path: path.write_text("version https://git-lfs"), "damaged"),
        (".h5", lambda path: hdf5(path, features=np.empty(0)), "no tiles"),
        (".h5", lambda path: hdf5(path, features=np.empty((0, 12)), coords=np.empty((0, 2))), "no tiles"),
        (".pt", lambda path: torch.save(np.empty((0, 12), np.float32), path), "no tiles"),
        (".h5", lambda path: hdf5(path, features=np.where(VALUES > 2, np.nan, VALUES)), "not finite"),
        (".h5", lambda path: hdf5(path, features=[[np.inf], [-np.inf]]), "not finite"),
        (".h5", lambda path: hdf5(path, features=[[1e300]]), "not finite"),
        (".pt", lambda path: torch.save(torch.ones(2, 3, 4), path), r"shape \(2, 3, 4\)"),
        (".h5", lambda path: hdf5(path, features=COORDS), "not floating-point"),
        (".h5", lambda path: hdf5(path, coords=COORDS), "no dataset"),
        (".h5", lambda path: hdf5(path, features=VALUES[:30], coords=COORDS), "30 feature vectors for 37 tiles"),
        (".h5", lambda path: declared(path, (1_000_001, 1024)), "limit is 1,000,000"),
        (".pt", lambda path: torch.save(torch.ones(1, 1).expand(10**9, 1024), path), "limit is 1,000,000"),
        (".pt", lambda path: torch.save(torch.ones(1, 1).expand(10, 10**9), path), "limit is 65,536"),
        (".h5", lambda path: declared(path, (50, 8)), "never written"),
        (".h5", linked, "link"),
        (".h5", later_format, "later release"),
        (".pt", lambda path: torch.save({"model": 1}, path), "no tensor"),
        (".pt", lambda path: torch.save(np.array([[1.0, "a"]], object), path), "not safe"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, suffix, write, cause):
    path = tmp_path / f"case-0412{suffix}"
    write(path)
    with pytest.raises(ScanError, match=cause) as caught:
        inspect_bag(path)
    assert caught.value.source == str(path)
    assert "0412" not in caught.value.cause


def test_a_pickle_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Payload(), tmp_path / "a.pt")
    with pytest.raises(ScanError, match="not safe"):
        inspect_bag(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_damage_anywhere_is_found_or_changes_nothing(tmp_path):
    path = tmp_path / "a.h5"
    own(path)
    whole, good = path.read_bytes(), inspect_bag(path)
    refused = 0
    for position in range(0, len(whole), 23):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            bag = inspect_bag(path)
        except ScanError:
            refused += 1
        else:  # padding
            assert (bag.sha256, bag.header) == (good.sha256, good.header)
    assert refused >= (VALUES.nbytes + COORDS.nbytes) // 23
    path.write_bytes(whole[:-1])
    with pytest.raises(ScanError, match="cut short"):
        inspect_bag(path)


@pytest.mark.parametrize("room", [10, 3000, 600_000, 11_400_000])
def test_a_failed_write_raises_and_leaves_nothing(tmp_path, room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            own(tmp_path / "a.h5", np.ones((700, 4096), np.float32))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_hdf5_needs_no_torch(tmp_path):
    own(tmp_path / "a.h5")
    code = "import sys, pathlib, validator.features as f; f.inspect_bag(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.h5"], text=True).split()
    assert "h5py" in modules
    assert "torch" not in modules
