"""Old results under a new date. They would always be in control, and so close an alarm or answer for a service."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from validator.acceptance.control_charts import Floats
from validator.results.control import Chart, QcRecord
from validator.results.control_summary import Moment

BY_CHANCE = 1e-6
# In allowances: the least by which rescans are taken to differ, and the finest difference that is looked at.
_LEAST_NOISE, _FINEST = 0.1, 2e-4


@dataclass(frozen=True)
class Original:
    """Results that a sealed record already has."""

    title: str
    moment: Moment  # the last at which they can have been scanned
    values: Mapping[str, Mapping[str, float | None]]  # by chart, then by control
    scans: frozenset[str]  # their hashes

    def is_older_than(self, visit: Moment, visits: Sequence[Moment]) -> bool:
        """A visit that was given its time, because a second one followed on that day, is still the same visit."""
        got_its_time = self.moment.time is None and any(
            visit.date == other.date == self.moment.date and visit.order < other.order for other in visits
        )
        return self.moment.order < visit.order and not got_its_time

    def repeated_in(self, key: str, chart: Chart, values: Mapping[str, float | None], steps: Floats) -> list[str]:
        """Return the controls that it shares with a visit, if all are equal and rounding cannot explain that."""
        then = self.values.get(key, {})
        if not chart.allowance:
            return []
        noise = min(chart.spread or np.inf, _LEAST_NOISE * chart.allowance)
        shared, chance = [], 1.0
        for (label, value), step in zip(values.items(), steps, strict=True):
            before, width = then.get(label), max(step, _FINEST * chart.allowance)
            if value is None or before is None:
                continue
            if abs(value - before) > width / 2:
                return []
            shared.append(label)
            chance *= min(width / noise, 1)
        return shared if chance < BY_CHANCE else []


def sealed_visits(records: Sequence[QcRecord], scanner: str) -> list[Original]:
    """Return the scanner's visits in these records, oldest first, each as the last of them had it."""
    found = {one.moment.order: one for record in records for one in _visits_in(record, scanner)}
    return [found[order] for order in sorted(found)]


def _visits_in(record: QcRecord, scanner: str) -> Iterator[Original]:
    scans: dict[str | None, set[str]] = {}
    for one in record.provenance.inputs:
        scans.setdefault(one.scanner, set()).add(one.sha256)
    for period in record.scanners[scanner].periods if scanner in record.scanners else ():
        for at, visit in enumerate(period.visits):
            values = {
                key: dict(zip(period.controls, one.values[at], strict=True)) for key, one in period.charts.items()
            }
            title = f"{scanner} on {visit}"
            yield Original(title, visit.moment, values, frozenset(scans.get(title, ())))
