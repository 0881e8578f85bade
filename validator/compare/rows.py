"""Lining up the same measurement across reports."""

from collections.abc import Sequence
from itertools import pairwise

from validator.compare.model import Row
from validator.profile import METRICS
from validator.results import Results

Key = tuple[str, tuple[str, ...], str | None]


def encoder_name(results: Results) -> str:
    if results.encoder:
        return results.encoder.name
    if features := results.imported_features:
        return features.encoder_name or f"Unnamed features of width {features.width}"
    return results.study.product or "Scores from a closed product"


def cases_of(results: Results) -> set[str]:
    return {item.case for item in results.figures.cases} | {item.case for item in results.exclusions if item.scanner}


def successor(before: Results, after: Results) -> dict[str, str]:
    """Map the one candidate of a run to that of the next, where both are judged against the same reference.

    A periodic check often names each rescan by its date, and those are one series.
    """
    was, now = ([name for name in results.scanners if name != results.reference] for results in (before, after))
    alike = before.reference == after.reference and len(was) == len(now) == 1
    return {was[0]: now[0]} if alike else {}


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
    names: list[dict[str, str]] = [{}]
    for before, after in reversed(list(pairwise(reports))):
        names.insert(0, {was: names[0].get(now, now) for was, now in successor(before, after).items()})
    return names


def _key(metric: str, scanners: tuple[str, ...], task: str | None, renamed: dict[str, str]) -> Key:
    return metric, tuple(renamed.get(name, name) for name in scanners), task
