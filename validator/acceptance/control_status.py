"""From a scanner's control charts to the status of each visit. `qc` and `verify` both come this way."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from validator.acceptance.control_charts import LEAST_VISITS, WARNINGS, Chart, Floats, Mask, chart
from validator.results.control import Family, Measure, Period, Status, VisitStatus

QC_RULES = 1
_WEIGHTS: dict[Family, int] = {"score": 4, "embedding": 1, "pixels": 1}  # of the false alarms
_ENOUGH_CONTROLS = 3

Arrays = tuple[Floats, Floats, Mask | None]  # values, steps and saturation, as `chart` takes them


def charts_of(measures: Mapping[str, Measure], arrays: Mapping[str, Arrays], baseline: int) -> dict[str, Chart]:
    """Chart every measure. The false alarms are divided among the families, and then within each."""
    sizes = Counter(measures[name].family for name in arrays)
    whole = sum(_WEIGHTS[family] for family in sizes)
    found = {}
    for name, (values, steps, saturated) in arrays.items():
        family, allowance = measures[name].family, measures[name].allowance
        share = _WEIGHTS[family] / whole / sizes[family]
        found[name] = chart(
            values, steps, baseline, share, allowance, rising_only=family == "embedding", saturated=saturated
        )
    return found


def out_of_control(charts: Mapping[str, Chart]) -> Mask:
    """Return (..., visits)."""
    broken = [visits for one in charts.values() for rule, visits in one.broken.items() if rule not in WARNINGS]
    return np.logical_or.reduce(broken)


@dataclass(frozen=True)
class Examined:
    period: Period
    baseline: int  # its number of visits, which may not all have happened yet
    charts: dict[str, Chart]
    visits: tuple[VisitStatus, ...]


def examine(period: Period, measures: Mapping[str, Measure], baseline: int) -> Examined:
    arrays: dict[str, Arrays] = {
        name: (np.array(one.values, float), np.array(one.steps), np.array(one.saturated))
        for name, one in period.readings.items()
    }
    if not arrays:
        nothing = (VisitStatus(date=visit.date, status="incomplete", rules=("missing",)) for visit in period.visits)
        return Examined(period, baseline, {}, tuple(nothing))
    # Visits that gave little or nothing cannot make a baseline, which then runs on until five have given more.
    present = np.logical_or.reduce([np.isfinite(values) for values, _, _ in arrays.values()])
    useful = np.cumsum(2 * present.sum(axis=1) > present.sum(axis=1).max())
    baseline = max(baseline, int((useful < LEAST_VISITS).sum()) + 1)
    charts = charts_of(measures, arrays, baseline)
    alarms = out_of_control(charts)
    visits = []
    for at, visit in enumerate(period.visits):
        rules = _rules(charts, at)
        sighted = [one for one in charts.values() if np.isfinite(one.action[at])]
        judged = max(one.judged[at].sum() for one in charts.values())
        waiting = at < baseline or judged < min(_ENOUGH_CONTROLS, present[at].sum())
        if not waiting and len(sighted) < len(charts):
            rules.append("unseen")
        rules += ["missing"] * bool(visit.missing) + ["doubt"] * bool(visit.doubts)
        status: Status = "warning" if rules else "in_control"
        if alarms[at]:
            status = "out_of_control"
        elif visit.missing or not (waiting or sighted):
            status = "incomplete"
        elif waiting:
            status = "baseline"
        visits.append(VisitStatus(date=visit.date, status=status, rules=tuple(rules)))
    return Examined(period, baseline, charts, tuple(visits))


def _rules(charts: Mapping[str, Chart], at: int) -> list[str]:
    rules = [rule for one in charts.values() for rule, visits in one.broken.items() if visits[at]]
    rules += ["left-out"] * any(one.left_out[at] for one in charts.values())
    return list(dict.fromkeys([rule for rule in rules if rule not in WARNINGS] or rules))


def statuses(periods: Sequence[Period], measures: Mapping[str, Measure], baseline: int) -> tuple[VisitStatus, ...]:
    return tuple(visit for period in periods for visit in examine(period, measures, baseline).visits)
