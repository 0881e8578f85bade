"""Heads that torch really exported, and the files that are refused."""

import lzma
import os
import runpy
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import torch
import yaml
from scipy.special import expit, softmax

from tests.features.test_peer_files import expected_scores, peers  # noqa: F401
from tests.heads.networks import WIDTH, Dsmil, Mlp, Squared, Transformer, write_onnx
from tests.pipeline.sites import write_bag
from validator.errors import InputError
from validator.features import inspect_bag, read_features
from validator.heads.bags import LoadedBag
from validator.heads.description import read_head
from validator.heads.frozen import FeatureSource, check_heads, class_order
from validator.heads.score import Ensemble, load_head, score_bags
from validator.profile import Task

EXAMPLE = str(Path(__file__).parents[2] / "examples/export_onnx.py")
FIRST = np.eye(WIDTH)[0]
PAIR = [0 * FIRST, FIRST]


@pytest.fixture(scope="module")
def export():
    return runpy.run_path(EXAMPLE)["export"]


def described(*paths, **keys):
    head = {"task": "er", "classes": ["negative", "positive"], "encoder": {}, "tiling": None}
    (file := paths[0].with_name("head.yaml")).write_text(
        yaml.safe_dump(head | {"weights": [p.name for p in paths]} | keys)
    )
    return read_head(file)


def check(head, bags=()):
    check_heads({"er": head}, FeatureSource(None, WIDTH), bags)


def bags_of(folder, firsts, tiles=3):
    for number, first in enumerate(firsts):
        write_bag(folder / f"{number}.h5", np.full((tiles, WIDTH) if tiles else WIDTH, first))
    return [inspect_bag(folder / f"{number}.h5") for number in range(len(firsts))]


def scored(head, bags):
    ensemble = Ensemble.frozen(head, range(len(head.description.classes) or 1))
    return score_bags({"er": ensemble}, {"a": bags}, [str(bag.path) for bag in bags])["er"]["a"]


def test_the_example_exports_clam_mb_and_it_gives_clams_own_scores(peers, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "mb.pt").write_bytes(lzma.decompress((peers / "checkpoints/mb_small.pt.xz").read_bytes()))
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(tmp_path / "mb.pt"), str(tmp_path / "mb.onnx")])
    runpy.run_path(EXAMPLE, run_name="__main__")
    expected = expected_scores(peers, "mb_small")
    head, bags = described(tmp_path / "mb.onnx"), [inspect_bag(peers / name) for name in expected]
    check_heads({"er": head}, FeatureSource.of(bags[0]), bags)
    np.testing.assert_allclose(
        scored(described(tmp_path / "mb.onnx", output="logits"), bags)[0], [*expected.values()], atol=1e-6
    )
    bag = LoadedBag(bags[0].path, torch.from_numpy(read_features(bags[0].path)))
    attention = load_head(tmp_path / "mb.onnx").score(bag).attention
    assert (attention.shape, attention.sum().item()) == ((bags[0].n_tiles,), pytest.approx(1))


@pytest.mark.parametrize(
    ("network", "how"), [(Transformer, {"batch": True, "coordinates": True}), (Mlp, {"batch": True}), (Dsmil, {})]
)
def test_an_exported_network_gives_torchs_outputs_at_any_tile_count(tmp_path, export, network, how):
    torch.manual_seed(0)
    export(model := network(), tmp_path / "model.onnx", WIDTH, **how)
    check(described(tmp_path / "model.onnx", output="logits"))
    head = load_head(tmp_path / "model.onnx")
    for tiles in (1, 23):
        features, coords = torch.randn(tiles, WIDTH), 50_000 * torch.rand(tiles, 2)
        with h5py.File(tmp_path / "bag.h5", "w") as file:
            file["features"], file["coords"] = features, coords
        found = head.score(LoadedBag(tmp_path / "bag.h5", features))
        own = model(*[part[None] if how else part for part in (features, coords)][: 1 + (network is Transformer)])
        logits, attention = own if network is Dsmil else (own, None)
        torch.testing.assert_close(found.values, logits[0])
        torch.testing.assert_close(found.attention, None if attention is None else attention[:, 0])
    if network is Transformer:
        with pytest.raises(InputError, match=r"coordinates in micrometres, and .* does not give them"):
            scored(described(tmp_path / "model.onnx", coordinates="micrometres"), [inspect_bag(tmp_path / "bag.h5")])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("axes", [None, {"bags": {1: "tiles"}}], ids=["it says so", "it claims any count"])
