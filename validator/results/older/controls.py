"""`qc.json` as release 1.1.0 wrote it."""

import datetime
from typing import Literal

from pydantic import Field

from validator.profile.model import QualityControl
from validator.results.audit import Provenance
from validator.results.control_summary import Alarm, ControlSummary, Moment
from validator.results.model import CLOSED, ModelRecord
from validator.results.record import SealRecord
from validator.yamlfile import Strict

Status = Literal["out_of_control", "incomplete", "baseline", "warning", "in_control"]
_UNNAMED_SCORES = "the scores of scores.csv"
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

    @property
    def outcome(self) -> Status:
        return self.status

    @property
    def summary(self) -> ControlSummary:
        """Its baseline was tied to no validation, so it speaks for nothing. An alarm at its last visit still counts."""
        last = self.visits[-1]
        latest = Moment(date=last.date)
        alarms = (Alarm(first=latest, last=latest, rules=last.rules),) if last.status == "out_of_control" else ()
        return ControlSummary(latest=latest, alarms=alarms)


class OlderQcRecord(Strict):
    format: Literal[1] = 1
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
    profile: str | None = None
    settings: QualityControl
    measures: dict[str, Measure]
    scanners: dict[str, ControlSeries] = Field(min_length=1)
    notes: tuple[str, ...] = ()
    seal: SealRecord
    provenance: Provenance

    @property
    def in_register(self) -> None:
        return None

    @property
    def model_record(self) -> ModelRecord:
        if self.input == "scores":
            return ModelRecord.of(CLOSED, product=None if self.model == _UNNAMED_SCORES else self.model)
        return ModelRecord.of({}, encoder=self.model.partition("; ")[0])

    def to_json(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"
