"""A head's weights as a file: this product's safetensors layout, or a CLAM-SB checkpoint.

    h = dropout(relu(embed(x)))                                     (tiles, hidden)
    a = softmax over tiles of score(tanh(V h) * sigmoid(U h))       (tiles,)
    logits = classifier(a @ h)                                      (classes,)

All weights of a head lie in one flat vector, so that the optimiser makes one pass, and the gradient is written out by
hand, so that a step works in place on slices of a bag that fit the CPU's cache. Tests compare both with autograd.
"""

import pickle
import re
from dataclasses import dataclass
from math import prod, sqrt
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from validator.errors import InputError
from validator.runtime.files import written_whole

CPU_SLICE_TILES = 256
GPU_SLICE_TILES = 32_768

_LAYERS = ("embed", "attention_tanh", "attention_sigmoid", "attention_score", "classifier")
_KEYS = {f"{layer}.{part}" for layer in _LAYERS for part in ("weight", "bias")}
_CLAM_NAMES = {
    r"attention_net\.0\.": "embed.",
    r"attention_net\.[23]\.attention_a\.0\.": "attention_tanh.",
    r"attention_net\.[23]\.attention_b\.0\.": "attention_sigmoid.",
    r"attention_net\.[23]\.attention_c\.": "attention_score.",
    r"classifiers\.(?=weight|bias)": "classifier.",
}
_CLAM_TRAINING_ONLY = ("instance_classifiers.", "instance_loss_fn.")
_FIX = "Give a gated-attention ABMIL head as safetensors or a CLAM-SB state dict (docs/heads.md), or use scores.csv."


@dataclass(frozen=True)
class Shape:
    width: int
    hidden: int
    attention: int
    classes: int

    @property
    def parts(self) -> dict[str, tuple[int, ...]]:
        """V and U are stacked in `gates`. The score has no bias, since softmax would cancel it."""
        return {
            "embed.weight": (self.hidden, self.width),
            "embed.bias": (self.hidden,),
            "gates.weight": (2 * self.attention, self.hidden),
            "gates.bias": (2 * self.attention,),
            "score.weight": (self.attention,),
            "classifier.weight": (self.classes, self.hidden),
            "classifier.bias": (self.classes,),
        }

    @property
    def size(self) -> int:
        return sum(prod(part) for part in self.parts.values())


class Weights:
    """A flat vector, with a named view of each layer. A gradient has the same form."""

    def __init__(self, shape: Shape, flat: Tensor) -> None:
        self.shape, self.flat = shape, flat
        pieces = flat.split([prod(part) for part in shape.parts.values()])
        self.parts = {name: piece.view(part) for (name, part), piece in zip(shape.parts.items(), pieces, strict=True)}

    def __getitem__(self, name: str) -> Tensor:
        return self.parts[name]

    def to(self, device: torch.device) -> "Weights":
        return Weights(self.shape, self.flat.to(device))


def initial_weights(shape: Shape, seed: int) -> Weights:
    """Return Glorot-normal weights and zero biases."""
    weights = Weights(shape, torch.zeros(shape.size))
    generator = torch.Generator().manual_seed(seed)
    for name, fans in {
        "embed.weight": shape.width + shape.hidden,
        "gates.weight": shape.hidden + shape.attention,
        "score.weight": shape.attention + 1,
        "classifier.weight": shape.hidden + shape.classes,
    }.items():
        weights[name].normal_(0, sqrt(2 / fans), generator=generator)
    return weights


def _slices(bag: Tensor) -> list[slice]:
    step = GPU_SLICE_TILES if bag.is_cuda else CPU_SLICE_TILES
    return [slice(start, start + step) for start in range(0, len(bag), step)]


def _embed(weights: Weights, tiles: Tensor) -> Tensor:
    return torch.addmm(weights["embed.bias"], tiles, weights["embed.weight"].T).relu_()


