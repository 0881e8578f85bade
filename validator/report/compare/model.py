"""Lining up the same measurement across reports."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field

from validator.profile import METRICS, Criterion
from validator.results import Results
from validator.results.verdict import Measurement, Outcome
from validator.wording import listed
from validator.yamlfile import Strict

Key = tuple[str, tuple[str, ...], str | None]
Measured = TypeVar("Measured", bound=Measurement)

USE_QC = 'To follow a scanner over time, use "validator qc".'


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
    corrected: tuple[str, ...] = Field((), description="Each scanner that it judged with a correction, and the hash.")


class Row(Strict):
    """One measurement in each of several reports, null where a report lacks it."""

    metric: str
    scanners: tuple[str, ...]
    task: str | None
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


class Comparison(Strict):
    format: Literal[2] = 2
    path: Path = Field(description="The HTML page.")
    reports: tuple[ComparedReport, ...]
    encoder_comparisons: tuple[EncoderComparison, ...]

    @property
    def left_out(self) -> str:
        """A sentence on the reports that are in no table, if there are any."""
        compared = {report_id for study in self.encoder_comparisons for report_id in study.report_ids}
        others = [report.report_id for report in self.reports if report.report_id not in compared]
        if not others:
            return ""
        return f"Not compared: {listed(others)}. Only each encoder's latest report on the same study is. {USE_QC}"


def encoder_name(results: Results) -> str:
    if results.encoder:
        return results.encoder.name
    if features := results.imported_features:
        return features.encoder_name or f"Unnamed features of width {features.width}"
    return results.study.product or "Scores from a closed product"


def line_up(reports: Sequence[Results]) -> tuple[Row, ...]:
    """Return a row for each measurement that any report has, in the order of the metrics' catalogue."""
    measured = [_by_key(results.measurements) for results in reports]
    judged = [_by_key(results.criteria) for results in reports]
    order = {metric: index for index, metric in enumerate(METRICS)}
    rows = []
    for key in sorted(dict.fromkeys(chain(*measured)), key=lambda key: order.get(key[0], 0)):
        metric, scanners, task = key
        limits = [
            results.profile.criteria_of(task).get(metric) if key in own else None
            for results, own in zip(reports, judged, strict=True)
        ]
        values = [own.get(key) for own in measured]
        outcomes = [own[key].outcome if key in own else None for own in judged]
        rows.append(Row(metric=metric, scanners=scanners, task=task, values=values, outcomes=outcomes, limits=limits))
    return tuple(rows)


def _by_key(items: Sequence[Measured]) -> dict[Key, Measured]:
    return {(item.metric, item.scanners, item.task): item for item in items if not item.group}
