"""A study as it was received: which scans there are, which are missing, and what is known of each case."""

import datetime
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import gcd
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError, field_serializer, field_validator

from validator.errors import InputError, Problem
from validator.profile import Task
from validator.results.site import Exclusion
from validator.results.verdict import Flag
from validator.runtime.watch import watch
from validator.slides.formats import slide_files
from validator.study.config import StudyConfig
from validator.yamlfile import Strict

if TYPE_CHECKING:
    from validator.slides.colour_table import ColourTable

CARRIED_FILE = "extraction.json"

FileKind = Literal["slides", "features"]
Kind = Literal["slides", "features", "scores"]
Labels = dict[str, dict[str, int]]  # by task and slide id: an index into the task's classes, or LEFT_OUT

Moment = tuple[datetime.date, datetime.time | None]

LEFT_OUT = -2


class Carried(Strict):
    """What `extract` learned from the slides, kept beside their features. Cases are slide ids."""

    format: Literal[1] = 1
    flags: tuple[Flag, ...] = ()
    refusals: tuple[Exclusion, ...] = ()
    numerical_floor: float | None = None

    @field_validator("refusals", mode="before")
    @classmethod
    def _from_stored(cls, rows: Any) -> Any:
        return [{"case" if key == "slide_id" else key: value for key, value in dict(row).items()} for row in rows]

    @field_serializer("refusals")
    def _as_stored(self, refusals: tuple[Exclusion, ...]) -> list[dict[str, str | None]]:
        return [{"slide_id": one.case, "scanner": one.scanner, "reason": one.reason} for one in refusals]

    @property
    def reasons(self) -> dict[tuple[str | None, str], str]:
        return {(refusal.scanner, refusal.case): refusal.reason for refusal in self.refusals}


def read_carried(path: Path) -> Carried:
    watch(path)
    try:
        return Carried.model_validate_json(path.read_bytes())
    except (ValidationError, TypeError):
        raise InputError(path, "It is damaged, or from a later release.", 'Run "validator extract" again.') from None


@dataclass(frozen=True)
class Scan:
    """One slide or feature file. Of a DICOM series, `path` is one of its files."""

    slide_id: str
    scanner: str | None  # None in the training cohort
    path: Path
    mpp: float | None = None  # stated by the laboratory, over what the file says
    colour: "ColourTable | None" = field(default=None, compare=False, repr=False)  # a correction of its tiles
    date: datetime.date | None = None  # of the visit, where a slide is scanned again and again


@dataclass(frozen=True)
class ScoreTable:
    calls_only: bool
    probabilities: dict[tuple[str, str], tuple[float, ...]]  # by (scanner, slide id); one-hot for calls
    set_aside: dict[tuple[str, str], tuple[float, ...]] = field(default_factory=dict)  # of the declared exclusions
    with_calls: bool = False  # each score came with the product's own call, which bears out the threshold
    partly_scored: bool = False  # only calls are compared, although some scanners gave scores


@dataclass(frozen=True, eq=False)
class RoutineScores:
    """One task's past scores on the reference scanner, with one slide for each patient."""

    task: Task  # its threshold is on the scale of 0 to 1
    slide_ids: tuple[str, ...]  # sorted
    patient_of: Mapping[str, str]  # for every slide of the table; one with no stated patient is its own
    outputs: NDArray[np.float64]  # (patients, classes)
    every_slide: dict[str, tuple[float, ...]]  # the outputs of a patient's other slides too
    scanner: str | None = None  # where the table names it
    calls_only: bool = False
    subgroups: dict[str, dict[str, str]] = field(default_factory=dict)  # for a draw: by column and slide id

    @property
    def several_slides(self) -> bool:
        return len(self.every_slide) > len(self.slide_ids)

    @property
    def patients(self) -> tuple[str, ...]:
        return tuple(self.patient_of[slide_id] for slide_id in self.slide_ids)


@dataclass(frozen=True)
class Selected:
    patient: str
    spare: bool
    stratum: str  # a spare replaces a case of its own stratum
    order: float | None = None
    notes: dict[str, str] = field(default_factory=dict, compare=False)  # its planned day, and any other columns


@dataclass(frozen=True)
class TrainingCohort:
    kind: FileKind
    scans: tuple[Scan, ...]
    patients: dict[str, str]
    labels: Labels
    identifiers: frozenset[str] = frozenset()  # in its table


