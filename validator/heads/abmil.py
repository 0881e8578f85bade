"""Gated-attention ABMIL in the shape of CLAM-SB, read from this product's files or from CLAM's checkpoints.

h = dropout(relu(embed(x)))
a = softmax over tiles of attention_score(tanh(attention_tanh(h)) * sigmoid(attention_sigmoid(h)))
logits = classifier(a @ h)
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from validator.errors import InputError
from validator.heads.bags import LoadedBag
from validator.heads.files import EXPORT
from validator.heads.model import HeadOutput, WeightFile

SLICE_TILES = 4096  # scoring holds the activations of one slice at a time, however large the bag

_LAYERS = ("embed", "attention_tanh", "attention_sigmoid", "attention_score", "classifier")
_KEYS = {f"{layer}.{part}" for layer in _LAYERS for part in ("weight", "bias")}
_CLAM_NAMES = {
    r"attention_net\.0\.": "embed.",
    r"attention_net\.[23]\.attention_a\.0\.": "attention_tanh.",
    r"attention_net\.[23]\.attention_b\.0\.": "attention_sigmoid.",
    r"attention_net\.[23]\.attention_c\.": "attention_score.",
    r"classifiers\.(?=weight|bias)": "classifier.",
    # MIL-Lab's ABMIL is the same network.
    r"patch_embed\.0\.": "embed.",
    r"global_attn\.attention_a\.0\.": "attention_tanh.",
    r"global_attn\.attention_b\.0\.": "attention_sigmoid.",
    r"global_attn\.attention_c\.": "attention_score.",
}
_CLAM_TRAINING_ONLY = "instance_classifiers."
_FIX = f"Only gated-attention ABMIL, CLAM-SB and linear probes are run from their weights. {EXPORT}"


@dataclass(frozen=True)
class AbmilShape:
    width: int
    hidden: int
    attention: int
    classes: int

    @property
    def weights(self) -> int:
        return (self.width + 2 * self.attention) * self.hidden


class Pooled(NamedTuple):
    """What is kept of one slice of a bag."""

    summary: Tensor  # (1 + hidden,): the logarithm of the slice's total attention, then its weighted mean
    scores: Tensor  # (tiles,)


class Abmil(nn.Module):
    """The names of its layers are the keys of a stored head."""

    def __init__(self, shape: AbmilShape, device: torch.device) -> None:
        super().__init__()
        self.width = shape.width
        self.embed = nn.Linear(shape.width, shape.hidden, device=device)
        self.attention_tanh = nn.Linear(shape.hidden, shape.attention, device=device)
        self.attention_sigmoid = nn.Linear(shape.hidden, shape.attention, device=device)
        self.attention_score = nn.Linear(shape.attention, 1, device=device)
        self.classifier = nn.Linear(shape.hidden, shape.classes, device=device)

    @torch.no_grad()
    def initialise(self, seed: int) -> None:
        """Set Glorot-normal weights and zero biases, drawn on the CPU so that every device starts alike."""
        generator = torch.Generator().manual_seed(seed)
        for layer in map(self.get_submodule, _LAYERS):
            weight, bias = layer.parameters()
            weight.copy_(nn.init.xavier_normal_(torch.empty(weight.shape), generator=generator))
            bias.zero_()

    def pool(self, tiles: Tensor, dropout: float = 0, generator: torch.Generator | None = None) -> Pooled:
        """`nn.Dropout` would draw from the process's generator, which the heads on other threads share."""
        hidden = self.embed(tiles)
        if dropout:
            dropped = torch.rand(hidden.shape, generator=generator, device=hidden.device) < dropout
            hidden = hidden.masked_fill(dropped, 0) / (1 - dropout)
        hidden = hidden.relu()  # after the dropout, which gives the same and leaves autograd less to keep
        gated = self.attention_tanh(hidden).tanh() * self.attention_sigmoid(hidden).sigmoid()
        scores = self.attention_score(gated).flatten()
        return Pooled(torch.cat([scores.logsumexp(0, keepdim=True), scores.softmax(0) @ hidden]), scores)

    def classify(self, summaries: Tensor) -> Tensor:
        """Return the logits of a whole bag from the stacked summaries of its slices."""
        return self.classifier(summaries[:, 0].softmax(0) @ summaries[:, 1:])

    def forward(self, features: Tensor) -> HeadOutput:
        summaries, scores = zip(*map(self.pool, features.split(SLICE_TILES)), strict=True)
        return HeadOutput(self.classify(torch.stack(summaries)), torch.cat(scores).softmax(0))

    @torch.no_grad()
    def score(self, bag: LoadedBag) -> HeadOutput:
        return self.forward(bag.features)


def load_abmil(file: WeightFile, device: torch.device) -> Abmil:
    path = file.path
    layers = {_own_name(key): value for key, value in file.tensors.items() if not key.startswith(_CLAM_TRAINING_ONLY)}
    if missing := sorted(_KEYS - layers.keys()):
        raise InputError(path, f'It is not a head that can be run: it has no "{missing[0]}".', _FIX)
    if unexpected := sorted(layers.keys() - _KEYS):
        raise InputError(path, f'It is not a head that can be run: "{unexpected[0]}" has no place in one.', _FIX)
    layers = {name: part.float() for name, part in layers.items()}
    if any(layers[f"{layer}.weight"].ndim != 2 or layers[f"{layer}.bias"].ndim != 1 for layer in _LAYERS):
        raise InputError(path, "One of its layers is not a linear layer.", _FIX)

    hidden, width = layers["embed.weight"].shape
    shape = AbmilShape(width, hidden, len(layers["attention_tanh.weight"]), len(layers["classifier.weight"]))
    for name, wanted in Abmil(shape, torch.device("meta")).state_dict().items():
        if layers[name].shape != wanted.shape:
            layer, size = name.split(".")[0], tuple(wanted.shape)
            raise InputError(path, f'The shape of "{layer}" does not fit the other layers: expected {size}.', _FIX)
    head = Abmil(shape, device)
    head.load_state_dict(layers)
    return head


def _own_name(key: str) -> str:
    for pattern, name in _CLAM_NAMES.items():
        key = re.sub(f"^{pattern}", name, key)
    return key