def _gates(weights: Weights, hidden: Tensor) -> tuple[Tensor, Tensor]:
    value, gate = torch.addmm(weights["gates.bias"], hidden, weights["gates.weight"].T).chunk(2, dim=1)
    return value.tanh_(), gate.sigmoid_()


def logits(weights: Weights, bag: Tensor) -> Tensor:
    """Return the logits (classes,) of a bag (tiles, width), holding one slice of activations at a time."""
    pooled, totals = [], []
    for rows in _slices(bag):
        hidden = _embed(weights, bag[rows])
        value, gate = _gates(weights, hidden)
        scores = (value * gate) @ weights["score.weight"]
        pooled.append(scores.softmax(0) @ hidden)
        totals.append(scores.logsumexp(0))
    slide = torch.stack(totals).softmax(0) @ torch.stack(pooled)
    return torch.addmv(weights["classifier.bias"], weights["classifier.weight"], slide)


def _keep_mask(like: Tensor, dropped: int, generator: torch.Generator) -> Tensor:
    """Drop with probability `dropped` / 256. One random byte a unit is several times quicker than `bernoulli_`."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device)
    draws = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[: like.numel()]
    return draws.view(like.shape).ge_(dropped)


def cross_entropy_gradient(
    weights: Weights, bag: Tensor, label: int, dropout: float, generator: torch.Generator, into: Weights
) -> None:
    """Write the gradient of one bag's cross-entropy into `into`."""
    dropped = min(round(dropout * 256), 255)
    scale = 256 / (256 - dropped)
    slices, kept, scores = _slices(bag), [], []
    for rows in slices:
        hidden = _embed(weights, bag[rows])
        if dropped:
            hidden.mul_(_keep_mask(hidden, dropped, generator)).mul_(scale)
        value, gate = _gates(weights, hidden)
        kept.append((hidden, value, gate))
        scores.append((value * gate) @ weights["score.weight"])
    attention = torch.cat(scores).softmax(0)
    slide = torch.stack([attention[rows] @ hidden for rows, (hidden, _, _) in zip(slices, kept, strict=True)]).sum(0)

    d_logits = torch.addmv(weights["classifier.bias"], weights["classifier.weight"], slide).softmax(0)
    d_logits[label] -= 1
    d_slide = d_logits @ weights["classifier.weight"]
    into["classifier.bias"].copy_(d_logits)
    torch.outer(d_logits, slide, out=into["classifier.weight"])

    centre = slide @ d_slide
    for rows, (hidden, value, gate) in zip(slices, kept, strict=True):
        earlier = 0 if rows.start == 0 else 1  # the first slice overwrites, and the others add
        ones = torch.ones(len(hidden), device=bag.device, dtype=bag.dtype)
        d_scores = (hidden @ d_slide - centre).mul_(attention[rows])
        product = value * gate
        into["score.weight"].addmv_(product.T, d_scores, beta=earlier)
        d_gates = torch.empty(len(hidden), 2, weights.shape.attention, device=bag.device, dtype=bag.dtype)
        torch.addcmul(gate, product, value, value=-1, out=d_gates[:, 0])  # gate * (1 - value^2)
        torch.addcmul(product, product, gate, value=-1, out=d_gates[:, 1])  # value * gate * (1 - gate)
        d_gates = d_gates.mul_(torch.outer(d_scores, weights["score.weight"])[:, None]).flatten(1)
        into["gates.weight"].addmm_(d_gates.T, hidden, beta=earlier)
        into["gates.bias"].addmv_(d_gates.T, ones, beta=earlier)
        d_hidden = (d_gates @ weights["gates.weight"]).addr_(attention[rows], d_slide).mul_(hidden.sign_())
        into["embed.weight"].addmm_(d_hidden.T, bag[rows], beta=earlier, alpha=scale)
        into["embed.bias"].addmv_(d_hidden.T, ones, beta=earlier, alpha=scale)


