"""Doubts about which file is which. They are named, and nothing is paired anew or dropped because of them."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from validator.errors import Problem
from validator.results.verdict import Flag
from validator.slides import Survey, suspected_swaps
from validator.study import Scan, Study
from validator.study.problems import listed

_SETTLE = "or say what you found under findings in study.yaml. Until then no pass is possible."
_FIXES = {
    "swap": f"Look at the scans and correct their ids, {_SETTLE}",
    "wrong_device": f"File it under its own scanner, {_SETTLE}",
    "duplicate": f"Replace the copy with the right scan, {_SETTLE}",
}


def compared_pairs(study: Study) -> list[tuple[str, str]]:
    """Return the pairs that are judged."""
    judged = [name for name in study.scanners if name not in study.repeats]
    return [pair for pair in combinations(judged, 2) if study.reference in (None, pair[0])]


def _examined_pairs(study: Study) -> list[tuple[str, str]]:
    return [*compared_pairs(study), *((original, repeat) for repeat, original in study.repeats.items())]


def _finding(study: Study, cases: Iterable[str]) -> str | None:
    return next(filter(None, map(study.config.findings.get, cases)), None)


def carried_flags(study: Study) -> Iterator[Flag]:
    """Yield the flags that `extract` raised on the slides, where they bear on this run's scans and pairs."""
    pairs = {frozenset(pair): pair for pair in _examined_pairs(study)}
    analysed = {(scan.scanner, scan.slide_id) for scan in study.scans}
    for flag in study.carried.flags:
        scanners = pairs.get(frozenset(flag.scanners), ()) if flag.kind == "swap" else flag.scanners
        if cases := tuple(case for case in flag.cases if any((name, case) in analysed for name in scanners)):
            yield flag.model_copy(update={"scanners": scanners, "cases": cases, "finding": _finding(study, cases)})


def swap_flags(study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Flag]:
    by_scanner: dict[str | None, dict[str, Survey]] = {name: {} for name in (*study.scanners, None)}
    for scan, survey in surveys.items():
        by_scanner[scan.scanner][scan.slide_id] = survey
    for first, second in _examined_pairs(study) if study.kind == "slides" else ():
        for cases in suspected_swaps(by_scanner[first], by_scanner[second]):
            yield Flag(
                kind="swap",
                scanners=(first, second),
                cases=tuple(cases),
                description="The shape of the tissue suggests that slides were swapped on one of the two scanners.",
                finding=_finding(study, cases),
            )


def flag_problems(study: Study, flags: Iterable[Flag]) -> list[Problem]:
    """Return a warning, with files and ids, for each flag that study.yaml has not settled."""
    paths = {(scan.scanner, scan.slide_id): scan.path for scan in study.scans}
    problems = []
    for flag in flags:
        if flag.finding:
            continue
        keys = [(scanner, case) for scanner in reversed(flag.scanners) for case in flag.cases]
        scanner, case = next(key for key in keys if key in paths)
        cause = f"{flag.description} See {listed(flag.cases)} on {' and '.join(flag.scanners)}."
        fix = _FIXES[flag.kind]
        if flag.kind == "duplicate" and len(flag.scanners) > 1:
            fix = "Give each scanner its own scans. Until then no pass is possible."
        problems.append(Problem(str(paths[scanner, case]), scanner, cause, fix, "warning"))
    return problems
