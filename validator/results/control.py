"""The types of `qc.json`: control slides visit by visit, and each visit's status."""

import datetime
from typing import Literal

from pydantic import Field

from validator.profile.model import QualityControl
from validator.results.audit import Provenance
from validator.results.model import ModelRecord
from validator.results.record import RegisterState, SealRecord
from validator.yamlfile import Strict

Status = Literal["out_of_control", "incomplete", "baseline", "warning", "in_control"]
WORST_FIRST: tuple[Status, ...] = ("out_of_control", "incomplete", "baseline", "warning", "in_control")
Family = Literal["score", "embedding", "pixels"]


class Measure(Strict):
    """What one chart shows."""

    title: str
    unit: str
    family: Family
    allowance: float | None = Field(None, description="How far a visit's mean may move, whatever the baseline.")


class Readings(Strict):
    """One measure over one period. Whatever is by control follows the order of the period's controls."""

    values: tuple[tuple[float | None, ...], ...] = Field(description="By visit, then by control.")
    steps: tuple[float, ...] = Field(description="The smallest change that each control's values can show.")
    saturated: tuple[bool, ...] = Field(description="Whether the control lies at the end of its scale.")


class Visit(Strict):
    date: datetime.date
    missing: dict[str, str] = Field({}, description="Why a control has no result, by control.")
    doubts: tuple[str, ...] = Field((), description="What makes the visit a warning, whatever its charts show.")


class Period(Strict):
    """A baseline, and the visits that are judged against it."""

    controls: tuple[str, ...] = Field(description="Pseudonyms.")
    visits: tuple[Visit, ...] = Field(min_length=1)
    readings: dict[str, Readings] = Field(description="By measure.")


class ChartEvent(Strict):
    date: datetime.date
    kind: str
    text: str
    declared: bool = Field(description="From study.yaml, and not from the files.")

    def __str__(self) -> str:
        return f"{self.date}, {self.kind}{'' if self.declared else ' (from the files)'}: {self.text}"


class VisitStatus(Strict):
    date: datetime.date
    status: Status
    rules: tuple[str, ...]


class ControlSeries(Strict):
    """One scanner."""

    status: Status
    visits: tuple[VisitStatus, ...]
    periods: tuple[Period, ...] = Field(min_length=1)
    events: tuple[ChartEvent, ...] = ()
    maintains: str | None = Field(None, description="The validation report that these checks keep in force.")


class QcRecord(Strict):
    format: Literal[1, 2] = 2
    rules: int = Field(description="The version of the control rules.")
    report_id: str
    created: datetime.datetime
    verdict: Status = Field(description="The worst of the scanners' latest visits.")
    site: str | None = None
    operator: str | None = None
    generated: bool = False
    input: Literal["slides", "features", "scores"]
    model: str = Field(description="The encoder and heads, or the product, in words.")
    model_sha256: str = Field(description="Over all that is known of the model and the tiling.")
    precision: str | None = Field(None, description="The encoder's, for every visit.")
    profile: str | None = None
    settings: QualityControl
    measures: dict[str, Measure]
    scanners: dict[str, ControlSeries] = Field(min_length=1)
    notes: tuple[str, ...] = ()
    model_record: ModelRecord | None = None
    in_register: RegisterState | None = None
    seal: SealRecord
    provenance: Provenance

    def to_json(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"
