"""Heads and features as other tools export them."""

import signal

import numpy as np
import onnx.parser
import pytest
import torch
from scipy.special import expit

from tests.heads.networks import WIDTH, write_onnx
from tests.heads.test_onnx_head import FIRST, bags_of, check, described, scored
from tests.pipeline.sites import write_bag
from validator.errors import InputError
from validator.features import inspect_bag
from validator.heads.description import read_head
from validator.preflight.features import mixed_features
from validator.profile import Tiling
from validator.study import Scan

BAG = f"float[tiles,{WIDTH}] x"
MEAN = "z = ReduceMean(x)"


def written(folder, signature, body, **keys):
    text = f'<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 1]> head {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "m.onnx")
    return described(folder / "m.onnx", **keys)


@pytest.mark.parametrize("output", ["logits", "probabilities"])
def test_the_output_that_the_description_names_is_the_result(tmp_path, output):
    signature = f"({BAG}) => (float[1,1] embedding, float[1,1] probs, float[1,1] logits)"
    body = "logits = ReduceMean(x) embedding = Neg(logits) probs = Sigmoid(logits)"
    found = scored(written(tmp_path, signature, body, output=output), bags_of(tmp_path, [-2, 3]))
    np.testing.assert_allclose(found[0, :, 1], expit([-2, 3]), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "labels", "sign"),
    [("int64", "classlabels_int64s = [0, 1]", 1), ("string", 'classlabels_strings = ["Positive", "negative"]', -1)],
)
def test_probabilities_by_label_are_read(tmp_path, kind, labels, sign):
    body = f"{MEAN} n = Neg(z) b = Concat<axis = 1>(n, z) p = Sigmoid(b) y = ai.onnx.ml.ZipMap<{labels}>(p)"
    head = written(tmp_path, f"({BAG}) => (seq(map({kind}, float)) y)", body, output="probabilities")
    check(head)
    np.testing.assert_allclose(scored(head, bags_of(tmp_path, [2]))[0, 0, 1], expit(2 * sign), atol=1e-6)


@pytest.mark.parametrize("bias", [(0, 0), (1, 0)], ids=["-z and z", "1-z and z"])
def test_one_score_given_twice_is_refused(tmp_path, bias):
    with pytest.raises(InputError, match="mirror each other"):
        check(described(write_onnx(tmp_path / "m.onnx", [-FIRST, FIRST], bias=bias), output="logits"))


@pytest.mark.parametrize("mask", ["float[batch,tiles]", "bool[batch,tiles]", "float[batch,tiles,1]"])
def test_a_mask_is_not_given_the_coordinates(tmp_path, mask):
    head = written(tmp_path, f"(float[batch,tiles,{WIDTH}] x, {mask} mask) => (float[1,1,1] z)", MEAN)
    with pytest.raises(InputError, match=r'"mask" .* is not coordinates'):
        check(head)


def test_a_head_that_wants_more_memory_than_there_is_is_told_so(tmp_path):
    body = f"{MEAN} s = Constant<value_ints = [1000000, 1000000]>() e = Expand(z, s) y = ReduceMean(e)"
    with pytest.raises(InputError, match="Memory ran out") as caught:
        check(written(tmp_path, f"({BAG}) => (float[1,1] y)", body))
    assert "dynamic" not in caught.value.fix


@pytest.mark.parametrize("in_a_run", [False, True])
def test_a_slow_head_stops_at_a_signal(tmp_path, in_a_run):
    step = "step (int64 i, bool c, float[1,1] v) => (bool d, float[1,1] w) { d = Identity(c) w = Tanh(v) }"
    counts = "n = Constant<value_int = 10000000000>() t = Constant<value = bool {1}>()"
    head = written(tmp_path, f"({BAG}) => (float[1,1] y)", f"{MEAN} {counts} y = Loop<body = {step}>(n, t, z)")
    bags = bags_of(tmp_path, [1, 2])
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 1)
    try:
        with pytest.raises(KeyboardInterrupt):
            scored(head, bags) if in_a_run else check(head)
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize(
    ("folder", "suffix"), [("slide_features_{}", ".h5"), ("20x_256px_0px_overlap/features_{}", ".pt")]
)
def test_encoders_that_only_their_folders_name_are_not_mixed(tmp_path, folder, suffix):
    bags = {}
    for scanner, encoder in (("A", "titan"), ("B", "chief")):
        path = tmp_path / folder.format(encoder) / f"1{suffix}"
        path.parent.mkdir(parents=True)
        write_bag(path, np.ones(WIDTH)) if suffix == ".h5" else torch.save(torch.ones(3, WIDTH), path)
        bags[Scan("1", scanner, path)] = inspect_bag(path)
    (problem,) = mixed_features(bags, Tiling())
    assert (problem.severity, problem.reason) == ("error", 'It names the encoder "chief", and most files "titan".')


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("head-mil-lab-abmil", [0.774, 0.533, 0.841]),
        ("onnx-sklearn-default", [0.364, 0.051, 0.688]),
        ("onnx-result-not-first", [0.473]),
    ],
)
def test_real_exports_give_their_makers_scores(shared, name, expected):
    folder = shared / "data/intake-cases" / name
    bags = [inspect_bag(folder / f"features/AT2/B1-0{number}.h5") for number in range(len(expected))]
    np.testing.assert_allclose(scored(read_head(folder / "head.yaml"), bags)[0, :, 1], expected, atol=1e-3)


def test_mil_lab_s_names_give_the_formula_s_score(tmp_path):
    torch.manual_seed(0)
    sizes = {"patch_embed.0": (WIDTH, 6), "attention_a.0": (6, 4), "attention_b.0": (6, 4), "attention_c": (4, 1)}
    layers = {name: torch.nn.Linear(*size) for name, size in (sizes | {"classifier": (6, 2)}).items()}
    state = {
        f"model.{name.replace('attention', 'global_attn.attention')}.{part}": value
        for name, layer in layers.items()
        for part, value in layer.state_dict().items()
    }
    torch.save(state, tmp_path / "m.pt")
    tiles = torch.randn(9, WIDTH)
    write_bag(tmp_path / "1.h5", tiles.numpy())
    embed, tanh, sigmoid, score, classifier = layers.values()
    hidden = embed(tiles).relu()
    expected = classifier(score(tanh(hidden).tanh() * sigmoid(hidden).sigmoid()).softmax(0).T @ hidden).softmax(1)
    found = scored(described(tmp_path / "m.pt"), [inspect_bag(tmp_path / "1.h5")])
    np.testing.assert_allclose(found[0], expected.detach(), atol=1e-5)


def test_the_largest_bag_is_tried_before_the_run(tmp_path):
    beyond = "n = Shape<end = 1>(x) k = Constant<value_ints = [1000]>() q = Div(n, k) w = Mul(q, k) a = Mul(w, w)"
    body = f"{MEAN} {beyond} s = Concat<axis = 0>(a, a) e = ConstantOfShape(s) t = ReduceSum(e) y = Add(z, t)"
    head = written(tmp_path, f"({BAG}) => (float[1,1] y)", body)
    write_bag(tmp_path / "large.h5", np.ones((1000, WIDTH)))
    with pytest.raises(InputError, match="Memory ran out on a bag of 1,000 tiles"):
        check(head, [*bags_of(tmp_path, [1, 2]), inspect_bag(tmp_path / "large.h5")])
