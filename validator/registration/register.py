"""Registering a study's scans. It does not depend on the encoder, so it is done once."""

import contextlib
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from validator.errors import ScanError, ValidatorError
from validator.profile import Profile, Tiling
from validator.registration.tiles import Cut, CutJob, Placement, cut_case
from validator.registration.transform import Image
from validator.runtime.devices import default_workers
from validator.runtime.files import sha256_json, written_whole
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT, Progress
from validator.runtime.subprocesses import TIMEOUT_S, run_isolated
from validator.runtime.watch import refuse_if_lost
from validator.slides import READER_VERSION, Survey
from validator.study import Scan

VERSION = 2
"""Changes whenever the same slides and settings would give other tiles or figures."""

Pair = tuple[str, str]
CaseScans = dict[str, Scan]  # by scanner


Arrays = dict[str, NDArray]
_DAMAGED = (OSError, ValueError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Store:
    """The cache of registered tiles and of what was computed from them. A file that is damaged is made again."""

    cache: Path

    def path(self, *key: object) -> Path:
        return self.cache / "registration" / f"{sha256_json([VERSION, *key])}.npz"

    def arrays(self, compute: Callable[[], Arrays], *key: object) -> Arrays:
        path = self.path(*key)
        with contextlib.suppress(*_DAMAGED), path.open("rb") as file, np.load(file) as saved:
            return dict(saved)
        arrays = compute()
        with written_whole(path) as scratch, scratch.open("wb") as archive:
            np.savez(archive, allow_pickle=False, **arrays)
        return arrays


@dataclass(frozen=True)
class Budget:
    cases: int
    tiles_per_case: int
    experiment_tiles: int
    map_cases: int
    map_tiles: int

    @classmethod
    def for_study(cls, cases: int, tiles: int, max_tiles: int) -> "Budget":
        """`tiles` is what the study has on one scanner."""
        sample = min(max(tiles // 40, 64), max_tiles)
        return cls(
            cases=min(cases, max_tiles),
            tiles_per_case=max(sample // max(cases, 1), 1),
            experiment_tiles=min(max(tiles // 400, 16), 64),
            map_cases=3 if tiles > 10_000 else 2,
            map_tiles=min(max(tiles // 1000, 9), 128),
        )


@dataclass(frozen=True)
class RegisteredCase:
    index: int  # among the enrolled cases
    scans: CaseScans
    surveys: dict[str, Survey]
    cut: Cut
    archive: Path

    def placement(self, scanner: str) -> Placement:
        return self.cut.placements[list(self.scans).index(scanner)]

    def has(self, scanners: Sequence[str]) -> bool:
        return all(scanner in self.scans for scanner in scanners)

    def failure(self, scanners: Sequence[str]) -> str | None:
        return next(filter(None, (self.placement(scanner).reason for scanner in scanners)), None)

    def aligned(self, scanners: Sequence[str]) -> bool:
        return self.has(scanners) and self.failure(scanners) is None

    def pixels(self, scanner: str, variant: str = "tile") -> Image:
        """Return (tiles, height, width, 3). A variant that was not needed is the plain tile."""
        name = variant if variant in self.placement(scanner).variants else "tile"
        with np.load(self.archive) as saved:
            return saved[f"{name}-{list(self.scans).index(scanner)}"]

    @property
    def key(self) -> tuple[str, list[str]]:
        return self.archive.name, [name if self.aligned([name]) else "" for name in self.scans]


@dataclass(frozen=True)
class Cutter:
    surveys: Mapping[Scan, Survey]
    digests: Mapping[Scan, str]
    tiling: Tiling
    machine: Machine
    seed: int

    @property
    def store(self) -> Store:
        return Store(self.machine.cache)

    @property
    def workers(self) -> int:
        return self.machine.workers or default_workers()

    def cut(
        self, cases: Mapping[int, CaseScans], tiles: int, progress: Progress = SILENT, *, picture: bool = False
    ) -> tuple[RegisteredCase, ...]:
        jobs = {index: self._job(tuple(scans.values()), tiles, picture) for index, scans in cases.items()}
        cuts = {index: cut for index, job in jobs.items() if (cut := _remembered(job))}
        pending = [index for index in jobs if index not in cuts]
        if pending:
            outcomes = run_isolated(
                cut_case,
                [jobs[index] for index in pending],
                workers=self.workers,
                source=lambda job: next(iter(job.surveys)).path,
                timeout_s=TIMEOUT_S * max(len(job.surveys) for job in jobs.values()),
            )
            with progress.stage("Registering", len(pending), "cases") as done:
                for position, outcome in outcomes:
                    job = jobs[pending[position]]
                    cuts[pending[position]] = _remember(job, outcome)
                    for scan in job.surveys:
                        refuse_if_lost(scan.path)
                    done(1)
        return tuple(
            RegisteredCase(
                index,
                scans,
                {name: self.surveys[scan] for name, scan in scans.items()},
                cuts[index],
                jobs[index].archive,
            )
            for index, scans in cases.items()
        )

    def _job(self, scans: tuple[Scan, ...], tiles: int, picture: bool) -> CutJob:
        surveys = {scan: self.surveys[scan] for scan in scans}
        slides = [(self.digests[scan], survey.description.mpp) for scan, survey in surveys.items()]
        tables = [(index, scan.colour.digest) for index, scan in enumerate(scans) if scan.colour]
        archive = self.store.path(READER_VERSION, self.tiling.model_dump(), slides, tiles, self.seed, picture, *tables)
        return CutJob(surveys, self.digests[scans[0]], tiles, self.seed, self.tiling.colour == "icc", picture, archive)


def _remembered(job: CutJob) -> Cut | None:
    with contextlib.suppress(OSError, ValueError):
        if zipfile.is_zipfile(job.archive):
            return Cut.model_validate_json(job.archive.with_suffix(".json").read_bytes())
    return None


def _remember(job: CutJob, outcome: Cut | ValidatorError) -> Cut:
    if isinstance(outcome, ValidatorError):
        reason = outcome.cause if isinstance(outcome, ScanError) else "The scans could not be read."
        return Cut(tiles=0, placements=(Placement(reason=reason, unread=True),) * len(job.surveys))
    if not any(placement.unread for placement in outcome.placements):
        with contextlib.suppress(OSError), written_whole(job.archive.with_suffix(".json")) as scratch:
            scratch.write_text(outcome.model_dump_json())
    return outcome


@dataclass(frozen=True)
class Registered:
    scanners: tuple[str, ...]
    cases: tuple[RegisteredCase, ...]
    budget: Budget
    cutter: Cutter


def register(
    surveys: Mapping[Scan, Survey],
    digests: Mapping[Scan, str],
    scanners: Sequence[str],
    slide_ids: Sequence[str],
    profile: Profile,
    machine: Machine,
    *,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Registered:
    """Align each case's scans to the first scanner that has it, and cut a sample of matching tiles.

    `digests` are of the slides' content. A pair that cannot be aligned is kept, with the reason.
    """
    scans = {(scan.scanner, scan.slide_id): scan for scan in surveys}
    present = ({name: scans[name, case] for name in scanners if (name, case) in scans} for case in slide_ids)
    cases = {index: found for index, found in enumerate(present) if len(found) > 1}
    firsts = {index: next(iter(found.values())) for index, found in cases.items()}
    tiles = sum(surveys[scan].n_tiles for scan in firsts.values())
    budget = Budget.for_study(len(cases), tiles, profile.registration.max_tiles)
    # Drawn and ordered by content, so that no figure depends on what the slides are called.
    drawn = sorted(cases, key=lambda index: sha256_json([seed, digests[firsts[index]]]))[: budget.cases]
    cutter = Cutter(surveys, digests, profile.tiling, machine, seed)
    cut = cutter.cut({index: cases[index] for index in drawn}, budget.tiles_per_case, progress)
    return Registered(tuple(scanners), cut, budget, cutter)
