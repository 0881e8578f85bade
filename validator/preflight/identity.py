"""Doubts about which file is which. They are named, and nothing is paired anew or dropped because of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from statistics import median

from validator.errors import Problem
from validator.preflight.barcodes import contradicted
from validator.results.verdict import Flag, judged_pairs, rescan_pairs
from validator.slides import Survey, suspected_swaps
from validator.slides.faults import STATE_MPP
from validator.slides.metadata import UNUSUAL
from validator.study import Scan, Study
from validator.wording import quoted

TRAITS = {"serial": "serial number", "model": "model", "make": "make"}

# In length. Scanners differ by a few percent in the tissue that they show; a mistaken objective gives a factor of 2.
MOST_UNLIKE = 1.25

BY_SHAPE = "The shape of the tissue suggests that slides were swapped on one of the two scanners."
BY_BARCODE = "The barcode in a scan's header is not that of the slide with which it is paired."

_SETTLE = 'or say what you found under findings in study.yaml, as "ID: {{kind: {}, text: ...}}".'
_FIXES = {
    "swap": f"Look at the scans and correct their ids, {_SETTLE.format('swap')}",
    "wrong_device": f"File it under its own scanner, {_SETTLE.format('wrong_device')}",
    "duplicate": "Replace the copy with the right scan, or keep only one of the ids.",
}


def copy_flags(study: Study, groups: list[list[Scan]]) -> Iterator[Flag]:
    """No finding settles a copy: one of the two scanners did not make that scan, or one case counts twice."""
    across: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for group in groups:
        site = [scan for scan in group if scan.scanner]
        scanners = tuple(name for name in study.scanners if any(scan.scanner == name for scan in site))
        cases = tuple(sorted({scan.slide_id for scan in site}))
        if len(scanners) > 1:
            across[scanners].update(cases)
        elif len(cases) > 1:
            description = "One file is present under more than one id."
            yield Flag(kind="duplicate", scanners=scanners, cases=cases, description=description)
    for scanners, copied in across.items():
        description = "The same file is present under more than one scanner."
        yield Flag(kind="duplicate", scanners=scanners, cases=tuple(sorted(copied)), description=description)


def training_copies(groups: list[list[Scan]]) -> Iterator[Problem]:
    for group in groups:
        training = [scan for scan in group if not scan.scanner]
        site = [scan for scan in group if scan.scanner]
        if training and site:
            cause = f"This training file is a copy of {site[0].path}, so heads would be judged on what they learned."
            yield Problem(str(training[0].path), None, cause, "Take it out of the training cohort.", "error")
        elif training:
            cause = f"This training file is a copy of {training[0].path}."
            yield Problem(str(training[1].path), None, cause, "Remove one of the two.", "warning")


def _plain(value: str | None) -> str:
    return "".join(filter(str.isalnum, (value or "").casefold()))


def _stated(surveys: Mapping[Scan, Survey], scanner: str, trait: str) -> dict[Scan, str]:
    own = {scan: getattr(survey.description, trait) for scan, survey in surveys.items() if scan.scanner == scanner}
    return {scan: value for scan, value in own.items() if value}


def _declared(study: Study, scanner: str, trait: str) -> str:
    return _plain(getattr(study.config.scanner(scanner), trait))


def _expected(study: Study, surveys: Mapping[Scan, Survey], scanner: str, trait: str) -> str:
    """Return the value that this scanner's files should have: the declared one if it is known, else the usual one.

    A declared value is free text, so it counts only where some file of the study confirms its spelling.
    """
    own = Counter(map(_plain, _stated(surveys, scanner, trait).values()))
    elsewhere = Counter(
        _plain(getattr(survey.description, trait)) for scan, survey in surveys.items() if scan.scanner != scanner
    )
    declared = _declared(study, scanner, trait)
    if declared and (declared in own or (trait == "serial" and declared in elsewhere)):
        return declared
    return max(own, key=lambda value: (own[value], -elsewhere[value]), default="")


def device_flags(study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Flag]:
    for scanner in study.scanners:
        odd: dict[Scan, str] = {}
        for trait, title in TRAITS.items():
            expected = _expected(study, surveys, scanner, trait)
            for scan, value in _stated(surveys, scanner, trait).items():
                if _plain(value) != expected:
                    odd.setdefault(scan, f"The file names another device: its {title} is {value}.")
        for scan in _filed_elsewhere(study, surveys, scanner):
            odd.setdefault(scan, "The file is of the kind that another scanner of this study writes.")
        for scan in sorted(odd, key=lambda scan: scan.slide_id):
            cases = (scan.slide_id,)
            finding = study.config.finding("wrong_device", cases)
            yield Flag(kind="wrong_device", scanners=(scanner,), cases=cases, description=odd[scan], finding=finding)


def _filed_elsewhere(study: Study, surveys: Mapping[Scan, Survey], scanner: str) -> list[Scan]:
    """Return scans unlike their own scanner's and just like another's, for vendors that state different things."""
    kinds: dict[str | None, dict[Scan, tuple[str | None, ...]]] = {name: {} for name in (*study.scanners, None)}
    for scan, survey in surveys.items():
        kinds[scan.scanner][scan] = (survey.description.format, *(getattr(survey.description, key) for key in TRAITS))
    usual = {name: Counter(found.values()).most_common(1)[0][0] for name, found in kinds.items() if name and found}
    return [scan for scan, kind in kinds[scanner].items() if kind != usual[scanner] and kind in usual.values()]


def device_warnings(study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Problem]:
    source = str(study.tables.get("study.yaml", study.root))
    serials = {name: _expected(study, surveys, name, "serial") for name in study.scanners}
    for scanner, serial in serials.items():
        if serial and _declared(study, scanner, "serial") not in ("", serial):
            found = Counter(_stated(surveys, scanner, "serial").values()).most_common(1)[0][0]
            declared = study.config.scanner(scanner).serial
            cause = f'{scanner} is declared with the serial number "{declared}", and its files say "{found}".'
            yield Problem(source, scanner, cause, "Check that the files are from the scanner meant.", "warning")
    for first, second in combinations(study.scanners, 2):
        rescans = study.repeats.get(first, first) == study.repeats.get(second, second)
        if serials[first] and serials[first] == serials[second] and not rescans:
            cause = f"The files of {first} and {second} name the same device."
            fix = "Nothing, if one scanner is compared before and after a change. For a plain rescan, set repeat_of."
            yield Problem(source, second, cause, fix, "warning")
        elif serials[first] and serials[second] and serials[first] != serials[second] and rescans:
            cause = f"{first} and {second} are declared as one scanner, but their files name different devices."
            yield Problem(source, second, cause, "Remove repeat_of: a rescan is never judged.", "warning")


def scale_warnings(study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Problem]:
    by_scanner = {name: {scan: one for scan, one in surveys.items() if scan.scanner == name} for name in study.scanners}
    fix = f"Check the resolution. {STATE_MPP}"
    for scanner, own in by_scanner.items():
        if odd := [scan for scan, survey in own.items() if UNUSUAL in survey.description.notes]:
            cause = f"{UNUSUAL} See {quoted(scan.slide_id for scan in odd)} on {scanner}."
            yield Problem(str(odd[0].path), scanner, cause, fix, "warning")
    areas = {name: {scan.slide_id: one.tissue_mm2 for scan, one in own.items()} for name, own in by_scanner.items()}
    for first, second in combinations(study.scanners, 2):
        ratios = [(area / areas[first][key]) ** 0.5 for key, area in areas[second].items() if key in areas[first]]
        if ratios and not 1 / MOST_UNLIKE < (ratio := median(ratios)) < MOST_UNLIKE:
            cause = (
                f"The same tissue measures {ratio:.2f} times as long on {second} as on {first}. "
                "Either a resolution is wrong, or one scanner leaves tissue out."
            )
            yield Problem(str(study.root), second, cause, fix, "warning")


def compared_pairs(study: Study) -> list[tuple[str, str]]:
    """Return the pairs that are judged."""
    return judged_pairs(study.scanners, study.reference, study.repeats)


def _examined_pairs(study: Study) -> list[tuple[str, str]]:
    return [*compared_pairs(study), *rescan_pairs(study.repeats)]


def carried_flags(study: Study) -> Iterator[Flag]:
    """Yield the flags that `extract` raised on the slides, where they bear on this run's scans and pairs."""
    pairs = {frozenset(pair): pair for pair in _examined_pairs(study)}
    analysed = {(scan.scanner, scan.slide_id) for scan in study.scans}
    for flag in study.carried.flags:
        scanners = pairs.get(frozenset(flag.scanners), ()) if flag.kind == "swap" else flag.scanners
        if cases := tuple(case for case in flag.cases if any((name, case) in analysed for name in scanners)):
            finding = None if flag.kind == "duplicate" else study.config.finding(flag.kind, cases)
            yield flag.model_copy(update={"scanners": scanners, "cases": cases, "finding": finding})


