"""What goes into extraction, and what comes out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from validator.errors import ScanError
    from validator.features import Bag
    from validator.results.site import EncoderRecord
    from validator.slides import Survey


@dataclass(frozen=True)
class SlideJob:
    """A slide with no `scanner` is a training slide, whose blurred tiles are left out."""

    path: Path
    scanner: str | None
    mpp: float | None = None


@dataclass(frozen=True)
class Task:
    """A surveyed slide. `turn` is its place among its scanner's slides, which decides the device it starts on."""

    job: SlideJob
    survey: Survey
    turn: int
    reader_threads: int = 1


def tasks_for(jobs: Sequence[SlideJob], surveys: Sequence[Survey]) -> list[Task]:
    turns: Counter[str | None] = Counter()
    tasks = []
    for job, survey in zip(jobs, surveys, strict=True):
        tasks.append(Task(job, survey, turns[job.scanner]))
        turns[job.scanner] += 1
    return tasks


@dataclass(frozen=True)
class Extracted:
    """`bags` are by encoder slug; `sha256` is of the slide's content; `blurred_share` is of all its tissue tiles."""

    bags: dict[str, Bag]
    sha256: str
    blurred_share: float
    reused: bool


@dataclass(frozen=True)
class Extraction:
    """`outcomes` are in the order of the jobs. `encoders` and `floors` (cosine distances) are by slug."""

    outcomes: list[Extracted | ScanError]
    encoders: dict[str, EncoderRecord]
    floors: dict[str, float]
    device: str
