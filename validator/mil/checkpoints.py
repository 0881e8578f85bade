"""A head's weights as a file: this product's safetensors layout, or a CLAM-SB checkpoint."""

import pickle
import re
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from validator.errors import InputError
from validator.files import written_whole
from validator.mil.network import Shape, Weights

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
