"""Corrections as safetensors files. They hold sums over patients, and no id."""

import re
from collections.abc import Collection
from itertools import count

import numpy as np
from safetensors.numpy import save

from validator.correction.trial import Trial

FORMAT = "1"


def file_name(parts: tuple[str | None, ...], taken: Collection[str]) -> str:
    """Return a name that is safe on any file system, including those that ignore case."""
    stem = "-".join(re.sub(r"[^a-z0-9_]+", "-", part.lower()).strip("-")[:40] or "scanner" for part in parts if part)
    names = (f"correction-{stem}{f'-{number}' if number > 1 else ''}.safetensors" for number in count(1))
    return next(name for name in names if name not in taken)


def file_bytes(trial: Trial, metadata: dict[str, str]) -> bytes:
    tensors = {name: np.ascontiguousarray(values, np.float32) for name, values in trial.tensors.items()}
    return save(tensors, {"correction_format": FORMAT, **metadata, **trial.metadata})
