"""A weights file into a network: all its tensors and nothing else, or a refusal. No code from the file is ever run."""

import math
import pickle
import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeGuard

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from validator.encoders.entry import Entry, Keys
from validator.encoders.network import Network
from validator.encoders.weights import COPY_AGAIN, file_kind
from validator.errors import InputError

# Each rule replaces the start of a name; None drops the tensor. Rules apply in turn.
Rules = list[tuple[str, str | None]]
_BLOCK = r"(blocks\.\d+\.)"

TRANSFORMERS: Rules = [
    (r"(vit|dinov2|dinov2_with_registers)\.", ""),
    (r"(classifier\.|pooler\.|embeddings\.mask_token$)", None),
    (r"embeddings\.cls_token", "cls_token"),
    (r"embeddings\.register_tokens", "reg_token"),
    (r"embeddings\.position_embeddings", "pos_embed"),
    (r"embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"layernorm\.", "norm."),
    (r"encoder\.layer\.", "blocks."),
    (_BLOCK + r"attention\.attention\.", r"\1attn."),
    (_BLOCK + r"attention\.output\.dense", r"\1attn.proj"),
    (_BLOCK + r"layernorm_before", r"\1norm1"),
    (_BLOCK + r"layernorm_after", r"\1norm2"),
    (_BLOCK + r"(intermediate\.dense|mlp\.weights_in)", r"\1mlp.fc1"),
    (_BLOCK + r"(output\.dense|mlp\.weights_out)", r"\1mlp.fc2"),
    (_BLOCK + r"layer_scale([12])\.lambda1", r"\1ls\2.gamma"),
]
DINOV2: Rules = [
    (r"mask_token$", None),
    (r"register_tokens", "reg_token"),
    (r"blocks\.\d+\.(\d+)\.", r"blocks.\1."),  # sharded training groups the blocks, and numbers them throughout
    (_BLOCK + r"mlp\.w12", r"\1mlp.fc1"),
    (_BLOCK + r"mlp\.w3", r"\1mlp.fc2"),
]
CONCH: Rules = [(r"attn_pool_contrast\.", "pool."), (r"ln_contrast\.", "pool.ln_contrast.")]

Tensors = dict[str, Tensor]
WRAPPERS = ("state_dict", "model", "model_state_dict")


def load_network(entry: Entry, path: Path) -> Network:
    """Return the frozen network, on the CPU."""
    network = Network(entry)
    expected = network.state_dict()
    # Old checkpoints lack BatchNorm's count of training steps, which plays no part in the output.
    counters = {name: value for name, value in expected.items() if name.endswith(".num_batches_tracked")}
    tensors = counters | _network_tensors(_read_checkpoint(path, entry.keys), entry, network)
    if differences := _differences(tensors, expected):
        fix = f"Give the weights of {entry.name}, or describe this model in an encoder file of its own."
        raise InputError(path, f"These are not weights for {entry.name}: {'; '.join(differences)}.", fix)
    network.load_state_dict(tensors, strict=True, assign=True)
    return network.eval().requires_grad_(False)


def _read_checkpoint(path: Path, keys: Keys) -> Tensors:
    """Return the encoder's tensors under the publisher's names."""
    content = _unwrapped(_read(path), keys.unwrap, path)
    tensors = {}
    for key, tensor in content.items():
        # Training on several GPUs leaves "module." before every name.
        name = key.removeprefix("module.").removeprefix(keys.strip_prefix or "")
        if name in tensors:
            raise InputError(path, f'Two tensors are both named "{name}".', "Correct keys.strip_prefix.")
        if not name.startswith(keys.drop):
            tensors[name] = tensor.float() if tensor.is_floating_point() else tensor
    return tensors


def _read(path: Path) -> Any:
    kind = file_kind(path)
    try:
        if kind == "safetensors":
            return load_file(path)
        with path.open("rb") as file:  # torch.load would go by a path's suffix, which may be wrong
            return torch.load(file, map_location="cpu", weights_only=True)
    except SafetensorError as error:
        raise InputError(path, f"It is truncated or damaged ({error}).", COPY_AGAIN) from None
    except Exception as error:  # noqa: BLE001 - a damaged pickle raises whatever its bytes lead to
        named = re.search(r"GLOBAL (\S+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        if named:
            cause = f"It holds a Python object ({named[1]}) beside its tensors, and loading that could run code."
            raise InputError(path, cause, "Ask for the tensors alone, as a state dict or a safetensors file.") from None
        raise InputError(path, "It is truncated or damaged, or not a PyTorch state dict.", COPY_AGAIN) from None


def _unwrapped(content: Any, part: str | None, path: Path) -> Tensors:
    if not isinstance(content, Mapping):
        raise InputError(path, "It does not hold named tensors.", "Save the model's state dict.")
    parts = [str(key) for key, value in content.items() if isinstance(value, Mapping)]
    # A file with several sets of tensors (teacher and student, plain and averaged) needs the entry to choose.
    models = [key for key in parts if content.get(key) and all(map(torch.is_tensor, content[key].values()))]
    if part in parts:
        content = content[part]
    elif len(models) == 1 and models[0] in WRAPPERS and part is None:
        content = content[models[0]]
    elif parts:
        cause = f"It is a training checkpoint with the parts {', '.join(parts[:8])}."
        raise InputError(path, cause, "Name the part that is the encoder under keys.unwrap in an encoder file.")
    for key, value in content.items():
        if not isinstance(key, str) or not isinstance(value, Tensor):
            raise InputError(path, f'Its entry "{key}" is not a tensor.', "Save the model's state dict alone.")
    return dict(content)


def _network_tensors(tensors: Tensors, entry: Entry, network: Network) -> Tensors:
    layout, trunk = entry.keys.layout, network.trunk
    if layout in ("conch", "conch-v1.5"):
        tensors = _renamed(tensors, CONCH)
        if _is_square_table(table := tensors.get("trunk.pos_embed")) and hasattr(trunk, "pos_embed"):
            tensors["trunk.pos_embed"] = _conch_positions(table, trunk.patch_embed.grid_size[0], layout)
        return tensors
    if layout == "transformers":
        tensors = _with_fitted_positions(_joined_attention(_renamed(tensors, TRANSFORMERS)), trunk, offset=0)
    elif layout == "dinov2":
        tensors = _with_fitted_positions(_renamed(tensors, DINOV2), trunk, offset=0.1)
    elif layout == "ctranspath":
        tensors = _current_swin(tensors)
    elif entry.name.startswith("timm:"):
        tensors = _upgraded_by_timm(tensors, entry, trunk)
    return {f"trunk.{name}": tensor for name, tensor in tensors.items()}


def _renamed(tensors: Tensors, rules: Rules) -> Tensors:
    result = {}
    for original, tensor in tensors.items():
        name = original
        for pattern, replacement in rules:
            if replacement is None and re.match(pattern, name):
                break
            name = re.sub(f"^{pattern}", replacement or "", name)
        else:
            result[f"{original} (twice)" if name in result else name] = tensor
    return result


def _joined_attention(tensors: Tensors) -> Tensors:
    result = dict(tensors)
    for name in tensors:
        if ".attn.query." in name:
            parts = [name.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
            if all(part in tensors and tensors[part].shape == tensors[name].shape for part in parts):
                result[name.replace(".query.", ".qkv.")] = torch.cat([result.pop(part) for part in parts])
    return result


def _with_fitted_positions(tensors: Tensors, trunk: Any, offset: float) -> Tensors:
    """Do once what DINOv2 does on every pass: resample the position table to the input's grid of patches."""
    table, class_token = tensors.get("pos_embed"), tensors.get("cls_token")
    if not _is_square_table(table) or not hasattr(trunk, "no_embed_class"):
        return tensors
    side = trunk.patch_embed.grid_size[0]
    if "reg_token" in tensors:  # the releases with registers antialias, and have no offset
        table = _resampled(table, side, "bicubic", antialias=True)
    else:
        table = _resampled(table, side, "bicubic", offset=offset)
    if trunk.no_embed_class and class_token is not None and class_token.shape == table[:, :1].shape:
        return tensors | {"pos_embed": table[:, 1:], "cls_token": class_token + table[:, :1]}
    return tensors | {"pos_embed": table}


def _conch_positions(table: Tensor, side: int, layout: str) -> Tensor:
    if layout == "conch":
        return _resampled(table, side, "bilinear")
    # Version 1.5 keeps a 14 x 14 table and enlarges it on every pass, which timm's own resampling does not match.
    return _resampled(_resampled(table, 14, "bilinear"), side, "bicubic", offset=0.1)


def _is_square_table(table: Tensor | None) -> TypeGuard[Tensor]:
    """Tell whether this is (1, 1 + side * side, width): the class token's position, then the patches'."""
    if table is None or table.ndim != 3 or len(table) != 1 or table.shape[1] < 2:
        return False
    return math.isqrt(table.shape[1] - 1) ** 2 == table.shape[1] - 1


def _resampled(table: Tensor, side: int, mode: str, *, offset: float = 0, antialias: bool = False) -> Tensor:
    stored = math.isqrt(table.shape[1] - 1)
    if stored == side:
        return table
    grid = table[:, 1:].unflatten(1, (stored, stored)).permute(0, 3, 1, 2)
    if offset:
        grid = functional.interpolate(grid, scale_factor=(side + offset) / stored, mode=mode)
    else:
        grid = functional.interpolate(grid, size=side, mode=mode, antialias=antialias)
    return torch.cat([table[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)


def _current_swin(tensors: Tensors) -> Tensors:
    """timm 0.5 merged patches at the end of a stage, and stored tables that timm now computes."""
    shift = int(any(name.startswith("layers.0.downsample.") for name in tensors))
    return {
        re.sub(r"^layers\.(\d)(?=\.downsample\.)", lambda stage: f"layers.{int(stage[1]) + shift}", name): tensor
        for name, tensor in tensors.items()
        if not name.endswith(("attn_mask", "relative_position_index"))
    }


def _upgraded_by_timm(tensors: Tensors, entry: Entry, trunk: Any) -> Tensors:
    """Many of timm's own files keep older names, which each family's module knows how to bring up to date."""
    module = sys.modules[timm.model_entrypoint(entry.architecture.timm).__module__]
    expected = trunk.state_dict().keys()
    tensors = _without_head(tensors, entry, expected)
    if tensors.keys() == expected or not hasattr(module, "checkpoint_filter_fn"):
        return tensors
    try:
        return _without_head(module.checkpoint_filter_fn(dict(tensors), trunk), entry, expected)
    except (KeyError, AttributeError, IndexError, ValueError, RuntimeError, AssertionError):
        return tensors  # another model's file, whose names say more than this error would


def _without_head(tensors: Tensors, entry: Entry, expected: Collection[str]) -> Tensors:
    """timm names only a classifier's last layer, and `num_classes=0` takes away others in the same head too."""
    heads = tuple(prefix.partition(".")[0] + "." for prefix in entry.keys.drop)
    return {name: tensor for name, tensor in tensors.items() if name in expected or not name.startswith(heads)}


def _differences(tensors: Tensors, expected: dict[str, torch.Tensor]) -> list[str]:
    faults = {
        "missing": [name for name in expected if name not in tensors],
        "unexpected": [name for name in tensors if name not in expected],
        "of the wrong shape": [
            f"{name} is {tuple(tensors[name].shape)} and not {tuple(wanted.shape)}"
            for name, wanted in expected.items()
            if name in tensors and tensors[name].shape != wanted.shape
        ],
        "not floating point": [
            name
            for name, wanted in expected.items()
            if name in tensors and wanted.is_floating_point() and not tensors[name].is_floating_point()
        ],
    }
    return [f"{len(names)} {fault} ({_first_few(names)})" for fault, names in faults.items() if names]


def _first_few(names: list[str]) -> str:
    return ", ".join(name.removeprefix("trunk.") for name in names[:3]) + (", …" if len(names) > 3 else "")
