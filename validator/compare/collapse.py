"""Encoders whose scanners look close only because all their slides do."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from validator.compare.model import Collapse
from validator.compare.rows import encoder_name
from validator.report.numbers import number
from validator.results import Results

NARROWER = 0.5
CLEARLY_LOWER = 0.05
_METRICS = ("cosine_distance", "intra_scanner_distance", "distance_ratio", "match_rate")


@dataclass(frozen=True)
class _Geometry:
    """Means over scanners or pairs."""

    name: str
    distance: float
    spread: float
    ratio: float
    match_rate: float

    def only_seems_closer_than(self, other: "_Geometry") -> bool:
        no_better = self.ratio >= other.ratio or self.match_rate <= other.match_rate - CLEARLY_LOWER
        return self.distance < other.distance and self.spread <= NARROWER * other.spread and no_better


def find_collapses(reports: Sequence[Results]) -> tuple[Collapse, ...]:
    geometries = [_geometry(results) for results in reports]
    found = []
    for results, own in zip(reports, geometries, strict=True):
        rivals = [other for other in geometries if own and other and own.only_seems_closer_than(other)]
        if any(item.name == "encoder_not_collapsed" and not item.met for item in results.preconditions):
            explanation = "It gives different slides almost the same embedding, so its geometry was not assessed."
            found.append(Collapse(encoder=encoder_name(results), explanation=explanation))
        elif own and rivals:
            rival = min(rivals, key=lambda other: other.ratio)
            found.append(Collapse(encoder=own.name, explanation=_explanation(own, rival)))
    return tuple(found)


def _geometry(results: Results) -> _Geometry | None:
    estimates = [
        [item.estimate for item in results.measurements if item.metric == metric and item.estimate is not None]
        for metric in _METRICS
    ]
    return _Geometry(encoder_name(results), *map(fmean, estimates)) if all(estimates) else None


def _explanation(own: _Geometry, rival: _Geometry) -> str:
    def both(metric: str, first: float, second: float) -> str:
        return f"{number(metric, first)} against {number(metric, second)}"

    return (
        f"Its distance between scanners is smaller than that of {rival.name} "
        f"({both('cosine_distance', own.distance, rival.distance)}), but it also puts different slides closer together "
        f"({both('intra_scanner_distance', own.spread, rival.spread)}). Measured in a way that this cannot flatter, "
        f"its distance ratio is {both('distance_ratio', own.ratio, rival.ratio)} "
        f"and its match rate {both('match_rate', own.match_rate, rival.match_rate)}."
    )
