"""Gated-attention ABMIL (Ilse et al., 2018), in the shape of CLAM-SB without its instance clustering.

    h = dropout(relu(embed(x)))                                     (tiles, hidden)
    a = softmax over tiles of score(tanh(V h) * sigmoid(U h))       (tiles,)
    logits = classifier(a @ h)                                      (classes,)

All weights of a head lie in one flat vector, so that the optimiser makes one pass, and the gradient is written out by
hand, so that a step works in place on slices of a bag that fit the CPU's cache. Tests compare both with autograd.
"""

from dataclasses import dataclass
from math import prod, sqrt

import torch
from torch import Tensor

CPU_SLICE_TILES = 256
GPU_SLICE_TILES = 32_768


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