@dataclass(frozen=True)
class Study:
    root: Path
    kind: Kind
    config: StudyConfig
    scanners: tuple[str, ...]  # the reference first, then alphabetical
    reference: str | None
    repeats: dict[str, str]  # each rescan, and the scanner that it repeats
    slide_ids: tuple[str, ...]  # every enrolled case, sorted
    patients: dict[str, str]  # by slide id; a slide with no stated patient is its own
    scans: tuple[Scan, ...]  # without the declared exclusions
    exclusions: tuple[Exclusion, ...]  # known before a file is opened; their cases are slide ids
    tasks: dict[str, Task]  # thresholds are on the scale of 0 to 1
    labels: Labels  # every task has an entry; unlabelled slides have none in it
    scores: dict[str, ScoreTable] = field(default_factory=dict)  # without the exclusions
    training: TrainingCohort | None = None
    tables: dict[str, Path] = field(default_factory=dict)  # each small file that was read, by its role
    warnings: tuple[Problem, ...] = ()
    received_files: tuple[Path, ...] = ()  # of the declared exclusions too
    carried: Carried = field(default_factory=Carried)  # where the folder is one that `extract` wrote
    set_aside: tuple[Scan, ...] = ()  # of the declared exclusions: scored for the verdict, and used for nothing else
    routine: dict[str, RoutineScores] = field(default_factory=dict)  # by task
    selection: dict[str, Selected] = field(default_factory=dict)  # by slide id, in the order of scanning
    scanned: frozenset[tuple[str, str]] = frozenset()  # each (scanner, slide id) with a file or a row, usable or not
    dates: dict[tuple[str, str], Moment] = field(default_factory=dict)  # by (scanner, slide id), as a table states them
    columns: dict[str, dict[str, str]] = field(
        default_factory=dict
    )  # what else the tables say of each slide, by column

    identifiers: frozenset[str] = field(default=frozenset(), repr=False)  # in any row of any table

    @property
    def own_scores(self) -> bool:
        """The predictions are a product's own, so no head is run."""
        return "scores" in (self.kind, *self.config.input)

    @property
    def scores_beside(self) -> bool:
        return self.own_scores and self.kind != "scores"

    @property
    def stand_in_encoder(self) -> bool:
        """The scans are embedded by something that did not make the scores."""
        return self.scores_beside and not self.config.product_uses_encoder

    @property
    def selected_so_far(self) -> list[str]:
        """The selected cases up to the last case or spare that is there."""
        there = {slide_id for _, slide_id in self.scanned}
        reached = max((place for place, slide_id in enumerate(self.selection, 1) if slide_id in there), default=0)
        return [slide_id for slide_id, one in list(self.selection.items())[:reached] if not one.spare]

    @property
    def passed_over(self) -> list[str]:
        """Those of them that are absent, and not excluded."""
        enrolled = set(self.slide_ids)
        return [slide_id for slide_id in self.selected_so_far if slide_id not in enrolled]

    @property
    def gaps_in_order(self) -> int:
        """The rows that were deleted from the selection, as far as its numbers show. They may go in steps of ten."""
        orders = [one.order for one in self.selection.values()]
        whole = sorted({int(order) for order in orders if order is not None and order.is_integer() and order > 0})
        if not whole or len(whole) < len(orders):
            return 0
        first_spare = min((one.order for one in self.selection.values() if one.spare and one.order), default=whole[-1])
        last_case = max(one.order or 0 for one in self.selection.values() if not one.spare)
        counted = [order for order in whole if order <= max(first_spare, last_case)]
        return counted[-1] // gcd(*whole) - len(counted)

    def without(self, cases: Collection[str]) -> "Study":
        """Return the study as if these cases had never been enrolled."""
        study, config = self.unmeasured(cases), self.config
        notes = {"exclusions": _omitting(config.exclusions, cases), "findings": _omitting(config.findings, cases)}
        return replace(
            study,
            config=config.model_copy(update=notes),
            slide_ids=tuple(slide_id for slide_id in self.slide_ids if slide_id not in cases),
            patients=_omitting(self.patients, cases),
            scans=tuple(scan for scan in self.scans if scan.slide_id not in cases),
            exclusions=tuple(one for one in self.exclusions if one.case not in cases),
            labels={name: _omitting(labels, cases) for name, labels in self.labels.items()},
            scores={
                name: replace(table, probabilities={k: v for k, v in table.probabilities.items() if k[1] not in cases})
                for name, table in study.scores.items()
            },
        )

    def unmeasured(self, cases: Collection[str]) -> "Study":
        """Return the study with these excluded cases no longer set aside, so that they have no data at all."""
        scores = {
            name: replace(table, set_aside={key: row for key, row in table.set_aside.items() if key[1] not in cases})
            for name, table in self.scores.items()
        }
        return replace(self, scores=scores, set_aside=tuple(s for s in self.set_aside if s.slide_id not in cases))


def watch_scans(scans: Iterable[Scan]) -> None:
    """Scans are opened many times, in several processes, and hashed in one of them."""
    for scan in scans:
        watch(scan.path, content=False)
        with suppress(InputError, OSError):  # it is excluded later, with the cause
            for file in slide_files(scan.path):
                watch(file, content=False)


def _omitting(by_case: dict[str, Any], cases: Collection[str]) -> dict[str, Any]:
    return {case: value for case, value in by_case.items() if case not in cases}
