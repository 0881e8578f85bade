"""What became of the cases: which were lost and why, and which changed their call."""

from collections import defaultdict
from dataclasses import dataclass, replace

from markupsafe import Markup

from validator.report.format import percent
from validator.report.index import Reading
from validator.report.plot import GRID, INK, Axis, Plot
from validator.results.figures import CaseScore
from validator.results.site import TissueView

# cases.csv has every one. These keep a study of thousands of cases to a report that can be read.
_MOST_DISCORDANT = 80
_MOST_NAMED = 1500


@dataclass(frozen=True)
class Loss:
    scanner: str | None
    reason: str
    declared: bool
    cases: list[str]
    more: int


@dataclass(frozen=True)
class Discordance:
    case: str
    task: str
    label: str | None
    calls: dict[str, list[tuple[str, float | None]]]  # by call: the scanners that make it, with their scores
    spread: float
    strip: Markup | None = None


def losses(reading: Reading) -> list[Loss]:
    """Return the exclusions, with those of one scanner and one reason together.

    The laboratory's own apply to every scanner, and are given once, under the first.
    """
    groups: dict[tuple[str | None, str, bool], set[str]] = defaultdict(set)
    for one in reading.results.exclusions:
        scanner = reading.scanners[0] if one.declared and one.scanner else one.scanner
        groups[scanner, one.reason, one.declared].add(one.case)
    most = max(10, _MOST_NAMED // max(len(groups), 1))
    order = [*reading.scanners, None]
    found = [Loss(*key, sorted(cases)[:most], max(len(cases) - most, 0)) for key, cases in groups.items()]
    return sorted(found, key=lambda loss: order.index(loss.scanner))


def discordant(reading: Reading) -> tuple[list[Discordance], int]:
    """Return the cases to show whose call depends on the scanner, and how many there are in all.

    Those with a finding come first and are always shown; then those whose scores lie furthest apart.
    """
    results = reading.results
    found = [
        _discordance(reading, case.case, task, case.labels.get(task), scores)
        for case in results.figures.cases
        for task, scores in case.scores.items()
        if len({score.call for score in scores.values()}) > 1
    ]
    found.sort(key=lambda one: (one.case not in results.findings, -one.spread, one.case))
    most = max(_MOST_DISCORDANT, sum(one.case in results.findings for one in found))
    return [replace(one, strip=_strip(reading, one)) for one in found[:most]], len(found)


def _strip(reading: Reading, discordance: Discordance) -> Markup | None:
    task = reading.results.tasks[discordance.task]
    if task.calls_only or not task.output.cutoffs:
        return None
    plot = Plot(Axis(0, 1, ((0, ""), (1, ""))), None, 80, 16)
    plot.line((0, 1), (0, 0), GRID, 0.6)
    for cutoff in task.output.cutoffs:
        plot.line((cutoff, cutoff), (-1, 1), INK, 0.6)
    for scanners in discordance.calls.values():
        for scanner, score in scanners:
            plot.points((score or 0,), (0,), reading.marks[scanner], 2.2, 0.85)
    return plot.svg("Each scanner's score beside the threshold")


def _discordance(
    reading: Reading, case: str, task: str, label: str | None, scores: dict[str, CaseScore]
) -> Discordance:
    kind = reading.results.tasks[task].output
    calls: dict[str, list[tuple[str, float | None]]] = defaultdict(list)
    for scanner in reading.scanners:
        if score := scores.get(scanner):
            calls[score.call].append((scanner, kind.score(score.probabilities) if score.probabilities else None))
    by_class = zip(*(score.probabilities for score in scores.values() if score.probabilities), strict=True)
    return Discordance(
        case,
        task,
        label,
        {call: calls[call] for call in kind.classes if call in calls},
        max((max(own) - min(own) for own in by_class), default=0),
    )


def tissue_by_case(reading: Reading) -> dict[str, list[TissueView]]:
    views: dict[str, list[TissueView]] = defaultdict(list)
    for view in reading.results.tissue_views:
        views[view.case].append(view)
    return {case: sorted(own, key=lambda view: reading.scanners.index(view.scanner)) for case, own in views.items()}


def agreement_with_losses(reading: Reading) -> list[str]:
    """Return, for each pair and task with lost cases, the agreement if all of those had changed their call."""
    analysed = reading.results.analysed
    return [
        f"{percent(task.agreement_with_losses)} for {' with '.join(reading.subject(facts.scanners))} "
        f"({reading.task_title(name)})"
        for facts in reading.results.pair_facts
        if reading.verdict_of(*facts.scanners) and reading.results.reference != facts.scanners[1]
        for name, task in facts.tasks.items()
        if task.agreement_with_losses is not None and (facts.paired < analysed[facts.scanners[0]] or task.unscored)
    ]
