"""A weights file to named tensors, with no code from the file ever run."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from validator.encoders.entry import Keys
from validator.encoders.hub import COPY_AGAIN, file_kind
from validator.errors import InputError

Tensors = dict[str, Tensor]
WRAPPERS = ("state_dict", "model", "model_state_dict")


def read_checkpoint(path: Path, keys: Keys) -> Tensors:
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
