"""Which cases and scanners make up a study, and which of their scans are lost before a file is opened."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from validator.errors import InputError
from validator.results.site import Exclusion
from validator.study.config import StudyConfig
from validator.study.model import (
    Carried,
    ScoreTable,
    Study,
)
from validator.study.names import Lookalikes, difference
from validator.study.problems import Problems
from validator.study.pseudonyms import PSEUDONYM
from validator.study.received import DataFolder, Key, Received
from validator.wording import counted, quoted
from validator.yamlfile import suggestion


def enrol(folder: DataFolder, received: Received) -> Study:
    """Return the study without its labels, patients, routine scores and training cohort."""
    if not received.keys and not received.planned_cases:
        raise InputError(received.source, "It holds no case that can be used.", "Add the study's cases.")
    config, problems = folder.config, folder.problems
    declared_in = folder.tables.get("study.yaml", folder.root)
    names = {scanner for scanner, _ in received.keys} | received.planned_scanners
    arrived = {slide_id for _, slide_id in received.keys}
    selected_and_excluded = folder.selection.keys() & config.exclusions.keys()
    slide_ids = tuple(sorted(arrived | selected_and_excluded | received.planned_cases))
    _query_spellings(received.keys, received.source, problems)
    _refuse_unknown_ids(config, set(slide_ids), declared_in, problems)
    repeats = _find_repeats(config, names, declared_in, problems)
    named_in = "--reference" if folder.reference_flag else f"{declared_in}, reference"
    reference = _find_reference(folder.reference, named_in, names, repeats, problems)
    scanners = tuple(sorted(names, key=lambda name: (name != reference, name)))

    carried = folder.carried(received.kind)
    lost = _lost_scans(received, scanners, slide_ids, config, carried)
    _query_blanks(received, lost, scanners, problems)
    scans = [
        replace(scan, mpp=scan.mpp or config.scanner(str(scan.scanner)).mpp)
        for scan in sorted(received.scans, key=lambda scan: (scanners.index(scan.scanner), scan.slide_id))
    ]
    scanned = received.keys if received.scores else received.keys & {*_with_data(received), *carried.reasons}
    return Study(
        root=folder.root,
        kind=received.kind,
        config=config,
        scanners=scanners,
        reference=reference,
        repeats=repeats,
        slide_ids=slide_ids,
        patients={},
        scans=tuple(scan for scan in scans if (scan.scanner, scan.slide_id) not in lost),
        exclusions=tuple(lost.values()),
        tasks=received.tasks,
        labels={},
        scores={name: _without_lost(table, lost, config) for name, table in received.scores.items()},
        tables=folder.tables,
        received_files=tuple(scan.path for scan in received.scans),
        carried=carried,
        set_aside=tuple(scan for scan in scans if scan.slide_id in config.exclusions),
        selection=folder.selection,
        scanned=frozenset(scanned),
        dates=received.dates,
    )


def _with_data(received: Received) -> set[Key]:
    """Where a product gave scores, a scan without one is of no use."""
    if received.scores:
        return set().union(*(table.probabilities for table in received.scores.values()))
    return {(str(scan.scanner), scan.slide_id) for scan in received.scans}


def _lost_scans(
    received: Received, scanners: Sequence[str], slide_ids: Sequence[str], config: StudyConfig, carried: Carried
) -> dict[Key, Exclusion]:
    with_data, refused = _with_data(received), carried.reasons
    missing = f"There is no {'score' if received.scores else 'scan'} of this case from this scanner."
    lost = {}
    for key in product(scanners, slide_ids):
        scanner, case = key
        if case in config.exclusions:
            lost[key] = Exclusion(case=case, scanner=scanner, reason=config.exclusions[case], declared=True)
        elif key not in with_data:
            lost[key] = Exclusion(case=case, scanner=scanner, reason=refused.get(key, missing))
    return lost


def _without_lost(table: ScoreTable, lost: Collection[Key], config: StudyConfig) -> ScoreTable:
    return replace(
        table,
        probabilities={key: row for key, row in table.probabilities.items() if key not in lost},
        set_aside={key: row for key, row in table.probabilities.items() if key[1] in config.exclusions},
    )


def _no_such_scanner(name: str, scanners: Collection[str]) -> tuple[str, str]:
    near = Lookalikes(scanners).of(name)
    hint = f'Did you mean "{near}"?' if near else suggestion(name, sorted(scanners))
    return f'There are no data from a scanner "{name}".', hint or f"The scanners are {quoted(sorted(scanners), 32)}."


def _find_repeats(config: StudyConfig, scanners: Collection[str], source: Path, problems: Problems) -> dict[str, str]:
    repeats = {}
    for name, entry in sorted(config.scanners.items()):
        place = f"{source}, scanners.{name}"
        if name not in scanners:
            problems.error(place, *_no_such_scanner(name, scanners))
        elif entry.repeat_of is None:
            continue
        elif entry.repeat_of not in scanners:
            problems.error(f"{place}.repeat_of", *_no_such_scanner(entry.repeat_of, scanners))
        elif config.scanner(entry.repeat_of).repeat_of:
            cause = f'"{entry.repeat_of}" is itself a rescan.'
            problems.error(f"{place}.repeat_of", cause, "Name the scanner of the first scans.")
        else:
            repeats[name] = entry.repeat_of
    return repeats


def _find_reference(
    name: str | None, source: str, scanners: Collection[str], repeats: dict[str, str], problems: Problems
) -> str | None:
    if name and name not in scanners:
        problems.error(source, *_no_such_scanner(name, scanners))
    elif name in repeats:
        problems.error(source, f'"{name}" is a rescan, so it cannot be the reference.', f'Name "{repeats[name]}".')
    else:
        return name
    return None


def _refuse_unknown_ids(config: StudyConfig, slide_ids: Collection[str], source: Path, problems: Problems) -> None:
    by_id = [name for name in config.findings if not PSEUDONYM.fullmatch(name)]
    for section, named in (("exclusions", list(config.exclusions)), ("findings", by_id)):
        unknown = [name for name in named if name not in slide_ids]
        lookalikes = Lookalikes(slide_ids if unknown else ())
        for name in unknown:
            meant = lookalikes.of(name)
            fix = f'Did you mean "{meant}"?' if meant else "Write the id as the scans have it, or remove the entry."
            problems.error(f"{source}, {section}", f'No scanner has a slide "{name}".', fix)


def _query_spellings(received: Collection[Key], source: Path, problems: Problems) -> None:
    """Names that differ only in case are never joined, and never left apart without a word."""
    for what, own, other in (("scanner", 0, 1), ("slide", 1, 0)):
        spellings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for key in received:
            spellings[key[own].casefold()][key[own]].add(key[other])
        for _, group in sorted(item for item in spellings.items() if len(item[1]) > 1):
            first, second = sorted(group)[:2]
            cause = f"The {what}s {difference(first, second)}"
            fix = f"If they are one {what}, spell it one way. If they are two, give one another name."
            # Two slides that every scanner has are plainly two.
            plainly_two = what == "slide" and len(group[first]) > 1 and group[first] == group[second]
            (problems.warn if plainly_two else problems.error)(source, cause, fix)


def _query_blanks(received: Received, lost: Collection[Key], scanners: Sequence[str], problems: Problems) -> None:
    """A blank in one task never takes a slide out of another. The verdict of its own task counts it."""
    for name, table in received.scores.items():
        if received.tasks[name].only_if:
            continue  # most of its blanks follow from a changed call, and the report counts the others
        with_result = sorted({slide_id for _, slide_id in table.probabilities})
        for scanner in scanners:
            keys = [(scanner, slide_id) for slide_id in with_result]
            if blank := [key[1] for key in keys if key not in table.probabilities and key not in lost]:
                slides = f"{counted(len(blank), 'slide')} that another scanner has one for: {quoted(blank)}"
                cause = f'{scanner} has no result in "{name}" for {slides}.'
                problems.warn(received.source, cause, "Nothing, if that is what the product said.", scanner)
