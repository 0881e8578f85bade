"""Which reports are set against which: encoders where the scans are the same, and otherwise runs over time."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from validator.compare.changes import model_changes, protocol_changes, scan_changes, scanner_changes
from validator.compare.collapse import find_collapses
from validator.compare.drift import find_drifts
from validator.compare.model import EncoderComparison, Step, Timeline, Verdicts
from validator.compare.rows import encoder_name, line_up
from validator.results import Results


def arrange(reports: Sequence[Results]) -> tuple[tuple[EncoderComparison, ...], tuple[Timeline, ...]]:
    """`reports` are oldest first. Where encoders are compared, each encoder has a timeline of its own."""
    studies: dict[Hashable, dict[str, Results]] = defaultdict(dict)
    series: dict[str, list[Results]] = defaultdict(list)
    for results in reports:
        studies[_study(results)][encoder_name(results)] = results
        series[encoder_name(results)].append(results)
    comparisons = tuple(_encoders(list(study.values())) for study in studies.values() if len(study) > 1)
    timelines = series.values() if comparisons else [list(reports)]
    return comparisons, tuple(_timeline(runs) for runs in timelines if len(runs) > 1)


def _study(results: Results) -> Hashable:
    """Slides are known by their hashes. Features and scores differ by model, so there the counts must stand in."""
    slides = frozenset(item.sha256 for item in results.provenance.inputs if item.role == "slide")
    return frozenset(results.scanners), results.reference, slides or (results.enrolled, results.study.patients)


def _encoders(reports: Sequence[Results]) -> EncoderComparison:
    first, *others = reports
    differences = [
        f"{encoder_name(results)} against {encoder_name(first)}: {sentence}"
        for results in others
        for sentence in (*scanner_changes(first, results), *protocol_changes(first, results))
    ]
    verdicts = [{item.scanners: item.verdict for item in own.verdicts if item.task is None} for own in reports]
    pairs = dict.fromkeys(pair for own in verdicts for pair in own)
    return EncoderComparison(
        report_ids=tuple(results.report_id for results in reports),
        encoders=tuple(map(encoder_name, reports)),
        pairs=tuple(Verdicts(scanners=pair, verdicts=tuple(own.get(pair) for own in verdicts)) for pair in pairs),
        unmet=tuple(map(_unmet, reports)),
        rows=line_up(reports),
        collapses=find_collapses(reports),
        differences=tuple(differences),
    )


def _unmet(results: Results) -> tuple[str, ...]:
    unmet = (item for item in results.preconditions if not item.met)
    return tuple(dict.fromkeys(f"{item.task}: {item.reason}" if item.task else str(item.reason) for item in unmet))


def _timeline(reports: Sequence[Results]) -> Timeline:
    rows, report_ids = line_up(reports), tuple(results.report_id for results in reports)
    steps = []
    for run in range(1, len(reports)):
        drifts, tested = find_drifts(rows, report_ids, run)
        changes = [
            sentence
            for compare in (scanner_changes, scan_changes, model_changes, protocol_changes)
            for sentence in compare(reports[run - 1], reports[run])
        ]
        steps.append(Step(report_id=report_ids[run], tested=tested, drifts=drifts, changes=tuple(changes)))
    return Timeline(report_ids=report_ids, rows=rows, steps=tuple(steps))
