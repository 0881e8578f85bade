"""A correction as a file of its report: safetensors for features and scores, and a Cube LUT for colours."""

import re
from collections.abc import Collection, Mapping
from itertools import count

import numpy as np
from safetensors.numpy import load, save

from validator.correction.fits import CLIP, FeatureMap, HeadRecalibrations, Recalibration
from validator.results.diagnosis import Method
from validator.slides.colour_table import ColourTable

FORMAT = "1"

Fit = FeatureMap | HeadRecalibrations | ColourTable


def file_name(parts: tuple[str | None, ...], taken: Collection[str]) -> str:
    """Return a name that is safe on any file system, including those that ignore case. The method comes first."""
    stem = "-".join(re.sub(r"[^a-z0-9_]+", "-", part.lower()).strip("-")[:40] or "scanner" for part in parts if part)
    suffix = "cube" if parts[0] == "colour_transform" else "safetensors"
    names = (f"correction-{stem}{f'-{number}' if number > 1 else ''}.{suffix}" for number in count(1))
    return next(name for name in names if name not in taken)


def file_bytes(fit: Fit, metadata: Mapping[str, str]) -> bytes:
    metadata = {"correction_format": FORMAT, **metadata}
    if isinstance(fit, ColourTable):
        return fit.to_cube(metadata)
    if isinstance(fit, FeatureMap):
        tensors = {"shift": fit.shift, "left": fit.left, "right": fit.right}
        formula = "x + shift + (x @ left) @ right"
    else:
        tensors = {name: np.array([getattr(head, name) for head in fit.heads]) for name in ("slope", "intercept")}
        formula = f"softmax(slope[head] * log(max(p, {CLIP:g})) + intercept[head])"
    arrays = {name: np.ascontiguousarray(values, np.float32) for name, values in tensors.items()}
    return save(arrays, {**metadata, "formula": formula})


def read_fit(method: Method, content: bytes) -> Fit:
    """`content` is known to be a file that a run wrote."""
    if method == "colour_transform":
        return ColourTable.from_cube(content)
    tensors = {name: values.astype(np.float64) for name, values in load(content).items()}
    if method == "logistic_recalibration":
        return HeadRecalibrations(tuple(map(Recalibration, tensors["slope"], tensors["intercept"])))
    return FeatureMap(**tensors)
