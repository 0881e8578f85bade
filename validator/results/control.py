"""The types of `qc.json`: control slides visit by visit, routine scores week by week, and each scanner's status."""

import datetime
from typing import Annotated, Literal

from pydantic import Field

from validator.results.audit import Provenance
from validator.results.control_summary import Alarm, ControlSummary, Moment
from validator.results.model import ModelRecord
from validator.results.older.controls import OlderQcRecord
from validator.results.record import RegisterState, SealRecord
from validator.yamlfile import Strict

Status = Literal["out_of_control", "incomplete", "overdue", "baseline", "warning", "in_control", "routine_only"]
WORST_FIRST: tuple[Status, ...] = (
    "out_of_control",
    "incomplete",
    "overdue",
    "baseline",
    "warning",
    "in_control",
    "routine_only",
)
GOOD: tuple[Status, ...] = ("in_control", "warning")
Family = Literal["score", "call", "embedding", "pixels"]
RoutineStatus = Literal["steady", "drifted", "too_few"]


class Chart(Strict):
    """One measure over one period. Whatever is by control follows the order of the period's controls."""

    title: str
    unit: str
    family: Family
    allowance: float | None = Field(description="How far a visit's mean may move. With none it cannot be judged.")
    spread: float | None = Field(None, description="Of the validation's paired differences.")
    classes: tuple[str, ...] = Field((), description="Of a call, whose value is its place among them.")
    values: tuple[tuple[float | None, ...], ...] = Field(description="By visit, then by control.")
    validated: tuple[float | None, ...] = Field(description="Each control's result in the validation.")
    carried: tuple[float | None, ...] = Field(description="Targets that an earlier control record took from a visit.")
    coarse: tuple[float, ...] = Field(description="The step of a score that is rounded beyond the allowance, or 0.")


class Visit(Moment):
    early: bool = Field(False, description="So soon after the validation that it may join the targets.")
    missing: dict[str, str] = Field({}, description="Why a control has no result, by control.")
    doubts: tuple[str, ...] = Field((), description="What makes the visit a warning, whatever its charts show.")
    idle: tuple[str, ...] = Field((), description="The controls that could show no change, and so vouch for nothing.")

    @property
    def moment(self) -> Moment:
        return Moment(date=self.date, time=self.time)


class Period(Strict):
    """The visits that are judged against one validation, or against none."""

    validation: str | None = Field(description="The report's id.")
    began: Moment = Field(description="Its first visit, even if that has since left the data.")
    controls: tuple[str, ...] = Field(description="Pseudonyms.")
    anchored: tuple[str, ...] = Field(description="The controls whose target is the validation's own result or scan.")
    first_scans: dict[str, str] = Field({}, description="By control, the hash of the scan that is its target.")
    visits: tuple[Visit, ...] = Field(min_length=1)
    charts: dict[str, Chart]


class ChartEvent(Strict):
    date: datetime.date
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.date}, {self.kind}: {self.text}"


class VisitStatus(Moment):
    status: Status
    rules: tuple[str, ...]


class Closing(Strict):
    record_id: str
    visit: Moment
    signer: str
    signed: datetime.date
    comment: str


class KnownAlarm(Alarm):
    """An alarm of this record or of an earlier one."""

    record_id: str
    closed: Closing | None = None


class Clearance(Strict):
    """What `validator status` says of the scanner with this record."""

    status: str
    reason: str


class ControlSeries(Strict):
    """One scanner."""

    status: Status
    visits: tuple[VisitStatus, ...]
    periods: tuple[Period, ...]
    summary: ControlSummary
    alarms: tuple[KnownAlarm, ...] = ()
    due: datetime.date | None = Field(description="The last day for the next visit.")
    drifted: datetime.date | None = Field(None, description="Of a routine drift that no visit in control has followed.")
    clearance: Clearance
    events: tuple[ChartEvent, ...] = ()

    @property
    def open_alarms(self) -> list[KnownAlarm]:
        return [alarm for alarm in self.alarms if not alarm.closed]

    @property
    def outcome(self) -> Status | Literal["alarm_open"]:
        """What an approver decides on. Accepting a scanner with an open alarm needs a comment on the cause."""
        return "alarm_open" if self.open_alarms and self.status in GOOD else self.status


class Weekly(Strict):
    """One scanner on one routine chart, by week."""

    patients: tuple[int, ...]
    means: tuple[float | None, ...]


class RoutineChart(Strict):
    task: str
    title: str
    variance: float = Field(description="Between the baseline's patients.")
    scanners: dict[str, Weekly]


class Signal(Strict):
    week: int = Field(description="Its place among the weeks.")
    chart: int
    against: Literal["own_past", "peers"]
    rising: bool


class RoutineSeries(Strict):
    status: RoutineStatus
    signals: tuple[Signal, ...] = ()


class RoutineScores(Strict):
    """Counts and means alone, so that it names nobody."""

    weeks: tuple[datetime.date, ...] = Field(description="The Monday of each week that has a score.")
    last_days: dict[str, tuple[datetime.date | None, ...]] = Field(description="By scanner, then by week.")
    restarts: dict[str, datetime.date] = Field({}, description="The day after which a scanner's baseline starts anew.")
    compared: bool = Field(description="The scanners serve the same patients.")
    charts: tuple[RoutineChart, ...]


class Routine(RoutineScores):
    scanners: dict[str, RoutineSeries]

    def drifted(self, scanner: str) -> datetime.date | None:
        """Return the last day of the scores that last signalled."""
        signals = self.scanners[scanner].signals if scanner in self.scanners else ()
        return self.last_days[scanner][signals[-1].week] if signals else None


class QcRecord(Strict):
    format: Literal[2] = 2
    rules: int = Field(description="The version of the control rules.")
    report_id: str
    created: datetime.datetime
    day: datetime.date = Field(description="On which it was judged, by the laboratory's clock.")
    verdict: Status = Field(description="The worst of the scanners' statuses.")
    site: str | None = None
    operator: str | None = None
    generated: bool = False
    input: Literal["slides", "features", "scores"]
    model_record: ModelRecord
    precision: str | None = Field(None, description="The encoder's, for every visit.")
    scanners: dict[str, ControlSeries] = Field(min_length=1)
    routine: Routine | None = None
    notes: tuple[str, ...] = ()
    in_register: RegisterState
    seal: SealRecord
    provenance: Provenance

    def to_json(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


AnyQcRecord = Annotated[QcRecord | OlderQcRecord, Field(discriminator="format")]
