"""What a run ran on."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from validator.results.audit import InputHash, Provenance
from validator.runtime.resources import cpu_count, memory_bytes
from validator.version import __version__

_LIBRARIES = {
    "h5py",
    "numpy",
    "onnxruntime",
    "opencv-python-headless",
    "openslide-bin",
    "openslide-python",
    "pillow",
    "pyhanko",
    "scipy",
    "simplejpeg",
    "tifffile",
    "timm",
    "torch",
    "weasyprint",
}


class Logbook:
    """Collects the time and work of a run's stages."""

    def __init__(self) -> None:
        self.timings_s: dict[str, float] = {}
        self.work: dict[str, int] = {}
        self.device = "cpu"

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.timings_s[stage] = round(time.monotonic() - started, 2)

    def provenance(self, seed: int, profile_sha256: str, inputs: tuple[InputHash, ...]) -> Provenance:
        last_to_first = reversed(list(metadata.distributions()))  # of two copies, the first on the path is imported
        installed = {package.name.lower(): package for package in last_to_first}
        return Provenance(
            version=__version__,
            image=os.environ.get("VALIDATOR_IMAGE"),
            python=platform.python_version(),
            platform=platform.platform(),
            hardware=f"{_processor()}, {cpu_count()} cores, {memory_bytes() / 2**30:.0f} GiB",
            device=self.device,
            seed=seed,
            libraries={name: installed[name].version for name in sorted(_LIBRARIES & installed.keys())},
            profile_sha256=profile_sha256,
            inputs=inputs,
            timings_s=dict(self.timings_s),
            work=dict(self.work),
        )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
