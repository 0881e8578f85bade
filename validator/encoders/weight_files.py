"""What can be told of a weights file without torch."""

import json
import zipfile
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

from validator.errors import InputError
from validator.files import read_start

CONFIG = "config.json"
COPY_AGAIN = "Download or copy the file again, and compare its size with the original's."


def file_kind(path: Path) -> Literal["safetensors", "torch"]:
    """Return the format by content, since files get renamed. Refuse what a failed download leaves behind."""
    start = read_start(path, 64)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(path, "It is a Git LFS pointer, not the weights.", 'Run "git lfs pull" in its repository.')
    if start[8:9] == b"{":
        try:
            with safe_open(path, "numpy"):
                return "safetensors"
        except SafetensorError as error:
            raise InputError(path, f"It is truncated or damaged ({error}).", COPY_AGAIN) from None
    if start.startswith(b"PK") and not zipfile.is_zipfile(path):
        raise InputError(path, "It is truncated: the end of the archive is missing.", COPY_AGAIN)
    if start.startswith((b"PK", b"\x80")):
        return "torch"
    if start.lstrip().startswith(b"<"):
        raise InputError(
            path, "It is a web page, not the weights.", "Sign in to the site and download the file itself."
        )
    cause = "It is neither a safetensors file nor a PyTorch checkpoint." if start else "It is empty."
    raise InputError(path, cause, COPY_AGAIN)


def configured_norm_eps(weights: Path) -> float | None:
    """Return the LayerNorm epsilon of the `transformers` configuration beside the weights: no tensor holds it."""
    path = weights.with_name(CONFIG)
    if not path.is_file():
        return None
    try:
        eps = json.loads(path.read_bytes()).get("layer_norm_eps")
        if eps is None or 0 < eps < 1:
            return eps
    except (OSError, ValueError, AttributeError, TypeError):
        pass
    raise InputError(path, "It is not a readable model configuration.", COPY_AGAIN)