def swap_flags(study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Flag]:
    by_scanner: dict[str | None, dict[str, Survey]] = {name: {} for name in (*study.scanners, None)}
    for scan, survey in surveys.items():
        by_scanner[scan.scanner][scan.slide_id] = survey
    for first, second in _examined_pairs(study) if study.kind == "slides" else ():
        by_shape = suspected_swaps(by_scanner[first], by_scanner[second])
        by_barcode = contradicted(_barcodes(by_scanner[first]), _barcodes(by_scanner[second]))
        # A finding on one slide settles its whole group, so a contradicted barcode is a flag by itself.
        found = dict.fromkeys(by_shape, BY_SHAPE) | {(case,): BY_BARCODE for case in by_barcode}
        for cases, description in found.items():
            finding = study.config.finding("swap", cases)
            yield Flag(kind="swap", scanners=(first, second), cases=cases, description=description, finding=finding)


def _barcodes(surveys: Mapping[str, Survey]) -> dict[str, str | None]:
    return {case: survey.description.barcode for case, survey in surveys.items()}


def flag_problems(study: Study, flags: Iterable[Flag]) -> list[Problem]:
    """Return a warning, with files and ids, for each flag that study.yaml has not settled."""
    paths = {(scan.scanner, scan.slide_id): scan.path for scan in study.scans}
    problems = []
    for flag in flags:
        if flag.finding:
            continue
        keys = [(scanner, case) for scanner in reversed(flag.scanners) for case in flag.cases]
        scanner, case = next(key for key in keys if key in paths)
        cause = f"{flag.description} See {quoted(flag.cases)} on {' and '.join(flag.scanners)}."
        fix = _FIXES[flag.kind]
        if flag.kind == "duplicate" and len(flag.scanners) > 1:
            fix = "Give each scanner its own scans."
        fix += " Until then no pass is possible."
        problems.append(Problem(str(paths[scanner, case]), scanner, cause, fix, "warning"))
    return problems