def as_layers(weights: Weights) -> dict[str, Tensor]:
    """Return the head as the five `torch.nn.Linear` layers that it stands for."""
    layers = {name: part for name, part in weights.parts.items() if name.startswith(("embed", "classifier"))}
    for part in ("weight", "bias"):
        layers[f"attention_tanh.{part}"], layers[f"attention_sigmoid.{part}"] = weights[f"gates.{part}"].chunk(2)
    return layers | {"attention_score.weight": weights["score.weight"][None], "attention_score.bias": torch.zeros(1)}


def save_weights(weights: Weights, path: Path) -> None:
    layers = as_layers(weights)
    with written_whole(path) as scratch:
        scratch.write_bytes(safetensors.torch.save({name: part.cpu().clone() for name, part in layers.items()}))


def load_weights(path: Path) -> Weights:
    layers = {_own_name(key): value for key, value in _read(path).items() if not _training_only(key)}
    if missing := sorted(_KEYS - layers.keys()):
        raise InputError(path, f'It is not a head that can be run: it has no "{missing[0]}".', _FIX)
    if unexpected := sorted(layers.keys() - _KEYS):
        raise InputError(path, f'It is not a head that can be run: "{unexpected[0]}" has no place in one.', _FIX)
    layers = {name: part.float() for name, part in layers.items()}
    if any(layers[f"{layer}.weight"].ndim != 2 or layers[f"{layer}.bias"].ndim != 1 for layer in _LAYERS):
        raise InputError(path, "One of its layers is not a linear layer.", _FIX)
    if len(layers["classifier.weight"]) == 1:  # sigmoid(z) is the second entry of softmax(0, z)
        for name in ("classifier.weight", "classifier.bias"):
            layers[name] = torch.cat([torch.zeros_like(layers[name]), layers[name]])

    hidden, width = layers["embed.weight"].shape
    shape = Shape(width, hidden, len(layers["attention_tanh.weight"]), len(layers["classifier.weight"]))
    sizes = [(hidden, width), *[(shape.attention, hidden)] * 2, (1, shape.attention), (shape.classes, hidden)]
    for layer, size in zip(_LAYERS, sizes, strict=True):
        if layers[f"{layer}.weight"].shape != size or layers[f"{layer}.bias"].shape != size[:1]:
            raise InputError(path, f'The shape of "{layer}" does not fit the other layers: expected {size}.', _FIX)
    for part in ("weight", "bias"):
        layers[f"gates.{part}"] = torch.cat([layers[f"attention_tanh.{part}"], layers[f"attention_sigmoid.{part}"]])
    layers["score.weight"] = layers["attention_score.weight"]
    flat = torch.cat([layers[name].detach().flatten() for name in shape.parts])
    if not flat.isfinite().all():
        raise InputError(path, "Its weights hold NaN or infinity.", "Use a checkpoint from before training diverged.")
    return Weights(shape, flat)


def _read(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, KeyError, IndexError, RuntimeError, pickle.UnpicklingError, safetensors.SafetensorError):
        cause = "It cannot be read as plain tensors: it is missing or damaged, or holds Python objects."
        raise InputError(path, cause, "Copy it again, or save it with torch.save(model.state_dict(), ...).") from None
    if isinstance(content, dict):
        content = content.get("state_dict", content)
    if not isinstance(content, dict) or not all(isinstance(value, Tensor) for value in content.values()):
        raise InputError(path, "It is not a state dict.", "Save it with torch.save(model.state_dict(), ...).")
    return content


def _unwrapped(key: str) -> str:
    """Drop the `module` levels that DataParallel adds."""
    return ".".join(part for part in str(key).split(".") if part != "module")


def _training_only(key: str) -> bool:
    return _unwrapped(key).startswith(_CLAM_TRAINING_ONLY)


def _own_name(key: str) -> str:
    key = _unwrapped(key)
    for pattern, name in _CLAM_NAMES.items():
        key = re.sub(f"^{pattern}", name, key)
    return key
