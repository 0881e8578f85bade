"""What is known of a weight file before anything loads it: whether it could run code, and which files it reads."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from validator.errors import InputError

EXPORT = 'Export the head to ONNX, as examples/export_onnx.py does, and list that file under "weights" (docs/model.md).'

_PROGRAMS = {
    "constants.pkl": "a TorchScript program",
    "archive_format": "a torch.export program (.pt2)",
    "serialized_exported_program.json": "a torch.export program (.pt2)",
}
_STANDARD_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def files_of(path: Path) -> list[Path]:
    """Return the file, and those that hold the rest of its weights. Refuse one that is not safe to load."""
    if kind := _program(path):
        raise InputError(path, f"It is {kind}, which can run code, so it is not loaded.", EXPORT)
    return [path, *_onnx_data(path)] if is_onnx(path) else [path]


def _program(path: Path) -> str | None:
    names = ["archive_format"] if path.suffix.lower() == ".pt2" else []
    try:
        with zipfile.ZipFile(path) as archive:
            names += [name.rpartition("/")[2] for name in archive.namelist()]
    except (OSError, zipfile.BadZipFile):
        pass  # another format, or damage that its loader will name
    return next((_PROGRAMS[name] for name in names if name in _PROGRAMS), None)


def _onnx_data(path: Path) -> list[Path]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError):
        raise InputError(path, "It is damaged, or not an ONNX file.", "Copy it again, or export it again.") from None
    parts = list(_messages(model))
    functions = {(function.domain, function.name) for function in model.functions}
    for node in (part for part in parts if isinstance(part, onnx.NodeProto)):
        if node.domain not in _STANDARD_DOMAINS and (node.domain, node.op_type) not in functions:
            cause = f'It uses the custom operator "{node.domain}.{node.op_type}", and only standard ones are run.'
            raise InputError(path, cause, "Export it with ONNX's own operators, or use the model's scores.csv.")
    tensors = [part for part in parts if isinstance(part, onnx.TensorProto)]
    names = sorted({entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"})
    for name in names:
        if Path(name).is_absolute() or not (path.parent / name).resolve().is_relative_to(path.parent.resolve()):
            cause = f'It points to "{name}", which is outside its folder.'
            raise InputError(path, cause, "Export it again with its weights inside it (external_data=False).")
        if not (path.parent / name).is_file():
            raise InputError(path, f'Its weights are in "{name}", which is missing.', "Put that file beside it.")
    return [path.parent / name for name in names]


def _messages(message: Any) -> Iterator[Any]:
    """Yield every part of a model, since weights and operators can also lie in branches, loops and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(part)
