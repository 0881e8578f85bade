"""What a run is asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """One field for each flag of `validator run`."""

    profile: str | Path
    data: Path
    out: Path
    encoders: tuple[str, ...] = ()
    weights: Path | None = None
    reference: str | None = None
    corrections: bool = False
    device: str = "auto"
    workers: int | None = None
    scheduler: str | None = None
    seed: int = 0
    key: str | None = None
    timestamp_url: str | None = None
    paper: str = "a4"

    @property
    def cache(self) -> Path:
        return self.out / "cache"

    @property
    def private(self) -> Path:
        return self.out / "private"

    @property
    def own_device(self) -> str:
        """With a cluster, `device` names the workers' GPUs, which this machine may lack."""
        return "auto" if self.scheduler and self.device.strip().lower() != "cpu" else self.device
