"""Where the encoders run, and how many slides are read at once."""

from __future__ import annotations

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from validator.errors import InputError
from validator.runtime.resources import cpu_count, memory_bytes

if TYPE_CHECKING:
    import torch

# One reader process, its batches on the way to the encoder, and the activations of one CPU batch.
WORKER_BYTES = 600 << 20
_RUNTIME_BYTES = 1 << 30
_DRIVER = Path("/dev/nvidiactl")
_HOST_DRIVER = Path("/sys/module/nvidia")
_LEAST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
_FOR_CUDA_12 = 'a build of torch for CUDA 12, which "make image CUDA=12" puts in the image'


def default_workers(weights_bytes: int = 0) -> int:
    """Return one worker a core, or as many as fit in the memory that torch and the weights leave."""
    return max(1, min(cpu_count(), (memory_bytes() - _RUNTIME_BYTES - weights_bytes) // WORKER_BYTES))


def choose_device(name: str) -> tuple[list[torch.device], str]:
    """Return the devices that `--device` stands for, and a sentence for the operator on what was found."""
    source, name = f"--device {name}", name.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,3})?", name, re.ASCII):
        raise InputError(source, "This is not a device.", "Write auto, cpu, cuda or cuda:N.")
    import torch

    if name == "cpu":
        return [torch.device("cpu")], "Using the CPU."
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        indices = [int(name.removeprefix("cuda:"))] if ":" in name and count else list(range(count))
        if indices and indices[-1] >= count:
            raise InputError(source, f"The visible GPUs are numbered 0 to {count - 1}.", "Choose one, or write cuda.")
        faults = {index: fault for index in indices if (fault := _why_unusable(torch.device("cuda", index)))}
    devices = [torch.device("cuda", index) for index in indices if index not in faults]
    if devices and not faults:
        return devices, f"Using {describe(devices)}."
    if faults:
        cause, fix = (" ".join(dict.fromkeys(sentences)) for sentences in zip(*faults.values(), strict=True))
    else:
        cause, fix = _why_no_gpu(" ".join(str(complaint.message) for complaint in complaints))
    if name != "auto":
        raise InputError(source, cause, f"{fix} Or use --device {'auto' if devices else 'cpu'}.".strip())
    using = describe(devices) if devices else "the CPU, which is much slower"
    return devices or [torch.device("cpu")], f"{cause} Using {using}. {fix}".strip()


def first_device(name: str) -> str:
    """Return where work runs that takes one device."""
    return str(choose_device(name)[0][0])


def describe(devices: Sequence[torch.device]) -> str:
    """Return, for the report, such as "CPU" or "2 × NVIDIA H100"."""
    import torch

    names = Counter(torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU" for device in devices)
    return ", ".join(name if count == 1 else f"{count} × {name}" for name, count in names.items())


def _why_unusable(device: torch.device) -> tuple[str, str] | None:
    """torch counts a GPU as available although it has no kernels for it, or another program has taken all of it."""
    import torch

    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        gpu, complaint = f"GPU {device.index} ({describe([device])})", str(error).partition("\n")[0].rstrip(".")
        if "no kernel image" in complaint:
            cause = f"This build of torch, for CUDA {torch.version.cuda}, does not support {gpu}."
            return cause, f"A GPU older than Turing, such as the V100, needs {_FOR_CUDA_12}."
        return f"{gpu} cannot be used: {complaint}.", "See with nvidia-smi what else is using it."
    return None


def _why_no_gpu(complaint: str) -> tuple[str, str]:
    import torch

    if torch.version.cuda is None:
        return "This build of torch cannot use a GPU.", "If there is one, install a CUDA build."
    if "too old" in complaint or "insufficient" in complaint:
        cause, major = f"The NVIDIA driver is too old for CUDA {torch.version.cuda}.", torch.version.cuda.split(".")[0]
        wanted = f" to {_LEAST_DRIVER[major]} or later" if major in _LEAST_DRIVER else ""
        return cause, f"Update the host's driver{wanted}" + ("." if major == "12" else f", or use {_FOR_CUDA_12}.")
    if complaint:
        return f"CUDA did not start: {complaint.splitlines()[0].split(' (Triggered')[0]}.", "Check nvidia-smi."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in {"", "-1"}:
        return "CUDA_VISIBLE_DEVICES hides every GPU.", "Unset it to use one."
    if "VALIDATOR_IMAGE" in os.environ and not _DRIVER.exists():
        if _HOST_DRIVER.exists():
            return "The host has an NVIDIA driver, but the container was given no GPU.", "Add --gpus all to docker run."
        return "The container sees no GPU.", "If the host has one, add --gpus all to docker run."
    return "No GPU was found.", ""
