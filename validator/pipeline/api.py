"""`validator run` for Python programs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from validator.pipeline.issuing import Report
from validator.pipeline.settings import RunSettings
from validator.pipeline.stages import run


def run_study(
    profile: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    encoders: str | Sequence[str] = (),
    weights: str | Path | None = None,
    reference: str | None = None,
    corrections: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    key: str | Path | None = None,
    timestamp_url: str | None = None,
    paper: Literal["a4", "letter"] = "a4",
) -> list[Report]:
    """Run a study and return its sealed reports, one for each encoder. The arguments are the command's flags.

    A failed criterion is a result, in `report.results.verdict`. Bad input raises `InputError`.
    """
    return run(
        RunSettings(
            profile=profile,
            data=Path(data),
            out=Path(out),
            encoders=(encoders,) if isinstance(encoders, str) else tuple(encoders),
            weights=Path(weights) if weights else None,
            reference=reference,
            corrections=corrections,
            device=device,
            workers=workers,
            scheduler=scheduler,
            seed=seed,
            key=str(key) if key else None,
            timestamp_url=timestamp_url,
            paper=paper,
        )
    )
