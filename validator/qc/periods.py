"""From what was measured on each scan to the periods of the record. No control leaves them without its reason."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from math import prod

import numpy as np

from validator.acceptance.control_charts import Floats, Mask, distances_from_baseline
from validator.extraction import Features
from validator.qc.pixels import PIXELS, STEPS
from validator.qc.roster import Roster
from validator.qc.scores import Output
from validator.results.control import Measure, Period, Readings, Visit
from validator.study import Scan
from validator.study.controls import Controls, ControlScan, Occasion
from validator.study.pseudonyms import Pseudonyms
from validator.wording import listed

EMBEDDING = Measure(title="Distance from the baseline embedding", unit="% of its length", family="embedding")
DISTANCE_STEP = 0.4  # as a share of the usual distance
_LEAST_DISTANCE_STEP = 0.1
_BY_CHANCE = 1e-6
_DAYS_TO_FILE = 7  # between a scan and the date of its folder


def unusable(controls: Controls, features: Features, outputs: Sequence[Output]) -> dict[ControlScan, str]:
    """Return why a scan that was received counts as missing. A copy of an earlier scan would always be in control."""
    found = {key: error.cause for key, scan in controls.scans.items() if (error := features.failures.get(scan))}
    firsts: dict[str, ControlScan] = {}
    for key, scan in sorted(controls.scans.items(), key=lambda item: item[0][0].day):
        if scan in features.digests and (first := firsts.setdefault(features.digests[scan], key)) != key:
            found[key] = f"It is a copy of a scan from {first[0]}."
    for output in outputs:
        found = dict(_copied_scores(output)) | found
    return found


def _copied_scores(output: Output) -> Iterator[tuple[ControlScan, str]]:
    """Find a visit that repeats another's scores, though they vary by so many steps that chance could not do it."""
    visits: dict[Occasion, dict[str, float]] = {}
    series: dict[tuple[str, str], set[float]] = {}
    for (occasion, slide_id), value in sorted(output.values.items()):
        visits.setdefault(occasion, {})[slide_id] = value
        series.setdefault((occasion.scanner, slide_id), set()).add(value)
    gaps = {key: float(np.median(np.diff(sorted(values)))) for key, values in series.items() if len(values) > 2}
    firsts: dict[object, Occasion] = {}
    for occasion, values in sorted(visits.items(), key=lambda item: item[0].day):
        first = firsts.setdefault(tuple(values.items()), occasion)
        keys = [key for slide_id in values if (key := (occasion.scanner, slide_id)) in gaps]
        if first != occasion and prod(min(output.step / gaps[key] / len(series[key]), 1) for key in keys) < _BY_CHANCE:
            yield from (((occasion, name), f"The scores are a copy of those from {first}.") for name in values)


@dataclass(frozen=True)
class Measured:
    """All that was found of the control scans, and how it becomes a period of the record."""

    controls: Controls
    features: Features
    outputs: Mapping[str, Output]  # by measure
    lost: Mapping[ControlScan, str]
    names: Pseudonyms

    def scan(self, key: ControlScan | None) -> Scan | None:
        return self.controls.scans.get(key) if key and key not in self.lost else None

    def firsts(self, roster: Roster) -> dict[Scan, Scan]:
        """Return, for each usable scan, the first of its control."""
        series = ([scan for key in roster.scans(one) if (scan := self.scan(key))] for one in roster.glass)
        return {scan: scans[0] for scans in series for scan in scans}

    def period(self, roster: Roster, pixels: Mapping[Scan, Mapping[str, float]], baseline: int) -> Period:
        keys = [[None if key in self.lost else key for key in roster.scans(one)] for one in roster.glass]
        scans = [list(map(self.scan, own)) for own in keys]
        readings = {}
        for name, output in self.outputs.items():
            given = np.array([[output.values.get(key, np.nan) if key else np.nan for key in own] for own in keys]).T
            if np.isfinite(given).any():
                values, steps = output.charted(given)
                ends = _usual(output.at_an_end(given), baseline) >= 0.5
                readings[name] = _readings(values, _usual(steps + 0 * given, baseline), ends)
        if any(occasion in self.controls.folders for occasion in roster.owed):
            distances = np.array([self._distances(own) for own in scans]).T
            steps = np.fmax(DISTANCE_STEP * _usual(distances, baseline), _LEAST_DISTANCE_STEP)
            readings["embedding"] = _readings(distances, steps)
            for name in PIXELS if pixels else ():
                values = np.array([[pixels[scan][name] if scan else np.nan for scan in own] for own in scans]).T
                readings[name] = _readings(values, np.full(len(scans), STEPS[name]))
        visits = tuple(self._visit(occasion, roster, readings, pixels) for occasion in roster.owed)
        return Period(controls=tuple(one.label(self.names) for one in roster.glass), visits=visits, readings=readings)

    def _distances(self, scans: Sequence[Scan | None]) -> Floats:
        found = np.full(len(scans), np.nan)
        if means := [self.features.bags[scan].mean for scan in scans if scan]:
            found[[scan is not None for scan in scans]] = distances_from_baseline(np.array(means))
        return found

    def _visit(
        self, occasion: Occasion, roster: Roster, charted: Collection[str], pixels: Mapping[Scan, Mapping[str, float]]
    ) -> Visit:
        missing, doubts = {}, []
        for glass in sorted(roster.owed[occasion]):
            key, label = (occasion, glass.slide_id), glass.label(self.names)
            scan = self.scan(key)
            unscored = [one.title for name, one in self.outputs.items() if name in charted and key not in one.values]
            if key in self.lost:
                missing[label] = self.lost[key]
            elif "embedding" in charted and not scan:
                missing[label] = "There is no scan of it."
            elif unscored or not charted:
                missing[label] = f"There is no score{f' for {listed(unscored)}' if len(self.outputs) > 1 else ''}."
            if glass in roster.added[occasion]:
                doubts.append(f"{label} is a new control, and study.yaml declares no replacement by it.")
            if scan and pixels and np.isnan(pixels[scan]["sharpness"]):
                doubts.append(f"{label} could not be laid over its first scan. Is it the same glass?")
            stated = self.features.surveys[scan].description.scanned if scan and pixels else None
            if stated and abs((date.fromisoformat(stated) - occasion.day).days) > _DAYS_TO_FILE:
                doubts.append(f"The file of {label} says that it was scanned on {stated}.")
        return Visit(date=occasion.day, missing=missing, doubts=tuple(doubts))


def _usual(values: Floats, baseline: int) -> Floats:
    """Return the median of each control's first values, so that no later visit changes an earlier one's status."""
    first = (column[np.isfinite(column)][:baseline] for column in values.T)
    return np.array([np.median(own) if len(own) else 0 for own in first])


def _readings(values: Floats, steps: Floats, saturated: Mask | None = None) -> Readings:
    return Readings(
        values=[[float(f"{value:.7g}") if np.isfinite(value) else None for value in row] for row in values],
        steps=[float(f"{step:.3g}") for step in steps],
        saturated=[False] * len(steps) if saturated is None else saturated.tolist(),
    )
