"""Files whose own metadata name another device than the scanner they are filed under."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations

from validator.errors import Problem
from validator.results.verdict import Flag
from validator.slides import Survey
from validator.study import Scan, Study

TRAITS = {"serial": "serial number", "model": "model", "make": "make"}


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
            finding = study.config.findings.get(scan.slide_id)
            cases = (scan.slide_id,)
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