def test_a_file_that_runs_only_at_the_tile_count_of_its_export_is_refused(tmp_path, axes):
    example = (torch.randn(1, 301, WIDTH),)
    torch.onnx.export(Squared(), example, tmp_path / "m.onnx", input_names=["bags"], dynamic_axes=axes, dynamo=False)
    with pytest.raises(InputError, match="only at the tile count of its export"):
        check(described(tmp_path / "m.onnx"))


@pytest.mark.parametrize(
    ("weight", "last", "output"),
    [
        (PAIR, [], None),
        (FIRST, [], None),
        (PAIR, ["Softmax"], "probabilities"),
        (FIRST, ["Sigmoid"], "probabilities"),
        (PAIR, ["LogSoftmax"], "logits"),
    ],
)
def test_outputs_are_squashed_once(tmp_path, weight, last, output):
    head = described(write_onnx(tmp_path / "m.onnx", weight, *last), output=output)
    check(head)
    found = scored(head, bags_of(tmp_path, [-2, 0.5]))
    np.testing.assert_allclose(found[0], softmax([[0, -2], [0, 0.5]], axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("weight", "last", "output", "message"),
    [
        (PAIR, ["Softmax"], None, "all lie in 0 to 1"),
        (FIRST, ["Sigmoid"], None, "all lie in 0 to 1"),
        (PAIR, ["Softmax"], "logits", "all lie in 0 to 1"),
        (FIRST, ["Sigmoid"], "logits", "all lie in 0 to 1"),
        (PAIR, [], "probabilities", "leave 0 to 1"),
        (PAIR, ["Sigmoid"], "probabilities", "do not add up to 1"),
        ([FIRST] * 3, [], None, "3 outputs, and its description lists 2 classes"),
        (FIRST, ["Neg", "Log"], "logits", "NaN or infinity"),
    ],
)
def test_outputs_that_are_not_as_described_are_refused_in_check_and_in_a_run(tmp_path, weight, last, output, message):
    head = described(write_onnx(tmp_path / "m.onnx", weight, *last), output=output)
    with pytest.raises(InputError, match=message):
        check(head)
    with pytest.raises(InputError, match=message):
        scored(head, bags_of(tmp_path, [-6, 6]))


def test_an_ensemble_of_probabilities_is_combined_as_described(tmp_path):
    files = [write_onnx(tmp_path / f"{gain}.onnx", gain * FIRST, "Sigmoid") for gain in (1, 3)]
    for combine, expected in {"mean_logit": expit(2), "mean_probability": expit([1, 3]).mean()}.items():
        found = scored(described(*files, output="probabilities", combine=combine), bags_of(tmp_path, [1]))
        np.testing.assert_allclose(found, [[[1 - expected, expected]]], atol=1e-6)


def test_a_value_arrives_untouched_and_is_no_class(tmp_path):
    files = [write_onnx(tmp_path / f"{gain}.onnx", gain * FIRST) for gain in (10, 30)]
    bags = bags_of(tmp_path, [-0.5, 2])
    each, mean = (described(*files, output="value", classes=[], combine=how) for how in ("separate", "mean_value"))
    check(mean)
    assert scored(each, bags).tolist() == [[[-5], [20]], [[-15], [60]]]
    assert scored(mean, bags).tolist() == [[[-10], [40]]]
    with pytest.raises(InputError, match='It gives a value, and the task "er" has classes'):
        class_order(mean, Task())


@pytest.mark.parametrize(("shape", "message"), [((1, WIDTH), "tile count"), (("slides", WIDTH), "the whole slide")])
def test_a_network_for_slide_embeddings_takes_them_and_no_bags(tmp_path, shape, message):
    head = described(write_onnx(tmp_path / "m.onnx", FIRST, shape=shape, pooled=False))
    embeddings = bags_of(tmp_path, [-2, 3], tiles=None)
    check(head, embeddings)
    np.testing.assert_allclose(scored(head, embeddings)[0, :, 1], expit([-2, 3]))
    with pytest.raises(InputError, match=message):
        check(head, bags_of(tmp_path, [-2, 3]))


def test_a_network_that_is_left_random_is_refused(tmp_path):
    with pytest.raises(InputError, match="different outputs for the same bag"):
        check(described(write_onnx(tmp_path / "m.onnx", FIRST, "RandomNormalLike"), output="logits"))


@pytest.fixture
def in_two_files(tmp_path):
    (tmp_path / "heads").mkdir()
    saving = {"save_as_external_data": True, "location": "m.onnx.data", "size_threshold": 32}
    return write_onnx(tmp_path / "heads/m.onnx", FIRST, **saving)


def test_weights_in_a_file_beside_it_are_read_and_hashed(in_two_files, tmp_path):
    before = described(in_two_files)
    in_two_files.with_suffix(".onnx.data").write_bytes(np.float32(2 * FIRST).tobytes())
    after = described(in_two_files)
    assert before.weights_sha256 != after.weights_sha256
    assert scored(after, bags_of(tmp_path, [1]))[0, 0, 1] == pytest.approx(expit(2))
    in_two_files.with_suffix(".onnx.data").unlink()
    with pytest.raises(InputError, match="which is missing"):
        described(in_two_files)


@pytest.mark.parametrize("location", ["../elsewhere", "{root}/elsewhere", "link"])
def test_a_file_that_points_outside_its_folder_is_refused(in_two_files, tmp_path, location):
    in_two_files.with_suffix(".onnx.data").rename(tmp_path / "elsewhere")
    in_two_files.with_name("link").symlink_to(tmp_path / "elsewhere")
    model = onnx.load(in_two_files, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(root=tmp_path)
    in_two_files.write_bytes(model.SerializeToString())
    for opening in (described, load_head):
        with pytest.raises(InputError, match="outside its folder"):
            opening(in_two_files)


def test_custom_operators_and_damage_are_refused(tmp_path):
    with pytest.raises(InputError, match=r'custom operator "ours\.Special"'):
        described(write_onnx(tmp_path / "m.onnx", FIRST, "Special", domain="ours"))
    for content in (b"", b"version https://git-lfs.github.com/spec/v1\n"):
        (tmp_path / "m.onnx").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            check(described(tmp_path / "m.onnx"))


def test_the_runtime_is_told_to_send_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    load_head(write_onnx(tmp_path / "m.onnx", FIRST))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.filterwarnings("ignore")
def test_programs_are_refused_by_name_without_torch(tmp_path):
    torch.jit.save(torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)), tmp_path / "script.pt")
    torch.export.save(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)), tmp_path / "program.pt2")
    (tmp_path / "program.pt2").rename(tmp_path / "renamed.pt")
    program = """if True:
        import sys, pathlib, validator.heads.files as files
        for name in sys.argv[1:]:
            try: files.files_of(pathlib.Path(name))
            except files.InputError as error: print(error.cause, error.fix[:23])
        print("torch" in sys.modules)"""
    arguments = [sys.executable, "-c", program, tmp_path / "script.pt", tmp_path / "renamed.pt"]
    assert subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines() == [
        "It is a TorchScript program, which can run code, so it is not loaded. Export the head to ONNX",
        "It is a torch.export program (.pt2), which can run code, so it is not loaded. Export the head to ONNX",
        "False",
    ]
