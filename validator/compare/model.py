"""What a comparison finds. This is also the form of its JSON."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from validator.profile import Criterion
from validator.results.verdict import Measurement, Outcome
from validator.yamlfile import Strict


class ComparedReport(Strict):
    report_id: str
    created: datetime
    encoder: str
    profile: str
    verdict: Outcome
    approved: bool
    signer: str
    fingerprint: str
    trusted: bool | None = Field(description="Null where no certificate was given to check the signer against.")
    generated: bool


class Subject(Strict):
    """What a measurement is of."""

    metric: str
    scanners: tuple[str, ...]
    task: str | None


class Row(Subject):
    """One measurement in each of several reports, null where a report lacks it."""

    values: tuple[Measurement | None, ...]
    outcomes: tuple[Outcome | None, ...] = Field(description="Null where it was not judged.")
    limits: tuple[Criterion | None, ...]


class Collapse(Strict):
    encoder: str
    explanation: str


class Verdicts(Strict):
    """One judged pair in each of several reports."""

    scanners: tuple[str, str]
    verdicts: tuple[Outcome | None, ...]


class EncoderComparison(Strict):
    """Several encoders on the same cases and scans. Whatever is by encoder follows the order of `report_ids`."""

    report_ids: tuple[str, ...]
    encoders: tuple[str, ...]
    pairs: tuple[Verdicts, ...]
    unmet: tuple[tuple[str, ...], ...] = Field(description="By encoder, the reason of each unmet precondition.")
    rows: tuple[Row, ...]
    collapses: tuple[Collapse, ...]
    differences: tuple[str, ...] = Field(description="What differs between the runs besides the encoder.")


class Drift(Subject):
    """A change beyond sampling error."""

    since: str = Field(description="The report compared with: the previous one or the first.")
    before: float
    after: float
    z: float = Field(description="The change in standard errors.")
    direction: Literal["better", "worse", "neutral"]


class Step(Strict):
    """One run, against those before it."""

    report_id: str
    tested: int = Field(description="Comparisons among which the false-alarm rate is divided.")
    drifts: tuple[Drift, ...]
    changes: tuple[str, ...] = Field(description="What else differs from the previous run.")


class Timeline(Strict):
    report_ids: tuple[str, ...] = Field(description="Oldest first.")
    rows: tuple[Row, ...]
    steps: tuple[Step, ...]


class Comparison(Strict):
    format: Literal[1] = 1
    path: Path = Field(description="The HTML page.")
    reports: tuple[ComparedReport, ...]
    encoder_comparisons: tuple[EncoderComparison, ...]
    timelines: tuple[Timeline, ...]
    false_alarm_rate: float = Field(description="At most this share of unchanged runs should have any drift flagged.")
