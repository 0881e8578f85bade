"""Where the heavy work runs, and where it is kept."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Machine:
    cache: Path
    device: str = "auto"  # as `--device` was typed
    workers: int | None = None  # None leaves the number to each stage
    scheduler: str | None = None  # the address of a Dask cluster
    dry_run: bool = False  # checking the scans leaves the cache alone

    @property
    def own_device(self) -> str:
        """With a cluster, `device` names the workers' GPUs, which this machine may lack."""
        if self.scheduler and self.device.strip().lower() != "cpu":
            return "auto"
        return self.device
