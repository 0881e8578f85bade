"""Lining up the same measurement across reports."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import Field

from validator.profile import METRICS, Criterion
from validator.results import Results
from validator.results.verdict import Measurement, Outcome
from validator.yamlfile import Strict

Key = tuple[str, tuple[str, ...], str | None]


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


def encoder_name(results: Results) -> str:
    if results.encoder:
        return results.encoder.name
    if features := results.imported_features:
        return features.encoder_name or f"Unnamed features of width {features.width}"
    return results.study.product or "Scores from a closed product"


def cases_of(results: Results) -> set[str]:
    return {item.case for item in results.figures.cases} | {item.case for item in results.exclusions if item.scanner}


def successor(before: Results, after: Results) -> dict[str, str]:
    """Map the one candidate of a run to that of the next, where its serial number shows one device under two names."""
    was, now = ([name for name in results.scanners if name != results.reference] for results in (before, after))
    alike = before.reference == after.reference and len(was) == len(now) == 1
    return {was[0]: now[0]} if alike and _serials(before, was[0]) & _serials(after, now[0]) else {}


def _serials(results: Results, scanner: str) -> set[str]:
    equipment = results.equipment.get(scanner)
    stated = [equipment.declared.get("serial"), *equipment.from_files.get("serial", ())] if equipment else []
    return {serial.upper() for serial in stated if serial}


def line_up(reports: Sequence[Results]) -> tuple[Row, ...]:
    """Return a row for each measurement that any report has, in the order of the metrics' catalogue."""
    names = _latest_names(reports)
    measured = [
        {_key(item.metric, item.scanners, item.task, renamed): item for item in results.measurements}
        for results, renamed in zip(reports, names, strict=True)
    ]
    judged = [
        {_key(item.metric, item.scanners, item.task, renamed): item.outcome for item in results.criteria}
        for results, renamed in zip(reports, names, strict=True)
    ]
    order = {metric: index for index, metric in enumerate(METRICS)}
    keys = sorted(dict.fromkeys(key for found in measured for key in found), key=lambda key: order.get(key[0], 0))
    return tuple(
        Row(
            metric=key[0],
            scanners=key[1],
            task=key[2],
            values=tuple(found.get(key) for found in measured),
            outcomes=tuple(found.get(key) for found in judged),
            limits=tuple(
                results.profile.criteria.get(key[0]) if key in found else None
                for results, found in zip(reports, judged, strict=True)
            ),
        )
        for key in keys
    )


def _latest_names(reports: Sequence[Results]) -> list[dict[str, str]]:
    """Return each report's scanners by their series. A name that passed to another device starts another series."""
    names: list[dict[str, str]] = [{}]
    for before, after in reversed(list(pairwise(reports))):
        names.insert(0, {was: names[0].get(now, now) for was, now in successor(before, after).items()})
    latest: dict[str, set[str]] = {}
    for results, renamed in reversed(list(zip(reports, names, strict=True))):
        for scanner in results.scanners:
            name, serials = renamed.get(scanner, scanner), _serials(results, scanner)
            if serials and not serials & latest.setdefault(name, serials):
                renamed[scanner] = f"{name} (serial {min(serials)})"
    return names


def _key(metric: str, scanners: tuple[str, ...], task: str | None, renamed: dict[str, str]) -> Key:
    return metric, tuple(renamed.get(name, name) for name in scanners), task
